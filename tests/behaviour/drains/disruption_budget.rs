//! The disruption budget of docs/node-drains.md, by real evictions.

use http::Method;
use testbed::repository;

use crate::prelude::*;

fn text(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

fn zones_under_the_budget() -> Scene {
    let scene = Scene::new();
    let manual = text("docs/node-drains.md");
    scene.kubectl("apply -f -", &text("examples/zones.yaml")).succeeds();
    scene
        .kubectl(
            "apply -f -",
            manual
                .split("```")
                .find_map(|block| block.strip_prefix("yaml\n").filter(|yaml| yaml.contains("minAvailable")))
                .unwrap(),
        )
        .succeeds();
    scene.await_reason_of("etcd", "RolledOut", &[]);
    await_count(&scene, "3 of 3");
    scene
}

#[track_caller]
fn await_count(scene: &Scene, healthy_of_expected: &str) {
    eventually("the budget has counted", || {
        let count = scene.kubectl("get pdb etcd -o jsonpath={.status.currentHealthy},{.status.expectedPods}", "").ok();
        count.replace(',', " of ") == healthy_of_expected
    });
}

fn evict(scene: &Scene, pod: &str) -> Result<(), u16> {
    super::try_to_evict(scene, pod).map_err(|(code, _)| code)
}

#[test]
fn a_budget_across_zones_lets_one_pod_go_and_none_while_the_chain_has_one_down() {
    let scene = zones_under_the_budget();
    scene.hold("etcd-c");
    assert_eq!(evict(&scene, "etcd-c-0"), Ok(()));
    assert_eq!(evict(&scene, "etcd-b-0"), Err(429));
    eventually("the operator has seen it", || scene.status_of("etcd")["steps"][2]["readyReplicas"] == 0);
    scene.kubectl("apply -f -", &text("examples/zones.yaml").replace(":3.4.15", ":3.4.16")).succeeds();
    scene.await_reason_of("etcd", "HeldWhileDegraded", &["keeps a waiting"]);

    // The budget sees all three up in between, so that its last count cannot be the one for zone c.
    scene.patch("chain/etcd", &json!({"spec": {"suspend": true}}));
    scene.await_reason_of("etcd", "Suspended", &[]);
    scene.steer(|rules| rules.held = ["etcd-a".into()].into());
    await_count(&scene, "3 of 3");
    scene.patch("chain/etcd", &json!({"spec": {"suspend": false}}));
    scene.await_pod("etcd-a-0", "localhost/etcd:3.4.16", false);
    await_count(&scene, "2 of 3");
    assert_eq!(evict(&scene, "etcd-b-0"), Err(429));
}

#[test]
fn a_zone_that_has_no_pod_at_all_still_uses_up_the_budget() {
    let scene = zones_under_the_budget();
    let quota = json!({"hard": {"pods": "0"}});
    scene.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": quota}));
    eventually("no pod can be created", || {
        let pod = json!({"metadata": {"name": "probe"}, "spec": {"containers": [{"name": "main", "image": "v1"}]}});
        scene.request(Method::POST, "pod?dryRun=All", &pod).is_err_and(|refused| refused.code == 403)
    });

    assert_eq!(evict(&scene, "etcd-c-0"), Ok(()));
    await_count(&scene, "2 of 2");
    assert_eq!(evict(&scene, "etcd-b-0"), Err(429));
}
