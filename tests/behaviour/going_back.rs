//! The way back does no harm: it keeps a hold, reaches the pods below a partition, and shrinks nothing.

use crate::prelude::*;

fn zones(images: &[&str]) -> Value {
    abc(images).with("spec/holdWhileDegraded", true).with("spec/onFailure", "Rollback")
}

/// Zone a, which has v2, goes down while b soaks on it.
fn lose_an_upgraded_zone(scene: &Scene) {
    let soaked = zones(&["v2", "v2", "v2"]).with("spec/steps/1/soak", "1h");
    scene.apply(&soaked);
    scene.await_reason("Soaking", &["b: "]);
    scene.take_down("db-a-0");
    scene.apply(&soaked.with("spec/steps/0/progressDeadline", "1s"));
}

#[test]
fn a_rollback_restores_the_zone_that_is_down_and_leaves_the_healthy_ones_until_it_is_up() {
    let scene = Scene::with(&zones(&["v1", "v1", "v1"]));
    lose_an_upgraded_zone(&scene);
    scene.await_image("db-a", "v1");
    scene.await_reason("ProgressDeadlineExceeded", &["cannot roll back to revision 1: a: ", "keeps b waiting"]);
    scene.keeps_image("db-b", "v2");
    scene.heal();
    scene.await_reason("RolledBack", &[]);
    scene.assert_order(&AB, "v1");
}

#[test]
fn a_skip_given_during_a_rollback_lifts_its_hold() {
    let scene = Scene::with(&zones(&["v1", "v1", "v1"]));
    lose_an_upgraded_zone(&scene);
    scene.await_reason("ProgressDeadlineExceeded", &["cannot roll back"]);
    scene.plugin("skip db", "").succeeds();
    scene.await_pod("db-b-0", "v1", true);
}

#[test]
fn an_undo_keeps_the_hold_too() {
    let halting = |images| zones(images).with("spec/onFailure", "Halt");
    let scene = Scene::with(&halting(&["v1", "v1", "v1"]));
    scene.apply(&halting(&["v2", "v2", "v2"]).with("spec/steps/1/soak", "1h"));
    scene.await_reason("Soaking", &["b: "]);
    scene.take_down("db-c-0");
    scene.plugin("undo db", "").succeeds();
    scene.await_reason("HeldWhileDegraded", &["c: "]);
    stays("the healthy zones are left alone", || AB.map(|set| scene.image(set)) == ["v2", "v2"]);
    scene.heal();
    scene.await_ready();
    scene.assert_order(&["db-b", "db-a"], "v1");
}

fn partitioned(image: &str, partition: i32) -> Value {
    let step = step("a", image).with_spec("replicas", 4).with_spec("updateStrategy/rollingUpdate/partition", partition);
    chain([step]).with("spec/onFailure", "Rollback")
}

fn images(scene: &Scene) -> Value {
    scene.list("pod?labelSelector=app%3Da").iter().map(|pod| pod["spec"]["containers"][0]["image"].clone()).collect()
}

#[test]
fn a_rollback_names_the_pods_that_kubernetes_cannot_give_their_old_template() {
    let scene = Scene::with(&partitioned("v1", 0));
    scene.roll_out(&partitioned("v2", 3));
    assert_eq!(images(&scene), json!(["v1", "v1", "v1", "v2"]));
    scene.apply(&partitioned("v2", 0).with("spec/steps/0/after", hook("crash")));
    scene.await_reason("RolledBack", &["went back to revision 2, but", "db-a-0, db-a-1, db-a-2 still on v2"]);
}

#[test]
fn a_rollback_replaces_the_pods_below_a_partition_that_a_failed_revision_has_reached() {
    let scene = Scene::with(&partitioned("v1", 0));
    scene.roll_out(&partitioned("v2", 3));
    scene.apply(&partitioned("v2", 1).with("spec/steps/0/after", hook("crash")));
    scene.await_reason("RolledBack", &["rolled back to revision 2"]);
    assert_eq!(images(&scene), json!(["v1", "v1", "v1", "v2"]));
}

