//! The disruption budget of docs/node-drains.md, by real evictions.

use http::Method;
use testbed::repository;

use crate::prelude::*;

#[test]
fn a_budget_across_zones_lets_one_pod_go_and_none_while_the_chain_has_one_down() {
    let scene = Scene::new();
    let text = |path| std::fs::read_to_string(repository(path)).unwrap();
    let (zones, manual) = (text("examples/zones.yaml"), text("docs/node-drains.md"));
    scene.kubectl("apply -f -", &zones).succeeds();
    scene.kubectl("apply -f -", manual.split("```").find_map(|block| block.strip_prefix("yaml\n")).unwrap()).succeeds();
    scene.await_reason_of("etcd", "RolledOut", &[]);
    let evict = |pod: &str| {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        scene.request(Method::POST, &format!("pod/{pod}/eviction"), &eviction).map_err(|refused| refused.code)
    };
    let allows = |count: u32| {
        eventually("the budget has counted", || {
            scene.kubectl("get pdb etcd -o jsonpath={.status.disruptionsAllowed},{.status.expectedPods}", "").ok()
                == format!("{count},3")
        });
    };

    scene.hold("etcd-c");
    allows(1);
    evict("etcd-c-0").unwrap();
    assert_eq!(evict("etcd-b-0").unwrap_err(), 429);
    scene.kubectl("apply -f -", &zones.replace(":3.4.15", ":3.4.16")).succeeds();
    scene.await_reason_of("etcd", "HeldWhileDegraded", &["keeps a waiting"]);

    scene.steer(|rules| rules.held = ["etcd-a".into()].into());
    scene.await_pod("etcd-a-0", "localhost/etcd:3.4.16", false);
    allows(0);
    assert_eq!(evict("etcd-b-0").unwrap_err(), 429);
}
