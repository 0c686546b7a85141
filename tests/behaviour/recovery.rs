//! Guarantee 5: a fix gets through. And the two ways past or around a step that is down.

use crate::prelude::*;

fn deleted_pods(scene: &Scene) -> Vec<String> {
    let deletions =
        scene.requests().into_iter().filter(|request| request.verb == "delete" && request.resource == "pods");
    deletions.filter(|request| request.code < 300).map(|request| request.name).collect()
}

#[test]
fn a_bad_image_stalls_leaves_the_next_step_alone_and_a_fix_finishes() {
    let scene = Scene::with(&abc(&["v1", "v1", "v1"]));
    scene.apply(&abc(&["v2", "missing", "v2"]).with("spec/steps/1/progressDeadline", "2s"));
    scene.await_reason("ProgressDeadlineExceeded", &["b: pod db-b-1 is in ImagePullBackOff"]);

    let evicted = scene.uids("pod")["db-c-0"].clone();
    scene.create(
        "pod/db-c-0/eviction",
        &json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "db-c-0"}}),
    );
    eventually("it is back", || scene.uids("pod").get("db-c-0").is_some_and(|uid| *uid != evicted));
    scene.await_pod("db-c-0", "v1", true);
    assert_eq!(scene.get("statefulset/db-c")["metadata"]["generation"], 1);

    scene.roll_out(&abc(&["v2", "v2", "v2"]));
    scene.assert_order(&ABC, "v2");
    assert_eq!(deleted_pods(&scene), ["db-b-1"]);
    scene.await_event("StuckPodDeleted", "db-b-1");
}

#[test]
fn a_fix_finishes_when_the_very_first_image_was_bad() {
    let scene = Scene::new();
    let variants = |image| {
        let plain = chain([step("a", image), step("b", "v1")]);
        let no_block = plain.clone().with("spec/steps/0/template/spec/updateStrategy/type", "RollingUpdate");
        let parallel = plain.clone().with("spec/steps/0/template/spec/podManagementPolicy", "Parallel");
        [renamed(plain, "plain"), renamed(no_block, "no-block"), renamed(parallel, "parallel")]
    };
    for chain in &variants("missing") {
        scene.apply(chain);
    }
    for name in ["plain", "no-block", "parallel"] {
        scene.await_pod(&format!("{name}-a-0"), "missing", false);
    }
    for chain in &variants("v1") {
        scene.roll_out(chain);
    }
}

#[test]
fn a_ready_pod_or_one_on_the_last_good_template_is_never_deleted() {
    let three = |image| chain([step("a", image).with_spec("replicas", 3)]);
    let scene = Scene::with(&three("v1"));
    scene.hold("db-a-1");
    scene.apply(&three("v2"));
    scene.await_pod("db-a-1", "v2", false);
    scene.take_down("db-a-0");
    let before = scene.uids("pod");

    // Pod 0 is unready on the good v1, pod 1 unready on v2, and pod 2 ready on v2.
    scene.apply(&three("v3"));
    scene.await_event("StuckPodDeleted", "db-a-1");
    stays("the others are left", || ["db-a-0", "db-a-2"].iter().all(|pod| scene.uids("pod")[*pod] == before[*pod]));
    scene.heal();
    scene.await_ready();
    assert_eq!(deleted_pods(&scene), ["db-a-1"]);
}

#[test]
fn with_keep_the_message_says_which_pod_to_delete() {
    let keeping = |image| abc(&[image]).with("spec/stuckPods", "Keep");
    let scene = Scene::with(&keeping("v1"));
    scene.apply(&keeping("missing"));
    scene.await_pod("db-a-1", "missing", false);
    scene.apply(&keeping("v2"));
    let command = format!("-n {} delete pod db-a-1 --wait=false", scene.namespace);
    scene.await_reason("WaitingForPods", &["a: pod db-a-1 is stuck", &format!("kubectl {command}")]);
    assert!(deleted_pods(&scene).is_empty());
    scene.kubectl(&command, "").succeeds();
    scene.await_ready();
}

#[test]
fn a_fix_does_not_wait_for_an_unchanged_step_that_has_lost_a_pod() {
    let scene = Scene::with(&abc(&["v1", "v1", "v1"]));
    scene.apply(&abc(&["v2", "missing", "v2"]));
    scene.await_pod("db-b-1", "missing", false);
    scene.take_down("db-a-0");
    scene.apply(&abc(&["v2", "v2", "v2"]));
    scene.await_pod("db-b-0", "v2", true);
    scene.keeps_image("db-c", "v1");
    scene.heal();
    scene.await_ready();
}

