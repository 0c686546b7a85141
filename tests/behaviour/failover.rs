//! Leader election. How long a takeover takes is in the benchmark.

use std::{sync::mpsc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use testbed::Proxy;

use crate::prelude::*;

const PER_CHAIN: &str = "rolloutchain_steps{";

/// A leader behind a proxy, and a standby, in mid-rollout: b is in flight and c waits.
fn pair() -> (Scene, Proxy, Operator, Operator) {
    let mut scene = Scene::unattended();
    scene.flags.push("--leader-elect".into());
    let proxy = Proxy::start(&scene.account);
    let leader = Operator::start(&proxy.kubeconfig, &scene.flags);
    scene.roll_out(&abc(&["v1", "v1", "v1"]));
    let standby = Operator::start(&scene.account, &scene.flags);
    scene.hold("db-b");
    scene.apply(&abc(&["v2", "v2", "v2"]));
    scene.await_image("db-b", "v2");
    assert!(leader.is_leading() && leader.metrics().contains(PER_CHAIN));
    assert!(!standby.is_leading() && !standby.metrics().contains(PER_CHAIN));
    (scene, proxy, leader, standby)
}

#[track_caller]
fn assert_finished_by(scene: &Scene, standby: &Operator) {
    scene.heal();
    scene.await_ready();
    scene.assert_order(&ABC, "v2");
    assert!(standby.is_leading() && standby.metrics().contains(PER_CHAIN));
}

#[test]
fn a_standby_finishes_the_rollout_of_a_leader_that_was_killed() {
    let (scene, _proxy, leader, standby) = pair();
    drop(leader);
    stays("the lease is respected", || !standby.is_leading());
    assert_finished_by(&scene, &standby);
}

#[test]
fn a_leader_that_is_stopped_releases_its_lease() {
    let (scene, _proxy, mut leader, standby) = pair();
    let holder = || scene.get(&format!("lease/rolloutchain-{}", scene.namespace))["spec"]["holderIdentity"].clone();
    let before = holder();
    assert!(leader.process.terminate().success());
    assert_ne!(holder(), before);
    assert_finished_by(&scene, &standby);
}

#[test]
fn a_leader_whose_api_server_hangs_steps_down_before_another_takes_over() {
    let (scene, proxy, leader, standby) = pair();
    proxy.inject(|_, _| Some(Fault::Hang));
    eventually("the leader has stepped down", || {
        let taken_over = standby.is_leading();
        let leading = leader.is_leading();
        assert!(!(taken_over && leading), "two leaders");
        !leading
    });
    assert_finished_by(&scene, &standby);
    assert!(!leader.metrics().contains(PER_CHAIN));

    // It stands by in its turn.
    proxy.heal();
    drop(standby);
    scene.roll_out(&abc(&["v3"]));
}

#[test]
fn a_leader_frozen_past_its_lease_writes_nothing_when_it_resumes() {
    let (scene, proxy, leader, standby) = pair();
    scene.await_reason("WaitingForPods", &["b: pod db-b-1"]);
    scene.settle();
    leader.process.freeze();
    assert_finished_by(&scene, &standby);
    scene.roll_out(&abc(&["v3", "v3", "v3"]));

    // Its watches now deliver b turning ready on v2, the cue to write v2 to c.
    proxy.inject(|method, uri| (method != "GET" && !uri.contains("/leases")).then_some(Fault::Delay(Duration::ZERO)));
    leader.process.thaw();
    eventually("it knows", || !leader.is_leading());
    scene.keeps_image("db-c", "v3");
    assert_eq!(proxy.faults(), 0, "it has tried to write");
}

#[test]
fn a_write_that_begins_late_in_a_lease_is_given_up_by_the_server_before_the_lease_ends() {
    let mut scene = Scene::unattended();
    scene.flags.push("--leader-elect".into());
    let proxy = Proxy::start(&scene.account);
    let leader = Operator::start(&proxy.kubeconfig, &scene.flags);
    scene.roll_out(&abc(&["v1"]));
    let (tell, told) = mpsc::channel();
    proxy.inject(move |method, uri| {
        let is_renewal = uri.contains("/leases");
        if method != "GET" && !is_renewal && !uri.contains("dryRun") {
            let timeout =
                uri.split(['?', '&']).find_map(|pair| pair.strip_prefix("timeout=")?.parse::<SignedDuration>().ok());
            tell.send(timeout.map(|timeout| Timestamp::now() + timeout)).ok();
        }
        is_renewal.then_some(Fault::Refuse(500))
    });
    let mut edits = 1..;
    eventually("the leader has stepped down", || {
        scene.apply(&abc(&["v1"]).with("spec/progressDeadline", format!("{}h", edits.next().unwrap())));
        !leader.is_leading()
    });
    let lease = scene.get(&format!("lease/rolloutchain-{}", scene.namespace))["spec"].take();
    let end = lease["renewTime"].as_str().unwrap().parse::<Timestamp>().unwrap()
        + SignedDuration::from_secs(lease["leaseDurationSeconds"].as_i64().unwrap());
    let limits: Vec<_> = told.try_iter().collect();
    assert!(
        !limits.is_empty() && limits.iter().all(|limit| limit.is_some_and(|limit| limit < end)),
        "{limits:?} {end}"
    );
}
