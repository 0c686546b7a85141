//! Guarantee 12: a bad chain harms no other, and does not harm itself for ever.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use crate::prelude::*;

#[test]
fn chains_behind_a_slow_webhook_leave_the_slots_to_others() {
    let (mut scene, proxy) = Scene::proxied();
    scene.flags.push("--concurrency=2".into());
    scene.restart_operator();
    proxy.inject(|_, uri| uri.contains("/statefulsets/slow").then_some(Fault::Park));
    let names: Vec<_> = (0..20).map(|number| format!("slow{number}")).collect();
    for name in &names {
        scene.apply(&renamed(abc(&["v1"]), name));
    }
    eventually("all of them wait at once", || proxy.faults() >= names.len());
    scene.roll_out(&abc(&["v1", "v1"]));
    proxy.heal();
    for name in &names {
        scene.await_reason_of(name, "RolledOut", &[]);
    }
}

#[test]
fn a_long_chain_that_is_touched_all_the_time_still_rolls() {
    let long = |image| chain((0..32).map(|number| step(&format!("s{number}"), image).with_spec("replicas", 0)));
    let scene = Scene::with(&long("v1"));
    // So that the dry runs take longer than the time between two touches on any machine.
    scene.slow_down(Duration::from_millis(20));
    let (done, api) = (AtomicBool::new(false), &*scene);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for count in (0..200).take_while(|_| !done.load(Ordering::Relaxed)) {
                api.patch("chain/db", &json!({"metadata": {"annotations": {"touched": count.to_string()}}}));
                std::thread::sleep(Duration::from_millis(250));
            }
        });
        scene.roll_out(&long("v2"));
        done.store(true, Ordering::Relaxed);
    });
}

#[test]
fn a_status_that_cannot_be_read_counts_as_lost() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    let spoil = |path: &str, value: Value| {
        scene.patch("chain/db/status", &json!([{"op": "add", "path": format!("/status/{path}"), "value": value}]));
    };
    let pods = scene.uids("pod");
    spoil("steps/0/ledger/writes", json!("many"));
    scene.await_event("StatusLost", "could not be read");
    scene.await_ready();
    assert_eq!(scene.uids("pod"), pods);
    scene.roll_out(&abc(&["v2", "v2"]));

    scene.operator().process.freeze();
    spoil("history/0/digest", json!("not hex"));
    assert!(scene.plugin("status db", "").ok().contains("waiting for the operator"));
    scene.delete("chain/db");
    scene.operator().process.thaw();
    scene.await_gone("chain/db");
    assert!(scene.list("statefulset").is_empty());
}

#[test]
fn a_count_of_writes_at_its_maximum_starts_again() {
    let scene = Scene::with(&abc(&["v1"]));
    scene.patch(
        "statefulset/db-a",
        &json!({"metadata": {"annotations": {"rolloutchain.dev/writes": i64::MAX.to_string()}}}),
    );
    let before = scene.settle();
    scene.roll_out(&abc(&["v2"]));
    let writes =
        scene.requests().split_off(before).into_iter().filter(|request| request.is_write() && request.code == 200);
    assert_eq!(
        writes.filter(|request| request.resource == "statefulsets" && !request.uri.contains("dryRun")).count(),
        1
    );
}

#[test]
fn a_plan_that_never_settles_is_slowed_down() {
    let scene = Scene::with(&abc(&["v1"]));
    // Each correction of the label succeeds, and is undone on its way in.
    scene.mutate(|_| json!([{"op": "add", "path": "/metadata/labels", "value": {"rolloutchain.dev/chain": "db", "rolloutchain.dev/step": "other"}}]));
    let before = scene.requests().len();
    scene.patch("statefulset/db-a", &json!({"metadata": {"annotations": {"touched": "1"}}}));
    scene.await_event("ReconcileFailed", "slowed down");
    stays("it writes only now and then", || {
        scene.requests()[before..].iter().filter(|request| request.is_write()).count() < 40
    });
}

fn padded(image: &str, kib: usize) -> Value {
    let pad = json!(["x".repeat(kib << 6)]);
    chain((0..16).map(|number| {
        step(&format!("s{number}"), image).with_spec("replicas", 0).with_spec(&format!("{CONTAINER}/args"), pad.clone())
    }))
}

#[test]
fn a_chain_that_leaves_no_room_for_its_status_is_refused_before_anything_is_written() {
    let scene = Scene::new();
    scene.apply(&padded("v1", 1520));
    scene.await_reason("InvalidTemplate", &["over the limit of 1280 KiB", "split the chain"]);
    assert!(scene.list("statefulset").is_empty());
    scene.plugin("plan -f -", &padded("v1", 1520).to_string()).fails_with(1, &["over the limit of 1280 KiB"]);
    assert!(scene.plugin("plan -f -", &padded("v1", 256).to_string()).stderr.contains("--server-side"));
    assert_eq!(scene.plugin("plan -f -", &padded("v1", 240).to_string()).stderr, "");
    scene.roll_out(&padded("v1", 1270));
}

#[test]
fn characters_that_turn_or_break_a_line_do_not_reach_the_terminal() {
    let scene = Scene::new();
    let sly = chain([step("a", "v1").with_spec("typo\u{202e}\u{2028}\u{2066}", 1)]);
    scene.create("chain", &sly);
    scene.await_reason("InvalidTemplate", &["typo"]);
    let labelled =
        stateful_set(&step("b", "v1").with_spec("template/metadata/annotations/note", "a\u{202e}b")).to_string();
    let wrapped = scene.plugin("wrap --name=other --offline", &labelled).ok();
    assert_eq!(
        scene.read(&wrapped)[0]["spec"]["steps"][0]["template"]["spec"]["template"]["metadata"]["annotations"]["note"],
        "a\u{202e}b"
    );
    for shown in [
        scene.status().to_string(),
        scene.plugin("status db", "").stdout,
        scene.plugin("plan -f -", &wrapped).ok(),
        wrapped,
    ] {
        assert!(!shown.contains(['\u{202e}', '\u{2028}', '\u{2066}']), "{shown}");
    }
}
