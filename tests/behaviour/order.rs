//! Guarantees 1 to 3: order, no stale yes, and untouched until its turn.

use crate::prelude::*;

const SETS: [&str; 2] = ["db-primary", "db-replica"];

fn database(version: &str) -> Value {
    chain(["primary", "replica"].map(|name| step(name, &format!("db:{version}"))))
}

fn is_ready_to_kubectl(scene: &Scene) -> bool {
    scene.kubectl("wait --for=condition=Ready chain/db --timeout=1s", "").code == Some(0)
}

#[test]
fn steps_are_created_and_updated_one_after_another() {
    let scene = Scene::new();
    for image in ["v1", "v2"] {
        scene.roll_out(&abc(&[image; 3]));
        scene.assert_order(&ABC, image);
    }
}

#[test]
fn the_replica_waits_while_the_controller_manager_is_frozen() {
    let scene = Scene::alone();
    scene.roll_out(&database("1.16.0"));
    scene.cluster.freeze_controllers();
    scene.apply(&database("1.17.0"));
    scene.await_image("db-primary", "db:1.17.0");
    assert_eq!(scene.get("statefulset/db-primary")["status"]["readyReplicas"], 2, "the trap is set");
    scene.keeps_image("db-replica", "db:1.16.0");
    assert!(!is_ready_to_kubectl(&scene));

    scene.cluster.thaw_controllers();
    scene.kubectl("wait --for=condition=Ready chain/db --timeout=90s", "").succeeds();
    for pod in scene.list("pod") {
        assert_eq!(pod["spec"]["containers"][0]["image"], "db:1.17.0");
    }
    scene.assert_order(&SETS, "db:1.17.0");
}

#[test]
fn the_replica_waits_while_our_own_watch_is_delayed() {
    let (scene, proxy) = Scene::proxied();
    scene.roll_out(&database("1.16.0"));
    scene.hold("db-primary");
    proxy.pause_watches("statefulsets");
    scene.apply(&database("1.17.0"));
    scene.await_image("db-primary", "db:1.17.0");
    scene.keeps_image("db-replica", "db:1.16.0");
    assert!(!is_ready_to_kubectl(&scene));

    scene.heal();
    proxy.heal();
    scene.await_ready();
    scene.assert_order(&SETS, "db:1.17.0");
}

#[test]
fn a_stale_copy_does_not_count_after_a_b_a() {
    let (scene, proxy) = Scene::proxied();
    scene.roll_out(&database("1.16.0"));
    scene.hold("db-primary");
    proxy.pause_watches("statefulsets");
    scene.apply(&database("1.17.0"));
    scene.await_pod("db-primary-1", "db:1.17.0", false);

    // The cache still shows the primary ready on 1.16.0, which is what is wanted again.
    scene.apply(&chain([step("primary", "db:1.16.0"), step("replica", "db:1.16.1")]));
    scene.await_image("db-primary", "db:1.16.0");
    scene.keeps_image("db-replica", "db:1.16.0");
    scene.apply(&database("1.16.0"));
    stays("the chain is not Ready", || !is_ready_to_kubectl(&scene));

    scene.heal();
    proxy.heal();
    scene.await_ready();
    scene.await_pod("db-primary-1", "db:1.16.0", true);
}

#[test]
fn a_b_a_waits_for_a_frozen_controller_manager() {
    let scene = Scene::alone();
    scene.roll_out(&database("1.16.0"));
    scene.cluster.freeze_controllers();
    for version in ["1.17.0", "1.16.0"] {
        scene.apply(&database(version));
        scene.await_image("db-primary", &format!("db:{version}"));
    }
    stays("the chain is not Ready", || !is_ready_to_kubectl(&scene));
    scene.cluster.thaw_controllers();
    scene.await_ready();
    assert_eq!(scene.get("statefulset/db-replica")["metadata"]["generation"], 1);
}

#[test]
fn a_write_whose_reply_was_lost_is_not_forgotten() {
    let (scene, proxy) = Scene::proxied();
    scene.roll_out(&database("1.16.0"));
    proxy.pause_watches("statefulsets");
    proxy.inject(|method, uri| {
        (method == "PATCH" && uri.contains("/statefulsets/") && !uri.contains("dryRun")).then_some(Fault::LoseReply)
    });
    for version in ["1.17.0", "1.16.0"] {
        scene.apply(&database(version));
        scene.await_image("db-primary", &format!("db:{version}"));
    }
    proxy.heal();
    scene.await_ready();
}

