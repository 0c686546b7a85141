//! References under the tools that own them: Helm 3 and 4, `kubectl apply`, and an apply that is repeated as Flux does.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use testbed::programs::Program;

use crate::{
    integrations::helm,
    prelude::*,
    references::{HELD, follow, partition},
};

/// In the chain's order. Helm writes the primary first.
pub const SETS: [&str; 2] = ["db-replicas", "db-primary"];

pub fn beside_the_release() -> Value {
    testbed::load("examples/by-reference.yaml").remove(0).with("spec/settle", "1s")
}

pub fn manifests(scene: &Scene, values: &str) -> String {
    helm(scene, Program::Helm, &format!("template db CHART {values}")).ok()
}

fn takes_hold_and_upgrades_in_order(apply: impl Fn(&Scene, &str)) {
    let scene = Scene::new();
    apply(&scene, "v1");
    for set in SETS {
        scene.await_pod(&format!("{set}-1"), "v1", true);
    }
    let pods = scene.uids("pod");
    scene.roll_out(&beside_the_release());
    apply(&scene, "v1");
    assert_eq!(scene.uids("pod"), pods);
    let since = scene.history().len();
    apply(&scene, "v2");
    follow(&scene);
    scene.assert_pods_in_order(&SETS, "v2", since);
    assert!(scene.pod_images("db-primary") == ["v2"; 2] && scene.events("HoldLifted").is_empty());
}

#[test]
fn helm_3_helm_4_and_kubectl_keep_their_release() {
    for program in [Program::Helm3, Program::Helm] {
        takes_hold_and_upgrades_in_order(|scene, image| {
            helm(scene, program, &format!("upgrade --install db CHART --set=image={image}")).succeeds();
        });
    }
    takes_hold_and_upgrades_in_order(|scene, image| {
        scene.kubectl("apply -f -", &manifests(scene, &format!("--set=image={image}"))).succeeds();
    });
}

#[test]
fn a_forced_apply_every_second_is_no_fight() {
    let scene = Scene::new();
    let (version, is_over) = (AtomicU32::new(1), AtomicBool::new(false));
    let releases = ["v1", "v2"].map(|image| manifests(&scene, &format!("--set=image={image}")));
    std::thread::scope(|threads| {
        threads.spawn(|| {
            // It ends by itself if the test fails.
            for _ in (0..90).take_while(|_| !is_over.load(Relaxed)) {
                let release = &releases[version.load(Relaxed) as usize - 1];
                scene.kubectl("apply --server-side --force-conflicts --field-manager=flux -f -", release).succeeds();
                std::thread::sleep(Duration::from_secs(1));
            }
        });
        scene.roll_out(&beside_the_release());
        let since = scene.history().len();
        version.store(2, Relaxed);
        scene.await_pod("db-primary-0", "v2", true);
        scene.await_ready();
        scene.assert_pods_in_order(&SETS, "v2", since);
        let generations = || SETS.map(|set| scene.get(&format!("statefulset/{set}"))["metadata"]["generation"].take());
        let (before, settled) = (scene.settle(), generations());
        stays("neither side writes", || generations() == settled);
        is_over.store(true, Relaxed);
        assert!(!scene.requests()[before..].iter().any(testbed::Request::is_write));
    });
}

#[test]
fn with_the_chain_in_the_release_helm_4_waits_fails_rolls_back_in_order_and_uninstalls() {
    let scene = Scene::new();
    let helm = |arguments: &str| helm(&scene, Program::Helm, arguments);
    let upgrade = |image: &str, deadline: &str, more: &str| {
        helm(&format!("upgrade --install db CHART --set=image={image},chain.progressDeadline={deadline} {more}"))
    };
    upgrade("v1", "10m", "--wait").succeeds();
    let since = scene.history().len();
    upgrade("v2", "10m", "--wait").succeeds();
    assert_eq!(scene.pod_images("db-primary"), ["v2"; 2]);
    scene.assert_pods_in_order(&SETS, "v2", since);

    scene.hold("db-primary-0");
    upgrade("v3", "10m", "--timeout=1m").succeeds();
    scene.await_pod("db-primary-0", "v3", false);
    scene.plugin("undo db", "").fails_with(1, &["helm rollback db"]);
    let since = scene.history().len();
    helm("rollback db 2").succeeds();
    scene.await_pod("db-primary-0", "v2", false);
    scene.heal();
    follow(&scene);
    scene.assert_pods_in_order(&["db-primary", "db-replicas"], "v2", since);

    // Helm waits out its timeout for the StatefulSet that is unready, though the chain has stalled.
    upgrade("missing", "2s", "--wait --timeout=20s").fails_with(1, &["RolloutChain", "Failed"]);
    assert_eq!(
        (scene.pod_images("db-primary"), partition(&scene, "db-primary")),
        (vec!["v2".to_owned(); 2], json!(HELD))
    );
    helm("uninstall db --wait").succeeds();
    assert!(scene.list("chain").is_empty() && scene.list("statefulset").is_empty());
}
