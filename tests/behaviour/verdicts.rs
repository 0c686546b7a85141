//! What counts as ready, as progress and as the cause, and how the status says it.

use std::time::{Duration, Instant};

use crate::prelude::*;

fn careful(images: &[&str]) -> Value {
    abc(images).with("spec/onFailure", "Rollback")
}

fn message(scene: &Scene) -> String {
    scene.status()["conditions"][0]["message"].as_str().unwrap().into()
}

#[test]
fn ordinals_that_move_and_move_back_do_not_let_the_next_step_start_early() {
    let moving = |start: i32, next| {
        let first = step("a", "v1").with_spec("replicas", 1).with_spec("podManagementPolicy", "Parallel");
        chain([first.with_spec("ordinals/start", start), step("b", next)])
    };
    let scene = Scene::with(&moving(0, "v1"));
    scene.steer(|rules| rules.lingering = ["db-a-0".into(), "db-a-2".into()].into());
    scene.apply(&moving(2, "v2"));
    scene.await_pod("db-a-2", "v1", true);
    scene.take_down("db-a-0");
    scene.apply(&moving(0, "v2"));
    eventually("it has moved back", || scene.get("statefulset/db-a")["spec"]["ordinals"]["start"] != 2);
    scene.hold("db-a-0");
    scene.steer(|rules| rules.lingering = ["db-a-2".into()].into());
    scene.await_pod("db-a-0", "v1", false);
    scene.keeps_image("db-b", "v1");
    scene.heal();
    scene.await_ready();
}

#[test]
fn a_pod_that_drains_within_its_grace_period_misses_no_deadline() {
    let draining =
        |image| careful(&[image]).with("spec/steps/0/template/spec/template/spec/terminationGracePeriodSeconds", 900);
    let scene = Scene::with(&draining("v1"));
    scene.steer(|rules| rules.lingering = ["db-a-1".into()].into());
    scene.apply(&draining("v2"));
    scene.await_reason("WaitingForPods", &["db-a-1 is terminating"]);
    scene.apply(&draining("v2").with("spec/progressDeadline", "1s"));
    scene.await_reason("WaitingForPods", &["db-a-1 is terminating"]);
    stays("it waits", || scene.status()["phase"] == "Progressing" && scene.image("db-a") == "v2");
    scene.apply(&draining("v2"));
    scene.heal();
    scene.await_ready();
}

#[test]
fn pods_that_move_to_new_ordinals_are_progress() {
    let eight = |start: i32| {
        careful(&["v1"])
            .with("spec/steps/0/template/spec/replicas", 8)
            .with("spec/steps/0/template/spec/ordinals/start", start)
    };
    let scene = Scene::with(&eight(0));
    scene.steer(|rules| rules.pace = Duration::from_secs(1));
    scene.roll_out(&eight(8).with("spec/progressDeadline", "8s"));
    assert!(scene.events("RollingBack").is_empty());
}

#[test]
fn the_changed_step_is_blamed_when_it_takes_an_unchanged_one_down() {
    let scene = Scene::with(&careful(&["v1", "v1"]));
    scene.apply(&careful(&["v1", "missing"]));
    scene.await_image("db-b", "missing");
    scene.take_down("db-a-0");
    scene.await_reason("WaitingForPods", &["b: ", "ImagePullBackOff"]);
    stays("b stays the current step", || scene.status()["currentStep"] == "b");
    scene.apply(&careful(&["v1", "missing"]).with("spec/steps/1/progressDeadline", "2s"));
    scene.await_event("RollingBack", "ImagePullBackOff");
    scene.heal();
    scene.await_reason("RolledBack", &["b: rolled back to revision 1", "ImagePullBackOff"]);
}

#[test]
fn an_undo_does_not_inherit_the_missed_deadline_of_the_revision_before_it() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.hold("db-b");
    scene.apply(&abc(&["v1", "v2"]).with("spec/steps/0/progressDeadline", "8s"));
    scene.await_image("db-b", "v2");
    scene.take_down("db-a-0");
    scene.steer(|rules| rules.held.clear());
    scene.await_reason("ProgressDeadlineExceeded", &["a: "]);
    let undone = Instant::now();
    scene.plugin("undo db", "").succeeds();
    scene.plugin("status db --watch", "").fails_with(1, &["ProgressDeadlineExceeded"]);
    assert!(undone.elapsed() >= Duration::from_secs(8), "stalled after {:?}", undone.elapsed());
}