#[test]
fn an_unchanged_step_is_not_written() {
    let scene = Scene::with(&abc(&["v1", "v1", "v1"]));
    let before = scene.settle();
    scene.roll_out(&abc(&["v1", "v2", "v1"]));
    for request in scene.requests()[before..].iter().filter(|request| request.resource == "statefulsets") {
        assert!(request.name == "db-b" || !request.is_write(), "{request:?}");
    }
}

#[test]
fn min_ready_seconds_are_waited_out() {
    let scene = Scene::new();
    scene.apply(&chain([step("a", "v1").with_spec("replicas", 1).with_spec("minReadySeconds", 3600), step("b", "v1")]));
    scene.await_reason("WaitingForPods", &["a: 0 of 1 pods have been ready for minReadySeconds"]);
    scene.keeps_image("db-b", "");
}

#[test]
fn a_partition_is_honoured_and_pointed_out() {
    let partitioned = |image, partition: i32| {
        chain([step("a", image).with_spec("updateStrategy/rollingUpdate/partition", partition), step("b", image)])
    };
    let scene = Scene::with(&partitioned("v1", 1));
    scene.roll_out(&partitioned("v2", 1));
    scene.await_pod("db-a-1", "v2", true);
    scene.await_pod("db-a-0", "v1", true);
    scene.roll_out(&partitioned("v3", 2));
    assert_eq!(scene.status()["steps"][0]["message"], "partition 2 covers all 2 pods, so none is updated");
}

#[test]
fn moved_ordinals_are_judged_by_the_pods() {
    let from = |start: i32, image| chain([step("a", "v1").with_spec("ordinals/start", start), step("b", image)]);
    let scene = Scene::with(&from(1, "v1"));
    scene.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "pods"}, "spec": {"hard": {"pods": "4"}}}));
    eventually("the quota is counted", || scene.get("resourcequota/pods")["status"]["used"]["pods"] == "4");
    scene.apply(&from(0, "v2"));
    scene.await_reason("WaitingForPods", &["a: "]);
    scene.keeps_image("db-b", "v1");
    scene.delete("resourcequota/pods");
    scene.await_ready();
    assert!(scene.exists("pod/db-a-0") && !scene.exists("pod/db-a-2"));
}

#[test]
fn restart_at_restarts_every_step_in_order_and_removing_it_restarts_nothing() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    let before = scene.uids("pod");
    scene.hold("db-a");
    scene.apply(&abc(&["v1", "v1"]).with("spec/restartAt", "2030-01-01T00:00:00Z"));
    scene.await_pod("db-a-1", "v1", false);
    stays("b waits", || scene.get("statefulset/db-b")["metadata"]["generation"] == 1);
    scene.heal();
    scene.await_ready();
    let restarted = scene.uids("pod");
    assert!(before.iter().all(|(name, uid)| restarted[name] != *uid));

    scene.roll_out(&abc(&["v1", "v1"]));
    assert_eq!(scene.uids("pod"), restarted);
}

#[test]
fn a_quorum_is_created_together_and_updated_in_order() {
    let scene = Scene::new();
    scene.hold("db-");
    let quorum = |image| abc(&[image; 3]).with("spec/steps/2/approval", "Manual");
    scene.apply(&quorum("v0").with("spec/progressDeadline", "1s"));
    scene.await_reason("ProgressDeadlineExceeded", &["set spec.creation: Together"]);

    let together = |image| quorum(image).with("spec/creation", "Together");
    scene.apply(&together("v0"));
    scene.await_reason("WaitingForApproval", &["c:"]);
    assert_eq!(ABC.map(|set| scene.image(set)), ["v0", "v0", ""]);
    // A fix reaches them all too, since none turns ready alone.
    scene.apply(&together("v1").with("metadata/annotations", json!({"rolloutchain.dev/approve": "c@2"})));
    for set in ABC {
        scene.await_image(set, "v1");
    }
    scene.heal();
    scene.await_ready();

    scene.roll_out(&abc(&["v2"; 3]).with("spec/creation", "Together"));
    scene.assert_order(&ABC, "v2");
}
