//! The `before` and `after` Jobs.

use crate::prelude::*;

fn hooked(image: &str, before: &str) -> Value {
    chain([step("a", image).with("before", hook(before)).with("after", hook("v1")), step("b", image)])
}

fn jobs(scene: &Scene) -> Vec<String> {
    scene.uids("job").into_keys().map(|name| name.rsplit_once('-').unwrap().0.to_owned()).collect()
}

#[test]
fn hooks_run_around_the_write_are_told_where_they_are_and_old_ones_go() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.hold("db-a-before");
    scene.hold("db-a-after");
    scene.apply(&hooked("v2", "v1"));
    scene.await_reason("WaitingForHook", &["a: the before hook's Job db-a-before-r2-"]);
    scene.keeps_image("db-a", "v1");
    let env = &scene.list("job")[0]["spec"]["template"]["spec"]["containers"][0]["env"];
    let told = [("CHAIN", "db"), ("STEP", "a"), ("REVISION", "2"), ("HOOK", "before")];
    assert_eq!(*env, json!(told.map(|(name, value)| json!({"name": format!("ROLLOUTCHAIN_{name}"), "value": value}))));

    scene.steer(|rules| rules.held.retain(|prefix| prefix != "db-a-before"));
    scene.await_reason("WaitingForHook", &["after"]);
    scene.await_pod("db-a-0", "v2", true);
    scene.keeps_image("db-b", "v1");
    scene.heal();
    scene.await_ready();

    scene.roll_out(&hooked("v3", "v1"));
    eventually("the old Jobs are gone", || jobs(&scene) == ["db-a-after-r3", "db-a-before-r3"]);
}

#[test]
fn a_hook_has_one_job_when_the_operator_is_killed_just_after_creating_it() {
    let (mut scene, proxy) = Scene::proxied();
    proxy.inject(|method, uri| {
        (method == "POST" && uri.contains("/jobs?") && !uri.contains("dryRun")).then_some(Fault::WithholdReply)
    });
    scene.apply(&hooked("v1", "v1"));
    eventually("the Job exists", || !jobs(&scene).is_empty());
    let first = scene.uids("job");
    scene.operator = None;
    proxy.heal();
    scene.restart_operator();
    scene.await_ready();
    assert_eq!(jobs(&scene), ["db-a-after-r1", "db-a-before-r1"]);
    assert!(first.iter().all(|(name, uid)| scene.uids("job")[name] == *uid));
}

#[test]
fn an_invalid_job_is_found_before_anything_is_touched() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    for (field, value, words) in [
        ("backofLimit", json!(1), "backofLimit"),
        ("template/spec/restartPolicy", json!("Always"), "restartPolicy"),
        ("parallelism", json!(1_i64 << 40), "after.parallelism"),
    ] {
        scene.apply(&abc(&["v2", "v2"]).with("spec/steps/1/after", hook("v1").with(field, value)));
        scene.await_reason("InvalidTemplate", &["b: ", "after", words]);
    }
    assert!(scene.image("db-a") == "v1" && jobs(&scene).is_empty());
}

#[test]
fn a_failed_job_stalls_the_chain_until_a_retry_runs_it_again() {
    let scene = Scene::new();
    scene.apply(&hooked("v1", "crash"));
    scene.await_reason("HookFailed", &["a: the before hook's Job db-a-before-r1-", "BackoffLimitExceeded"]);
    assert_eq!(scene.status()["steps"][0]["gate"], "Before");
    scene.delete(&format!("job/{}", scene.uids("job").keys().next().unwrap()));
    scene.apply(&hooked("v1", "v1"));
    stays("it stays failed", || scene.image("db-a").is_empty() && jobs(&scene).is_empty());
    scene.annotate("retry", "1");
    scene.await_ready();
}

#[test]
fn a_job_that_never_ends_stalls_at_the_deadline_and_gives_way_to_a_retry() {
    let scene = Scene::new();
    scene.apply(&hooked("v1", "missing").with("spec/progressDeadline", "2s"));
    scene.await_reason("ProgressDeadlineExceeded", &["before hook's Job"]);
    let hung = scene.uids("job");
    scene.apply(&hooked("v1", "v1").with("spec/progressDeadline", "2s"));
    scene.annotate("retry", "1");
    scene.await_ready();
    eventually("the hung Job is gone", || hung.keys().all(|name| !scene.exists(&format!("job/{name}"))));
    scene.await_event("HookStopped", "db-a-before-r1");
}

