//! Living with autoscalers, kubectl and hands.

use crate::prelude::*;

fn size(scene: &Scene, set: &str) -> Value {
    scene.get(&format!("statefulset/{set}"))["spec"]["replicas"].clone()
}

fn unsized_chain(image: &str) -> Value {
    chain([step("a", image).with_spec("replicas", Value::Null)])
}

fn autoscale(scene: &Scene, replicas: i32) {
    scene.patch("statefulset/db-a/scale?fieldManager=autoscaler", &json!({"spec": {"replicas": replicas}}));
    eventually("the chain has seen it", || scene.status()["steps"][0]["readyReplicas"] == replicas);
}

#[test]
fn dropping_replicas_keeps_the_size_and_an_autoscalers_count_stands() {
    let scene = Scene::with(&abc(&["v1"]));
    let pods = scene.uids("pod");
    scene.roll_out(&unsized_chain("v1"));
    assert_eq!((size(&scene, "db-a"), scene.uids("pod")), (json!(2), pods));
    autoscale(&scene, 3);
    scene.roll_out(&unsized_chain("v2"));
    assert_eq!(size(&scene, "db-a"), 3);
}

#[test]
fn kubectl_rollout_restart_is_not_undone() {
    let scene = Scene::with(&abc(&["v1"]));
    let before = scene.settle();
    scene.kubectl("rollout restart statefulset/db-a", "").succeeds();
    scene.kubectl("rollout status statefulset/db-a", "").succeeds();
    scene.await_ready();
    assert!(!scene.requests()[before..].iter().any(|request| request.resource == "statefulsets" && request.is_write()));
    scene.roll_out(&abc(&["v2"]));
    assert!(scene.get("statefulset/db-a")["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string());
}

#[test]
fn a_hand_edit_is_put_back_but_not_while_suspended() {
    let labelled = chain([step("a", "v1").with("template/metadata/labels/tier", "data"), step("b", "v1")]);
    let scene = Scene::with(&labelled);
    scene.kubectl("set image statefulset/db-a main=missing", "").succeeds();
    scene.await_image("db-a", "v1");
    scene.kubectl("scale statefulset/db-b --replicas=3", "").succeeds();
    eventually("the size is back", || size(&scene, "db-b") == 2);
    for label in ["tier", "rolloutchain.dev/chain"] {
        scene.kubectl(&format!("label statefulset/db-a {label}-"), "").succeeds();
        eventually("the label is back", || scene.get("statefulset/db-a")["metadata"]["labels"][label].is_string());
    }
    scene.await_ready();

    scene.apply(&labelled.clone().with("spec/suspend", true));
    eventually("it is suspended", || scene.status()["phase"] == "Suspended");
    scene.kubectl("set image statefulset/db-a statefulset/db-b main=by-hand", "").succeeds();
    for set in AB {
        scene.await_pod(&format!("{set}-0"), "by-hand", true);
    }
    scene.keeps_image("db-a", "by-hand");
    scene.roll_out(&labelled);
    scene.assert_order(&AB, "v1");
}

#[test]
fn a_deleted_child_comes_back_at_once_at_the_size_it_had() {
    let scene = Scene::with(&chain([step("z", "v1"), step("a", "v1").with_spec("replicas", Value::Null)]));
    scene.patch("statefulset/db-a/scale", &json!({"spec": {"replicas": 3}}));
    eventually("the chain has seen it", || scene.status()["steps"][1]["readyReplicas"] == 3);
    scene.take_down("db-z-0");
    let deleted = scene.uids("statefulset")["db-a"].clone();
    scene.delete("statefulset/db-a");
    eventually("it is back", || scene.uids("statefulset").get("db-a").is_some_and(|uid| *uid != deleted));
    scene.heal();
    scene.roll_out(&chain([step("z", "v1"), step("a", "v2").with_spec("replicas", Value::Null)]));
    assert_eq!(size(&scene, "db-a"), 3);
}

#[test]
fn growing_a_volume_stalls_and_the_way_through_loses_no_pod_or_claim() {
    let sized = |size| chain([step("a", "v1").with_spec("volumeClaimTemplates", claims(size))]);
    let scene = Scene::with(&sized("1Gi"));
    let before = (scene.uids("pod"), scene.uids("persistentvolumeclaim"));
    scene.apply(&sized("2Gi"));
    let command = format!("-n {} delete statefulset db-a --cascade=orphan --wait=false", scene.namespace);
    scene.await_reason("ImmutableField", &["a: spec.volumeClaimTemplates cannot change", &command]);
    scene.kubectl(&command, "").succeeds();
    scene.await_ready();
    assert_eq!(
        scene.get("statefulset/db-a")["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"],
        "2Gi"
    );
    assert_eq!((scene.uids("pod"), scene.uids("persistentvolumeclaim")), before);
}

#[test]
fn a_step_switches_to_on_delete_and_back() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    let manual = step("a", "v2").with_spec("updateStrategy/type", "OnDelete").with("progressDeadline", "1s");
    scene.apply(&chain([manual, step("b", "v2")]));
    scene.await_reason("WaitingForPods", &["a: 0 of 2 pods are updated; the strategy is OnDelete"]);
    stays("it waits without a deadline", || scene.status()["phase"] == "Progressing" && scene.image("db-b") == "v1");
    scene.roll_out(&abc(&["v2", "v2"]));
    assert_eq!(scene.get("statefulset/db-a")["spec"]["updateStrategy"]["type"], "RollingUpdate");
    scene.assert_order(&AB, "v2");
}

#[test]
fn a_scale_down_that_takes_updated_pods_away_is_progress() {
    let parallel = |image| unsized_chain(image).with("spec/steps/0/template/spec/podManagementPolicy", "Parallel");
    let scene = Scene::with(&parallel("v1"));
    autoscale(&scene, 3);
    scene.hold("db-a-0");
    scene.apply(&parallel("v2").with("spec/progressDeadline", "1s"));
    scene.await_reason("ProgressDeadlineExceeded", &["pod db-a-0 is in ContainerCreating"]);
    let stalls = || scene.operator().metric(r#"rolloutchain_rollouts_total{result="stalled"}"#);
    scene.settle();
    let before = stalls();
    scene.patch("statefulset/db-a/scale?fieldManager=autoscaler", &json!({"spec": {"replicas": 2}}));
    eventually("it has had a new deadline", || stalls() > before);
}

fn add_sidecar(set: &Value) -> Value {
    match set["spec"]["template"]["spec"]["containers"][1] {
        Value::Null => {
            json!([{"op": "add", "path": "/spec/template/spec/containers/-", "value": {"name": "mesh", "image": "v1"}}])
        }
        _ => json!([]),
    }
}

#[test]
fn a_sidecar_that_a_webhook_adds_as_the_chain_takes_its_references_rolls_out_in_order() {
    let scene = Scene::admitting();
    crate::references::write(&scene, &["a", "b"], "v1");
    for pod in ["db-a-1", "db-b-1"] {
        scene.await_pod(pod, "v1", true);
    }
    let since = scene.history().len();
    scene.steer(|rules| rules.pace = std::time::Duration::from_millis(200));
    scene.mutate(add_sidecar);
    scene.roll_out(&referring(&["a", "b"]).with("spec/settle", "1s"));
    scene.assert_pods_in_order(&AB, "v1", since);
    assert_eq!(scene.get("pod/db-b-0")["spec"]["containers"][1]["name"], "mesh");
}

#[test]
fn a_webhook_that_adds_a_sidecar_causes_no_second_write() {
    let scene = Scene::new();
    scene.mutate(add_sidecar);
    for image in ["v1", "v2"] {
        scene.roll_out(&abc(&[image, image]));
    }
    scene.assert_order(&AB, "v2");
    let set = scene.get("statefulset/db-a");
    assert_eq!(set["spec"]["template"]["spec"]["containers"][1]["name"], "mesh");
    assert_eq!(set["metadata"]["annotations"]["rolloutchain.dev/writes"], "2");
}

#[test]
fn a_webhook_that_undoes_a_write_stalls_the_chain_and_causes_no_loop() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.mutate(|set| match set["spec"]["template"]["spec"]["containers"][0]["image"].as_str() {
        Some("unmarked") => json!([{"op": "add", "path": "/metadata/annotations", "value": {}}]),
        _ => json!([{"op": "add", "path": "/spec/replicas", "value": 3}]),
    });
    scene.apply(&abc(&["v2", "v2"]));
    scene.await_reason("InvalidTemplate", &["a: an admission webhook changes spec.replicas from 2 to 3"]);
    scene.apply(&abc(&["unmarked", "v1"]));
    scene.await_reason("InvalidTemplate", &["a: an admission webhook changes the StatefulSet's rolloutchain.dev"]);
    assert_eq!((scene.image("db-a"), size(&scene, "db-a")), ("v1".into(), json!(2)));
}

#[test]
fn a_webhook_that_undoes_a_repair_causes_no_loop_though_no_dry_run_came_first() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.mutate(|_| json!([{"op": "add", "path": "/spec/replicas", "value": 3}]));
    scene.kubectl("set image statefulset/db-b main=by-hand", "").succeeds();
    scene.await_reason("InvalidTemplate", &["b: an admission webhook changes spec.replicas"]);
    scene.settle();
    assert_eq!(scene.get("statefulset/db-b")["metadata"]["annotations"]["rolloutchain.dev/writes"], "2");
}

#[test]
fn a_policy_on_size_sees_the_real_one_when_the_template_drops_replicas() {
    let scene = Scene::with(&abc(&["v1"]));
    scene.refuse(|request| (request["object"]["spec"]["replicas"] == 1).then(|| "at least two replicas".into()));
    scene.roll_out(&unsized_chain("v2"));
    assert_eq!(size(&scene, "db-a"), 2);
}
