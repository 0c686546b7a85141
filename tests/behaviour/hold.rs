//! Whatever others write, no pod restarts or comes back on a template that has not had its turn.

use testbed::Request;

use crate::{
    prelude::*,
    references::{HELD, ab, follow, holding, partition, write},
};

/// `db-a` waits for its approval.
pub fn gated() -> Value {
    ab().with("spec/steps/0/approval", "Manual").with("spec/steps/0/gatesOn", "PodChange")
}

/// A scene in which `db-a` is held on `v1`, with `v2` waiting.
pub fn awaiting_approval() -> Scene {
    let (scene, _) = holding(&gated());
    write(&scene, &["a"], "v2");
    scene.await_reason("WaitingForApproval", &["a@2"]);
    scene
}

fn approve(scene: &Scene) {
    // For a moment after an eviction, the chain waits for that pod instead.
    eventually("it is approved", || scene.plugin("approve db", "").stdout.contains("approved for revision"));
    follow(scene);
}

/// Deletes a pod, and waits until it is back on this image.
#[track_caller]
pub fn evict(scene: &Scene, pod: &str, image: &str) {
    let evicted = scene.uids("pod")[pod].clone();
    scene.delete(&format!("pod/{pod}"));
    eventually("it is back", || scene.uids("pod").get(pod).is_some_and(|uid| *uid != evicted));
    scene.await_pod(pod, image, true);
}

fn scale(scene: &Scene, set: &str, size: usize) {
    scene.patch(&format!("statefulset/{set}/scale"), &json!({"spec": {"replicas": size}}));
    eventually("it has that size", || {
        let set = scene.get(&format!("statefulset/{set}"));
        set["status"]["observedGeneration"] == set["metadata"]["generation"]
            && ["replicas", "readyReplicas"]
                .iter()
                .all(|count| set["status"][count].as_u64().unwrap_or(0) == size as u64)
    });
}

fn orphan(scene: &Scene, set: &str) {
    let uid = scene.uids("statefulset")[set].clone();
    scene.delete_with(&format!("statefulset/{set}"), "Orphan");
    eventually("it is gone", || scene.get(&format!("statefulset/{set}"))["metadata"]["uid"] != uid);
}

#[test]
fn a_second_template_reaches_no_pod_of_the_step_that_is_rolling() {
    let scene = awaiting_approval();
    scene.hold("db-a-1");
    scene.plugin("approve db", "").succeeds();
    scene.await_pod("db-a-1", "v2", false);
    write(&scene, &["a"], "v3");
    scene.heal();
    scene.await_reason("WaitingForApproval", &["a@3"]);
    scene.await_pod("db-a-1", "v2", true);
    assert!(scene.history().iter().all(|change| !change.is_pod_of("db-a") || change.image != "v3"));
    approve(&scene);
    assert_eq!(scene.pod_images("db-a"), ["v3"; 2]);
}

#[test]
fn stateful_sets_that_are_created_anew_around_their_pods_wait_for_their_turn() {
    let (scene, _) = holding(&gated());
    let pods = scene.uids("pod");
    // The webhook has to look beyond the first page of chains.
    for number in 0..25 {
        scene.apply(&renamed(abc(&["v1"]), &format!("another{number}")).with("spec/suspend", true));
    }
    for set in AB {
        orphan(&scene, set);
    }
    write(&scene, &["a", "b"], "v2");
    scene.await_reason("WaitingForApproval", &["a@2"]);
    assert_eq!(scene.uids("pod"), pods);
    evict(&scene, "db-b-1", "v1");
    let since = scene.history().len();
    approve(&scene);
    scene.assert_pods_in_order(&AB, "v2", since);
}

#[test]
fn a_scale_to_zero_and_back_brings_the_old_pods() {
    let scene = awaiting_approval();
    scale(&scene, "db-a", 0);
    scale(&scene, "db-a", 2);
    assert_eq!(scene.pod_images("db-a"), ["v1"; 2]);
    approve(&scene);
    assert_eq!(scene.pod_images("db-a"), ["v2"; 2]);
}

