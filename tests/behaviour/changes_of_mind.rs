//! Guarantees 4 and 6: new versions, reverts and edits of the list, at rest and in mid-rollout.

use std::collections::BTreeMap;

use testbed::Subject;

use testbed::endpoint::{Answer, Endpoint};

use crate::prelude::*;

/// Checks, from the pods' history since `start`, that pods of two steps were never down at the same time.
#[track_caller]
fn assert_one_at_a_time(scene: &Scene, start: usize) {
    let mut down = BTreeMap::new();
    for pod in scene.history().into_iter().skip(start).filter(|change| change.subject == Subject::Pod) {
        if pod.ready && !pod.terminating && !pod.gone {
            down.remove(&pod.name);
        } else {
            down.insert(pod.name.clone(), pod.name[..4].to_owned());
        }
        assert!(down.values().all(|set| Some(set) == down.values().next()), "two steps were disturbed: {down:?}");
    }
}

/// Rolled out on v1, then stopped on the way to v2: a is done, b is in flight and c waits.
fn halfway() -> (Scene, usize) {
    let scene = Scene::with(&abc(&["v1", "v1", "v1"]));
    let start = scene.history().len();
    scene.hold("db-b-0");
    scene.apply(&abc(&["v2", "v2", "v2"]));
    scene.await_pod("db-b-0", "v2", false);
    (scene, start)
}

#[test]
fn a_revert_restores_the_touched_steps_last_to_first() {
    let (scene, start) = halfway();
    scene.apply(&abc(&["v1", "v1", "v1"]));
    scene.await_image("db-b", "v1");
    scene.keeps_image("db-a", "v2");
    scene.heal();
    scene.await_ready();
    scene.assert_order(&["db-b", "db-a"], "v1");
    assert_one_at_a_time(&scene, start);
    assert_eq!(
        (&scene.get("statefulset/db-c")["metadata"]["generation"], &scene.status()["revision"]),
        (&json!(1), &json!(3))
    );
}

#[test]
fn a_revert_goes_on_past_a_step_that_misses_its_deadline() {
    let (scene, _) = halfway();
    scene.apply(&abc(&["v1", "v1", "v1"]).with("spec/steps/1/progressDeadline", "3s"));
    scene.await_pod("db-a-0", "v1", true);
    scene.await_reason("ProgressDeadlineExceeded", &["b: "]);
}

#[test]
fn going_back_after_a_completed_rollout_runs_first_to_last() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.roll_out(&abc(&["v2", "v2"]));
    scene.roll_out(&abc(&["v1", "v1"]));
    scene.assert_order(&AB, "v1");
}

#[test]
fn a_new_version_waits_for_the_step_in_flight() {
    let (scene, start) = halfway();
    scene.apply(&abc(&["v3", "v3", "v3"]));
    scene.await_reason("WaitingForPods", &["b: "]);
    stays("nothing is written", || ABC.map(|set| scene.image(set)) == ["v2", "v2", "v1"]);
    scene.heal();
    scene.await_ready();
    scene.assert_order(&ABC, "v3");
    assert_one_at_a_time(&scene, start);
    assert!(!scene.history().iter().any(|change| change.is_set("db-c") && change.image == "v2"));
}

#[test]
fn a_new_version_starts_once_the_step_in_flight_has_stalled() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.apply(&abc(&["v2", "missing"]));
    scene.await_pod("db-b-1", "missing", false);
    scene.roll_out(&abc(&["v3", "v3"]).with("spec/steps/1/progressDeadline", "3s"));
    scene.assert_order(&AB, "v3");
}

#[test]
fn at_rest_reordering_and_renaming_restart_nothing_and_inserting_creates_one_step() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    let pods = scene.uids("pod");
    scene.roll_out(&chain([step("b", "v1"), step("a", "v1")]));
    let first = || step("b", "v1").with("name", "first").with("template/metadata/name", "db-b");
    scene.roll_out(&chain([first(), step("a", "v1")]));
    assert_eq!(scene.get("statefulset/db-b")["metadata"]["labels"]["rolloutchain.dev/step"], "first");
    assert_eq!((scene.uids("pod"), &scene.status()["revision"]), (pods.clone(), &json!(1)));

    scene.roll_out(&chain([first(), step("c", "v1"), step("a", "v1")]));
    assert!(pods.iter().all(|(name, uid)| scene.uids("pod")[name] == *uid) && scene.exists("pod/db-c-1"));
}

#[test]
fn in_mid_rollout_inserted_reordered_and_renamed_steps_wait_for_the_one_in_flight() {
    let (scene, start) = halfway();
    let renamed = step("b", "v2").with("name", "last").with("template/metadata/name", "db-b");
    scene.apply(&chain([step("d", "v2"), step("c", "v2"), step("a", "v2"), renamed]));
    scene.await_reason("WaitingForPods", &["last: "]);
    stays("nothing is written", || ["db-d", "db-c"].map(|set| scene.image(set)) == ["", "v1"]);
    scene.heal();
    scene.await_ready();
    scene.assert_order(&["db-b", "db-d", "db-c"], "v2");
    assert_one_at_a_time(&scene, start);
}

