//! A step changes between `template` and `workloadRef`, and keeps its past.

use crate::{
    leaving::assert_released,
    prelude::*,
    references::{HELD, ab, follow, holding, partition},
};

#[test]
fn a_step_changes_between_a_reference_and_a_template_and_is_dropped_without_a_restart() {
    let scene = Scene::admitting();
    scene.roll_out(&abc(&["v1", "v1"]));
    let (pods, sets) = (scene.uids("pod"), scene.uids("statefulset"));
    scene.roll_out(&ab());
    assert!(scene.get("statefulset/db-a")["metadata"]["ownerReferences"].is_null());
    let manifest = stateful_set(&step("a", "v1")).to_string();
    scene.kubectl("apply --server-side -f -", &manifest).succeeds();
    scene.roll_out(&referring(&["a"]).with("spec/prune", true));
    assert_released(&scene, "db-b");
    scene.roll_out(&abc(&["v1"]));
    assert_eq!((scene.uids("pod"), scene.uids("statefulset")), (pods, sets));
    assert!(!scene.get("statefulset/db-a").to_string().contains("referenced"));

    scene.roll_out(&referring(&["a"]));
    scene.roll_out(&abc(&["v2"]));
    assert_eq!(scene.pod_images("db-a"), ["v2"; 2]);
}

#[test]
fn a_rollback_gives_a_former_reference_the_pod_template_that_it_had() {
    let (scene, _) = holding(&ab());
    let mut pods = scene.uids("pod");
    let broken = abc(&["crash", "crash"]).with("spec/onFailure", "Rollback").with("spec/progressDeadline", "3s");
    scene.apply(&broken);
    scene.await_reason("RolledBack", &["rolled back to revision 1"]);
    assert_eq!([scene.pod_images("db-a"), scene.pod_images("db-b")].concat(), ["v1"; 4]);
    pods.remove("db-a-1");
    assert!(pods.iter().all(|(name, uid)| scene.uids("pod")[name] == *uid), "a pod that was not broken has restarted");

    // The rollback is no verdict on the chain that goes back to references.
    scene.apply(&ab());
    follow(&scene);
    let since = scene.history().len();
    scene.roll_out(&abc(&["v2", "v2"]));
    scene.assert_pods_in_order(&AB, "v2", since);
}

#[test]
fn a_step_that_is_switched_at_a_stop_stays_at_it_either_way() {
    let stop = json!([{"pods": 1, "approval": "Manual"}]);
    let templated = |image| chain([step("a", image).with_spec("replicas", 3).with("canary", stop.clone())]);
    let referenced = referring(&["a"]).with("spec/steps/0/canary", stop.clone());
    let scene = Scene::admitting();
    scene.roll_out(&templated("v1"));
    scene.apply(&templated("v2"));
    scene.await_reason("WaitingForApproval", &["a/1@2"]);
    let pods = scene.uids("pod");

    for (chain, approval) in [(&referenced, "a/1@3"), (&templated("v2"), "a/1@4"), (&referenced, "a/1@5")] {
        scene.apply(chain);
        scene.await_reason("WaitingForApproval", &[approval]);
        assert_eq!((scene.uids("pod"), partition(&scene, "db-a")), (pods.clone(), json!(HELD)));
    }
    scene.plugin("approve db", "").succeeds();
    follow(&scene);
    assert_eq!(scene.pod_images("db-a"), ["v2"; 3]);
}

#[test]
fn a_partition_of_the_templates_own_outlasts_the_switch_to_a_reference() {
    let scene = Scene::admitting();
    scene.roll_out(&chain([step("a", "v1")
        .with_spec("updateStrategy/rollingUpdate/partition", 1)
        .with("pods", json!({}))]));
    scene.roll_out(&referring(&["a"]));
    scene.kubectl("set image statefulset/db-a main=v2", "").succeeds();
    follow(&scene);
    assert_eq!((partition(&scene, "db-a"), scene.pod_images("db-a").join(" ")), (json!(1), "v1 v2".into()));
}

#[test]
fn a_rollback_names_a_former_reference_whose_pod_template_kubernetes_has_not_kept() {
    let forgetful = |name, image| step(name, image).with_spec("revisionHistoryLimit", 0);
    let scene = Scene::admitting();
    for name in ["a", "b"] {
        scene.apply(&stateful_set(&forgetful(name, "v1")));
    }
    scene.roll_out(&ab());
    let broken = chain([forgetful("a", "v2"), forgetful("b", "crash").with("progressDeadline", "3s")]);
    scene.apply(&broken.with("spec/onFailure", "Rollback"));
    scene.await_reason("RolledBack", &["a has no template in revision 1"]);
    // A rollback does not wait past the step's short deadline.
    scene.await_pod("db-b-1", "v1", true);
}

#[test]
fn undo_refuses_to_go_back_past_a_switch() {
    let scene = Scene::admitting();
    scene.roll_out(&abc(&["v1"]));
    scene.roll_out(&referring(&["a"]).with("spec/settle", "1s"));
    scene.plugin("undo db --to-revision=1", "").fails_with(1, &["step a has switched", "since revision 1"]);
}
