//! Those who wait for a referenced StatefulSet are told the truth.

use testbed::programs::Program;

use crate::{
    hold::awaiting_approval,
    integrations::{health, helm},
    owners::{SETS, beside_the_release},
    prelude::*,
    references::{ab, holding, write},
};

/// The message of a StatefulSet's condition `Reconciling`.
pub fn reconciling(scene: &Scene, set: &str) -> Option<String> {
    let set = scene.get(&format!("statefulset/{set}"));
    let condition =
        set["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == "Reconciling")?;
    Some(condition["message"].as_str()?.into())
}

#[test]
fn helm_waits_for_a_chain_beside_an_unchanged_chart_under_on_delete_too() {
    for strategy in ["", r#"{"type":"OnDelete"}"#] {
        let scene = Scene::admitting();
        let upgrade = |arguments: &str| {
            helm(
                &scene,
                Program::Helm,
                &format!("upgrade --install db CHART --set-literal=updateStrategy={strategy} {arguments}"),
            )
        };
        upgrade("--wait").succeeds();
        let pods = (!strategy.is_empty()).then(|| json!({}));
        let chain = beside_the_release().with("spec/steps/0/pods", pods.clone()).with("spec/steps/1/pods", pods);
        scene.roll_out(&chain.with("spec/steps/1/after", hook("v1")).with("spec/steps/1/gatesOn", "PodChange"));
        let since = scene.history().len();
        upgrade("--set=image=v2 --wait --timeout=1m").succeeds();
        assert_eq!((&scene.status()["phase"], &scene.status()["revision"]), (&json!("Ready"), &json!(2)));
        assert_eq!((scene.pod_images("db-primary").join(" "), scene.runs_of("db-primary-after")), ("v2 v2".into(), 1));
        scene.assert_pods_in_order(&SETS, "v2", since);
    }
}

#[test]
fn helm_takes_a_broken_image_back_and_it_never_reaches_the_primary() {
    let scene = Scene::admitting();
    let helm = |arguments: &str| helm(&scene, Program::Helm, arguments);
    helm("install db CHART --wait").succeeds();
    scene.roll_out(&beside_the_release());
    let primary = scene.uids("pod")["db-primary-1"].clone();
    helm("upgrade db CHART --set=image=crash --rollback-on-failure --timeout=20s").fails_with(1, &["rolled back"]);
    assert_eq!(SETS.map(|set| scene.pod_images(set).join(" ")), ["v1 v1"; 2]);
    assert_eq!((&scene.status()["phase"], &scene.uids("pod")["db-primary-1"]), (&json!("Ready"), &primary));
}

#[test]
fn the_condition_has_the_chains_message_until_the_whole_revision_is_done() {
    let (mut scene, _) =
        holding(&ab().with("spec/steps/1/approval", "Manual").with("spec/steps/1/gatesOn", "PodChange"));
    let says = |scene: &Scene, words: &str| {
        eventually(&format!("both say {words}"), || {
            AB.iter().all(|set| reconciling(scene, set).is_some_and(|message| message.contains(words)))
        });
    };
    let argo = |scene: &Scene| health(scene, "statefulset/db-a", "apps_StatefulSet");
    assert_eq!((reconciling(&scene, "db-a"), &*argo(&scene).0), (None, "Healthy"));
    write(&scene, &["a", "b"], "v2");
    says(&scene, "RolloutChain db: b: waiting for approval");
    assert_eq!(argo(&scene), ("Progressing".into(), reconciling(&scene, "db-a").unwrap()));

    // With no webhook to keep it, the controller drops it.
    scene.operator = None;
    scene.take_down("db-a-0");
    assert_eq!((reconciling(&scene, "db-a"), &*argo(&scene).0), (None, "Progressing"));
    scene.heal();
    scene.restart_operator();
    says(&scene, "waiting for approval");

    scene.hold("db-b-1");
    scene.plugin("approve db", "").succeeds();
    scene.patch("chain/db", &json!({"spec": {"progressDeadline": "1s"}}));
    scene.await_reason("ProgressDeadlineExceeded", &[]);
    says(&scene, "pod db-b-1 is in ContainerCreating");
    assert!(!json!(scene.list("statefulset")).to_string().contains("Stalled"));
    scene.heal();
    eventually("neither has the condition", || AB.iter().all(|set| reconciling(&scene, set).is_none()));
    assert_eq!((&scene.status()["phase"], &*argo(&scene).0), (&json!("Ready"), "Healthy"));
}

#[test]
fn argo_cd_judges_any_other_stateful_set_by_its_counters() {
    let scene = Scene::unattended();
    let argo = || health(&scene, "statefulset/db-a", "apps_StatefulSet").0;
    write(&scene, &["a"], "v1");
    eventually("it is healthy", || argo() == "Healthy");
    scene.steer(|rules| rules.lingering.extend(["db-a-1".into()]));
    write(&scene, &["a"], "v2");
    stays("an update is under way", || argo() == "Progressing");
    scene.heal();
    eventually("it is healthy again", || argo() == "Healthy");
    assert_eq!(scene.pod_images("db-a"), ["v2"; 2]);
}

#[test]
fn a_status_that_waited_for_the_operator_follows_once_it_is_back() {
    let mut scene = awaiting_approval();
    scene.operator = None;
    scene.kubectl("scale statefulset db-a --replicas=3", "").succeeds();
    scene.await_pod("db-a-2", "v1", true);
    let is_observed = |scene: &Scene| {
        let set = scene.get("statefulset/db-a");
        set["status"]["observedGeneration"] == set["metadata"]["generation"]
    };
    stays("the status stays behind, so that waiters wait", || !is_observed(&scene));
    scene.restart_operator();
    eventually("it follows", || is_observed(&scene) && reconciling(&scene, "db-a").is_some());
}