/// Four pods, of which one is new, at a stop. The size is left to others.
fn at_a_stop(is_reference: bool) -> Scene {
    let (scene, stop) = (Scene::admitting(), json!([{"pods": 1, "approval": "Manual"}]));
    let sizeless = |image| step("a", image).with_spec("replicas", Value::Null);
    let write = |image| {
        if is_reference {
            scene.apply(&stateful_set(&sizeless(image)));
            scene.apply(&referring(&["a"]).with("spec/steps/0/canary", stop.clone()));
        } else {
            scene.apply(&chain([sizeless(image).with("canary", stop.clone())]));
        }
    };
    write("v1");
    scene.await_ready();
    scale(&scene, "db-a", 4);
    write("v2");
    scene.await_reason("WaitingForApproval", &[]);
    scene
}

#[test]
fn a_stop_of_one_pod_has_one_new_pod_after_any_resize() {
    for is_reference in [true, false] {
        let scene = at_a_stop(is_reference);
        for (smaller, images) in [(2, "v1 v2 v1 v1"), (1, "v2 v1 v1 v1")] {
            scale(&scene, "db-a", smaller);
            scene.await_pod(&format!("db-a-{}", smaller - 1), "v2", true);
            eventually("it is at the stop again", || partition(&scene, "db-a") == HELD);
            scale(&scene, "db-a", 4);
            assert_eq!(scene.pod_images("db-a").join(" "), images, "reference: {is_reference}");
        }
        scene.await_reason("WaitingForApproval", &[]);
        approve(&scene);
        assert_eq!(scene.pod_images("db-a"), ["v2"; 4]);
    }
}

#[test]
fn an_old_pod_comes_back_old_at_a_stop_after_its_stateful_set_was_created_anew() {
    for is_reference in [true, false] {
        let scene = at_a_stop(is_reference);
        orphan(&scene, "db-a");
        if is_reference {
            scene.apply(&stateful_set(&step("a", "v2").with_spec("replicas", 4)));
        }
        eventually("it has its pods", || scene.get("statefulset/db-a")["status"]["readyReplicas"] == 4);
        evict(&scene, "db-a-0", "v1");
        scene.await_reason("WaitingForApproval", &[]);
        assert_eq!(scene.pod_images("db-a"), ["v1", "v1", "v1", "v2"], "reference: {is_reference}");
    }
}

#[test]
fn the_owners_partition_is_the_lowest_that_the_chain_goes_and_lowering_it_takes_a_turn() {
    let write = |scene: &Scene, image, own| {
        for name in ["b", "a"] {
            scene.apply(&stateful_set(&step(name, image).with_spec("updateStrategy/rollingUpdate/partition", own)));
        }
        follow(scene);
        assert_eq!(AB.map(|set| partition(scene, set)), [own; 2]);
        AB.map(|set| scene.pod_images(set).join(" "))
    };
    let (scene, _) = holding(&ab().with("spec/steps/0/pods", json!({})));
    assert_eq!(write(&scene, "v2", 1), ["v1 v2"; 2]);
    let since = scene.history().len();
    assert_eq!(write(&scene, "v2", 0), ["v2 v2"; 2]);
    let replaced: Vec<_> =
        scene.history().split_off(since).into_iter().filter(|pod| pod.terminating).map(|pod| pod.name).collect();
    assert_eq!((&*replaced[0], scene.most_down(&AB, since)), ("db-a-0", 1));
}

