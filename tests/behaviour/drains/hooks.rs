//! The hooks around an eviction, and turns that are not used.

use testbed::endpoint::{Answer, Endpoint};

use super::{await_eviction, await_refusal, drain, guarded, protect, try_to_evict, zone};
use crate::{change_control::closed, prelude::*};

/// A step `a` of this size whose hooks call the endpoint, and a step `b` that no drain selects.
pub(super) fn hooked(replicas: i32, names: &[&str]) -> (Scene, Endpoint, Value) {
    let scene = Scene::admitting();
    let endpoint = Endpoint::start(&scene);
    let pods: Value = names.iter().map(|name| (*name, endpoint.hook(name))).collect();
    let pods = pods.with("last/matchLabels/role", "leader");
    let first = on_delete(zone(&scene, "a", "v1")).with_spec("replicas", replicas).with("pods", pods);
    let chain = guarded([first, step("b", "v1")]);
    scene.roll_out(&chain);
    (scene, endpoint, chain)
}

#[test]
fn each_pod_goes_between_its_hooks_and_the_leader_last_even_while_suspended_and_outside_a_window() {
    let (scene, endpoint, chain) = hooked(2, &["before", "onStart", "after"]);
    scene.patch("pod/db-a-0", &json!({"metadata": {"labels": {"role": "leader"}}}));
    scene.apply(&chain.with("spec/suspend", true).with("spec/windows", closed()));
    let (since, calls) = (scene.history().len(), endpoint.paths().len());
    drain(&scene, "").succeeds();
    eventually("the last hook has run", || endpoint.count("/after") == 2);
    let expected = [1, 0].map(|ordinal| ["before", "onStart", "after"].map(|hook| format!("/{hook}/db-a-{ordinal}")));
    assert_eq!(endpoint.paths().split_off(calls), expected.concat());
    assert_eq!(scene.replacements("db-a", since), (vec!["db-a-1".into(), "db-a-0".into()], 1));
}

#[test]
fn a_pod_stays_until_its_hook_has_passed_even_if_that_makes_it_unready() {
    let (scene, endpoint, _) = hooked(1, &["before", "after"]);
    endpoint.answer("/before", Answer::Status(503));
    await_refusal(&scene, "db-a-0", "the before hook has not succeeded: HTTP 503");
    scene.take_down("db-a-0");
    await_refusal(&scene, "db-a-0", "the before hook");
    endpoint.answer("/before", Answer::Status(200));
    endpoint.answer("/after", Answer::Status(503));
    await_eviction(&scene, "db-a-0");
    scene.heal();
    scene.await_reason("Evicting", &["evicting pod db-a-0: the after hook has not succeeded"]);
    await_refusal(&scene, "db-b-0", "pod db-a-0 of step a");
    endpoint.answer("/after", Answer::Status(200));
    await_eviction(&scene, "db-b-0");
}

#[test]
fn a_drain_that_is_given_up_after_the_before_hook_gets_the_after_hook_and_frees_the_budget() {
    let (scene, endpoint, chain) = hooked(1, &["before", "after"]);
    let pods = scene.uids("pod");
    endpoint.answer("/before", Answer::Late);
    drain(&scene, "--timeout=1s").fails_with(1, &["cannot let pod db-a-0 go yet"]);
    endpoint.answer("/before", Answer::Status(200));
    scene.apply(&chain.with("spec/steps/1", step("b", "v2")));
    scene.await_reason("Evicting", &["b: waiting for the eviction of pod db-a-0"]);
    scene.await_event("EvictionExpired", "db-a-0");
    scene.await_ready();
    assert_eq!((endpoint.count("/after"), &scene.uids("pod")["db-a-0"]), (1, &pods["db-a-0"]));
}

#[test]
fn a_disruption_budget_still_refuses_and_the_pod_then_gives_its_turn_to_another() {
    let (scene, endpoint, _) = hooked(1, &["before", "after"]);
    protect(&scene, "a");
    let (since, pods) = (scene.history().len(), scene.uids("pod"));
    await_refusal(&scene, "db-a-0", "disruption budget");
    let is_b_evicted = || try_to_evict(&scene, "db-a-0").is_err() && try_to_evict(&scene, "db-b-0").is_ok();
    eventually("its turn is ending", || !is_b_evicted() && !scene.events("EvictionExpired").is_empty());
    eventually("the other has had its turn", is_b_evicted);
    assert_eq!((endpoint.count("/after"), &scene.uids("pod")["db-a-0"]), (1, &pods["db-a-0"]));
    scene.kubectl("delete pdb a", "").succeeds();
    await_eviction(&scene, "db-a-0");
    assert_eq!((endpoint.count("/before"), scene.most_down(&AB, since)), (2, 1));
}

#[test]
fn a_turn_ends_if_another_step_goes_down_while_the_hook_runs() {
    let in_one_place = |chain: Value| {
        chain.with("spec/steps/0/group", "all").with("spec/steps/1/group", "all").with("spec/maxParallel", 1)
    };
    for change in [std::convert::identity, in_one_place] {
        let (scene, endpoint, chain) = hooked(1, &["before", "after"]);
        scene.roll_out(&change(chain));
        endpoint.answer("/before", Answer::Status(503));
        await_refusal(&scene, "db-a-0", "the before hook");
        scene.take_down("db-b-1");
        endpoint.answer("/before", Answer::Status(200));
        await_refusal(&scene, "db-a-0", "pod db-b-1 of step b");
        assert_eq!(endpoint.count("/after"), 1);
    }
}

