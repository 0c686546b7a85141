//! Drains while the operator is killed, moved or absent.

use std::{
    thread::{ScopedJoinHandle, scope},
    time::{Duration, Instant},
};

use testbed::free_port;

use super::{await_eviction, await_refusal, drain, try_to_evict, zones};
use crate::{
    faults::{dice, kill_after_a_write, setting},
    prelude::*,
    webhook::replicas::{Replicas, keep_the_lease},
};

#[test]
fn two_zones_are_never_down_together_under_drains_updates_and_kills() {
    let replicas = Replicas::new();
    let (standby, mut killed, proxy) = replicas.with_one_to_kill(true);
    replicas.scene.steer(|rules| rules.pace = Duration::from_millis(200));
    killed.restart_operator();
    let scene = &replicas.scene;
    scene.roll_out(&zones(scene, "v0"));
    killed.operator = None;

    let (since, mut roll, mut kills) = (scene.history().len(), dice(4), 0);
    for round in 1.. {
        let (give_up, pods) = (Instant::now() + Duration::from_mins(5), scene.uids("pod"));
        scope(|scope| {
            // A drain gives up when its request reaches a replica that is being killed, so each zone has its own.
            let drain_until_done = |zone| {
                let selector = format!("--pod-selector=scene={},app={zone}", scene.namespace);
                scope.spawn(move || while drain(scene, &selector).code != Some(0) && Instant::now() < give_up {})
            };
            let drains = ["a", "b", "c"].map(drain_until_done);
            scope.spawn(|| {
                eventually("the drain has begun", || {
                    scene.uids("pod") != pods || !scene.status()["evictions"].is_null()
                });
                scene.apply(&zones(scene, &format!("v{round}")));
            });
            let has_ended = || scene.status()["phase"] == "Ready" && scene.status()["revision"] == round + 1;
            while !drains.iter().all(ScopedJoinHandle::is_finished) || !has_ended() {
                assert!(Instant::now() < give_up, "the drain or the update does not end");
                kills += u64::from(kill_after_a_write(&mut killed, &proxy, 1 + roll(6)));
            }
        });
        assert_eq!(scene.most_down(&ABC, since), 1);
        assert_eq!(ABC.map(|set| scene.pod_images(set).concat()), [(); 3].map(|()| format!("v{round}")));
        if round > 1 && kills >= setting("KILLS", 8) {
            println!("{kills} kills in {round} drains and updates");
            break;
        }
    }
    assert!(standby.metric(r#"rolloutchain_admissions_total{result="postponed"}"#) > 0.0);
}

#[test]
fn a_drain_goes_on_when_it_takes_the_leading_operator_along() {
    let replicas = Replicas::new();
    let (mut leader, port) = replicas.start(&[]);
    eventually("it leads", || leader.is_leading());
    let (_standby, standby_port) = replicas.start(&[port]);
    let scene = &replicas.scene;
    scene.roll_out(&zones(scene, "v1"));
    let (since, pods) = (scene.history().len(), scene.uids("pod"));
    scene.hold("db-");
    scope(|scope| {
        let draining = scope.spawn(|| drain(scene, ""));
        eventually("the first pod has gone", || scene.uids("pod") != pods);
        replicas.balancer.send_to(&[standby_port]);
        assert!(leader.process.terminate().success());
        scene.heal();
        draining.join().unwrap().succeeds();
    });
    scene.await_ready();
    assert!(scene.uids("pod").values().all(|uid| pods.values().all(|old| old != uid)));
    assert_eq!(scene.most_down(&ABC, since), 1);
}

#[test]
fn with_no_operator_only_guarded_pods_stay_and_removing_the_webhook_frees_them() {
    let mut scene = Scene::admitting();
    scene.roll_out(&zones(&scene, "v1"));
    scene.roll_out(&renamed(abc(&["v1"]), "db-a"));
    let loose = json!({"metadata": {"name": "loose"}, "spec": {"containers": [{"name": "main", "image": "v1"}]}});
    scene.create("pod", &loose);
    scene.operator = None;
    assert!(
        try_to_evict(&scene, "db-a-0")
            .is_err_and(|(code, why)| code == 500 && why.contains("eviction-1.rolloutchain.dev"))
    );
    assert_eq!([try_to_evict(&scene, "db-a-a-0"), try_to_evict(&scene, "loose")], [Ok(()), Ok(())]);

    scene.kubectl(&format!("delete {}", scene.registration()), "").succeeds();
    await_eviction(&scene, "db-a-0");
    scene.operator = Some(Operator::spawn(&scene.account, &scene.flags));
    scene.await_reason("CannotHold", &["evictions and scale-downs cannot be guarded", "not registered"]);
}

#[test]
fn a_pod_is_free_again_once_its_chain_no_longer_guards_it() {
    let scene = Scene::admitting();
    scene.roll_out(&zones(&scene, "v1"));
    scene.take_down("db-a-0");
    await_refusal(&scene, "db-b-0", "pod db-a-0");
    scene.apply(&zones(&scene, "v1").with("spec/guardEvictions", false));
    await_eviction(&scene, "db-b-0");
    eventually("it is no longer registered", || !scene.get(&scene.registration()).to_string().contains("eviction"));
}

/// A drain gives up on any answer but 429.
#[test]
fn a_replica_that_is_stopped_answers_the_evictions_that_it_has_taken() {
    let (mut scene, port) = (Scene::unattended(), free_port());
    Operator::allow_webhook(scene.cluster, &scene.namespace, false);
    scene
        .flags
        .extend([format!("--webhook-url=https://127.0.0.1:{port}"), format!("--webhook-listen=127.0.0.1:{port}")]);
    scene.restart_operator();
    scene.roll_out(&zones(&scene, "v1"));
    // With no leader, each waits a few seconds for its turn.
    keep_the_lease(&scene);
    scene.flags.push("--leader-elect".into());
    scene.restart_operator();
    let mut standby = scene.operator.take().unwrap();
    await_refusal(&scene, "db-a-0", "has yet to give it its turn");
    scope(|scope| {
        scope.spawn(|| assert!(standby.process.terminate().success()));
        let mut refusals = std::iter::repeat_with(|| try_to_evict(&scene, "db-a-0").unwrap_err());
        let (_, last) = refusals.find(|(code, _)| *code != 429).unwrap();
        assert!(last.contains("connection refused"), "{last}");
    });
}
