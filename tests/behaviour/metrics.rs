//! What Prometheus gets to see.

use testbed::{programs::Program, run};

use crate::prelude::*;

#[test]
fn the_metrics_follow_a_chain_are_clean_and_go_with_it() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.apply(&abc(&["v2", "missing"]).with("spec/steps/1/progressDeadline", "1s"));
    let chain = format!(r#"{{namespace="{}",chain="db""#, scene.namespace);
    let has = |line: &str| scene.operator().metrics().contains(&format!("\n{}", line.replace('@', &chain)));
    eventually("the stall shows", || has(r#"rolloutchain_stalled@,step="b",reason="ProgressDeadlineExceeded"} 1"#));
    for line in [
        r#"rolloutchain_phase@,phase="Stalled"} 1"#,
        r#"rolloutchain_phase@,phase="Ready"} 0"#,
        "rolloutchain_steps@} 2",
        "rolloutchain_steps_done@} 1",
        r#"rolloutchain_step_started_timestamp_seconds@,step="b"} "#,
        r#"rolloutchain_rollouts_total{result="completed"} 1"#,
        r#"rolloutchain_reconciles_total{result="error"} 0"#,
        r#"rolloutchain_api_requests_total{code="200",verb="watch"} 4"#,
        "rolloutchain_rollout_duration_seconds_count 1",
        "rolloutchain_step_duration_seconds_count 3",
        "rolloutchain_reconcile_duration_seconds_count ",
        "rolloutchain_leader 1",
        "rolloutchain_build_info{version=",
        "process_resident_memory_bytes ",
    ] {
        assert!(has(line), "{line} is not in:\n{}", scene.operator().metrics());
    }
    assert!(!has(r#"rolloutchain_step_started_timestamp_seconds@,step="a""#));
    run(Program::Promtool.command().args(["check", "metrics"]), scene.operator().metrics()).succeeds();

    scene.delete("chain/db");
    eventually("its series are gone", || !scene.operator().metrics().contains(&chain));
}

#[test]
fn the_time_of_a_suspension_does_not_count_as_the_step_s() {
    let scene = Scene::new();
    let started = || scene.operator().metric("rolloutchain_step_started_timestamp_seconds{");
    scene.hold("db-a");
    scene.apply(&abc(&["v1"]));
    scene.await_reason("WaitingForPods", &["pod db-a-0"]);
    eventually("the clock shows", || started() > 0.0);
    let first = started();
    scene.apply(&abc(&["v1"]).with("spec/suspend", true));
    scene.await_reason("Suspended", &[]);
    scene.apply(&abc(&["v1"]));
    eventually("the clock has started again", || started() > first);
}

#[test]
fn reconciles_that_keep_failing_are_counted_told_and_backed_off() {
    let (scene, proxy) = Scene::proxied();
    proxy.inject(|method, uri| (method == "PATCH" && uri.contains("/statefulsets/")).then_some(Fault::Refuse(500)));
    scene.apply(&abc(&["v1"]));
    scene.await_event("ReconcileFailed", "cannot patch statefulsets db-a: injected");
    stays("it is no hot loop", || {
        (3.0..10.0).contains(&scene.operator().metric(r#"rolloutchain_reconciles_total{result="error"}"#))
    });
    proxy.heal();
    scene.await_ready();
}
