//! `http` hooks, and all of `exec` hooks that needs no real kubelet.

mod exec;
mod on_start;

use testbed::endpoint::{Answer, Endpoint, SECRET};

use crate::{hold::evict, prelude::*};

/// A chain whose only step has these `pods`.
fn hooked(image: &str, pods: &Value) -> Value {
    chain([step("a", image).with("pods", pods.clone())])
}

/// A scene on `v1`, with hooks of these names that call the endpoint.
fn calling(names: &[&str]) -> (Scene, Endpoint, Value) {
    let scene = Scene::new();
    let endpoint = Endpoint::start(&scene);
    let pods: Value = names.iter().map(|name| (*name, endpoint.hook(name))).collect();
    scene.roll_out(&hooked("v1", &pods));
    (scene, endpoint, pods)
}

fn message(scene: &Scene) -> String {
    scene.status()["conditions"][0]["message"].to_string()
}

#[test]
fn each_pod_goes_between_its_calls_which_are_repeated_until_they_succeed() {
    let (scene, endpoint, pods) = calling(&["before", "onStart", "after"]);
    assert_eq!(endpoint.paths(), ["/onStart/db-a-0", "/onStart/db-a-1"]);
    let plan = scene.plugin("plan -f -", &hooked("v2", &pods).to_string()).ok();
    assert!(plan.contains("each pod: before, onStart, after"), "{plan}");
    endpoint.answer("/before", Answer::Status(503));
    endpoint.answer("/after", Answer::Status(307));
    scene.apply(&hooked("v2", &pods));
    scene.await_reason("WaitingForHook", &["pod db-a-1: the before hook has not succeeded: HTTP 503"]);
    eventually("it is repeated", || endpoint.count("/before") > 2);
    assert_eq!(scene.pod_images("db-a"), ["v1", "v1"]);

    endpoint.answer("/before", Answer::Status(204));
    scene.await_reason("WaitingForHook", &["the after hook has not succeeded: HTTP 307"]);
    assert_eq!(scene.pod_images("db-a"), ["v1", "v2"]);
    assert!(scene.plugin("status db", "").ok().contains("HTTP 307") && !message(&scene).contains(SECRET));
    endpoint.answer("/after", Answer::Endless);
    scene.await_ready();
    let mut paths = endpoint.paths().split_off(2);
    assert_eq!(paths[paths.len() - 3..], ["/before/db-a-0", "/onStart/db-a-0", "/after/db-a-0"]);
    paths.dedup();
    assert_eq!(paths[..paths.len() - 3], ["/before/db-a-1", "/onStart/db-a-1", "/after/db-a-1"]);
    assert_eq!(scene.hook_runs(), [""; 0]);
}

#[test]
fn a_request_has_what_the_hook_says_and_its_text_stays_text() {
    let scene = Scene::new();
    let endpoint = Endpoint::start_tls(&scene);
    let body = "{\"pod\": \"${POD}\", \"text\": \"$(id) `id` ${HOME} é\n\"}";
    let http = json!({
        "port": "admin", "scheme": "HTTPS", "method": "PUT", "path": "//@example.com/${POD}?to=${POD}&a=%20",
        "headers": {"X-Pod": "is ${POD}", "Host": "db.example.com"}, "body": body,
    });
    let ports = json!([{"name": "admin", "containerPort": endpoint.port}]);
    let chain = |image| {
        let step = step("a", image).with_spec(&format!("{CONTAINER}/ports"), ports.clone());
        chain([step.with("pods/after/http", http.clone())])
    };
    scene.roll_out(&chain("v1"));
    scene.roll_out(&chain("v2"));
    let call = endpoint.calls().remove(0);
    assert_eq!((call.method.as_str(), &*call.path), ("PUT", "//@example.com/db-a-1?to=db-a-1&a=%20"));
    assert_eq!([&call.headers["x-pod"], &call.headers["host"]], ["is db-a-1", "db.example.com"]);
    assert_eq!(call.body, body.replace("${POD}", "db-a-1"));
}

#[test]
fn at_the_deadline_it_has_failed_until_a_retry_and_a_skip_goes_past_it() {
    let (scene, endpoint, pods) = calling(&["before"]);
    let chain = |image| hooked(image, &pods).with("spec/progressDeadline", "3s");
    endpoint.answer("/before", Answer::Status(500));
    scene.apply(&chain("v2"));
    scene.await_reason("HookFailed", &["pod db-a-1", "before", "HTTP 500"]);
    endpoint.answer("/before/db-a-1", Answer::Status(200));
    let calls = endpoint.count("/");
    stays("it is not called again", || endpoint.count("/") == calls && scene.pod_images("db-a") == ["v1", "v1"]);
    scene.plugin("retry db", "").succeeds();
    scene.await_reason("HookFailed", &["pod db-a-0"]);
    scene.plugin("skip db", "").succeeds();
    scene.await_pod("db-a-0", "v2", true);
}

#[test]
fn a_rollback_takes_the_pod_back_between_its_calls() {
    let (scene, endpoint, pods) = calling(&["before", "after"]);
    endpoint.answer("/after", Answer::Status(503));
    scene.apply(&hooked("v2", &pods).with("spec/progressDeadline", "4s").with("spec/onFailure", "Rollback"));
    eventually("the pod is on its way back", || endpoint.count("/before/db-a-1") == 2);
    endpoint.answer("/after", Answer::Status(200));
    scene.await_reason("RolledBack", &["the after hook has not succeeded: HTTP 503"]);
    assert_eq!(scene.pod_images("db-a"), ["v1", "v1"]);
    assert_eq!((&*endpoint.paths().pop().unwrap(), endpoint.count("/before/db-a-0")), ("/after/db-a-1", 0));
}

