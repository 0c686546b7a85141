//! With `holdWhileDegraded` unset, a step that is down holds the others.

use crate::{
    prelude::*,
    references::{ab, follow, write},
};

const FIELD: &str = "spec/holdWhileDegraded";

#[test]
fn no_zone_rolls_while_another_is_down_and_the_stall_names_the_ways_on() {
    let scene = Scene::with(&abc(&["v1"; 3]));
    scene.take_down("db-c-1");
    let since = scene.history().len();
    let zones = abc(&["v2"; 3]).with("spec/onFailure", "Rollback");
    scene.apply(&zones.clone().with("spec/steps/2/progressDeadline", "2s"));
    let ways = ["c: pod db-c-1 is not ready", "a waits", "skip db c", "holdWhileDegraded"];
    scene.await_reason("ProgressDeadlineExceeded", &ways);
    assert_eq!(ABC.map(|set| scene.image(set)), ["v1"; 3]);
    scene.apply(&zones);
    scene.heal();
    scene.await_ready();
    scene.assert_pods_in_order(&ABC, "v2", since);
}

#[test]
fn a_skip_goes_past_the_zone_for_one_revision_and_false_for_good() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.take_down("db-b-0");
    scene.apply(&abc(&["v2", "v2"]));
    scene.await_reason("HeldWhileDegraded", &["b: "]);
    scene.plugin("skip db b", "").succeeds();
    scene.await_reason("StepsSkipped", &[]);
    scene.apply(&abc(&["v3", "v3"]));
    scene.await_reason("HeldWhileDegraded", &["b: "]);
    assert_eq!(scene.image("db-a"), "v2");
    scene.apply(&abc(&["v3", "v3"]).with(FIELD, false).with("spec/steps/1/progressDeadline", "1s"));
    scene.await_pod("db-a-0", "v3", true);
}

#[test]
fn a_write_that_takes_no_pod_down_is_not_held_and_a_scale_down_is() {
    let sized = |replicas: i32| abc(&["v1", "v1"]).with("spec/steps/0/template/spec/replicas", replicas);
    let scene = Scene::with(&sized(2));
    scene.take_down("db-b-0");
    scene.apply(&sized(3));
    scene.await_pod("db-a-2", "v1", true);
    scene.apply(&sized(1));
    scene.await_reason("HeldWhileDegraded", &["b: "]);
    assert_eq!(scene.pod_images("db-a").len(), 3);
}

#[test]
fn a_step_that_was_down_before_the_chain_came_holds_the_others_too() {
    let scene = Scene::admitting();
    scene.hold("db-b-1");
    write(&scene, &["a", "b"], "v1");
    scene.await_pod("db-b-1", "v1", false);
    scene.apply(&ab());
    scene.await_reason("WaitingForPods", &["b: pod db-b-1"]);
    write(&scene, &["a", "b"], "v2");
    scene.await_reason("HeldWhileDegraded", &["b: "]);
    assert_eq!(scene.pod_images("db-a"), ["v1"; 2]);
    scene.heal();
    follow(&scene);
}

#[test]
fn so_does_one_that_was_in_a_crash_loop_by_then() {
    let scene = Scene::admitting();
    write(&scene, &["a"], "v1");
    write(&scene, &["b"], "crash");
    scene.await_pod("db-b-0", "crash", false);
    scene.apply(&ab().with("spec/progressDeadline", "4s"));
    scene.await_reason("ProgressDeadlineExceeded", &["b: pod db-b-0"]);
    write(&scene, &["a", "b"], "v2");
    scene.await_reason("ProgressDeadlineExceeded", &["b: ", "a waits"]);
    assert_eq!(scene.pod_images("db-a"), ["v1"; 2]);
}

#[test]
fn a_step_that_a_superseded_release_broke_holds_nothing_and_keeps_its_place() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.apply(&abc(&["v2", "crash"]));
    scene.await_pod("db-b-1", "crash", false);
    scene.roll_out(&abc(&["v3", "v3"]));
    scene.assert_order(&AB, "v3");
}

#[test]
fn nor_does_one_that_goes_into_a_crash_loop_on_that_release_later() {
    let gated = |image| abc(&[image; 2]).with("spec/steps/1/soak", if image == "v1" { "1ms" } else { "1h" });
    let scene = Scene::with(&gated("v1"));
    scene.apply(&gated("v2").with("spec/steps/0/template/spec/template/spec/containers/0/image", "bad"));
    scene.await_reason("Soaking", &[]);
    scene.crash("bad");
    scene.await_pod("db-a-0", "bad", false);
    scene.roll_out(&gated("v1"));
}

#[test]
fn a_revert_waits_for_a_zone_that_is_down_and_keeps_its_order() {
    let gated =
        |image| abc(&[image; 3]).with("spec/steps/2/approval", "Manual").with("spec/steps/2/gatesOn", "PodChange");
    let scene = Scene::with(&gated("v1"));
    scene.apply(&gated("v2"));
    scene.await_reason("WaitingForApproval", &[]);
    scene.take_down("db-a-0");
    scene.apply(&gated("v1"));
    scene.await_reason("HeldWhileDegraded", &["a: ", "b waits"]);
    assert_eq!(AB.map(|set| scene.image(set)), ["v2"; 2]);
    scene.heal();
    scene.await_ready();
    scene.assert_order(&["db-b", "db-a"], "v1");
}

#[test]
fn the_false_that_an_earlier_crd_stored_counts_as_unset_unless_someone_wrote_it() {
    const CRD: &str = "customresourcedefinition/rolloutchains.rolloutchain.dev";
    const DEFAULT: &str =
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/holdWhileDegraded/default";
    let scene = Scene::alone();
    let await_default = |default: Value| {
        eventually("the CRD is served", || {
            match scene.request(http::Method::POST, "chain?dryRun=All", &abc(&["v1"])) {
                // The server is swapping the old schema for the new.
                Err(refused) if refused.code == 503 => false,
                reply => reply.unwrap()["spec"]["holdWhileDegraded"] == default,
            }
        });
    };
    let chains = [
        ("server", "apply --server-side", Value::Null),
        ("client", "apply", Value::Null),
        ("server-set", "apply --server-side", json!(false)),
        ("client-set", "apply", json!(false)),
    ];
    scene.patch(CRD, &json!([{"op": "add", "path": DEFAULT, "value": false}]));
    await_default(json!(false));
    for (name, tool, value) in &chains {
        let chain = renamed(abc(&["v1", "v1"]), name).with(FIELD, value.clone());
        scene.kubectl(&format!("{tool} -f -"), &chain.to_string()).succeeds();
        scene.await_reason_of(name, "RolledOut", &[]);
    }
    scene.patch(CRD, &json!([{"op": "remove", "path": DEFAULT}]));
    await_default(Value::Null);

    for (name, tool, value) in chains {
        scene.steer(|rules| rules.down.extend([format!("{name}-b-0")]));
        scene.await_reason_of(name, "WaitingForPods", &["b: "]);
        let chain = renamed(abc(&["v2", "v1"]), name).with(FIELD, value.clone());
        scene.kubectl(&format!("{tool} -f -"), &chain.to_string()).succeeds();
        assert_eq!(scene.get(&format!("chain/{name}"))["spec"]["holdWhileDegraded"], false);
        if value.is_null() {
            scene.await_reason_of(name, "HeldWhileDegraded", &[]);
            scene.kubectl(&format!("{tool} -f -"), &chain.with(FIELD, false).to_string()).succeeds();
        }
        scene.await_image(&format!("{name}-a"), "v2");
    }
}
