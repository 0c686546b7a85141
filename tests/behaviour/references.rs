//! `workloadRef`: ordering StatefulSets that someone else writes.

use crate::{leaving::assert_released, prelude::*};

pub const HELD: i32 = i32::MAX;

/// As an owner does, last to first.
pub fn write(scene: &Scene, steps: &[&str], image: &str) {
    for name in steps.iter().rev() {
        scene.apply(&stateful_set(&step(name, image)));
    }
}

pub fn partition(scene: &Scene, set: &str) -> Value {
    scene.get(&format!("statefulset/{set}"))["spec"]["updateStrategy"]["rollingUpdate"]["partition"].take()
}

#[track_caller]
pub fn follow(scene: &Scene) {
    scene.plugin("status db --watch --timeout=45s", "").succeeds();
}

/// A scene in which this chain holds `db-a` and `db-b` on `v1`, and the length of its history.
pub fn holding(chain: &Value) -> (Scene, usize) {
    let scene = Scene::admitting();
    write(&scene, &["a", "b"], "v1");
    scene.roll_out(chain);
    let since = scene.history().len();
    (scene, since)
}

pub fn ab() -> Value {
    referring(&["a", "b"])
}

#[test]
fn taking_hold_restarts_nothing_and_an_upgrade_written_last_to_first_rolls_in_order() {
    let scene = Scene::admitting();
    write(&scene, &["a", "b", "c"], "v1");
    for set in ABC {
        scene.await_pod(&format!("{set}-1"), "v1", true);
    }
    let (pods, chain) = (scene.uids("pod"), referring(&["a", "b", "c"]).with("spec/deletionPolicy", "Delete"));
    assert!(scene.plugin("plan -f -", &chain.to_string()).ok().contains("StatefulSet db-b can be held"));
    scene.roll_out(&chain.with("spec/release", "7"));
    assert_eq!((scene.uids("pod"), ABC.map(|set| partition(&scene, set))), (pods, [0; 3].map(Value::from)));
    assert!(scene.list("statefulset").iter().all(|set| set["metadata"]["ownerReferences"].is_null()));

    let since = scene.history().len();
    write(&scene, &["a", "b", "c"], "v2");
    follow(&scene);
    assert_eq!(scene.pod_images("db-c"), ["v2"; 2], "status --watch has returned early");
    scene.assert_pods_in_order(&ABC, "v2", since);
    assert_eq!(ABC.map(|set| partition(&scene, set)), [0; 3]);
    let history = scene.plugin("history db", "").ok();
    assert!(history.lines().count() == 3 && history.contains("c=v1") && history.contains("(release 7)"), "{history}");
    scene.plugin("undo db", "").fails_with(1, &["does not write StatefulSet db-a", "apply its old manifest"]);

    let before = scene.settle();
    scene.delete("pod/db-a-0");
    scene.await_ready();
    scene.settle();
    assert!(scene.requests()[before..].iter().all(|request| !request.is_write() || request.resource != "statefulsets"));
}

#[test]
fn with_the_operator_down_a_hold_stays_and_an_eviction_changes_no_version() {
    let (mut scene, _) = holding(&ab());
    scene.plugin("suspend db", "").succeeds();
    write(&scene, &["a", "b"], "v2");
    scene.operator = None;
    let evicted = scene.uids("pod")["db-b-1"].clone();
    scene.delete("pod/db-b-1");
    eventually("it is back", || scene.uids("pod").get("db-b-1").is_some_and(|uid| *uid != evicted));
    scene.await_pod("db-b-1", "v1", true);
    stays("all pods are old", || AB.iter().all(|set| scene.pod_images(set) == ["v1"; 2]));
    let since = scene.history().len();
    scene.restart_operator();
    scene.plugin("resume db", "").succeeds();
    follow(&scene);
    scene.assert_pods_in_order(&AB, "v2", since);
}

#[test]
fn a_restart_of_all_at_once_goes_in_order_by_kubectl_or_by_the_plugin() {
    let (scene, since) = holding(&ab());
    scene.kubectl("rollout restart statefulset db-b db-a", "").succeeds();
    follow(&scene);
    scene.assert_pods_in_order(&AB, "v1", since);

    let since = scene.history().len();
    scene.plugin("restart db", "").succeeds();
    follow(&scene);
    scene.assert_pods_in_order(&AB, "v1", since);
    assert_eq!((scene.replacements("db-b", since).0.len(), &scene.status()["revision"]), (2, &json!(3)));
}