#[test]
fn an_owner_can_switch_to_on_delete_during_a_hold_and_after_one() {
    let scene = Scene::admitting();
    let write =
        |name, image, kind| scene.apply(&stateful_set(&step(name, image).with_spec("updateStrategy/type", kind)));
    for name in ["a", "b"] {
        write(name, "v1", "RollingUpdate");
    }
    scene.roll_out(&gated().with("spec/steps/0/pods", json!({})).with("spec/steps/1/pods", json!({})));
    for name in ["a", "b"] {
        write(name, "v2", "RollingUpdate");
    }
    scene.await_reason("WaitingForApproval", &[]);
    write("a", "v2", "OnDelete");
    approve(&scene);
    write("b", "v2", "OnDelete");

    // And back, with a new template. Its `currentRevision` is still that of v1.
    write("a", "v3", "RollingUpdate");
    scene.await_reason("WaitingForApproval", &[]);
    evict(&scene, "db-a-0", "v2");
    approve(&scene);
    assert_eq!(AB.map(|set| scene.pod_images(set).join(" ")), ["v3 v3", "v2 v2"]);

    // The same in two writes.
    write("a", "v4", "OnDelete");
    scene.await_reason("WaitingForApproval", &[]);
    approve(&scene);
    write("a", "v5", "OnDelete");
    scene.await_reason("WaitingForApproval", &[]);
    write("a", "v5", "RollingUpdate");
    evict(&scene, "db-a-0", "v4");
}

/// Without that block, Kubernetes picks a new pod's template by a counter in the status, which waits for the operator.
#[test]
fn pods_restart_once_if_the_operator_stops_as_it_lets_go_of_a_stateful_set_without_a_rolling_update_block() {
    let mut scene = Scene::alone();
    scene.allow_webhook();
    let set = |image| stateful_set(&step("a", image).with_spec("updateStrategy/type", "RollingUpdate"));
    let strategy = |scene: &Scene| scene.get("statefulset/db-a")["spec"]["updateStrategy"].take();
    let chain = referring(&["a"]).with("spec/steps/0/approval", "Manual").with("spec/steps/0/gatesOn", "PodChange");
    scene.apply(&set("v1"));
    scene.restart_operator();
    scene.roll_out(&chain);
    let since = scene.history().len();
    scene.apply(&set("v2"));
    scene.await_reason("WaitingForApproval", &[]);
    scene.cluster.freeze_controllers();
    scene.annotate("approve", "a@2");
    eventually("it is let go", || partition(&scene, "db-a") != HELD);
    scene.operator = None;
    scene.cluster.thaw_controllers();
    scene.await_pod("db-a-0", "v2", true);
    assert_eq!(scene.replacements("db-a", since).0, ["db-a-1", "db-a-0"]);
    scene.restart_operator();
    eventually("the spec is its owner's", || strategy(&scene) == json!({"type": "RollingUpdate"}));

    // One that leaves has to lose its condition first, after which its status waits for nobody.
    scene.apply(&set("v3"));
    scene.await_reason("WaitingForApproval", &[]);
    let before = scene.settle();
    scene.delete("chain/db");
    scene.await_gone("chain/db");
    let mut writes = scene.requests().split_off(before).into_iter().filter(Request::is_write);
    assert!(writes.find(|write| write.resource == "statefulsets").unwrap().uri.contains("/status"));
    assert_eq!(strategy(&scene), json!({"type": "RollingUpdate"}));
}

#[test]
fn a_hold_is_lifted_by_hand_only_with_bypass_which_the_chain_reports() {
    let scene = awaiting_approval();
    let lift = json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}});
    scene.patch("statefulset/db-a", &lift.clone().with("metadata/annotations", json!({"rolloutchain.dev/hold": null})));
    assert_eq!(partition(&scene, "db-a"), HELD);

    scene.kubectl("annotate statefulset db-a rolloutchain.dev/bypass=true", "").succeeds();
    scene.await_event("Bypassed", "db-a");
    scene.patch("statefulset/db-a", &lift);
    scene.await_pod("db-a-0", "v2", true);
    assert!(scene.events("Bypassed")[0].starts_with("Warning"));
}

#[test]
fn a_stateful_set_whose_chain_was_removed_by_hand_is_not_held() {
    let (mut scene, _) = holding(&ab());
    scene.operator = None;
    scene.patch("chain/db", &json!({"metadata": {"finalizers": null}}));
    scene.delete("chain/db");
    scene.restart_operator();
    write(&scene, &["a"], "v2");
    scene.await_pod("db-a-0", "v2", true);
}
