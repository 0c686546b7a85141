//! Guarantee 5, where the template of the stuck pod once worked, or the cause is in another step.

use testbed::programs::Program;

use crate::{
    integrations::helm,
    owners::beside_the_release,
    prelude::*,
    references::{ab, follow, holding, write},
};

#[test]
fn a_release_gets_past_a_helm_rollback_to_a_version_that_can_no_longer_start() {
    let scene = Scene::admitting();
    let helm = |arguments: &str| helm(&scene, Program::Helm, arguments).succeeds();
    helm("install db CHART --set=image=v1 --wait");
    scene.roll_out(&beside_the_release());
    helm("upgrade db CHART --set=image=v2");
    follow(&scene);
    scene.crash("v1");
    helm("rollback db 1");
    scene.await_pod("db-replicas-1", "v1", false);
    helm("upgrade db CHART --set=image=v2");
    scene.await_event("StuckPodDeleted", "db-replicas-1");
    follow(&scene);
    assert_eq!(scene.pod_images("db-replicas"), ["v2"; 2]);
}

#[test]
fn a_held_pod_that_can_no_longer_start_is_replaced_in_its_turn_and_not_before() {
    for pods in [Value::Null, json!({})] {
        let gated = ab().with("spec/steps/1/approval", "Manual").with("spec/steps/1/gatesOn", "PodChange");
        let (scene, _) = holding(&gated.with("spec/steps/1/pods", pods));
        write(&scene, &["a", "b"], "v2");
        scene.await_reason("WaitingForApproval", &[]);
        scene.crash("v1");
        scene.await_pod("db-b-0", "v1", false);
        scene.keeps_pod_images("db-b", &["v1", "v1"]);
        scene.plugin("approve db", "").succeeds();
        follow(&scene);
        assert_eq!(scene.pod_images("db-b"), ["v2"; 2]);
    }
}

#[test]
fn an_evicted_pod_that_cannot_mount_its_old_config_map_is_replaced_in_its_turn() {
    let gated = ab().with("spec/steps/1/approval", "Manual").with("spec/steps/1/gatesOn", "PodChange");
    let (scene, _) = holding(&gated);
    write(&scene, &["a", "b"], "v2");
    scene.await_reason("WaitingForApproval", &[]);
    // It stays in ContainerCreating.
    scene.hold("db-b-0");
    scene.delete("pod/db-b-0");
    scene.await_pod("db-b-0", "v1", false);
    scene.plugin("approve db", "").succeeds();
    scene.await_pod("db-b-0", "v2", false);
    scene.heal();
    follow(&scene);
}

#[test]
fn with_keep_such_a_pod_is_only_named() {
    let keeping = |image| abc(&[image]).with("spec/stuckPods", "Keep");
    let scene = Scene::with(&keeping("v1"));
    scene.crash("v1");
    scene.await_pod("db-a-0", "v1", false);
    scene.apply(&keeping("v2"));
    scene.await_reason("WaitingForPods", &["is stuck", "delete pod db-a-"]);
    assert_eq!(scene.pod_images("db-a"), ["v1"; 2]);
}

#[test]
fn a_step_that_may_need_a_later_broken_one_names_it_and_a_way_out_that_works() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.apply(&abc(&["v2", "crash"]));
    scene.await_pod("db-b-1", "crash", false);
    // The replicas are ready only while the primary is.
    scene.take_down("db-a-0");
    scene.apply(&abc(&["v3", "v3"]).with("spec/steps/0/progressDeadline", "3s"));
    scene.await_reason("ProgressDeadlineExceeded", &["a: pod db-a-0", "b is down", "skip db a"]);
    assert!(!scene.status().to_string().contains("delete pod"));
    scene.plugin("skip db a", "").succeeds();
    scene.await_pod("db-b-0", "v3", true);
    scene.heal();
    scene.await_pod("db-a-0", "v3", true);
}

#[test]
fn a_step_that_is_skipped_because_it_held_the_others_still_gets_its_fix() {
    let scene = Scene::with(&abc(&["v1", "v2"]));
    scene.crash("v2");
    scene.await_reason("WaitingForPods", &["b: "]);
    scene.apply(&abc(&["v3", "v3"]));
    scene.await_reason("HeldWhileDegraded", &["skip db b"]);
    scene.plugin("skip db b", "").succeeds();
    scene.await_pod("db-b-0", "v3", true);
    scene.await_pod("db-b-1", "v3", true);
}

#[test]
fn what_someone_added_to_a_done_template_is_not_taken_to_have_worked() {
    let scene = Scene::with(&abc(&["v1"]));
    scene.hold("db-a-1");
    scene.kubectl("set env statefulset/db-a BAD=1", "").succeeds();
    eventually("the edit has reached a pod", || scene.get("statefulset/db-a")["status"]["updatedReplicas"] == 1);
    scene.steer(|rules| (rules.held, rules.down) = ([].into(), ["db-a-1".into()].into()));
    scene.await_reason("WaitingForPods", &["pod db-a-1 is not ready"]);
    scene.kubectl("set env statefulset/db-a BAD-", "").succeeds();
    scene.await_event("StuckPodDeleted", "db-a-1");
}

#[test]
fn a_pod_that_is_terminating_at_adoption_does_not_make_the_running_template_untried() {
    let scene = Scene::new();
    write(&scene, &["a"], "v1");
    scene.await_pod("db-a-1", "v1", true);
    scene.steer(|rules| rules.lingering.extend(["db-a-1".into()]));
    scene.delete("pod/db-a-1");
    eventually("the counters say so", || scene.get("statefulset/db-a")["status"]["updatedReplicas"] == 1);
    scene.apply(&abc(&["v2"]).with("spec/adopt", true));
    scene.await_image("db-a", "v2");
    scene.steer(|rules| (rules.lingering, rules.down) = ([].into(), ["db-a-0".into()].into()));
    scene.await_reason("WaitingForPods", &["pod db-a-0 is not ready on an earlier template"]);
    assert!(scene.events("StuckPodDeleted").is_empty());
}
