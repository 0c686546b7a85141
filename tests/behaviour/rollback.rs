//! History, and `onFailure: Rollback`.

use crate::prelude::*;

fn careful(images: &[&str]) -> Value {
    abc(images).with("spec/onFailure", "Rollback")
}

#[track_caller]
fn assert_rolled_back(scene: &Scene, spec: &Value, cause: &str) {
    scene.await_reason("RolledBack", &["b: rolled back to revision 1", cause]);
    for set in AB {
        scene.await_pod(&format!("{set}-0"), "v1", true);
    }
    scene.assert_order(&["db-b", "db-a"], "v1");
    assert_eq!(scene.get("chain/db")["spec"]["steps"], spec["spec"]["steps"]);
    let rested = scene.settle();
    stays("nothing loops", || scene.requests().len() == rested);
}

#[test]
fn a_bad_image_is_rolled_back_last_to_first_and_a_new_revision_moves_on() {
    let scene = Scene::with(&careful(&["v1", "v1", "v1"]));
    let bad = careful(&["v2", "missing", "v2"]).with("spec/steps/1/progressDeadline", "8s");
    scene.apply(&bad);
    assert_rolled_back(&scene, &bad, "ImagePullBackOff");
    assert_eq!(
        (&scene.status()["steps"][0]["phase"], &scene.get("statefulset/db-c")["metadata"]["generation"]),
        (&json!("RolledBack"), &json!(1))
    );
    scene.await_event("RollingBack", "revision 1");
    scene.roll_out(&careful(&["v3", "v3", "v3"]));
    scene.assert_order(&ABC, "v3");
}

#[test]
fn a_version_that_crashes_during_its_soak_is_rolled_back() {
    let scene = Scene::with(&careful(&["v1", "v1"]));
    let soaked = step("b", "fragile").with_spec("replicas", 1).with("soak", "1h").with("progressDeadline", "10s");
    let bad = careful(&["v2"]).with("spec/steps", json!([step("a", "v2"), soaked]));
    scene.apply(&bad);
    assert_rolled_back(&scene, &bad, "CrashLoopBackOff");
    assert!(scene.history().iter().any(|pod| pod.image == "fragile" && pod.ready));
}

#[test]
fn a_rollback_scales_nothing_down_deletes_nothing_and_a_retry_moves_on() {
    let scene = Scene::with(&careful(&["v1", "v1"]));
    let steps = |hook_image| {
        json!([
            step("new", "v2"),
            step("a", "v2").with_spec("replicas", 3),
            step("b", "v2").with("after", hook(hook_image))
        ])
    };
    let bad = careful(&[]).with("spec/steps", steps("crash"));
    scene.apply(&bad);
    assert_rolled_back(&scene, &bad, "after hook");
    assert_eq!((scene.image("db-new").as_str(), &scene.get("statefulset/db-a")["spec"]["replicas"]), ("v2", &json!(3)));

    scene.apply(&careful(&[]).with("spec/steps", steps("v1")));
    scene.annotate("retry", "1");
    scene.await_ready();
    scene.assert_order(&AB, "v2");
    assert_eq!(scene.status()["revision"], 2);
}

#[test]
fn with_no_completed_revision_it_halts() {
    let scene = Scene::new();
    scene.apply(&careful(&["v1", "missing"]).with("spec/steps/1/progressDeadline", "1s"));
    scene.await_reason("ProgressDeadlineExceeded", &["b: "]);
    stays("it stays there", || AB.map(|set| scene.image(set)) == ["v1", "missing"]);
}

#[test]
fn history_is_kept_to_its_limit_and_never_without_the_last_completed_revision() {
    let limited = |image| abc(&[image]).with("spec/revisionHistoryLimit", 1);
    let scene = Scene::with(&limited("v1"));
    let revisions = || scene.list("controllerrevision?labelSelector=rolloutchain.dev/chain");
    let kept = || revisions().iter().map(|kept| kept["revision"].clone()).collect::<Value>();
    for image in ["v2", "v3"] {
        scene.roll_out(&limited(image));
    }
    assert_eq!(kept(), json!([2, 3]));
    for image in ["missing:1", "missing:2", "missing:3"] {
        scene.apply(&limited(image));
        scene.await_image("db-a", image);
    }
    eventually("the oldest are gone", || kept() == json!([3, 5, 6]));
}