#[test]
fn gates_and_canaries_work_by_reference_and_what_is_held_back_shows() {
    let stop = json!([{"pods": 1, "approval": "Manual"}]);
    let gated = ab()
        .with("spec/steps/0/canary", stop)
        .with("spec/steps/1/before", hook("v1"))
        .with("spec/steps/1/gatesOn", "PodChange");
    let (scene, since) = holding(&gated);
    assert!(scene.hook_runs().is_empty());
    write(&scene, &["a", "b"], "v2");
    scene.await_reason("WaitingForApproval", &["a/1@2"]);
    assert_eq!([scene.pod_images("db-a"), scene.pod_images("db-b")].concat(), ["v1", "v2", "v1", "v1"]);
    assert!(scene.plugin("plan -f -", &gated.to_string()).ok().contains("db-b is held; 2 pods wait for its template"));
    eventually("the metrics say so", || {
        scene.operator().metrics().lines().filter(|line| line.starts_with("rolloutchain_step_held_timestamp")).count()
            == 2
    });
    scene.plugin("approve db", "").succeeds();
    follow(&scene);
    scene.assert_pods_in_order(&AB, "v2", since);
    assert!(scene.list("job").len() == 1 && scene.status()["steps"][1]["heldSince"].is_null());

    write(&scene, &["a"], "v3");
    scene.await_reason("WaitingForApproval", &["a/1@3"]);
    scene.plugin("skip db", "").succeeds();
    scene.await_pod("db-a-0", "v3", true);
    assert_eq!(partition(&scene, "db-a"), 0);
}

#[test]
fn a_new_template_for_the_step_in_flight_is_held_and_a_fix_gets_through() {
    let (scene, _) = holding(&ab().with("spec/settle", "2s"));
    write(&scene, &["a", "b"], "crash");
    scene.await_pod("db-a-1", "crash", false);
    write(&scene, &["a", "b"], "v3");
    assert_eq!(partition(&scene, "db-a"), HELD);
    follow(&scene);
    assert_eq!([scene.pod_images("db-a"), scene.pod_images("db-b")].concat(), ["v3"; 4]);
    assert!(scene.history().iter().all(|pod| !pod.is_pod_of("db-b") || pod.image != "crash"));
}

#[test]
fn one_that_is_absent_is_waited_for_and_one_that_never_worked_is_fixed() {
    let scene = Scene::admitting();
    scene.apply(&ab().with("spec/progressDeadline", "2s"));
    scene.await_reason("ProgressDeadlineExceeded", &["a: the StatefulSet does not exist"]);
    write(&scene, &["a", "b"], "crash");
    scene.await_reason("ProgressDeadlineExceeded", &["pod db-a-0 is in CrashLoopBackOff"]);
    scene.apply(&ab());
    write(&scene, &["a", "b"], "v1");
    follow(&scene);
    assert_eq!([scene.pod_images("db-a"), scene.pod_images("db-b")].concat(), ["v1"; 4]);
}