#[test]
fn a_dropped_step_is_released_or_pruned_once_the_rest_are_done() {
    let (scene, _) = halfway();
    let pods = scene.uids("pod");
    scene.apply(&abc(&["v2", "v2"]).with("spec/prune", true));
    stays("c stays while b rolls", || scene.uids("statefulset").contains_key("db-c"));
    scene.heal();
    scene.await_ready();
    assert!(!scene.exists("statefulset/db-c") && !scene.exists("pod/db-c-0"));

    scene.roll_out(&chain([step("b", "v2")]));
    crate::leaving::assert_released(&scene, "db-a");
    assert_eq!(scene.uids("pod")["db-a-0"], pods["db-a-0"]);
}

#[test]
fn dropping_the_step_in_flight_lets_the_rest_go_on() {
    let (scene, _) = halfway();
    scene.roll_out(&chain([step("a", "v2"), step("c", "v2")]));
    crate::leaving::assert_released(&scene, "db-b");
}

#[test]
fn a_step_renamed_with_its_statefulset_comes_up_before_the_old_one_goes() {
    let scene = Scene::with(&abc(&["v1"]));
    scene.hold("db-z");
    scene.apply(&chain([step("z", "v1")]).with("spec/prune", true));
    scene.await_image("db-z", "v1");
    stays("a stays", || scene.uids("statefulset").contains_key("db-a"));
    scene.heal();
    scene.await_gone("statefulset/db-a");
}

/// The first `before` hook of step b has begun and does not pass, and neither does `after`. Gives the chain for any images.
fn at_a_before_hook() -> (Scene, Endpoint, impl Fn(&str, &str) -> Value) {
    let scene = Scene::new();
    let endpoint = Endpoint::start(&scene);
    let pods = json!({"before": endpoint.hook("before"), "after": endpoint.hook("after")});
    let shape = move |a: &str, b: &str| chain([step("a", a), step("b", b).with("pods", pods.clone())]);
    scene.roll_out(&shape("v1", "v1"));
    endpoint.answer("/", Answer::Status(503));
    scene.apply(&shape("v1", "v2"));
    eventually("the hook has begun", || endpoint.count("/before") > 0);
    (scene, endpoint, shape)
}

#[test]
fn a_pod_that_had_its_before_hook_gets_its_after_while_its_next_template_waits() {
    for (first, approval) in [("v3", Value::Null), ("v1", json!("Manual"))] {
        let (scene, endpoint, shape) = at_a_before_hook();
        scene.hold("db-a");
        scene.apply(&shape(first, "v3").with("spec/steps/1/approval", approval));
        scene.await_reason("WaitingForHook", &["b: pod db-b-1: the after hook"]);
        assert_eq!(scene.image("db-a"), "v1");
        endpoint.answer("/", Answer::Status(200));
        scene.await_reason(if first == "v3" { "WaitingForPods" } else { "WaitingForApproval" }, &[]);
    }
}

#[test]
fn an_after_hook_that_keeps_failing_does_not_keep_the_fix_out() {
    let (scene, endpoint, shape) = at_a_before_hook();
    scene.hold("db-a");
    scene.apply(&shape("v3", "v3").with("spec/steps/1/progressDeadline", "3s"));
    scene.await_image("db-a", "v3");
    endpoint.answer("/before", Answer::Status(200));
    scene.heal();
    scene.await_pod("db-b-1", "v3", true);
}

#[test]
fn an_after_job_that_was_given_up_does_not_count_for_the_new_pod() {
    let scene = Scene::new();
    let endpoint = Endpoint::start(&scene);
    let pods = json!({"before": endpoint.hook("before"), "after": hook("v1")});
    let shape = |a, b| chain([step("a", a), step("b", b).with("pods", pods.clone())]);
    scene.roll_out(&shape("v1", "v1"));
    endpoint.answer("/before", Answer::Status(503));
    scene.apply(&shape("v1", "v2"));
    eventually("the hook has begun", || endpoint.count("/before") > 0);
    scene.hold("db-a");
    scene.hold("db-b-1-after");
    let labelled = shape("v3", "v2").with("spec/steps/1/template/metadata/labels/new", "yes");
    scene.apply(&labelled.clone().with("spec/steps/1/progressDeadline", "2s"));
    scene.await_image("db-a", "v3");
    endpoint.answer("/before", Answer::Status(200));
    scene.apply(&labelled);
    scene.heal();
    scene.await_ready();
    assert_eq!(scene.runs_of("db-b-1-after"), 2);
}
