//! `group` and `maxParallel`.

use crate::{prelude::*, references::follow};

fn shard(number: usize, image: &str) -> Value {
    step(&format!("s{number:02}"), image).with_spec("replicas", 1).with("group", "shards")
}

/// So many shards, and then the step `z`.
fn sharded(count: usize, most: usize, image: &str) -> Value {
    chain((0..count).map(|number| shard(number, image)).chain([step("z", image)])).with("spec/maxParallel", most)
}

fn names(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|number| format!("s{number:02}")).collect()
}

fn on(scene: &Scene, image: &str) -> Vec<String> {
    let has_it = |set: &Value| set["spec"]["template"]["spec"]["containers"][0]["image"] == image;
    scene
        .list("statefulset")
        .into_iter()
        .filter(has_it)
        .map(|set| set["metadata"]["name"].as_str().unwrap()[3..].into())
        .collect()
}

#[test]
fn twenty_shards_keep_five_in_flight_and_never_six_and_the_next_step_waits_for_all() {
    let scene = Scene::with(&sharded(20, 5, "v1"));
    let since = scene.history().len();
    scene.hold("db-s");
    scene.apply(&sharded(20, 5, "v2"));
    eventually("five are at work", || {
        scene.status()["activeSteps"] == json!(names(0..5)) && on(&scene, "v2") == names(0..5)
    });
    assert_eq!(scene.status()["currentStep"], "s00");
    assert!(scene.plugin("status db", "").ok().contains("0/21 steps done, 5 at work"));
    eventually("so say the metrics", || scene.operator().metrics().matches("rolloutchain_step_active{").count() == 5);

    // Each place is filled as soon as it is free, however slow the first member is.
    scene.steer(|rules| rules.held = ["db-s00", "db-s1"].map(String::from).into());
    eventually("the next five are", || scene.status()["activeSteps"] == json!([names(0..1), names(10..14)].concat()));
    scene.steer(|rules| rules.held = ["db-s00".into()].into());
    scene.await_pod("db-s19-0", "v2", true);
    assert_eq!(scene.image("db-z"), "v1");
    scene.heal();
    scene.await_ready();
    assert_eq!(scene.most_down(&scene.uids("statefulset").into_keys().collect::<Vec<_>>(), since), 5);
    scene.assert_order(&["db-s00", "db-z"], "v2");
}

#[test]
fn a_bad_image_reaches_only_so_many_and_a_stalled_member_stops_further_starts() {
    let scene = Scene::with(&sharded(5, 2, "v1"));
    scene.apply(&sharded(5, 2, "crash").with("spec/progressDeadline", "2s"));
    scene.await_reason("ProgressDeadlineExceeded", &["s00"]);
    assert_eq!(on(&scene, "crash"), names(0..2));

    scene.hold("db-s00");
    let soaking = sharded(5, 2, "v2").with("spec/steps/0/progressDeadline", "1s").with("spec/steps/1/soak", "4s");
    scene.apply(&soaking);
    scene.await_reason("ProgressDeadlineExceeded", &["s00"]);
    eventually("the other is done", || scene.status()["steps"][1]["phase"] == "Done");
    stays("no third starts", || on(&scene, "v2") == names(0..2));
    scene.heal();
    scene.await_ready();
}

#[test]
fn a_group_runs_its_hooks_together_and_is_one_step_for_the_hold_the_way_back_and_teardown() {
    let shape = |image: &str, last: &str| {
        let shards = (0..3).map(|number| shard(number, image).with("before", hook("v1")).with("gatesOn", "PodChange"));
        let steps = shards.chain([step("z", last).with("progressDeadline", "2s")]);
        chain(steps).with("spec/maxParallel", 2).with("spec/holdWhileDegraded", true).with("spec/onFailure", "Rollback")
    };
    let scene = Scene::with(&shape("v1", "v1"));
    scene.steer(|rules| rules.held.extend(["db-s00-before", "db-s01-before"].map(String::from)));
    scene.apply(&shape("v2", "crash"));
    eventually("two hooks run", || scene.list("job").len() == 2);
    scene.heal();
    scene.await_pod("db-z-1", "crash", false);
    scene.hold("db-s");
    eventually("the last two go back together", || on(&scene, "v1") == ["s01", "s02", "z"]);
    scene.heal();
    scene.await_reason("RolledBack", &[]);

    scene.steer(|rules| rules.lingering.extend(["db-s".into()]));
    scene.delete("chain/db");
    eventually("the last two are deleted together", || scene.uids("statefulset").into_keys().eq(["db-s00"]));
    assert!(!scene.exists("statefulset/db-z"));
}

#[test]
fn referenced_members_with_canaries_each_wait_at_their_stop() {
    let scene = Scene::admitting();
    let member =
        |step: &Value| step.clone().with("group", "shards").with("canary", json!([{"pods": 1, "approval": "Manual"}]));
    let steps: Value = referring(&["a", "b"])["spec"]["steps"].as_array().unwrap().iter().map(member).collect();
    crate::references::write(&scene, &["a", "b"], "v1");
    scene.roll_out(&referring(&[]).with("spec/steps", steps));
    crate::references::write(&scene, &["a", "b"], "v2");
    eventually("both are at their stops", || {
        scene.status()["steps"].as_array().is_some_and(|steps| steps.iter().all(|step| step["gate"] == "Approval"))
    });
    assert_eq!([scene.pod_images("db-a"), scene.pod_images("db-b")].concat(), ["v1", "v2", "v1", "v2"]);
    scene.plugin("approve db b", "").succeeds();
    scene.await_pod("db-b-0", "v2", true);
    scene.plugin("approve db", "").succeeds();
    follow(&scene);
}

#[test]
fn a_member_whose_write_keeps_failing_stalls_the_chain_and_stops_further_starts() {
    let (scene, proxy) = Scene::proxied();
    scene.roll_out(&sharded(3, 2, "v1"));
    proxy.inject(|method, uri| {
        (method == "PATCH" && uri.contains("/db-s01?") && !uri.contains("dryRun")).then_some(Fault::Refuse(503))
    });
    scene.hold("db-s00");
    scene.apply(&sharded(3, 2, "v2").with("spec/steps/1/progressDeadline", "1s"));
    scene.await_reason("ProgressDeadlineExceeded", &["s01", "injected"]);
    scene.heal();
    scene.await_pod("db-s00-0", "v2", true);
    scene.keeps_image("db-s02", "v1");
    proxy.heal();
    scene.await_ready();
}

#[test]
fn a_retry_runs_the_hook_that_failed_again_and_not_that_of_a_peer() {
    let shards =
        |first: &str| chain([shard(0, "v1").with("before", hook(first)), shard(1, "v1").with("before", hook("v1"))]);
    let scene = Scene::new();
    scene.hold("db-s01-before");
    scene.apply(&shards("crash"));
    scene.await_reason("HookFailed", &["s00"]);
    scene.apply(&shards("v1"));
    scene.annotate("retry", "1");
    eventually("the retry is seen", || scene.status()["retries"] == 1);
    scene.heal();
    scene.await_ready();
    assert_eq!([scene.runs_of("db-s00"), scene.runs_of("db-s01")], [2, 1]);
}