#[test]
fn skip_gets_a_hotfix_past_a_dead_pod_for_one_revision() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.take_down("db-a-0");
    scene.apply(&abc(&["v1", "v2"]));
    scene.annotate("skip", "a@1");
    scene.keeps_image("db-b", "v1");
    scene.annotate("skip", "a@2");
    scene.await_reason("StepsSkipped", &["skipping a"]);
    scene.await_pod("db-b-0", "v2", true);
    assert_eq!(scene.status()["steps"][0]["phase"], "Skipped");
    scene.await_event("StepSkipped", "a: skipped for revision 2");

    scene.apply(&abc(&["v1", "v3"]));
    scene.await_reason("WaitingForPods", &["a: "]);
    scene.keeps_image("db-b", "v2");
}

#[test]
fn hold_while_degraded_protects_a_ready_zone_and_lets_a_fix_through() {
    let zones = |images: &[&str]| abc(images).with("spec/holdWhileDegraded", true);
    let scene = Scene::with(&zones(&["v1", "v1", "v1"]));
    scene.take_down("db-c-1");
    scene.apply(&zones(&["v2", "v2", "v1"]));
    scene.await_reason("HeldWhileDegraded", &["c: ", "keeps a waiting"]);
    scene.keeps_image("db-a", "v1");

    // Zone c is down, and gets its fix while a and b still wait for theirs.
    scene.apply(&zones(&["v2", "v2", "fixed"]));
    scene.await_image("db-c", "fixed");
    scene.keeps_image("db-a", "v1");
    scene.heal();
    scene.await_ready();
    scene.assert_order(&AB, "v2");
}

#[test]
fn hold_while_degraded_does_not_deadlock_when_a_release_broke_the_last_zone() {
    let zones = |images: &[&str]| abc(images).with("spec/holdWhileDegraded", true);
    let scene = Scene::with(&zones(&["v1", "v1", "v1"]));
    scene.apply(&zones(&["v2", "v2", "missing"]));
    scene.await_pod("db-c-1", "missing", false);
    scene.roll_out(&zones(&["v3", "v3", "v3"]).with("spec/steps/2/progressDeadline", "3s"));
    scene.assert_order(&["db-c", "db-a", "db-b"], "v3");
}

#[test]
fn a_template_that_was_only_staged_behind_a_partition_does_not_count_as_good() {
    let staged = |image, partition: i32| {
        chain([step("a", image).with_spec("updateStrategy/rollingUpdate/partition", partition)])
    };
    let scene = Scene::with(&staged("v1", 0));
    scene.roll_out(&staged("crash", 2));
    scene.apply(&staged("crash", 0));
    scene.await_pod("db-a-1", "crash", false);
    scene.roll_out(&staged("v2", 0));
}

#[test]
fn hold_while_degraded_counts_a_zone_whose_statefulset_is_gone() {
    let zones = |image| abc(&[image; 3]).with("spec/holdWhileDegraded", true);
    let scene = Scene::with(&zones("v1"));
    scene.hold("db-a");
    scene.apply(&zones("v2"));
    scene.await_image("db-a", "v2");
    scene.hold("db-c");
    scene.delete("statefulset/db-c");
    scene.steer(|rules| rules.held = ["db-c".into()].into());
    scene.await_reason("HeldWhileDegraded", &["c: "]);
    scene.keeps_image("db-b", "v1");
    scene.heal();
    scene.await_ready();
    scene.assert_order(&ABC, "v2");
}

#[test]
fn a_pod_that_breaks_on_a_good_template_and_blocks_the_fix_is_pointed_out() {
    let scene = Scene::with(&abc(&["v1"]));
    scene.take_down("db-a-1");
    scene.apply(&abc(&["v2"]));
    let command = format!("-n {} delete pod db-a-1 --wait=false", scene.namespace);
    scene.await_reason("WaitingForPods", &["a: pod db-a-1 is not ready on an earlier template", &command]);
    assert!(deleted_pods(&scene).is_empty());
    scene.kubectl(&command, "").succeeds();
    scene.await_pod("db-a-1", "v2", false);
}

#[test]
fn a_stalled_step_gets_a_whole_deadline_once_an_earlier_one_is_fixed() {
    let hurried = |images| abc(images).with("spec/steps/1/progressDeadline", "4s");
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.hold("db-b");
    scene.apply(&hurried(&["v2", "v2"]));
    scene.await_reason("ProgressDeadlineExceeded", &["b: "]);
    scene.apply(&hurried(&["v3", "v2"]));
    scene.await_reason("ProgressDeadlineExceeded", &["b: "]);

    let status = scene.status();
    let second = |time: &Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    let (fixed, stalled) = (&status["steps"][0]["finishedAt"], &status["conditions"][2]["lastTransitionTime"]);
    assert!(second(stalled) >= second(fixed) + 4, "{status}");
}
