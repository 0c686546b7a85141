//! Nothing is waited for in vain, or in silence.

use crate::prelude::*;

#[test]
fn a_fix_does_not_wait_for_a_step_that_crashes_on_the_tag_before_it() {
    let scene = Scene::with(&abc(&["v1", "v1", "v1"]));
    scene.apply(&abc(&["v2", "crash", "v2"]));
    scene.await_reason("WaitingForPods", &["b: ", "CrashLoopBackOff"]);
    scene.roll_out(&abc(&["v3", "v3", "v3"]));
    scene.assert_order(&ABC, "v3");
}

fn on_delete(images: &[&str]) -> Value {
    abc(images).with("spec/steps/1/template/spec/updateStrategy/type", "OnDelete")
}

#[test]
fn a_fix_does_not_wait_for_pods_to_be_deleted_onto_the_tag_before_it() {
    let scene = Scene::with(&on_delete(&["v1", "v1"]));
    scene.apply(&on_delete(&["v2", "v2"]));
    scene.await_reason("WaitingForPods", &["b: ", "OnDelete"]);
    scene.apply(&on_delete(&["v3", "v3"]));
    scene.await_image("db-b", "v3");
    scene.await_pod("db-a-0", "v3", true);
}

#[test]
fn a_revision_that_waits_for_a_slow_step_says_until_when_and_how_to_go_on() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.hold("db-b");
    scene.apply(&abc(&["v2", "v2"]));
    scene.await_pod("db-b-1", "v2", false);
    scene.apply(&abc(&["v3", "v3"]));
    let skip = format!("To go on now: kubectl rolloutchain -n {} skip db b", scene.namespace);
    scene.await_reason("WaitingForPods", &["revision 3 waits for it until 20", &skip]);
    scene.plugin("skip db b", "").succeeds();
    scene.await_pod("db-a-0", "v3", true);
}

#[test]
fn an_undo_that_waits_for_a_step_that_needs_an_earlier_one_says_how_to_go_on() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.hold("db-b");
    scene.apply(&abc(&["v2", "v2"]));
    scene.await_pod("db-b-1", "v2", false);
    scene.await_reason("WaitingForPods", &["b: "]);
    scene.plugin("undo db", "").succeeds();
    scene.await_reason("WaitingForPods", &["b: ", "waits for it until 20", "skip db b"]);
    scene.plugin("skip db b", "").succeeds();
    scene.await_pod("db-a-0", "v1", true);
}

#[test]
fn an_old_revision_that_cannot_be_deleted_does_not_keep_a_release_from_rolling_back() {
    let short = |image| abc(&[image]).with("spec/revisionHistoryLimit", 1).with("spec/onFailure", "Rollback");
    let (scene, proxy) = Scene::proxied();
    scene.roll_out(&short("v1"));
    scene.roll_out(&short("v2"));
    proxy.inject(|method, uri| {
        (method == "DELETE" && uri.contains("controllerrevisions")).then_some(Fault::Refuse(403))
    });
    scene.apply(&short("missing").with("spec/progressDeadline", "5s"));
    scene.await_reason("RolledBack", &["rolled back to revision 2", "cannot delete controllerrevisions db-r1"]);
    proxy.heal();
    eventually("the old one goes after all", || {
        scene.list("controllerrevision?labelSelector=rolloutchain.dev/chain").len() == 2
    });
}

#[test]
fn a_write_that_always_conflicts_reaches_the_status_and_the_deadline() {
    let (scene, proxy) = Scene::proxied();
    scene.roll_out(&abc(&["v1"]));
    proxy.inject(|method, uri| {
        (method == "PATCH" && uri.contains("statefulsets") && !uri.contains("dryRun")).then_some(Fault::Refuse(409))
    });
    scene.apply(&abc(&["v2"]));
    scene.await_reason("RequestFailing", &["a: ", "db-a"]);
    scene.apply(&abc(&["v2"]).with("spec/progressDeadline", "1s"));
    scene.await_reason("ProgressDeadlineExceeded", &["a: ", "db-a"]);
    proxy.heal();
    scene.await_ready();
}

#[test]
fn a_dry_run_that_always_fails_reaches_the_status_of_its_own_revision() {
    let (scene, proxy) = Scene::proxied();
    scene.roll_out(&abc(&["v1"]));
    proxy.inject(|_, uri| uri.contains("dryRun").then_some(Fault::Refuse(409)));
    scene.apply(&abc(&["v2"]));
    scene.await_reason("RequestFailing", &["db-a"]);
    assert_eq!((&scene.status()["revision"], &scene.status()["progress"]), (&json!(2), &json!("0/1")));
    proxy.heal();
    scene.await_ready();
}
