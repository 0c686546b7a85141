//! Evictions that meet an update, a pod that changes, or a StatefulSet that has gone.

use testbed::endpoint::Answer;

use super::{await_eviction, await_refusal, drain, guarded, hooks::hooked, protect, try_to_evict, zone};
use crate::prelude::*;

fn with_image(chain: Value, step: usize, image: &str) -> Value {
    chain.with(&format!("spec/steps/{step}/template/spec/{CONTAINER}/image"), image)
}

#[test]
fn an_update_waits_for_a_pod_that_its_hook_has_made_unready_whatever_the_hold() {
    let (scene, endpoint, chain) = hooked(1, &["before"]);
    endpoint.answer("/before", Answer::Status(503));
    await_refusal(&scene, "db-a-0", "the before hook");
    scene.take_down("db-a-0");
    let b_first = json!([step("b", "v2"), chain["spec"]["steps"][0]]);
    scene.apply(&chain.with("spec/holdWhileDegraded", false).with("spec/steps", b_first));
    endpoint.answer("/before", Answer::Status(200));
    scene.await_event("EvictionAllowed", "db-a-0");
    scene.keeps_image("db-b", "v1");
}

#[test]
fn a_pod_that_is_unready_at_the_hook_of_an_update_or_a_scale_down_is_not_evicted() {
    for (hook, replicas) in [("before", 2), ("decommission", 1)] {
        let (scene, endpoint, chain) = hooked(2, &[hook]);
        endpoint.answer("/", Answer::Status(503));
        scene.apply(&with_image(chain, 0, "v2").with("spec/steps/0/template/spec/replicas", replicas));
        scene.await_reason("WaitingForHook", &["pod db-a-1"]);
        scene.take_down("db-a-1");
        await_refusal(&scene, "db-a-1", "pod db-a-1 of step a");
    }
}

#[test]
fn a_drain_does_not_stop_the_job_that_an_update_waits_for() {
    let scene = Scene::admitting();
    let first = |image| zone(&scene, "a", image).with("pods/before", hook("v1"));
    scene.roll_out(&guarded([first("v1")]));
    scene.hold("db-a-before");
    scene.apply(&guarded([first("v2").with("before", hook("v1")).with("progressDeadline", "2s")]));
    scene.await_reason("ProgressDeadlineExceeded", &["db-a-before"]);
    let jobs = scene.uids("job");
    await_refusal(&scene, "db-a-0", "db-a-before");
    stays("it keeps running", || scene.uids("job") == jobs);
    scene.heal();
    await_eviction(&scene, "db-a-0");
}

#[test]
fn a_pod_that_turns_ready_after_its_budget_has_refused_gets_its_before_hook() {
    let (scene, endpoint, _) = hooked(1, &["before"]);
    scene.take_down("db-a-0");
    protect(&scene, "a");
    await_refusal(&scene, "db-a-0", "disruption budget");
    scene.heal();
    scene.await_pod("db-a-0", "v1", true);
    scene.kubectl("delete pdb a", "").succeeds();
    await_eviction(&scene, "db-a-0");
    assert_eq!(endpoint.count("/before"), 1);
}

#[test]
fn a_skip_lets_a_drain_past_an_unready_pod_that_its_budget_keeps() {
    let (scene, ..) = hooked(1, &["after"]);
    scene.take_down("db-a-0");
    protect(&scene, "a");
    await_refusal(&scene, "db-a-0", "disruption budget");
    await_refusal(&scene, "db-b-0", "pod db-a-0 of step a");
    scene.plugin("skip db a --drain", "").succeeds();
    eventually("the other goes", || try_to_evict(&scene, "db-a-0").is_err() && try_to_evict(&scene, "db-b-0").is_ok());
}

#[test]
fn the_after_hook_waits_for_an_unready_replacement_whose_own_eviction_is_refused() {
    let (scene, endpoint, _) = hooked(1, &["before", "after"]);
    let evicted = scene.uids("pod")["db-a-0"].clone();
    scene.take_down("db-a-0");
    await_eviction(&scene, "db-a-0");
    eventually("its replacement runs", || {
        let pod = scene.get("pod/db-a-0");
        pod["metadata"]["uid"] != evicted && pod["status"]["phase"] == "Running"
    });
    protect(&scene, "a");
    await_refusal(&scene, "db-a-0", "disruption budget");
    eventually("that has ended", || scene.status()["evictions"].to_string().contains("Restoring"));
    stays("the hook waits", || endpoint.count("/after") == 0);
    scene.heal();
    eventually("it runs", || endpoint.count("/after") == 1);
}

#[test]
fn a_suspended_chain_runs_on_start_for_the_pod_that_a_drain_waits_for() {
    let (scene, _endpoint, chain) = hooked(1, &["onStart"]);
    scene.apply(&chain.with("spec/suspend", true));
    eventually("it is suspended", || scene.status()["phase"] == "Suspended");
    scene.delete("pod/db-a-0");
    scene.await_pod("db-a-0", "v1", true);
    await_eviction(&scene, "db-b-0");
}

#[test]
fn pods_stay_while_their_stateful_set_is_gone_and_a_turn_outlasts_that() {
    let (scene, endpoint, chain) = hooked(2, &["before", "after"]);
    endpoint.answer("/after", Answer::Status(503));
    await_eviction(&scene, "db-a-0");
    scene.await_reason("Evicting", &["the after hook has not succeeded"]);
    // A suspended chain does not create it again.
    scene.apply(&chain.clone().with("spec/suspend", true));
    scene.delete_with("statefulset/db-a", "Orphan");
    scene.await_gone("statefulset/db-a");
    await_refusal(&scene, "db-a-1", "nothing would replace it");

    eventually("the operator has seen it", || scene.status()["steps"][0]["ledger"]["isDeleted"] == true);
    let calls = endpoint.count("/after/db-a-0");
    endpoint.answer("/after", Answer::Status(200));
    scene.apply(&chain);
    await_eviction(&scene, "db-a-1");
    assert!(endpoint.count("/after/db-a-0") > calls);
}

#[test]
fn a_dry_run_runs_no_hook() {
    let (scene, endpoint, _) = hooked(1, &["before", "after"]);
    drain(&scene, "--dry-run=server").succeeds();
    stays("none is called", || endpoint.paths().is_empty());
}

#[test]
fn a_retry_stops_the_job_that_hangs_even_while_suspended() {
    let scene = Scene::admitting();
    let chain = guarded([zone(&scene, "a", "v1").with("pods/before", hook("v1"))]);
    scene.roll_out(&chain);
    scene.apply(&chain.with("spec/suspend", true).with("spec/progressDeadline", "2s"));
    scene.hold("db-a-0-before");
    await_refusal(&scene, "db-a-0", "the before hook's Job");
    scene.await_reason("HookFailed", &["evicting pod db-a-0"]);
    scene.annotate("retry", "1");
    eventually("it runs again", || try_to_evict(&scene, "db-a-0").is_err() && scene.runs_of("db-a-0-before") == 2);
}
