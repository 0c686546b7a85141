//! A jump of the operator's wall clock passes no soak and misses no deadline.

use std::{fs::File, process::Command};

use testbed::{binary, repository, run};

use crate::prelude::*;

#[test]
fn a_jump_of_the_wall_clock_changes_nothing() {
    let mut scene = Scene::unattended();
    let [library, shift] =
        ["so", "shift"].map(|extension| scene.account.with_extension(extension).display().to_string());
    run(
        Command::new("cc").args(["-shared", "-fPIC", "-o", &library]).arg(repository("tests/fixtures/shifted_clock.c")),
        "",
    )
    .succeeds();
    scene.operator = Some(Operator::spawn_program(
        &binary("rolloutchain-operator"),
        &scene.account,
        &scene.flags,
        &[("LD_PRELOAD", &library), ("CLOCK_SHIFT", &shift)],
    ));
    scene.roll_out(&abc(&["v1", "v1"]));
    let jump = |hours: u64| {
        File::create(&shift).unwrap().set_len(hours * 3600).unwrap();
        // Any change wakes the chain.
        scene.patch("chain/db", &json!({"metadata": {"annotations": {"jumped": hours.to_string()}}}));
    };

    scene.hold("db-a");
    scene.apply(&abc(&["v2", "v2"]).with("spec/steps/0/soak", "1h").with("spec/onFailure", "Rollback"));
    scene.await_reason("WaitingForPods", &["ContainerCreating"]);
    jump(2);
    scene.keeps_image("db-a", "v2");
    scene.heal();
    scene.await_reason("Soaking", &[]);
    jump(4);
    scene.keeps_image("db-b", "v1");

    let logged: Value = scene.operator().process.log().lines().last().unwrap().parse().unwrap();
    let logged: jiff::Timestamp = logged["timestamp"].as_str().unwrap().parse().unwrap();
    assert!(logged.duration_since(jiff::Timestamp::now()).as_mins() > 100, "the clock has not jumped");
}