#[test]
fn a_rollback_of_an_on_delete_step_says_which_pod_to_delete() {
    let manual = |image| careful(&[image]).with("spec/steps/0/template/spec/updateStrategy/type", "OnDelete");
    let scene = Scene::with(&manual("v1"));
    scene.apply(&manual("v2").with("spec/progressDeadline", "2s"));
    scene.await_reason("WaitingForPods", &["OnDelete"]);
    stays("waiting for a person has no deadline", || scene.status()["phase"] == "Progressing");
    scene.apply(&manual("v2"));
    scene.delete("pod/db-a-0");
    scene.await_pod("db-a-0", "v2", true);
    scene.hold("db-a-1");
    scene.delete("pod/db-a-1");
    scene.await_pod("db-a-1", "v2", false);
    scene.apply(&manual("v2").with("spec/progressDeadline", "2s"));
    scene.await_image("db-a", "v1");
    scene.apply(&manual("v2"));
    scene.heal();
    for _ in 0..2 {
        let mut named = None;
        eventually("a pod on v2 is named, or none is left", || {
            let pods = ["db-a-0", "db-a-1"].into_iter();
            let mut abandoned = pods
                .filter(|pod| scene.get(&format!("pod/{pod}"))["spec"]["containers"][0]["image"] == "v2")
                .peekable();
            let is_done = abandoned.peek().is_none();
            named = abandoned.find(|pod| scene.status().to_string().contains(&format!("delete pod {pod}")));
            is_done || named.is_some()
        });
        if let Some(pod) = named {
            scene.delete(&format!("pod/{pod}"));
            scene.await_pod(pod, "v1", true);
        }
    }
    scene.await_reason("RolledBack", &["rolled back to revision 1"]);
}

#[test]
fn a_hook_that_retries_has_its_failure_named_at_once() {
    let scene = Scene::new();
    let retrying = abc(&["v1"]).with("spec/steps/0/before", hook("crash").with("backoffLimit", Value::Null));
    scene.apply(&retrying);
    scene.await_reason("WaitingForHook", &["exit code 1", "logs"]);
    scene.apply(&retrying.with("spec/progressDeadline", "1s"));
    scene.await_reason("HookFailed", &["exit code 1"]);
}

#[test]
fn a_crash_gives_one_cause_and_one_command_and_its_rollback_is_brief() {
    let scene = Scene::with(&careful(&["v1", "v1", "v1"]));
    scene.apply(&careful(&["v2", "crash", "v2"]));
    let logs = format!("kubectl -n {} logs db-b-1 -c main --previous", scene.namespace);
    scene.await_reason("WaitingForPods", &["exit code 3", &logs]);
    assert!(!message(&scene).contains("back-off"), "{}", message(&scene));

    scene.apply(&careful(&["v2", "crash", "v2"]).with("spec/steps/1/progressDeadline", "5s"));
    scene.await_reason("RolledBack", &["exit code 3"]);
    assert!(message(&scene).len() < 200, "{}", message(&scene));
    assert_eq!(scene.status()["steps"][2]["phase"], "Waiting");
    let shown = scene.plugin("status db", "");
    assert_eq!(shown.stdout.matches("exit code 3").count() + shown.stderr.matches("exit code 3").count(), 1);
    eventually("the Events name the revision gone back to", || {
        scene.events("StepStarted").iter().filter(|note| note.contains("revision 1")).count() >= 5
    });
}

#[test]
fn a_pod_that_cannot_be_created_has_the_reason_from_the_events() {
    let scene = Scene::with(&abc(&["v1"]));
    scene.apply(&abc(&["v1"]).with("spec/steps/0/template/spec/template/spec/priorityClassName", "unknown"));
    scene.await_reason("WaitingForPods", &["db-a-1 cannot be created", "no PriorityClass with name unknown"]);
}

#[test]
fn a_pod_that_cannot_be_replaced_has_the_reason_from_the_events() {
    let scene = Scene::with(&abc(&["v1"]));
    let (name, kinds) =
        (json!({"name": scene.namespace}), "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic");
    let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["DELETE"]}]);
    let only_here = json!({"matchLabels": {"kubernetes.io/metadata.name": scene.namespace}});
    let policy = json!({
        "matchConstraints": {"resourceRules": rules, "namespaceSelector": only_here},
        "validations": [{"expression": "false", "message": "pods are frozen"}],
    });
    scene.create(&format!("{kinds}ies"), &json!({"metadata": name, "spec": policy}));
    let binding = json!({"policyName": scene.namespace, "validationActions": ["Deny"]});
    scene.create(&format!("{kinds}ybindings"), &json!({"metadata": name, "spec": binding}));
    eventually("it is in force", || scene.kubectl("delete pod db-a-1 --dry-run=server", "").stderr.contains("frozen"));
    scene.apply(&abc(&["v2"]));
    scene.await_reason("WaitingForPods", &["cannot be replaced", "pods are frozen"]);
}

#[test]
fn the_dots_show_a_ready_updated_pod_as_such_while_an_old_one_is_down() {
    let parallel = |image| {
        abc(&[image])
            .with("spec/steps/0/template/spec/updateStrategy/type", "OnDelete")
            .with("spec/steps/0/template/spec/replicas", 3)
    };
    let scene = Scene::with(&parallel("v1"));
    scene.apply(&parallel("v2"));
    scene.await_image("db-a", "v2");
    scene.await_reason("WaitingForPods", &["OnDelete"]);
    scene.delete("pod/db-a-2");
    scene.await_pod("db-a-2", "v2", true);
    scene.take_down("db-a-0");
    eventually("one is new, one old and one down", || scene.plugin("status db", "").stdout.contains("●○◌"));
}
