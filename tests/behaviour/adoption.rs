//! Guarantee 8: whose a StatefulSet is, and taking one over without a restart.

use std::fs;

use testbed::{programs::Program, run};

use crate::prelude::*;

fn with_env(step: Value) -> Value {
    step.with_spec(&format!("{CONTAINER}/env"), json!([{"name": "OLD", "value": "1"}]))
}

fn adopting(steps: impl IntoIterator<Item = Value>) -> Value {
    chain(steps).with("spec/adopt", true)
}

fn containers(scene: &Scene, set: &str) -> Value {
    scene.get(&format!("statefulset/{set}"))["spec"]["template"]["spec"]["containers"].clone()
}

#[test]
fn a_statefulset_that_is_not_ours_is_never_touched() {
    let scene = Scene::new();
    let owner = scene.create("configmap", &json!({"metadata": {"name": "boss"}}));
    let controller = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "boss", "uid": owner["metadata"]["uid"], "controller": true}]);
    scene.apply(&stateful_set(&step("b", "theirs")));
    scene.apply(&stateful_set(&step("c", "theirs")).with("metadata/ownerReferences", controller));
    let others =
        chain([step("d", "theirs").with("template/metadata/name", "db-d")]).with("spec/deletionPolicy", "Orphan");
    scene.roll_out(&others.with("metadata/name", "other"));
    let before = scene.settle();

    scene.apply(&abc(&["v1", "v1"]));
    scene.await_reason("NotOwned", &["b: ", "set spec.adopt"]);
    scene.apply(&adopting([step("a", "v1"), step("c", "v1")]));
    scene.await_reason("NotOwned", &["c: ", "belongs to ConfigMap boss"]);
    scene.apply(&adopting([step("a", "v1"), step("d", "v1")]));
    scene.await_reason("NotOwned", &["d: ", "belongs to RolloutChain other"]);
    scene.delete("chain/db");
    scene.await_gone("chain/db");
    assert!(!scene.requests()[before..].iter().any(|request| request.resource == "statefulsets" && request.is_write()));
    assert_eq!(["db-a", "db-b", "db-c", "db-d"].map(|set| scene.image(set)), ["", "theirs", "theirs", "theirs"]);
}

#[test]
fn one_that_appears_after_the_checks_is_not_taken_and_the_stall_clears_when_it_goes() {
    let scene = Scene::new();
    scene.hold("db-a");
    scene.apply(&abc(&["v1", "v1"]));
    scene.await_image("db-a", "v1");
    scene.apply(&stateful_set(&step("b", "theirs")));
    scene.heal();
    scene.await_reason("NotOwned", &["b: "]);
    assert_eq!(scene.image("db-b"), "theirs");
    scene.delete("statefulset/db-b");
    scene.await_ready();
}

#[test]
fn adopting_from_kubectl_or_helm_restarts_nothing_and_a_removed_field_really_goes() {
    let scene = Scene::new();
    let steps = ["a", "b", "c"].map(|name| with_env(step(name, "v1")).with_spec("volumeClaimTemplates", claims("1Gi")));
    scene.kubectl("apply -f -", &stateful_set(&steps[0]).to_string()).succeeds();
    for (helm, release, step) in [(Program::Helm, "four", &steps[1]), (Program::Helm3, "three", &steps[2])] {
        let chart = tempfile::tempdir().unwrap();
        fs::create_dir(chart.path().join("templates")).unwrap();
        fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: db, version: 1.0.0}").unwrap();
        fs::write(chart.path().join("templates/set.yaml"), serde_yaml::to_string(&stateful_set(step)).unwrap())
            .unwrap();
        run(scene.aim(&mut helm.command()).args(["install", release]).arg(chart.path()), "").succeeds();
    }
    for set in ABC {
        scene.await_pod(&format!("{set}-1"), "v1", true);
    }
    let pods = scene.uids("pod");

    scene.roll_out(&adopting(steps.clone()));
    assert_eq!(scene.uids("pod"), pods);
    for set in scene.list("statefulset") {
        let annotations = set["metadata"]["annotations"].as_object().unwrap();
        assert!(annotations.keys().all(|key| key.starts_with("rolloutchain.dev/")), "{annotations:?}");
    }
    scene.roll_out(&adopting(steps.map(|step| step.with_spec(&format!("{CONTAINER}/env"), Value::Null))));
    assert!(ABC.iter().all(|set| containers(&scene, set)[0]["env"].is_null()));
}

#[test]
fn adopting_with_a_changed_template_leaves_nothing_of_the_old_one_and_keeps_the_size() {
    let scene = Scene::new();
    let probed =
        |step: Value, handler: &str, how: Value| step.with_spec(&format!("{CONTAINER}/readinessProbe/{handler}"), how);
    let old = [step("a", "v1").with_spec("replicas", 3), probed(step("b", "v1"), "tcpSocket", json!({"port": 1}))];
    for step in &old {
        scene.kubectl("apply -f -", &stateful_set(step).to_string()).succeeds();
    }
    scene.roll_out(&adopting([
        step("a", "v2").with_spec("replicas", Value::Null).with_spec(&format!("{CONTAINER}/name"), "renamed"),
        probed(step("b", "v2"), "exec", json!({"command": ["true"]})),
    ]));
    assert_eq!(containers(&scene, "db-a").as_array().unwrap().len(), 1);
    assert!(containers(&scene, "db-b")[0]["readinessProbe"]["tcpSocket"].is_null());
    assert_eq!(scene.get("statefulset/db-a")["spec"]["replicas"], 3);
}

