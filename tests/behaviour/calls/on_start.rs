//! `pods.onStart`.

use testbed::endpoint::{Answer, Endpoint};

use super::{calling, hooked};
use crate::{hold::evict, prelude::*};

#[test]
fn it_runs_before_a_pod_is_ready_and_at_once_for_one_that_is_evicted_while_another_is_at_its_gates() {
    for is_on_delete in [true, false] {
        let scene = Scene::new();
        let endpoint = Endpoint::start(&scene);
        let chain = |image| {
            let step = step("a", image).with_spec("replicas", 3).with_spec("podManagementPolicy", "Parallel");
            let step = step.with("pods/onStart", endpoint.hook("unseal")).with("pods/after", endpoint.hook("after"));
            chain([if is_on_delete { on_delete(step) } else { step }])
        };
        scene.roll_out(&chain("v1"));
        endpoint.answer("/after", Answer::Status(503));
        scene.steer(|rules| rules.down.extend(["db-a-2".into()]));
        scene.await_pod("db-a-2", "v1", false);
        scene.apply(&chain("v2"));
        scene.delete("pod/db-a-2");
        scene.await_pod("db-a-2", "v2", false);
        eventually("the new pod is called", || endpoint.count("/unseal/db-a-2") >= 2);
        assert_eq!(endpoint.count("/after"), 0);
        scene.heal();
        scene.await_reason("WaitingForHook", &["db-a-2", "HTTP 503"]);

        scene.steer(|rules| rules.down.extend(["db-a-0".into()]));
        scene.delete("pod/db-a-0");
        eventually("the evicted pod is called", || endpoint.count("/unseal/db-a-0") == 2);
        scene.heal();
        endpoint.answer("/after", Answer::Status(200));
        scene.await_ready();
        assert_eq!(endpoint.count("/unseal/db-a-0"), if is_on_delete { 2 } else { 3 });
    }
}

#[test]
fn a_ready_pod_that_has_not_passed_it_keeps_the_next_waiting_and_the_chain_stalls_until_it_does() {
    let (scene, endpoint, pods) = calling(&["onStart"]);
    endpoint.answer("/onStart", Answer::Status(500));
    scene.apply(&hooked("v2", &pods).with("spec/progressDeadline", "3s"));
    scene.await_reason("HookFailed", &["pod db-a-1 has started, and the onStart hook has not succeeded: HTTP 500"]);
    assert_eq!(
        (scene.pod_images("db-a").join(" "), &scene.status()["steps"][0]["gate"]),
        ("v1 v2".into(), &json!("OnStart"))
    );

    // The fix need not wait for a hook that the bad template never passes.
    scene.apply(&hooked("v3", &pods));
    scene.await_pod("db-a-1", "v3", true);
    scene.keeps_pod_images("db-a", &["v1", "v3"]);
    endpoint.answer("/onStart", Answer::Status(200));
    scene.await_ready();
}

#[test]
fn at_rest_it_runs_once_for_each_pod_that_starts_and_for_none_that_ran_before() {
    let (mut scene, endpoint, _) = calling(&[]);
    scene.roll_out(&hooked("v1", &json!({"onStart": endpoint.hook("start")})));
    scene.take_down("db-a-1");
    scene.heal();
    scene.await_ready();
    assert_eq!(endpoint.paths(), [""; 0]);

    scene.operator = None;
    evict(&scene, "db-a-0", "v1");
    scene.restart_operator();
    eventually("it is called", || endpoint.count("/start/db-a-0") == 1);
    scene.settle();
    scene.restart_operator();
    scene.settle();
    assert_eq!(endpoint.paths(), ["/start/db-a-0"]);
}

#[test]
fn as_a_job_it_runs_beside_another_hook_and_a_failed_one_stalls_until_a_retry() {
    let pods = |image| json!({"onStart": hook(image), "after": hook("v1")});
    let scene = Scene::with(&hooked("v1", &pods("v1")));
    scene.hold("db-a-1-after");
    scene.apply(&hooked("v2", &pods("v1")));
    scene.await_reason("WaitingForHook", &["db-a-1-after"]);
    scene.delete("pod/db-a-0");
    eventually("the evicted pod has its Job", || scene.runs_of("db-a-0-start") == 2);
    scene.heal();
    scene.await_ready();

    scene.roll_out(&hooked("v2", &pods("crash")));
    scene.delete("pod/db-a-1");
    scene.await_reason("HookFailed", &["pod db-a-1 has started, and the onStart hook's Job"]);
    scene.apply(&hooked("v2", &pods("v1")));
    scene.await_reason("HookFailed", &[]);
    scene.plugin("retry db", "").succeeds();
    scene.await_ready();
}

#[test]
fn a_ready_pod_that_has_not_passed_it_holds_the_other_steps() {
    let scene = Scene::new();
    let endpoint = Endpoint::start(&scene);
    let chain = |image| chain([step("a", image), step("b", "v1").with("pods/onStart", endpoint.hook("start"))]);
    scene.roll_out(&chain("v1"));
    endpoint.answer("/start", Answer::Status(500));
    scene.delete("pod/db-b-0");
    scene.await_reason("WaitingForHook", &["db-b-0", "HTTP 500"]);
    eventually("it counts as ready", || scene.get("statefulset/db-b")["status"]["readyReplicas"] == 2);
    scene.apply(&chain("v2"));
    scene.await_reason("HeldWhileDegraded", &["db-b-0", "onStart"]);
    assert_eq!(scene.image("db-a"), "v1");
    endpoint.answer("/start", Answer::Status(200));
    scene.await_ready();
}
