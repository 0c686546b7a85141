//! `guardEvictions`, by `kubectl drain` and by single evictions.

mod disruption_budget;
mod failures;
mod hooks;
mod meanwhile;

use std::thread::scope;

use http::Method;
use testbed::Output;

use crate::prelude::*;

/// A step whose pods a drain can tell from those of other tests, which share the node.
fn zone(scene: &Scene, name: &str, image: &str) -> Value {
    step(name, image).with_spec("replicas", 1).with_spec("template/metadata/labels/scene", &*scene.namespace)
}

fn guarded(steps: impl IntoIterator<Item = Value>) -> Value {
    chain(steps).with("spec/guardEvictions", true)
}

fn zones(scene: &Scene, image: &str) -> Value {
    guarded(["a", "b", "c"].map(|name| zone(scene, name, image)))
}

fn drain(scene: &Scene, options: &str) -> Output {
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}});
    scene.request(Method::POST, "/api/v1/nodes", &node).ok();
    scene.kubectl(format!("drain node --pod-selector=scene={} --timeout=100s {options}", scene.namespace).trim(), "")
}

/// Gives a step of one pod a disruption budget, of the same name, that refuses its eviction.
fn protect(scene: &Scene, step: &str) {
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": step}}});
    let budget =
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": step}, "spec": spec});
    scene.kubectl("apply -f -", &budget.to_string()).succeeds();
}

fn try_to_evict(scene: &Scene, pod: &str) -> Result<(), (u16, String)> {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    let reply = scene.request(Method::POST, &format!("pod/{pod}/eviction"), &eviction);
    reply.map(drop).map_err(|refused| (refused.code, refused.message))
}

#[track_caller]
fn await_refusal(scene: &Scene, pod: &str, words: &str) {
    eventually(&format!("the eviction of {pod} waits with {words:?}"), || {
        let (code, message) = try_to_evict(scene, pod).expect_err("it is refused");
        assert_eq!(code, 429, "{message}");
        message.contains(words)
    });
}

#[track_caller]
fn await_eviction(scene: &Scene, pod: &str) {
    eventually(&format!("{pod} is evicted"), || try_to_evict(scene, pod).is_ok());
}

#[test]
fn a_free_eviction_passes_at_once_and_all_else_waits_for_its_replacement() {
    let scene = Scene::admitting();
    scene.roll_out(&zones(&scene, "v1").with("spec/holdWhileDegraded", false));
    let since = scene.history().len();
    scene.hold("db-c");
    assert_eq!(try_to_evict(&scene, "db-c-0"), Ok(()));
    await_refusal(&scene, "db-b-0", "RolloutChain db cannot let pod db-b-0 go yet: pod db-c-0 of step c is down");
    scene.await_event("EvictionAllowed", "db-c-0");
    scene.await_event("EvictionWaiting", "pod db-b-0 cannot be evicted yet: pod db-c-0");
    let picture = scene.plugin("status db", "").ok();
    assert!(picture.contains("eviction of db-b-0: Waiting, pod db-c-0 of step c is down"), "{picture}");
    let series = r#"step="b",pod_name="db-b-0",phase="Waiting",waits_for="c"}"#;
    eventually("the metric shows it", || scene.operator().metrics().contains(series));

    scene.apply(&zones(&scene, "v2").with("spec/holdWhileDegraded", false));
    scene.await_reason("Evicting", &["a: waiting for the eviction of pod db-c-0"]);
    scene.await_pod("db-c-0", "v1", false);
    assert_eq!(try_to_evict(&scene, "db-c-0"), Ok(()), "an unready pod always goes");
    scene.heal();
    await_eviction(&scene, "db-b-0");
    scene.await_ready();
    assert_eq!((scene.most_down(&ABC, since), &scene.status()["evictions"]), (1, &Value::Null));
}

#[test]
fn an_eviction_waits_for_a_rolling_step_and_goes_before_the_next() {
    let scene = Scene::admitting();
    scene.roll_out(&zones(&scene, "v1"));
    let since = scene.history().len();
    scene.hold("db-a");
    scene.apply(&zones(&scene, "v2"));
    scene.await_pod("db-a-0", "v2", false);
    await_refusal(&scene, "db-c-0", "pod db-a-0 of step a");
    scene.heal();
    scene.await_reason("Evicting", &["b: waiting for the eviction of pod db-c-0"]);
    await_eviction(&scene, "db-c-0");
    scene.await_ready();
    assert_eq!(scene.most_down(&ABC, since), 1);
}

