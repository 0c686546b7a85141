//! Outside its windows a chain takes no ready pod down.

use jiff::Timestamp;
use testbed::endpoint::Answer;

use super::{Source, at_a_before_hook, closed, finishes, in_seconds, stays_between_two_pods, window};
use crate::prelude::*;

fn set_windows(scene: &Scene, windows: &Value) {
    scene.patch("chain/db", &json!({"spec": {"windows": windows}}));
}

#[test]
fn a_step_stops_between_two_pods_though_the_operator_is_down_at_the_closing() {
    for source in [Source::Templates, Source::References] {
        let opened = in_seconds(-60);
        let mut scene = source.scene(&json!({"windows": window(opened, in_seconds(3600)), "progressDeadline": "1h"}));
        source.begin(&scene);
        let closes = in_seconds(2);
        set_windows(&scene, &window(opened, closes));
        scene.operator = None;
        eventually("the window closes", || Timestamp::now() > closes);
        stays_between_two_pods(&scene);

        scene.restart_operator();
        scene.await_reason("OutsideWindow", &["a: the next window opens at", "open-window db"]);
        scene.patch("chain/db", &json!({"spec": {"progressDeadline": "2s"}}));
        scene.await_reason("OutsideWindow", &[]);
        stays("no deadline runs", || scene.status()["phase"] == "Progressing");
        scene.keeps_pod_images("db-a", &["v1", "v1", "v2"]);

        // It is down at the next opening too.
        scene.operator = None;
        scene.patch(
            "chain/db",
            &json!({"spec": {"progressDeadline": "1h", "windows": window(opened, in_seconds(3600))}}),
        );
        scene.restart_operator();
        finishes(&scene);
    }
}

#[test]
fn everyone_is_told_of_the_next_window_and_no_alert_counts_the_wait() {
    let windows = closed();
    let scene = Source::References.scene(&json!({"windows": windows}));
    Source::References.release(&scene, "v2");
    scene.await_reason("OutsideWindow", &[]);
    let opens = scene.status()["nextWindow"].as_str().unwrap().to_owned();
    let schedule = opens.parse::<Timestamp>().unwrap().strftime("%M %H * * *").to_string();
    assert_eq!(windows[0]["schedule"], schedule);
    eventually("a waiting Helm is told", || {
        scene.get("statefulset/db-a")["status"]["conditions"].to_string().contains(&opens)
    });
    let file = referring(&["a", "b"]).with("spec/windows", windows).to_string();
    for told in [scene.plugin("status db", "").ok(), scene.plugin("plan -f -", &file).ok()] {
        assert!(told.contains(&format!("window: the next opens at {opens}, in ")), "{told}");
    }
    let clocks = ["rolloutchain_step_held_timestamp_seconds{", "rolloutchain_step_started_timestamp_seconds{"];
    eventually("no clock is shown", || clocks.iter().all(|clock| !scene.operator().metrics().contains(clock)));
    scene.keeps_pod_images("db-a", &["v1"; 3]);

    scene.hold("db-a-2");
    let waited = in_seconds(-1);
    scene.plugin("open-window db", "").succeeds();
    scene.await_event("WindowOpened", "for revision 2 by admin");
    eventually("the clocks are back", || clocks.iter().all(|clock| scene.operator().metrics().contains(clock)));
    for clock in clocks {
        let metrics = scene.operator().metrics();
        let since = metrics.lines().find(|line| line.starts_with(clock)).unwrap().rsplit(' ').next().unwrap();
        assert!(since.parse::<i64>().unwrap() >= waited.as_second() - 1, "{clock} {since} counts the wait");
    }
    scene.heal();
    finishes(&scene);

    Source::References.release(&scene, "v3");
    scene.await_reason("OutsideWindow", &[]);
}

#[test]
fn the_chain_wakes_when_its_window_opens() {
    let opens = Timestamp::from_second(in_seconds(65).as_second() / 60 * 60).unwrap();
    let scene = Source::Templates.scene(&json!({"windows": window(opens, in_seconds(3600))}));
    Source::Templates.release(&scene, "v2");
    while Timestamp::now() < opens {
        stays("it waits", || scene.image("db-a") == "v1" || Timestamp::now() >= opens);
    }
    finishes(&scene);
}

#[test]
fn creation_a_repair_and_a_revert_go_on_outside_a_window() {
    let shape = |image| chain([step("a", image).with_spec("replicas", 3)]);
    let scene = Scene::with(&shape("v1").with("spec/windows", closed()));
    let release = |image| scene.apply(&shape(image).with("spec/windows", closed()));
    scene.crash("v2");
    release("v2");
    scene.await_reason("OutsideWindow", &[]);
    scene.plugin("open-window db", "").succeeds();
    scene.await_pod("db-a-2", "v2", false);

    release("v3");
    scene.await_pod("db-a-2", "v3", true);
    scene.await_reason("OutsideWindow", &[]);
    scene.keeps_pod_images("db-a", &["v1", "v1", "v3"]);

    release("v1");
    scene.await_ready();
    assert_eq!(scene.pod_images("db-a"), ["v1"; 3]);
}

#[test]
fn a_pod_whose_before_hook_has_begun_gets_its_after_at_the_closing() {
    let (scene, endpoint, _) = at_a_before_hook();
    set_windows(&scene, &closed());
    scene.await_reason("OutsideWindow", &[]);
    assert!(endpoint.count("/after/db-a-1") > 0);
    endpoint.answer("/before", Answer::Status(200));
    scene.keeps_pod_images("db-a", &["v1", "v1"]);
}

#[test]
fn a_bad_window_stalls_with_its_cause() {
    let scene = Scene::with(&abc(&["v1"]));
    for (schedule, zone, cause) in [
        ("at night", "UTC", "cannot be read"),
        ("0 2 * * *", "Europe/Bonn", "is not known"),
        ("0 2 31 2 *", "Europe/Berlin", "does not open"),
    ] {
        let bad =
            abc(&["v2"]).with("spec/windows", json!([{"schedule": schedule, "timeZone": zone, "duration": "1h"}]));
        scene.plugin("plan -f -", &bad.to_string()).fails_with(1, &[cause]);
        scene.apply(&bad);
        scene.await_reason("InvalidWindow", &[cause]);
    }
    assert_eq!(scene.image("db-a"), "v1");
}

#[test]
fn a_deleted_chain_lets_its_held_pods_go_only_in_a_window() {
    let scene = Source::References.scene(&json!({"windows": closed()}));
    Source::References.release(&scene, "v2");
    scene.await_reason("OutsideWindow", &[]);
    scene.delete("chain/db");
    scene.await_reason("Terminating", &["the next window opens"]);
    scene.keeps_pod_images("db-a", &["v1"; 3]);
    scene.plugin("open-window db", "").succeeds();
    scene.await_gone("chain/db");
    scene.await_pod("db-b-0", "v2", true);
}
