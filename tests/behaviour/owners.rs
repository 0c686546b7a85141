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

const NULL: &str = r#"--set-literal=updateStrategy={"type":"RollingUpdate","rollingUpdate":null}"#;
const ZERO: &str = r#"--set-literal=updateStrategy={"type":"RollingUpdate","rollingUpdate":{"partition":0}}"#;
const BARE: &str = r#"--set-literal=updateStrategy={"type":"RollingUpdate"}"#;
const NONE: &str = "--set=updateStrategy=";

/// The tool installs the chart, and upgrades it under the chain. The pods go in order, and the spec ends as it began.
fn orders(tool: &str, strategy: &str) {
    let scene = Scene::admitting();
    let write = |tool: &str, image: &str| {
        let values = format!("--set=image={image} {strategy}");
        let output = match tool.strip_prefix("helm") {
            Some("3") => helm(&scene, Program::Helm3, &format!("upgrade --install db CHART {values}")),
            Some(flag) => helm(&scene, Program::Helm, &format!("upgrade --install db CHART {values}{flag}")),
            None => scene.kubectl(&format!("{tool} -f -"), &manifests(&scene, &values)),
        };
        assert_eq!(output.code, Some(0), "{tool}: {output:?}");
        output.stderr
    };
    write(&tool.replace("replace", "create"), "v1");
    for set in SETS {
        scene.await_pod(&format!("{set}-1"), "v1", true);
    }
    let (pods, own) = (scene.uids("pod"), scene.get("statefulset/db-primary")["spec"]["updateStrategy"].take());
    scene.roll_out(&beside_the_release().with("spec/steps/0/canary", json!([{"pods": 1, "approval": "Manual"}])));
    assert_eq!(scene.uids("pod"), pods);

    let since = scene.history().len();
    let warnings = write(tool, "v2");
    assert!(warnings.contains("RolloutChain db holds the pods of StatefulSet db-primary"), "{tool}: {warnings}");
    scene.await_reason("WaitingForApproval", &[]);
    // The same again, over partitions that are not its own.
    write(tool, "v2");
    assert_eq!(SETS.map(|set| partition(&scene, set)), [HELD; 2], "{tool}");
    scene.plugin("approve db", "").succeeds();
    follow(&scene);
    scene.assert_pods_in_order(&SETS, "v2", since);
    assert_eq!(scene.pod_images("db-primary"), ["v2"; 2]);
    for set in SETS.map(|set| scene.get(&format!("statefulset/{set}"))) {
        assert_eq!(set["spec"]["updateStrategy"], own, "{tool}");
        let is_ours = |entry: &&Value| entry["manager"] == "rolloutchain" && entry["fieldsV1"]["f:spec"].is_object();
        assert_eq!(set["metadata"]["managedFields"].as_array().unwrap().iter().find(is_ours), None);
    }
}

#[test]
fn helm_3_is_ordered_whatever_partition_its_chart_has() {
    orders("helm3", ZERO);
    orders("helm3", NULL);
}

#[test]
fn so_is_helm_4_on_the_server_and_on_the_client() {
    orders("helm --server-side=true", ZERO);
    orders("helm --server-side=true", BARE);
    orders("helm --server-side=false", ZERO);
}

#[test]
fn so_are_kubectl_apply_and_replace() {
    orders("apply --force", ZERO);
    orders("apply", NULL);
    orders("replace", NONE);
}

#[test]
fn a_forced_apply_every_second_is_no_fight() {
    let scene = Scene::admitting();
    let (version, is_over) = (AtomicU32::new(1), AtomicBool::new(false));
    let releases = ["v1", "v2"].map(|image| manifests(&scene, &format!("--set=image={image} {ZERO}")));
    std::thread::scope(|threads| {
        threads.spawn(|| {
            // It ends by itself if the test fails.
            for _ in (0..90).take_while(|_| !is_over.load(Relaxed)) {
                let release = &releases[version.load(Relaxed) as usize - 1];
                scene.kubectl("apply --server-side --force-conflicts --field-manager=flux -f -", release).succeeds();
                std::thread::sleep(Duration::from_secs(1));
            }
        });
        scene.roll_out(&beside_the_release().with("spec/steps/0/pods/soak", "1s"));
        let since = scene.history().len();
        version.store(2, Relaxed);
        scene.await_pod("db-primary-0", "v2", true);
        scene.await_ready();
        scene.assert_pods_in_order(&SETS, "v2", since);
        assert_eq!(scene.most_down(&SETS, since), 1);
        let generations = || SETS.map(|set| scene.get(&format!("statefulset/{set}"))["metadata"]["generation"].take());
        let (before, settled) = (scene.settle(), generations());
        stays("neither side writes", || generations() == settled);
        is_over.store(true, Relaxed);
        assert!(!scene.requests()[before..].iter().any(testbed::Request::is_write));
    });
}

#[test]
fn with_the_chain_in_the_release_helm_4_waits_fails_rolls_back_in_order_and_uninstalls() {
    let scene = Scene::admitting();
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
