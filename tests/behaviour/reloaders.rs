//! What others write to a template step's pod template goes through the chain too.

use crate::{
    prelude::*,
    references::{follow, partition},
};

fn running(chain: &Value) -> (Scene, usize) {
    let scene = Scene::admitting();
    scene.roll_out(chain);
    let since = scene.history().len();
    (scene, since)
}

fn restart_all(scene: &Scene) {
    scene.kubectl("rollout restart statefulset db-b db-a", "").succeeds();
}

#[test]
fn a_restart_of_all_at_once_goes_in_order_through_gates_and_hooks() {
    let chain = chain([step("a", "v1").with("pods/before", hook("v1")), step("b", "v1").with("approval", "Manual")]);
    let chain = chain.with("spec/steps/1/gatesOn", "PodChange").with("spec/steps/1/after", hook("v1"));
    let (scene, _) = running(&chain);
    for revision in [2, 3] {
        let since = scene.history().len();
        for set in ["db-b", "db-a"] {
            scene.patch(
                &format!("statefulset/{set}"),
                &json!({"spec": {"template": {"metadata": {"annotations": {"reloaded": revision.to_string()}}}}}),
            );
        }
        scene.await_reason("WaitingForApproval", &[&format!("b@{revision}")]);
        assert_eq!(AB.map(|set| scene.replacements(set, since).0.len()), [2, 0]);
        scene.plugin("approve db", "").succeeds();
        follow(&scene);
        scene.assert_pods_in_order(&AB, "v1", since);
        assert_eq!((scene.replacements("db-b", since).0.len(), scene.most_down(&AB, since)), (2, 1));
    }
    assert_eq!((scene.runs_of("db-a-1-before"), scene.runs_of("db-b-after")), (2, 2));
    assert_eq!((partition(&scene, "db-b"), scene.events("EditReverted").len()), (json!(0), 0));
}

#[test]
fn a_restart_that_succeeds_does_not_undo_its_before_hook() {
    let (scene, _) = running(&chain([step("a", "v1").with("before", hook("v1")).with("onAbort", hook("v1"))]));
    scene.kubectl("rollout restart statefulset db-a", "").succeeds();
    follow(&scene);
    assert_eq!((scene.runs_of("db-a-before"), scene.runs_of("db-a-abort")), (2, 0));
}

#[test]
fn the_plugin_waits_for_a_restart_by_kubectl_and_the_next_template_restarts_once() {
    let (scene, since) = running(&abc(&["v1", "v1"]));
    restart_all(&scene);
    follow(&scene);
    scene.assert_pods_in_order(&AB, "v1", since);
    assert_eq!(scene.replacements("db-b", since).0.len(), 2);
    let since = scene.history().len();
    scene.roll_out(&abc(&["v2", "v2"]));
    assert_eq!((scene.replacements("db-b", since).0.len(), &scene.status()["revision"]), (2, &json!(3)));
}

#[test]
fn a_restart_that_waits_for_its_turn_goes_on_waiting_after_an_orphan_deletion() {
    let gated = step("a", "v1").with("approval", "Manual").with("gatesOn", "PodChange");
    let (scene, since) = running(&chain([gated]).with("spec/settle", "1s"));
    scene.kubectl("rollout restart statefulset db-a", "").succeeds();
    scene.await_reason("WaitingForApproval", &["a@2"]);
    let deleted = scene.uids("statefulset");
    scene.delete_with("statefulset/db-a", "Orphan");
    eventually("it is back, with its pods", || {
        let sets = scene.list("statefulset");
        sets.iter().any(|set| set["metadata"]["uid"] != deleted["db-a"] && set["status"]["readyReplicas"] == 2)
    });
    stays("no pod restarts", || scene.replacements("db-a", since).0.is_empty());
    scene.await_reason("WaitingForApproval", &[]);
    scene.plugin("approve db", "").succeeds();
    follow(&scene);
    assert_eq!((scene.replacements("db-a", since).0.len(), partition(&scene, "db-a")), (2, json!(0)));
}

#[test]
fn a_hand_edit_reaches_no_pod_and_what_came_with_it_takes_a_turn() {
    let (scene, since) = running(&abc(&["v1", "v1"]).with("spec/settle", "1s"));
    let pods = scene.uids("pod");
    scene.kubectl("set image statefulset/db-b main=by-hand", "").succeeds();
    scene.await_event("EditReverted", "rolloutchain.dev/bypass=true");
    follow(&scene);
    assert_eq!((scene.image("db-b"), partition(&scene, "db-b"), scene.uids("pod")), ("v1".into(), json!(0), pods));
    assert_eq!(scene.status()["revision"], 1);

    let both = json!([
        {"op": "replace", "path": format!("/spec/{CONTAINER}/image"), "value": "by-hand"},
        {"op": "add", "path": format!("/spec/{CONTAINER}/env"), "value": [{"name": "THEIRS", "value": "1"}]},
    ]);
    scene.patch("statefulset/db-b", &both);
    eventually("the addition has rolled out", || scene.status()["revision"] == 2 && scene.status()["phase"] == "Ready");
    assert_eq!(scene.get("pod/db-b-0")["spec"]["containers"][0]["env"][0]["name"], "THEIRS");
    assert!(scene.history()[since..].iter().all(|change| !change.is_pod_of("db-b") || change.image == "v1"));
}

#[test]
fn a_hand_edit_that_only_reorders_a_list_reaches_no_pod_either() {
    let containers = |names: [&str; 2]| json!(names.map(|name| json!({"name": name, "image": "v1"})));
    let ordered = step("a", "v1").with_spec("template/spec/initContainers", containers(["one", "two"]));
    let (scene, _) = running(&chain([ordered]).with("spec/settle", "1s"));
    let (pods, path) = (scene.uids("pod"), "/spec/template/spec/initContainers");
    scene.patch("statefulset/db-a", &json!([{"op": "move", "from": format!("{path}/1"), "path": format!("{path}/0")}]));
    eventually("it is put back", || scene.pod_spec("db-a")["initContainers"][0]["name"] == "one");
    follow(&scene);
    assert_eq!(scene.uids("pod"), pods);
}

#[test]
fn under_bypass_a_hand_edit_reaches_the_pods_and_stays_until_that_is_removed() {
    let (scene, _) = running(&abc(&["v1"]));
    scene.kubectl("annotate statefulset db-a rolloutchain.dev/bypass=true", "").succeeds();
    scene.kubectl("set image statefulset/db-a main=by-hand", "").succeeds();
    scene.await_pod("db-a-0", "by-hand", true);
    scene.await_reason("Bypassed", &["db-a was edited by hand"]);
    scene.kubectl("annotate statefulset db-a rolloutchain.dev/bypass-", "").succeeds();
    scene.await_pod("db-a-0", "v1", true);
}

#[test]
fn a_rollback_restarts_no_step_for_a_restart_that_has_failed() {
    let chain = |image| abc(&[image, "v1"]).with("spec/onFailure", "Rollback").with("spec/settle", "1s");
    let (scene, since) = running(&chain("v1"));
    scene.hold("db-a-1");
    restart_all(&scene);
    scene.await_pod("db-a-1", "v1", false);
    scene.apply(&chain("v1").with("spec/steps/0/progressDeadline", "1s"));
    scene.await_reason("ProgressDeadlineExceeded", &["db-a-1"]);

    scene.apply(&chain("v2").with("spec/steps/0/progressDeadline", "1s"));
    scene.await_reason("RolledBack", &[]);
    assert_eq!(scene.replacements("db-b", since).0, [""; 0]);
}
