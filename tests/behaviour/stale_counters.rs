//! With the StatefulSet controller stopped, the counters go on saying that all is well. Our own deletions still work.

use crate::prelude::*;

/// A scene whose controllers have stopped while the second step, under OnDelete, waits after its first pod.
fn frozen_at_a_stop(hold: &Value) -> Scene {
    let zones = |image| {
        let b = on_delete(step("b", image)).with("canary", json!([{"pods": 1, "approval": "Manual"}]));
        chain([step("a", "v1"), b, step("c", "v1")]).with("spec/holdWhileDegraded", hold.clone())
    };
    let scene = Scene::alone();
    scene.roll_out(&zones("v1"));
    scene.apply(&zones("v2"));
    scene.await_reason("WaitingForApproval", &[]);
    scene.cluster.freeze_controllers();
    scene
}

fn assert_waits_until_thawed(scene: &Scene, words: &str) {
    let pod = scene.uids("pod")["db-b-0"].clone();
    scene.annotate("approve", "b/1@2");
    eventually("the status names the pod", || scene.status()["conditions"][0]["message"].to_string().contains(words));
    stays("the next pod stays", || scene.uids("pod").get("db-b-0") == Some(&pod));
    scene.heal();
    scene.cluster.thaw_controllers();
    scene.await_ready();
    assert_eq!(scene.pod_images("db-b"), ["v2"; 2]);
}

#[test]
fn no_pod_is_deleted_while_those_of_another_step_are_gone() {
    for (hold, zone) in [(json!(true), "a"), (Value::Null, "c")] {
        let scene = frozen_at_a_stop(&hold);
        for pod in [0, 1].map(|ordinal| format!("pod/db-{zone}-{ordinal}")) {
            scene.delete(&pod);
            scene.await_gone(&pod);
        }
        assert_eq!(scene.get(&format!("statefulset/db-{zone}"))["status"]["readyReplicas"], 2, "the trap is set");
        assert_waits_until_thawed(&scene, &format!("{zone}: pod db-{zone}-0 does not exist"));
    }
}

#[test]
fn nor_while_another_of_its_own_step_is_unready() {
    let scene = frozen_at_a_stop(&Value::Null);
    scene.steer(|rules| rules.down.extend(["db-b-1".into()]));
    scene.await_pod("db-b-1", "v2", false);
    assert_waits_until_thawed(&scene, "pod db-b-1 is not ready");
}

#[test]
fn no_before_hook_drains_a_pod_while_one_of_another_step_is_terminating() {
    let zones = |image| chain([on_delete(step("a", image)).with("pods/before", hook("v1")), step("b", "v1")]);
    let scene = Scene::with(&zones("v1"));
    // A terminating pod counts as ready.
    scene.steer(|rules| rules.lingering.extend(["db-b-0".into()]));
    scene.delete("pod/db-b-0");
    scene.apply(&zones("v2"));
    scene.await_reason("HeldWhileDegraded", &["b: pod db-b-0 is terminating"]);
    assert!(scene.list("job").is_empty());
    scene.heal();
    scene.await_ready();
}

#[test]
fn a_soak_at_a_stop_does_not_start_again_and_again_for_a_pod_that_is_unready() {
    let soaking = |image| chain([step("a", image).with("canary", json!([{"pods": 1, "soak": "1h"}]))]);
    let scene = Scene::alone();
    scene.roll_out(&soaking("v1"));
    scene.apply(&soaking("v2"));
    scene.await_reason("Soaking", &[]);
    scene.cluster.freeze_controllers();
    scene.steer(|rules| rules.down.extend(["db-a-1".into()]));
    scene.await_pod("db-a-1", "v2", false);
    scene.annotate("poke", "1");
    scene.await_reason("WaitingForPods", &["pod db-a-1 is not ready"]);
}