#[test]
fn a_group_and_max_unavailable_widen_the_budget_as_they_do_for_updates() {
    let scene = Scene::admitting();
    let wide = on_delete(zone(&scene, "a", "v1")).with_spec("replicas", 3).with("pods/maxUnavailable", 2);
    let members = [wide, zone(&scene, "b", "v1"), zone(&scene, "c", "v1")].map(|step| step.with("group", "shards"));
    scene.roll_out(&guarded(members.into_iter().chain([zone(&scene, "d", "v1")])).with("spec/maxParallel", 2));
    scene.hold("db-");
    for pod in ["db-a-2", "db-a-1", "db-b-0"] {
        await_eviction(&scene, pod);
    }
    for pod in ["db-a-0", "db-c-0", "db-d-0"] {
        await_refusal(&scene, pod, "is down");
        let dry_run = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        let reply = scene.request(Method::POST, &format!("pod/{pod}/eviction?dryRun=All"), &dry_run);
        assert_eq!(reply.map_err(|refused| refused.code), Err(429), "{pod}");
    }
}

#[test]
fn a_dry_run_tells_whether_a_pod_could_go_and_changes_nothing() {
    let scene = Scene::admitting();
    scene.roll_out(&zones(&scene, "v1"));
    let before = (scene.uids("pod"), scene.get("chain/db"));
    drain(&scene, "--dry-run=server").succeeds();
    assert_eq!((scene.uids("pod"), scene.get("chain/db")), before);
    scene.take_down("db-a-0");
    drain(&scene, "--dry-run=server --timeout=1s").fails_with(1, &["step a has a pod down"]);
    assert!(scene.status()["evictions"].is_null());
}

#[test]
fn a_replacement_that_cannot_be_scheduled_stalls_the_chain_and_a_skip_is_for_that_pod_alone() {
    let scene = Scene::admitting();
    let chain = |image| {
        let first = zone(&scene, "a", image).with("approval", "Manual");
        guarded([first, zone(&scene, "b", "v1")]).with("spec/progressDeadline", "3s")
    };
    scene.roll_out(&chain("v1").with("spec/steps/0/approval", Value::Null).with("spec/progressDeadline", "1m"));
    scene.apply(&chain("v2"));
    scene.await_reason("WaitingForApproval", &[]);
    scene.steer(|rules| rules.unschedulable.extend(["db-a".into()]));
    await_eviction(&scene, "db-a-0");
    scene.await_pod("db-a-0", "v1", false);
    scope(|scope| {
        let draining = scope.spawn(|| drain(&scene, &format!("--pod-selector=scene={},app=b", scene.namespace)));
        scene.await_reason(
            "ProgressDeadlineExceeded",
            &["evicting pod db-b-0: pod db-a-0 of step a", "skip db a --drain"],
        );
        assert!(scene.plugin("skip db", "").ok().contains("step a skipped for the drain"));
        draining.join().unwrap().succeeds();
    });
    scene.await_event("SkippedForDrain", "a: skipped for the drain by admin");

    scene.heal();
    scene.delete("pod/db-a-0");
    scene.await_pod("db-a-0", "v1", true);
    eventually("the skip is spent", || scene.status()["steps"][0]["ledger"]["excused"].is_null());
    scene.await_reason("WaitingForApproval", &[]);
    scene.take_down("db-a-0");
    await_refusal(&scene, "db-b-0", "pod db-a-0 of step a");
}

#[test]
fn the_skip_that_a_stuck_drain_names_passes_no_approval_once_the_drain_has_stopped() {
    let scene = Scene::admitting();
    let chain = |image| guarded([zone(&scene, "a", image), zone(&scene, "b", "v1")]);
    scene.roll_out(&chain("v1"));
    scene.apply(&chain("v2").with("spec/steps/0/approval", "Manual"));
    scene.await_reason("WaitingForApproval", &[]);
    scene.take_down("db-a-0");
    scene.await_pod("db-a-0", "v1", false);
    assert!(scene.plugin("skip db a --drain", "").ok().contains("step a skipped for the drain"));
    await_eviction(&scene, "db-b-0");
    scene.await_pod("db-b-0", "v1", true);
    scene.await_reason("WaitingForApproval", &[]);
    scene.await_pod("db-a-0", "v1", false);

    scene.patch("chain/db", &json!({"spec": {"guardEvictions": false}}));
    scene.await_reason("WaitingForApproval", &[]);
    scene.plugin("skip db a --drain", "").fails_with(1, &["has no guardEvictions"]);
}

#[test]
fn a_stateful_set_that_another_controller_has_taken_is_no_longer_guarded() {
    let scene = Scene::admitting();
    crate::references::write(&scene, &["a"], "v1");
    scene.roll_out(&referring(&["a"]).with("spec/guardEvictions", true));
    let other = scene.create("configmap", &json!({"metadata": {"name": "other"}}));
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": other["metadata"]["uid"], "controller": true});
    scene.patch("statefulset/db-a", &json!({"metadata": {"ownerReferences": [owner]}}));
    scene.await_reason("NotOwned", &[]);
    assert_eq!(try_to_evict(&scene, "db-a-0"), Ok(()));
}