#[test]
fn a_hook_starts_once_the_pod_of_the_one_before_is_gone_and_gets_a_whole_deadline() {
    let hurried = |image| hooked(image, "v1").with("spec/steps/0/progressDeadline", "4s");
    let scene = Scene::new();
    scene.hold("db-a-before");
    scene.steer(|rules| rules.lingering.extend(["db-a-before-r1".into()]));
    scene.apply(&hurried("v1"));
    eventually("the hook's pod has started", || {
        scene.list("pod").iter().any(|pod| pod["spec"]["nodeName"].is_string())
    });
    scene.apply(&hurried("v2"));
    eventually("its Job is being deleted", || jobs(&scene).is_empty());
    scene.await_reason("ProgressDeadlineExceeded", &["an earlier hook"]);
    assert_eq!(scene.list("job").len(), 1);
    scene.steer(|rules| rules.lingering.clear());
    scene.await_reason("WaitingForHook", &["db-a-before-r2"]);
}

#[test]
fn an_earlier_hook_gets_the_deadline_of_its_own_step() {
    let hurried = |image| step("a", image).with("before", hook("v1")).with("progressDeadline", "1s");
    let migrating = step("b", "v2").with("before", hook("v1")).with("progressDeadline", "1h");
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.hold("db-b-before");
    scene.apply(&chain([hurried("v1"), migrating.clone()]));
    scene.await_reason("WaitingForHook", &["db-b-before-r2"]);
    scene.apply(&chain([hurried("v2"), migrating]).with("spec/onFailure", "Rollback"));
    scene.await_reason("ProgressDeadlineExceeded", &["a: waiting for Job db-b-before-r2"]);
    stays("the migration runs on", || jobs(&scene) == ["db-b-before-r2"] && scene.status()["rollback"].is_null());
}

#[test]
fn hooks_do_not_overlap_while_the_watch_on_jobs_is_delayed() {
    let (scene, proxy) = Scene::proxied();
    scene.hold("db-a-before");
    proxy.pause_watches("jobs");
    scene.apply(&hooked("v1", "v1"));
    scene.await_reason("WaitingForHook", &["db-a-before-r1"]);
    scene.apply(&hooked("v2", "v1"));
    scene.await_reason("WaitingForHook", &["db-a-before-r1", "an earlier hook"]);
    assert_eq!(jobs(&scene), ["db-a-before-r1"]);
}

#[test]
fn the_hook_of_an_abandoned_revision_is_stopped_at_its_deadline_though_no_other_waits() {
    let scene = Scene::with(&abc(&["v1"]));
    scene.apply(&abc(&["v2"]).with("spec/steps/0/before", hook("missing")));
    eventually("the hook has started", || jobs(&scene) == ["db-a-before-r2"]);
    scene.roll_out(&abc(&["v1"]));
    stays("it has time left", || jobs(&scene) == ["db-a-before-r2"]);
    scene.apply(&abc(&["v1"]).with("spec/progressDeadline", "8s"));
    scene.await_event("HookStopped", "db-a-before-r2");
}

#[test]
fn a_job_that_only_has_our_label_is_neither_deleted_nor_waited_for() {
    let scene = Scene::new();
    scene.hold("running");
    for name in ["finished", "running"] {
        let metadata = json!({"name": name, "labels": {"rolloutchain.dev/chain": "db"}});
        scene.create("job", &json!({"metadata": metadata, "spec": hook("v1")}));
    }
    eventually("one has finished", || scene.get("job/finished")["status"]["succeeded"] == 1);
    scene.roll_out(&hooked("v1", "v1"));
    stays("both are there", || ["finished", "running"].iter().all(|name| scene.uids("job").contains_key(*name)));
}

#[test]
fn an_indexed_hook_of_a_long_name_leaves_room_for_its_index() {
    let indexed = hook("v1").with("completionMode", "Indexed").with("completions", 11).with("parallelism", 11);
    let scene =
        Scene::with(&chain([step("a", "v1").with("template/metadata/name", "x".repeat(52)).with("before", indexed)]));
    assert_eq!(scene.uids("job").keys().map(String::len).collect::<Vec<_>>(), [60]);
}

/// Only on Kubernetes 1.30 is a Job Failed before its pod has stopped.
#[test]
fn a_hook_does_not_start_while_the_pod_of_a_failed_one_still_runs() {
    let limited = |image| abc(&[image]).with("spec/steps/0/before", hook("v1").with("activeDeadlineSeconds", 2));
    let scene = Scene::with(&abc(&["v1"]));
    scene.hold("db-a-before-r2");
    scene.steer(|rules| rules.lingering.extend(["db-a-before-r2".into()]));
    scene.apply(&limited("v2"));
    eventually("its time is up", || json!(scene.list("job")).to_string().contains("DeadlineExceeded"));
    scene.annotate("retry", "1");
    scene.apply(&limited("v3").with("spec/steps/0/before", hook("v1")));
    scene.await_reason("WaitingForHook", &["an earlier hook"]);
    assert_eq!(scene.hook_runs().len(), 1);
    scene.heal();
    scene.await_ready();
}