#[test]
fn a_restore_from_backup_restarts_nothing() {
    let gated = chain([step("a", "v1").with("after", hook("v1")), step("b", "v1").with_spec("replicas", Value::Null)]);
    let mut scene = Scene::with(&abc(&["v0", "v0"]));
    scene.roll_out(&gated);
    scene.kubectl("rollout restart statefulset/db-a", "").succeeds();
    scene.kubectl("rollout status statefulset/db-a", "").succeeds();
    scene.await_ready();
    scene.operator = None;

    // The pods stay, so that it shows whether any is replaced.
    let backup = ["statefulset/db-a", "statefulset/db-b", "chain/db"].map(|object| (object, scene.get(object)));
    scene.patch("chain/db", &json!({"metadata": {"finalizers": null}}));
    for (object, _) in backup.iter().rev() {
        scene.delete_with(object, "Orphan");
        scene.await_gone(object);
    }
    let pods = scene.uids("pod");
    for (object, saved) in backup {
        let metadata =
            ["uid", "resourceVersion", "ownerReferences", "managedFields"].map(|field| format!("metadata/{field}"));
        scene.create(
            object.split('/').next().unwrap(),
            &metadata.iter().fold(saved.with("status", Value::Null), |saved, field| saved.with(field, Value::Null)),
        );
    }

    scene.restart_operator();
    scene.await_ready();
    stays("no pod is replaced, and no hook runs again", || {
        scene.uids("pod").iter().all(|(name, uid)| pods.get(name) == Some(uid))
    });
    assert_eq!(scene.status()["revision"], 3);
    assert_eq!(
        scene.get("statefulset/db-b")["metadata"]["ownerReferences"][0]["uid"],
        scene.get("chain/db")["metadata"]["uid"]
    );
    scene.roll_out(&abc(&["v2", "v2"]));
}

#[test]
fn a_field_that_was_added_by_hand_and_taken_into_the_template_goes_with_it() {
    let scene = Scene::new();
    scene.kubectl("apply -f -", &stateful_set(&step("a", "v1")).to_string()).succeeds();
    scene.kubectl("set env statefulset/db-a OLD=1 THEIRS=1", "").succeeds();
    scene.roll_out(&adopting([with_env(step("a", "v1"))]));
    scene.roll_out(&adopting([step("a", "v1")]));
    assert_eq!(containers(&scene, "db-a")[0]["env"], json!([{"name": "THEIRS", "value": "1"}]));
}

#[test]
fn adopting_what_a_chain_has_released_leaves_nothing_of_the_old_template_and_keeps_what_others_added() {
    let scene = Scene::with(
        &chain([with_env(step("a", "v1")), with_env(step("b", "v1"))]).with("spec/deletionPolicy", "Orphan"),
    );
    scene.delete("chain/db");
    scene.await_gone("chain/db");
    scene.kubectl("set env statefulset/db-a THEIRS=1", "").succeeds();
    let renamed = step("b", "v2").with_spec("replicas", Value::Null).with_spec(&format!("{CONTAINER}/name"), "renamed");
    scene.roll_out(&adopting([step("a", "v2"), renamed]));
    assert_eq!(containers(&scene, "db-a")[0]["env"], json!([{"name": "THEIRS", "value": "1"}]));
    assert_eq!(containers(&scene, "db-b").as_array().unwrap().len(), 1);
    assert_eq!(scene.get("statefulset/db-b")["spec"]["replicas"], 2);
}

#[test]
fn a_default_from_an_earlier_image_tag_is_kept_so_that_the_same_manifest_restarts_nothing() {
    let scene = Scene::new();
    for (a, b) in [("db:latest", "db:1"), ("db:1", "db:latest")] {
        for step in [step("a", a), step("b", b)] {
            scene.kubectl("apply -f -", &stateful_set(&step).to_string()).succeeds();
        }
    }
    for set in AB {
        scene.kubectl(&format!("rollout status statefulset/{set}"), "").succeeds();
    }
    let adopter = adopting([step("a", "db:1"), step("b", "db:latest")]);
    let pods = scene.uids("pod");
    // The second time, nobody owns the fields.
    for _ in 0..2 {
        assert_eq!(scene.plugin("plan -f -", &adopter.to_string()).ok().matches("no pod restarts").count(), 2);
        scene.roll_out(&adopter);
        assert_eq!(scene.uids("pod"), pods);
        scene.delete("chain/db");
        scene.await_gone("chain/db");
    }
}