#[test]
fn a_rollback_that_finishes_while_suspended_is_not_ready() {
    let scene = Scene::with(&careful(&["v1"]));
    let bad = careful(&["v2"]).with("spec/steps/0/after", hook("crash"));
    scene.hold("db-a-after");
    scene.apply(&bad);
    scene.await_reason("WaitingForHook", &[]);
    scene.steer(|rules| rules.held = ["db-a-0".into()].into());
    scene.await_pod("db-a-0", "v1", false);
    scene.apply(&bad.with("spec/suspend", true));
    scene.await_reason("Suspended", &[]);
    scene.heal();
    scene.await_reason("RolledBack", &[]);
}

#[test]
fn a_revision_that_finishes_while_suspended_is_the_one_to_go_back_to() {
    let scene = Scene::with(&careful(&["v1"]));
    scene.hold("db-a-0");
    scene.apply(&careful(&["v2"]));
    scene.await_pod("db-a-0", "v2", false);
    scene.apply(&careful(&["v2"]).with("spec/suspend", true));
    scene.await_reason("Suspended", &[]);
    scene.heal();
    scene.await_ready();
    scene.apply(&careful(&["v3"]).with("spec/steps/0/before", hook("crash")));
    scene.await_reason("RolledBack", &["revision 2"]);
}

#[test]
fn a_rollback_does_not_pass_the_gates_of_a_step_that_it_leaves_alone() {
    let scene = Scene::with(&careful(&["v1"]));
    scene.apply(&careful(&["v1", "v1"]).with("spec/steps/1/after", hook("crash")));
    scene.await_reason("RolledBack", &[]);
    scene.annotate("retry", "1");
    eventually("the hook has failed again", || scene.hook_runs().len() == 2 && scene.status()["phase"] == "Stalled");
}

#[test]
fn a_zone_that_is_down_on_the_old_version_does_not_get_the_others_rolled_back() {
    let zones =
        |images| careful(images).with("spec/holdWhileDegraded", true).with("spec/steps/2/progressDeadline", "1s");
    let scene = Scene::with(&zones(&["v1", "v1", "v1"]));
    scene.hold("db-a");
    scene.apply(&zones(&["v2", "v2", "v2"]));
    scene.await_image("db-a", "v2");
    scene.take_down("db-c-0");
    scene.steer(|rules| rules.held.clear());
    // At its deadline it goes first, and misses a second.
    scene.await_image("db-c", "v2");
    scene.await_reason("ProgressDeadlineExceeded", &["c: pod db-c-0"]);
    stays("the healthy zones are left alone", || AB.map(|set| scene.image(set)) == ["v2", "v1"]);
    assert!(scene.status()["rollback"].is_null());
}

#[test]
fn a_pod_that_was_dead_before_a_hotfix_does_not_get_it_rolled_back() {
    let hurried = |images| careful(images).with("spec/steps/0/progressDeadline", "1s");
    let scene = Scene::with(&hurried(&["v1", "v1"]));
    scene.take_down("db-a-0");
    scene.await_reason("ProgressDeadlineExceeded", &["a: "]);
    scene.apply(&hurried(&["v1", "v2"]));
    scene.await_reason("ProgressDeadlineExceeded", &["a: "]);
    scene.annotate("skip", "a@2");
    scene.await_reason("StepsSkipped", &[]);
    scene.await_pod("db-b-0", "v2", true);
}

#[test]
fn an_unchanged_step_that_the_revision_takes_down_gets_it_rolled_back() {
    let hurried = |images| careful(images).with("spec/steps/1/progressDeadline", "1s");
    let scene = Scene::with(&hurried(&["v1", "v1"]));
    scene.hold("db-a");
    scene.apply(&hurried(&["v2", "v1"]));
    scene.await_image("db-a", "v2");
    scene.take_down("db-b-0");
    scene.steer(|rules| rules.held.clear());
    // It could as well be a zone whose node has died.
    scene.await_reason("ProgressDeadlineExceeded", &["cannot roll back to revision 1", "skip db b"]);
    assert_eq!(scene.image("db-a"), "v2");
    scene.plugin("skip db b", "").succeeds();
    scene.await_reason("RolledBack", &["went back to revision 1, on which b is not ready"]);
    assert_eq!(scene.image("db-a"), "v1");
}