#[test]
fn a_bad_image_that_was_staged_behind_a_full_partition_is_taken_off_its_canary() {
    let scene = Scene::with(&partitioned("v1", 0));
    scene.roll_out(&partitioned("crash", 4));
    scene.apply(&partitioned("crash", 3).with("spec/progressDeadline", "3s"));
    scene.await_reason("RolledBack", &["rolled back to revision 2"]);
    scene.await_pod("db-a-3", "v1", true);
}

#[test]
fn a_partition_is_lowered_for_as_long_as_it_takes_to_bring_its_pods_back() {
    let scene = Scene::with(&partitioned("v1", 2));
    scene.apply(&partitioned("v2", 0).with("spec/steps/0/after", hook("crash")));
    scene.await_reason("RolledBack", &["rolled back to revision 1"]);
    assert_eq!(images(&scene), json!(["v1", "v1", "v1", "v1"]));
    assert_eq!(scene.get("statefulset/db-a")["spec"]["updateStrategy"]["rollingUpdate"]["partition"], 2);
}

#[test]
fn undo_shows_what_it_changes_and_keeps_a_larger_size() {
    let sized = |image, size: i32| abc(&["v1", image]).with("spec/steps/0/template/spec/replicas", size);
    let scene = Scene::with(&sized("v1", 1));
    scene.apply(&sized("missing", 3));
    scene.await_image("db-b", "missing");
    scene.await_reason("WaitingForPods", &["b: "]);
    let (pods, generation) =
        (scene.uids("pod?labelSelector=app%3Da"), || scene.get("chain/db")["metadata"]["generation"].clone());

    let shown = scene.plugin("undo db --dry-run", "").ok();
    for words in
        ["a: unchanged; keeps its 3 pods, though that revision had 1", "image: missing", "image: v1", "(dry run)"]
    {
        assert!(shown.contains(words), "{shown}");
    }
    assert_eq!(generation(), 2);

    scene.plugin("undo db", "").succeeds();
    scene.await_ready();
    assert_eq!((scene.image("db-b").as_str(), scene.uids("pod?labelSelector=app%3Da")), ("v1", pods));
    scene.plugin("undo db", "").fails_with(1, &["already has the templates of revision 1"]);
    let history = scene.plugin("history db", "").ok();
    assert!(history.contains("a:replicas=3 b=missing"), "{history}");
}

#[test]
fn undoing_a_scale_up_does_not_go_on_to_an_older_image() {
    let scene = Scene::with(&abc(&["v1"]));
    scene.roll_out(&abc(&["v2"]));
    scene.hold("db-a-2");
    scene.apply(&abc(&["v2"]).with("spec/steps/0/template/spec/replicas", 3));
    scene.await_reason("WaitingForPods", &["db-a-2"]);
    scene.plugin("undo db", "").fails_with(1, &["revision 2", "larger size", "--to-revision"]);
}

#[test]
fn pods_below_a_partition_do_not_wait_in_silence_for_a_later_step() {
    let both =
        |image, partition, next| chain([partitioned(image, partition)["spec"]["steps"][0].clone(), step("b", next)]);
    let scene = Scene::with(&both("v1", 0, "v1"));
    scene.roll_out(&both("v2", 3, "v1"));
    scene.hold("db-b");
    scene.apply(&both("v2", 1, "v2"));
    scene.await_pod("db-b-1", "v2", false);
    scene.await_reason("WaitingForPods", &["b: "]);
    scene.plugin("undo db", "").succeeds();
    // The old templates are back on both once b has been waited for, and only a's pods are left.
    scene.await_reason("WaitingForPods", &["b: ", "skip db b"]);
    scene.plugin("skip db b", "").succeeds();
    scene.await_reason("StepsSkipped", &[]);
    assert_eq!(images(&scene), json!(["v1", "v1", "v1", "v2"]));
}
