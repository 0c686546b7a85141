//! `suspend` stops a step between two pods.

use testbed::endpoint::{Answer, Endpoint};

use super::{Source, at_a_before_hook, finishes, stays_between_two_pods};
use crate::prelude::*;

#[test]
fn it_stops_a_step_that_was_left_to_its_controller_whenever_the_operator_is_killed() {
    for source in [Source::Templates, Source::References] {
        let mut scene = source.scene(&json!({}));
        source.begin(&scene);
        scene.plugin("suspend db", "").succeeds();
        scene.restart_operator();
        scene.await_reason("Suspended", &[]);
        scene.operator = None;
        stays_between_two_pods(&scene);

        scene.restart_operator();
        scene.delete("pod/db-a-0");
        scene.await_pod("db-a-0", "v1", true);
        scene.plugin("resume db", "").succeeds();
        finishes(&scene);
    }
}

#[test]
fn the_pod_on_its_way_gets_its_hooks_and_the_next_stays() {
    let scene = Scene::new();
    let endpoint = Endpoint::start(&scene);
    let pods: Value = ["before", "onStart", "after"].iter().map(|name| (*name, endpoint.hook(name))).collect();
    let shape = |image| chain([step("a", image).with("pods", pods.clone())]);
    scene.roll_out(&shape("v1"));
    endpoint.answer("/onStart", Answer::Status(503));
    scene.apply(&shape("v2"));
    scene.await_pod("db-a-1", "v2", true);
    scene.plugin("suspend db", "").succeeds();
    scene.await_reason("Suspended", &[]);
    endpoint.answer("/onStart", Answer::Status(200));
    eventually("its after hook runs", || endpoint.count("/after/db-a-1") > 0);
    scene.keeps_pod_images("db-a", &["v1", "v2"]);
    assert_eq!(endpoint.count("/before/db-a-0"), 0);
}

#[test]
fn a_prepared_pod_gets_its_after_hook_though_a_fix_comes_with_the_suspension() {
    let (scene, endpoint, shape) = at_a_before_hook();
    scene.apply(&shape("v3").with("spec/suspend", true));
    eventually("its after hook runs", || endpoint.count("/after/db-a-1") > 0);
    scene.await_reason("Suspended", &[]);
    assert_eq!(scene.pod_images("db-a"), ["v1", "v1"]);
}

#[test]
fn it_stops_a_step_that_is_told_to_go_pod_by_pod_in_the_same_write() {
    let scene = Source::Templates.scene(&json!({}));
    Source::Templates.begin(&scene);
    scene.patch("chain/db", &json!({"spec": {"suspend": true, "windows": super::closed()}}));
    scene.await_reason("Suspended", &[]);
    stays_between_two_pods(&scene);
}
