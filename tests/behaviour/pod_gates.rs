//! `pods`: the gates around each pod.

use testbed::Subject;

use crate::{
    pod_by_pod::{elect, leader_last, paced, pods},
    prelude::*,
};

pub fn hooked(step: Value, before: &str, after: &str) -> Value {
    step.with("pods/before", hook(before)).with("pods/after", hook(after))
}

/// What has happened since the history had this length, such as `2-before`, `2 goes` and `2-after`.
pub fn story(scene: &Scene, since: usize) -> String {
    let mut story: Vec<(String, String)> = Vec::new();
    let mut earlier = scene.history();
    for pod in earlier.split_off(since).into_iter().filter(|change| change.subject == Subject::Pod) {
        let name = pod.name.trim_start_matches("db-a-");
        let event = match name.split_once("-r") {
            Some((hook, _)) if earlier.iter().all(|old| old.uid != pod.uid) => hook.to_owned(),
            None if pod.terminating => format!("{name} goes"),
            _ => continue,
        };
        if story.iter().all(|(uid, _)| *uid != pod.uid) {
            story.push((pod.uid, event));
        }
    }
    story.into_iter().map(|(_, event)| event).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_pod_has_its_hooks_once_and_in_order_across_a_crash_and_few_jobs_stay() {
    for strategy in ["RollingUpdate", "OnDelete"] {
        let shape = |image| chain([hooked(paced(image, 3), "v1", "v1").with_spec("updateStrategy/type", strategy)]);
        let mut scene = Scene::with(&shape("v1"));
        let since = scene.history().len();
        scene.hold("db-a-1-before");
        scene.apply(&shape("v2"));
        scene.await_reason("WaitingForHook", &["a: pod db-a-1: the before hook's Job db-a-1-before-r2-"]);
        let job =
            || scene.list("job").into_iter().find(|job| job["metadata"]["name"].to_string().contains("-1-before"));
        eventually("its Job exists", || job().is_some());
        let env = &job().unwrap()["spec"]["template"]["spec"]["containers"][0]["env"];
        let told = [("STATEFULSET", "db-a"), ("POD", "db-a-1"), ("POD_IP", "192.0.2.1")];
        let told = told.map(|(name, value)| json!({"name": format!("ROLLOUTCHAIN_{name}"), "value": value}));
        assert_eq!(env.as_array().unwrap()[4..], told);
        scene.restart_operator();
        scene.heal();
        scene.await_ready();
        let expected = "2-before, 2 goes, 2-after, 1-before, 1 goes, 1-after, 0-before, 0 goes, 0-after";
        assert_eq!(story(&scene, since), expected, "{strategy}");
        eventually("only the last Jobs stay", || scene.uids("job").len() == 4);
    }
}

#[test]
fn a_failed_before_hook_keeps_the_pod_until_a_retry() {
    let shape = |image, before| chain([hooked(paced(image, 1), before, "v1")]);
    let scene = Scene::with(&shape("v1", "crash"));
    let since = scene.history().len();
    scene.apply(&shape("v2", "crash"));
    scene.await_reason("HookFailed", &["a: pod db-a-0: the before hook's Job"]);
    scene.apply(&shape("v2", "v1"));
    scene.keeps_pod_images("db-a", &["v1"]);
    scene.plugin("retry db", "").succeeds();
    scene.await_ready();
    assert_eq!(story(&scene, since), "0-before, 0-before, 0 goes, 0-after");
}

#[test]
fn the_hooks_run_on_the_way_back_and_the_soak_does_not() {
    let shape = |image, after| {
        chain([hooked(paced(image, 2), "v1", after).with("pods/soak", "1h")]).with("spec/onFailure", "Rollback")
    };
    let scene = Scene::with(&shape("v1", "v1"));
    let since = scene.history().len();
    scene.apply(&shape("v2", "v1"));
    scene.await_reason("Soaking", &["a: pod db-a-1: soaking for 1h"]);
    scene.roll_out(&shape("v1", "v1"));
    assert_eq!(story(&scene, since), "1-before, 1 goes, 1-after, 1-before, 1 goes, 1-after");

    // The hook that began the rollback fails on the way back too, and a retry is then for that.
    scene.apply(&shape("v3", "crash"));
    scene.await_reason("HookFailed", &["cannot roll back", "pod db-a-1: the after hook"]);
    scene.apply(&shape("v3", "v1"));
    eventually("the edit is seen", || !scene.status().is_null());
    assert!(scene.plugin("retry db", "").ok().contains("running the after hook of db-a-1 again"));
    scene.await_reason("RolledBack", &[]);
    assert_eq!(scene.pod_images("db-a"), ["v1", "v1"]);
}

#[test]
fn an_unready_pod_goes_first_without_its_before_hook() {
    let shape = |image| chain([hooked(on_delete(paced(image, 2)), "v1", "v1")]);
    let scene = Scene::with(&shape("v1"));
    let since = scene.history().len();
    scene.take_down("db-a-0");
    scene.apply(&shape("v2"));
    scene.await_pod("db-a-0", "v2", false);
    scene.heal();
    scene.await_ready();
    assert_eq!(story(&scene, since), "0 goes, 0-after, 1-before, 1 goes, 1-after");
}

#[test]
fn a_hook_that_makes_its_pod_unready_is_still_waited_for() {
    let shape = |image| chain([on_delete(paced(image, 1)).with("pods/before", hook("v1"))]);
    let scene = Scene::with(&shape("v1"));
    scene.hold("db-a-0-before");
    scene.apply(&shape("v2"));
    scene.await_reason("WaitingForHook", &[]);
    scene.take_down("db-a-0");
    scene.keeps_pod_images("db-a", &["v1"]);
    scene.heal();
    scene.await_ready();
}

#[test]
fn a_prepared_pod_that_does_not_go_after_all_has_its_after_hook() {
    let shape = |image| chain([hooked(leader_last(image).with_spec("replicas", 2), "v1", "v1")]);
    let scene = Scene::with(&shape("v1"));
    let since = scene.history().len();
    scene.hold("db-a-1-before");
    scene.apply(&shape("v2"));
    scene.await_reason("WaitingForHook", &["pod db-a-1"]);
    elect(&scene, "db-a-1");
    scene.heal();
    scene.await_ready();
    assert_eq!(story(&scene, since), "1-before, 1-after, 0-before, 0 goes, 0-after, 1-before, 1 goes, 1-after");

    let since = scene.history().len();
    scene.hold("db-a-1-before");
    scene.apply(&shape("v3"));
    scene.await_reason("WaitingForHook", &["pod db-a-1"]);
    scene.apply(&shape("v2"));
    scene.await_image("db-a", "v2");
    scene.heal();
    scene.await_ready();
    assert_eq!((story(&scene, since).as_str(), scene.replacements("db-a", since).0), ("1-before, 1-after", pods(&[])));
}

#[test]
fn a_pod_is_prepared_again_after_a_suspension() {
    let shape = |image| chain([hooked(paced(image, 1), "v1", "v1")]);
    let scene = Scene::with(&shape("v1"));
    let since = scene.history().len();
    scene.hold("db-a-0-before");
    scene.apply(&shape("v2"));
    eventually("the hook runs", || story(&scene, since) == "0-before");
    scene.plugin("suspend db", "").succeeds();
    scene.await_reason("WaitingForHook", &["an earlier hook"]);
    scene.heal();
    scene.await_reason("Suspended", &[]);
    assert_eq!(story(&scene, since), "0-before, 0-after");
    scene.plugin("resume db", "").succeeds();
    scene.await_ready();
    assert_eq!(story(&scene, since), "0-before, 0-after, 0-before, 0 goes, 0-after");
}

#[test]
fn a_pod_that_is_being_drained_is_not_deleted_as_stuck() {
    let shape = |image| chain([on_delete(paced(image, 1)).with("pods/before", hook("v1")).with("pods/soak", "1h")]);
    let scene = Scene::with(&shape("v1"));
    scene.apply(&shape("v2"));
    scene.await_reason("Soaking", &[]);
    scene.hold("db-a-0-before");
    scene.apply(&shape("v1"));
    scene.await_reason("WaitingForHook", &[]);
    scene.take_down("db-a-0");
    scene.keeps_pod_images("db-a", &["v2"]);
}