#[test]
fn a_job_that_fails_stalls_the_chain_until_a_retry_or_a_skip_and_starts_no_rollback() {
    let scene = Scene::admitting();
    let chain = |job| {
        let first = zone(&scene, "a", "v1").with_spec("replicas", 2).with("pods/before", hook(job));
        guarded([first]).with("spec/onFailure", "Rollback")
    };
    scene.roll_out(&chain("crash"));
    await_refusal(&scene, "db-a-0", "the before hook's Job");
    scene.await_reason("HookFailed", &["evicting pod db-a-0", "Mend that and retry", "skip db a"]);
    scene.plugin("skip db", "").succeeds();
    await_eviction(&scene, "db-a-0");
    scene.await_ready();

    await_refusal(&scene, "db-a-1", "the before hook's Job");
    scene.apply(&chain("v1"));
    scene.await_reason("HookFailed", &["evicting pod db-a-1"]);
    assert!(scene.plugin("retry db", "").ok().contains("running the hook of db-a-1 again"));
    await_eviction(&scene, "db-a-1");
    scene.await_ready();
    assert_eq!((scene.runs_of("db-a-1-before"), &scene.status()["revision"]), (2, &json!(1)));
}

#[test]
fn a_replacement_that_was_skipped_gets_its_after_hook_when_it_is_back() {
    let (scene, endpoint, _) = hooked(1, &["before", "after"]);
    scene.hold("db-a");
    await_eviction(&scene, "db-a-0");
    scene.await_pod("db-a-0", "v1", false);
    await_refusal(&scene, "db-b-0", "pod db-a-0 of step a");
    scene.plugin("skip db a", "").succeeds();
    await_eviction(&scene, "db-b-0");
    scene.heal();
    eventually("the hook runs", || endpoint.count("/after/db-a-0") > 0);
    scene.await_ready();
}

#[test]
fn a_replacement_that_was_skipped_at_on_start_gets_its_after_hook_too() {
    let (scene, endpoint, _) = hooked(1, &["onStart", "after"]);
    let started = endpoint.count("/onStart/db-a-0");
    endpoint.answer("/onStart/db-a-0", Answer::Status(503));
    await_eviction(&scene, "db-a-0");
    eventually("its replacement is at the hook", || endpoint.count("/onStart/db-a-0") > started);
    scene.await_pod("db-a-0", "v1", true);
    await_refusal(&scene, "db-b-0", "pod db-a-0 of step a");
    scene.plugin("skip db a --drain", "").succeeds();
    await_eviction(&scene, "db-b-0");
    endpoint.answer("/onStart/db-a-0", Answer::Status(200));
    eventually("the hook runs", || endpoint.count("/after/db-a-0") > 0);
}

#[test]
fn a_replacement_that_is_evicted_before_it_is_ready_leaves_one_after_hook_to_run() {
    let (scene, endpoint, _) = hooked(1, &["before", "after"]);
    scene.hold("db-a");
    for _ in 0..2 {
        let pods = scene.uids("pod");
        await_eviction(&scene, "db-a-0");
        eventually("it is replaced", || scene.uids("pod").get("db-a-0").is_some_and(|new| *new != pods["db-a-0"]));
    }
    scene.heal();
    scene.await_ready();
    assert_eq!(["/before", "/after"].map(|hook| endpoint.count(hook)), [1, 1]);
}

#[test]
fn an_eviction_and_a_scale_down_wait_for_each_other() {
    let (scene, endpoint, chain) = hooked(3, &["before", "decommission"]);
    let since = scene.history().len();
    endpoint.answer("/before", Answer::Status(503));
    await_refusal(&scene, "db-a-0", "the before hook");
    scene.apply(&chain.with("spec/steps/0/template/spec/replicas", 2));
    scene.await_reason("Evicting", &["a: waiting for the eviction of pod db-a-0"]);
    assert_eq!(endpoint.count("/decommission"), 0);

    endpoint.answer("/decommission", Answer::Status(503));
    endpoint.answer("/before", Answer::Status(200));
    await_eviction(&scene, "db-a-0");
    scene.await_reason("WaitingForHook", &["pod db-a-2: the decommission hook"]);
    await_refusal(&scene, "db-a-1", "pod db-a-2 of step a");
    endpoint.answer("/decommission", Answer::Status(200));
    await_eviction(&scene, "db-a-1");
    scene.await_ready();
    assert_eq!(scene.replacements("db-a", since).0, ["db-a-0", "db-a-2", "db-a-1"]);
}

#[test]
fn a_ready_replacement_is_not_evicted_before_its_after_hook_has_passed() {
    let (scene, endpoint, _) = hooked(1, &["before", "after"]);
    endpoint.answer("/after", Answer::Status(503));
    await_eviction(&scene, "db-a-0");
    scene.await_reason("Evicting", &["the after hook has not succeeded"]);
    await_refusal(&scene, "db-a-0", "pod db-a-0 of step a is down");
    endpoint.answer("/after", Answer::Status(200));
    await_eviction(&scene, "db-a-0");
    assert_eq!(endpoint.count("/before"), 2);
}

#[test]
fn an_after_job_that_has_begun_runs_again_for_the_next_replacement() {
    let scene = Scene::admitting();
    scene.roll_out(&guarded([zone(&scene, "a", "v1").with("pods/after", hook("v1"))]));
    scene.hold("db-a-0-after");
    await_eviction(&scene, "db-a-0");
    scene.await_reason("Evicting", &["the after hook's Job"]);
    scene.steer(|rules| rules.lingering.extend(["db-a-0".into()]));
    scene.delete("pod/db-a-0");
    eventually("it has gone too", || scene.status()["evictions"].to_string().contains("does not exist"));
    scene.heal();
    scene.await_ready();
    assert_eq!(scene.runs_of("db-a-0-after"), 2);
}
