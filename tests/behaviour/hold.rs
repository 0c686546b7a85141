//! The writes that lift a hold, with the chart's admission policy and without.

use testbed::{Output, programs::Program, repository};

use crate::{
    integrations::helm,
    owners::{SETS, beside_the_release, manifests},
    prelude::*,
    references::{HELD, follow, partition},
};

const NULL: &str = r#"--set-literal=updateStrategy={"type":"RollingUpdate","rollingUpdate":null}"#;
const ZERO: &str = r#"--set-literal=updateStrategy={"rollingUpdate":{"partition":0}}"#;
const EMPTY: &str = r#"--set-literal=updateStrategy={"rollingUpdate":{}}"#;
const NONE: &str = "--set=updateStrategy=";
const FORCED: &str = "apply --server-side --force-conflicts --field-manager=flux";

/// Each tool, with the manifests by which it lifts a hold.
const LIFTS: [(&str, &[&str]); 4] =
    [("helm3", &[NULL, ZERO]), ("apply", &[NULL, ZERO]), (FORCED, &[ZERO]), ("replace", &[NONE, EMPTY, NULL, ZERO])];

fn write(scene: &Scene, tool: &str, image: &str, strategy: &str) -> Output {
    let values = format!("--set=image={image} {strategy}");
    match tool {
        "helm3" => helm(scene, Program::Helm3, &format!("upgrade --install db CHART {values}")),
        _ => scene.kubectl(&format!("{tool} -f -"), &manifests(scene, &values)),
    }
}

fn held_under(tool: &str) -> Scene {
    let scene = Scene::new();
    write(&scene, &tool.replace("replace", "create"), "v1", NONE).succeeds();
    scene.roll_out(&beside_the_release());
    scene
}

/// For this scene's namespace alone.
pub fn install_policy(scene: &Scene) {
    let (chart, namespace) = (repository("charts/rolloutchain"), &scene.namespace);
    let values = format!("--set=watchNamespace={namespace},admissionPolicy.enabled=true");
    let policy = helm(
        scene,
        Program::Helm,
        &format!("template ours {} {values} -s templates/admission-policy.yaml", chart.display()),
    );
    scene.kubectl("apply -f -", &policy.ok()).succeeds();
    let probe = |image, partition| {
        let probe = step("probe", image)
            .with_spec("replicas", 0)
            .with_spec("updateStrategy/rollingUpdate/partition", partition);
        stateful_set(&probe).with("metadata/labels", json!({"rolloutchain.dev/referenced": "true"}))
    };
    scene.apply(&probe("v1", 1));
    eventually("the policy is in force", || {
        scene.kubectl("replace --dry-run=server -f -", &probe("v2", 0).to_string()).stderr.contains("RolloutChain")
    });
    scene.delete("statefulset/db-probe");
    scene.await_gone("statefulset/db-probe");
}

#[test]
fn the_policy_refuses_each_write_that_lifts_a_hold_and_no_other() {
    for (tool, strategies) in LIFTS {
        let scene = held_under(tool);
        install_policy(&scene);
        for strategy in strategies {
            write(&scene, tool, "v2", strategy).fails_with(1, &["Remove updateStrategy.rollingUpdate.partition"]);
        }
        assert_eq!(
            SETS.map(|set| (scene.image(set), partition(&scene, set))),
            SETS.map(|_| ("v1".into(), json!(HELD)))
        );
        if tool == "apply" {
            write(&scene, tool, "v2", EMPTY).succeeds();
            follow(&scene);
            let own = |image, partition| {
                stateful_set(&step("own", image).with_spec("updateStrategy/rollingUpdate/partition", partition))
            };
            scene.apply(&own("v1", 2));
            scene.apply(&own("v2", 0));
        }
    }
}

#[test]
fn a_forced_apply_does_not_answer_the_policy_by_deleting_the_stateful_set() {
    let scene = held_under("apply");
    install_policy(&scene);
    let before = ["statefulset", "pod"].map(|kind| scene.uids(kind));
    write(&scene, "apply --force", "v2", ZERO).fails_with(1, &["Forbidden", "would roll a new template out of turn"]);
    assert_eq!(["statefulset", "pod"].map(|kind| scene.uids(kind)), before);
}

#[test]
fn without_the_policy_a_lifted_hold_is_put_back_with_a_warning() {
    for (tool, strategies) in LIFTS {
        let scene = held_under(tool);
        // The first pod to go stays on its way out, as one with a grace period does.
        scene.steer(|rules| rules.lingering.extend(["db-".into()]));
        write(&scene, tool, "v2", strategies[0]).succeeds();
        scene.await_event("HoldLifted", "db-primary");
        assert_eq!(partition(&scene, "db-primary"), HELD, "{tool}");
        let since = scene.history().len();
        scene.heal();
        follow(&scene);
        let history = scene.history().split_off(since);
        let first =
            |set| history.iter().position(|pod| pod.is_pod_of(set) && pod.image == "v2" && pod.name.ends_with('0'));
        assert!(first("db-replicas").unwrap() < first("db-primary").unwrap(), "{tool}");
    }
}

#[test]
fn an_owner_that_keeps_lifting_the_hold_stalls_the_chain_and_is_not_fought() {
    let scene = held_under(FORCED);
    eventually("the chain gives up", || {
        write(&scene, FORCED, "v1", ZERO).succeeds();
        scene.status()["conditions"][0]["reason"] == "CannotHold"
    });
    scene.await_reason("CannotHold", &["lifted 3 times in a row", "flux"]);
}

#[test]
fn a_hold_outlives_the_operators_uninstall_and_the_runbook_lifts_it() {
    let mut scene = held_under("apply");
    let values = format!("--set=watchNamespace={},crd.install=false,admissionPolicy.enabled=true", scene.namespace);
    helm(&scene, Program::Helm, &format!("install ours charts/rolloutchain {values}")).succeeds();
    helm(&scene, Program::Helm, "uninstall ours").succeeds();
    scene.operator = None;
    write(&scene, "apply", "v2", NONE).succeeds();
    let patch = r#"{"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}"#;
    scene.kubectl(&format!("patch statefulset db-replicas -p {patch}"), "").succeeds();
    scene.kubectl("rollout status statefulset db-replicas --timeout=45s", "").succeeds();
    assert_eq!([scene.pod_images("db-replicas"), scene.pod_images("db-primary")].concat(), ["v2", "v2", "v1", "v1"]);
}