#[test]
fn scaling_deleting_and_a_switch_to_on_delete_are_the_owners_business() {
    let (scene, _) = holding(&ab().with("spec/steps/1/pods", json!({})));
    scene.kubectl("scale statefulset db-a --replicas=3", "").succeeds();
    scene.await_pod("db-a-2", "v1", true);
    scene.delete("statefulset/db-a");
    scene.await_reason("WaitingForPods", &["does not exist"]);
    scene.await_gone("pod/db-a-0");
    write(&scene, &["a"], "v1");
    scene.await_ready();
    assert_eq!((partition(&scene, "db-a"), &scene.status()["revision"]), (json!(0), &json!(1)));

    scene.patch("statefulset/db-b", &json!({"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}}));
    let since = scene.history().len();
    write(&scene, &["a", "b"], "v2");
    follow(&scene);
    scene.assert_pods_in_order(&AB, "v2", since);
    assert_eq!(scene.pod_images("db-b"), ["v2"; 2]);
}

#[test]
fn deleting_the_chain_lets_waiting_templates_go_in_order_and_leaves_no_trace() {
    let gated = ab().with("spec/steps/0/approval", "Manual").with("spec/steps/0/gatesOn", "PodChange");
    let (scene, since) = holding(&gated.with("spec/deletionPolicy", "Delete"));
    write(&scene, &["a", "b"], "v2");
    scene.await_reason("WaitingForApproval", &[]);
    scene.hold("db-a-0");
    scene.delete_with("chain/db", "Foreground");
    scene.await_reason("Terminating", &["db-b leaves the chain with a template waiting"]);
    scene.await_pod("db-a-0", "v2", false);
    scene.heal();
    scene.await_gone("chain/db");
    scene.await_pod("db-b-0", "v2", true);
    scene.assert_pods_in_order(&AB, "v2", since);
    for set in AB {
        assert_released(&scene, set);
        assert_eq!(partition(&scene, set), 0);
    }
}

#[test]
fn what_cannot_be_held_stalls_with_nothing_changed() {
    let scene = Scene::admitting();
    write(&scene, &["a"], "v1");
    scene.roll_out(&renamed(chain([step("b", "v1")]), "other"));
    write(&scene, &["f"], "v1");
    for (chain, reason, words) in [
        (ab().with("spec/steps/1/workloadRef/name", "other-b"), "NotOwned", "belongs to RolloutChain other"),
        (referring(&["a", "f"]).with("spec/steps/1/pods/maxUnavailable", 2), "InvalidTemplate", "need OnDelete"),
    ] {
        scene.plugin("plan -f -", &chain.to_string()).fails_with(1, &["would stall"]);
        scene.apply(&chain);
        scene.await_reason(reason, &[words]);
        scene.plugin("status db --watch --timeout=30s", "").fails_with(1, &[reason]);
        assert_released(&scene, "db-a");
    }
}

#[test]
fn a_fix_for_all_does_not_wait_for_a_later_one_that_crashes() {
    let (scene, _) = holding(&ab());
    write(&scene, &["a"], "v2");
    write(&scene, &["b"], "crash");
    scene.await_pod("db-b-1", "crash", false);
    write(&scene, &["a", "b"], "v3");
    follow(&scene);
}

#[test]
fn dropped_steps_leave_in_their_order_even_with_a_controller_and_an_old_restart_restarts_nothing() {
    let scene = Scene::admitting();
    write(&scene, &["a", "b", "c", "d"], "v1");
    for set in ["db-a", "db-b", "db-c", "db-d"] {
        scene.await_pod(&format!("{set}-1"), "v1", true);
    }
    let pods = scene.uids("pod");
    scene.roll_out(&referring(&["b", "a", "c", "d"]).with("spec/restartAt", "2020-01-01T00:00:00Z"));
    assert_eq!(scene.uids("pod"), pods);
    let owner = scene.create("configmap", &json!({"metadata": {"name": "owner"}}));
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"], "controller": true});
    scene.patch("statefulset/db-d", &json!({"metadata": {"ownerReferences": [owner]}}));
    scene.await_reason("NotOwned", &[]);

    let since = scene.history().len();
    write(&scene, &["a", "b", "d"], "v2");
    scene.roll_out(&referring(&["c"]));
    scene.await_pod("db-a-0", "v2", true);
    scene.assert_pods_in_order(&["db-b", "db-a"], "v2", since);
    assert_eq!(partition(&scene, "db-d"), 0);
}

#[test]
fn a_chain_that_comes_after_the_new_template_holds_the_rest_and_says_so() {
    let scene = Scene::admitting();
    write(&scene, &["a", "b"], "v1");
    scene.await_pod("db-b-1", "v1", true);
    scene.hold("db-b-1");
    write(&scene, &["b"], "v2");
    scene.await_pod("db-b-1", "v2", false);
    scene.apply(&ab().with("spec/steps/1/approval", "Manual"));
    scene.await_event("TooLate", "db-b was already rolling");
    scene.heal();
    scene.await_reason("WaitingForApproval", &[]);
    assert_eq!((partition(&scene, "db-b"), scene.pod_images("db-b").join(" ")), (json!(HELD), "v1 v2".into()));
    assert!(scene.events("TooLate").len() == 1 && scene.events("TooLate")[0].starts_with("Warning"));
}

#[test]
fn the_wait_for_more_writes_is_short_only_once_all_have_come() {
    let chain = ab()
        .with("spec/settle", Value::Null)
        .with("spec/steps/0/approval", "Manual")
        .with("spec/steps/0/gatesOn", "PodChange");
    let (scene, _) = holding(&ab());
    let time = |time: &Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    // Without the last write the revision does not begin, and with it the revision begins before that wait would have ended.
    let assert_cut_short = |revision: usize, last_write: &dyn Fn()| {
        stays("no revision begins", || scene.status()["revision"] != revision);
        let until = time(&scene.status()["settle"]["until"]);
        last_write();
        scene.await_reason("WaitingForApproval", &[&format!("a@{revision}")]);
        assert!(time(&scene.status()["history"][revision - 1]["startedAt"]) < until);
    };
    scene.apply(&chain.clone().with("spec/release", "1").with("spec/settle", "1s"));
    scene.await_ready();
    scene.apply(&chain.clone().with("spec/release", "1"));
    write(&scene, &["a", "b"], "v2");
    assert_cut_short(2, &|| scene.apply(&chain.clone().with("spec/release", "2")));

    scene.apply(&chain);
    write(&scene, &["b"], "v3");
    assert_cut_short(3, &|| write(&scene, &["a"], "v3"));
}

#[test]
fn a_dropped_reference_is_not_pruned_even_without_its_label_and_plan_says_so() {
    let scene = Scene::admitting();
    write(&scene, &["a", "b"], "v1");
    let pruning = |names| referring(names).with("spec/prune", true).with("spec/settle", "1s");
    scene.roll_out(&pruning(&["a", "b"]));
    let plan = scene.plugin("plan -f -", &pruning(&["a"]).to_string()).ok();
    assert!(plan.contains("db-b has no step any more, and is released"), "{plan}");

    let before = scene.uids("statefulset");
    scene.apply(&pruning(&["a"]).with("spec/suspend", true));
    scene.await_reason("Suspended", &[]);
    scene.kubectl("annotate statefulset db-b rolloutchain.dev/bypass=true", "").succeeds();
    scene.kubectl("label statefulset db-b rolloutchain.dev/referenced-", "").succeeds();
    scene.roll_out(&pruning(&["a"]));
    assert_eq!(scene.uids("statefulset"), before);
}