#[test]
fn a_rollback_names_a_step_that_has_not_come_back() {
    let careful = |images| careful(images).with("spec/holdWhileDegraded", false);
    let scene = Scene::with(&careful(&["v1", "v1"]));
    scene.hold("db-b");
    scene.apply(&careful(&["v2", "v2"]));
    scene.await_image("db-b", "v2");
    scene.take_down("db-a-0");
    scene.steer(|rules| rules.held.clear());
    scene.apply(&careful(&["v2", "v2"]).with("spec/steps/0/progressDeadline", "1s"));
    scene.await_reason("RolledBack", &["on which a is not ready: pod db-a-0", "delete pod db-a-0"]);
}

#[test]
fn a_rollback_that_the_server_refuses_says_so_and_changes_nothing() {
    let scene = Scene::with(&careful(&["v1", "v1"]));
    let renamed = step("a", "v2").with_spec("serviceName", "other");
    scene.apply(&careful(&[]).with("spec/steps", json!([renamed, step("b", "v2").with("after", hook("crash"))])));
    scene.await_reason("ImmutableField", &[]);
    scene.delete_with("statefulset/db-a", "Orphan");
    scene.await_reason("ImmutableField", &["cannot roll back to revision 1: a: spec.serviceName"]);
    assert_eq!(AB.map(|set| scene.image(set)), ["v2", "v2"]);
    scene.delete_with("statefulset/db-a", "Orphan");
    scene.await_reason("RolledBack", &["rolled back to revision 1"]);
}

#[test]
fn a_step_whose_gate_was_skipped_is_waited_for_on_the_way_back() {
    let scene = Scene::with(&careful(&["v1", "v1", "v1"]));
    scene.apply(
        &careful(&["v2", "v2", "v2"]).with("spec/steps/1/soak", "1h").with("spec/steps/2/before", hook("crash")),
    );
    scene.await_reason("Soaking", &[]);
    scene.hold("db-b");
    scene.annotate("skip", "b@2");
    scene.await_image("db-b", "v1");
    scene.keeps_image("db-a", "v2");
    scene.heal();
    scene.await_reason("RolledBack", &[]);
}

#[test]
fn a_step_that_the_last_revision_skipped_does_not_get_the_next_rolled_back() {
    let hurried = |chain: Value| chain.with("spec/steps/0/progressDeadline", "1s");
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.hold("db-a");
    scene.apply(&hurried(abc(&["v2", "v1"])));
    scene.await_reason("ProgressDeadlineExceeded", &["a: "]);
    scene.annotate("skip", "a@2");
    scene.await_reason("StepsSkipped", &[]);
    scene.apply(&hurried(careful(&["v2", "v3"])));
    scene.await_reason("ProgressDeadlineExceeded", &["a: "]);
    assert!(scene.status()["rollback"].is_null());
}

#[test]
fn a_hook_that_hangs_does_not_outlive_its_rollback() {
    let scene = Scene::with(&careful(&["v1"]));
    scene.apply(&careful(&["v2"]).with("spec/steps/0/before", hook("missing")).with("spec/progressDeadline", "2s"));
    scene.await_reason("RolledBack", &["before hook's Job"]);
    scene.await_event("HookStopped", "db-a-before-r2");
    eventually("its Job is gone", || scene.list("job").is_empty());
}

#[test]
fn a_rollback_names_a_step_that_it_cannot_restore() {
    let rolling_back = |images: &[&str]| abc(images).with("spec/onFailure", "Rollback").with("spec/adopt", true);
    let scene = Scene::with(&rolling_back(&["v1"]));
    scene.apply(&stateful_set(&step("b", "v1")));
    scene.await_pod("db-b-1", "v1", true);
    scene.apply(&rolling_back(&["v2", "crash"]).with("spec/steps/1/progressDeadline", "2s"));
    scene.await_reason("RolledBack", &["b has no template in revision 1", "keeps the template that failed", "db-b-1"]);
    assert!(!scene.status()["conditions"].to_string().contains("rolled back to"));
    assert_eq!(scene.pod_images("db-a"), ["v1"; 2]);
    scene.roll_out(&rolling_back(&["v1", "v1"]));
}