#[test]
fn a_hook_for_a_port_that_came_with_the_release_does_not_block_its_rollback() {
    let (scene, endpoint, _) = calling(&[]);
    endpoint.answer("/after", Answer::Status(503));
    let ports = json!([{"name": "admin", "containerPort": endpoint.port}]);
    let step = step("a", "v2").with_spec(&format!("{CONTAINER}/ports"), ports);
    let step = step.with("pods/after", endpoint.hook("after").with("http/port", "admin"));
    scene.apply(&chain([step]).with("spec/progressDeadline", "4s").with("spec/onFailure", "Rollback"));
    scene.await_reason("RolledBack", &["HTTP 503"]);
    assert_eq!(scene.pod_images("db-a"), ["v1", "v1"]);
}

#[test]
fn an_answer_counts_only_for_the_pod_that_was_asked_and_a_crash_asks_again() {
    let (mut scene, endpoint, pods) = calling(&["after"]);
    endpoint.answer("/after", Answer::Late);
    scene.apply(&hooked("v2", &pods.with("after/http/timeout", "2m")));
    eventually("it is called", || endpoint.count("/after/db-a-1") == 1);
    scene.restart_operator();
    eventually("it is called again", || endpoint.count("/after/db-a-1") == 2);
    evict(&scene, "db-a-1", "v2");
    endpoint.answer("/after", Answer::Status(200));
    scene.await_ready();
    assert_eq!(endpoint.paths(), ["/after/db-a-1", "/after/db-a-1", "/after/db-a-1", "/after/db-a-0"]);
}

#[test]
fn hooks_that_hang_time_out_and_keep_neither_another_chain_nor_their_group_waiting() {
    let mut scene = Scene::unattended();
    scene.flags.push("--concurrency=1".into());
    scene.restart_operator();
    let endpoint = Endpoint::start(&scene);
    endpoint.answer("/hang", Answer::Late);
    let hanging = |timeout| endpoint.hook("hang").with("http/timeout", timeout);
    let slow = |image| renamed(hooked(image, &json!({"before": hanging("5m")})), "slow");
    let group = |image| {
        let members = [("a", hanging("1100ms")), ("b", hanging("1100ms")), ("c", endpoint.hook("before"))];
        let members = members.map(|(name, hook)| step(name, image).with("group", "all").with("pods/before", hook));
        renamed(chain(members), "db")
    };
    scene.roll_out(&slow("v1"));
    scene.roll_out(&group("v1"));
    scene.apply(&slow("v2"));
    eventually("it hangs", || endpoint.count("/hang/slow-a-1") == 1);
    scene.apply(&group("v2"));
    scene.await_pod("db-c-0", "v2", true);
    scene.await_reason("WaitingForHook", &["no answer within its timeout of 1.1s"]);
    assert_eq!(endpoint.count("/hang/slow"), 1);
}

#[test]
fn what_cannot_work_is_refused_or_stalls_before_any_pod_goes() {
    let (scene, endpoint, _) = calling(&[]);
    let http = |field: &str, value: Value| endpoint.hook("any").with(&format!("http/{field}"), value);
    for (path, hook, words) in [
        ("before", endpoint.hook("any"), "for the hooks under pods"),
        ("canary", json!([{"pods": 1, "after": {"exec": {"command": ["true"]}}}]), "for the hooks under pods"),
        ("pods/before", endpoint.hook("any").with("exec/command", json!(["true"])), "one of exec, http and a Job"),
        ("pods/before", hook("v1").with("http/port", 80), "one of exec, http and a Job"),
        ("pods/before", endpoint.hook("any").with("timeout", "5s"), "put timeout inside"),
        ("pods/onStart", json!({"exec": {"command": []}}), "at least 1 items"),
        ("pods/after", http("port", json!(65536)), "less than or equal to 65535"),
        ("pods/after", http("path", json!("@example.com/")), "path"),
        ("pods/after", http("method", json!("GET /")), "method"),
        ("pods/after", http("timeout", json!("6m")), "at most 5m"),
        ("pods/after", http("timeout", json!("0s")), "timeout"),
    ] {
        let refused = scene.try_apply(&chain([step("a", "v2").with(path, hook)])).unwrap_err();
        assert!(refused.code == 422 && refused.message.contains(words), "{words}: {refused:?}");
    }

    let pods = scene.uids("pod");
    let port = json!([{"name": "new", "containerPort": 1}]);
    for (gate, hook, words) in [
        ("after", http("port", json!("admin")), "no port named admin; give a number, or one of [new]"),
        ("onStart", http("port", json!("admin")), "no port named admin"),
        ("before", http("port", json!("new")), "no port named new"),
        ("after", http("headers", json!({"X": "a\r\nY: b"})), "correct its path or headers"),
        ("after", endpoint.hook("any").with("backoffLimit", 1), "backoffLimit belongs to a Job spec"),
    ] {
        let step = step("a", "v2").with_spec(&format!("{CONTAINER}/ports"), port.clone());
        scene.apply(&chain([step.with(&format!("pods/{gate}"), hook)]));
        scene.await_reason("InvalidTemplate", &[&format!("the pods.{gate} hook cannot run"), words]);
    }
    assert_eq!((scene.image("db-a"), scene.uids("pod"), endpoint.count("/")), ("v1".into(), pods, 0));
}
