//! The StatefulSets of real charts roll in order. The charts are not ours to ship, so these tests are ignored unless
//! asked for: `CHART_MANIFESTS` names a directory of `helm template` output.

use std::{fs, path::PathBuf};

use crate::prelude::*;

pub fn manifests() -> Vec<PathBuf> {
    let directory = std::env::var("CHART_MANIFESTS").expect("CHART_MANIFESTS names a directory");
    let files: Vec<_> = fs::read_dir(directory).unwrap().map(|file| file.unwrap().path()).collect();
    assert!(!files.is_empty());
    files
}

/// Applies the service accounts, without which no pod is admitted, and returns the StatefulSets.
pub fn prepare(scene: &Scene, objects: &[Value]) -> Vec<Value> {
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind).cloned();
    of_kind("ServiceAccount").for_each(|account| scene.apply(&account.with("metadata/namespace", Value::Null)));
    of_kind("StatefulSet").collect()
}

/// Gives every step of a chain this image, and deletes the pods that OnDelete leaves to the user.
pub fn roll_to(scene: &Scene, chain: &Value, image: &str) {
    let steps = chain["spec"]["steps"].as_array().unwrap();
    let updated = steps.iter().map(|step| step.clone().with_spec(&format!("{CONTAINER}/image"), image));
    scene.apply(&chain.clone().with("spec/steps", updated.collect::<Value>()));
    eventually("the chain is Ready", || {
        let status = scene.status();
        let ready = &status["conditions"][0];
        assert_ne!(status["phase"], "Stalled");
        if ready["message"].as_str().is_some_and(|message| message.contains("OnDelete")) {
            let set =
                status["steps"].as_array().unwrap().iter().find(|step| step["name"] == status["currentStep"]).unwrap();
            let old = scene.list("pod").into_iter().filter(|pod| pod["spec"]["containers"][0]["image"] != image);
            for pod in old.filter(|pod| pod["metadata"]["ownerReferences"][0]["name"] == set["statefulSet"]) {
                let options = json!({"preconditions": {"uid": pod["metadata"]["uid"]}});
                scene
                    .request(
                        http::Method::DELETE,
                        &format!("pod/{}", pod["metadata"]["name"].as_str().unwrap()),
                        &options,
                    )
                    .ok();
            }
        }
        ready["status"] == "True"
    });
    let names: Vec<_> = steps.iter().map(|step| step["template"]["metadata"]["name"].as_str().unwrap()).collect();
    scene.assert_order(&names, image);
}

#[test]
#[ignore = "needs CHART_MANIFESTS"]
fn each_charts_statefulsets_are_created_and_updated_in_order() {
    for file in manifests() {
        let scene = Scene::new();
        let sets = prepare(&scene, &scene.read(&fs::read_to_string(file).unwrap()));
        let chain = chain(sets.iter().map(|set| json!({"name": set["metadata"]["name"], "template": set})));
        roll_to(&scene, &chain, "v1");
        roll_to(&scene, &chain, "v2");
    }
}

#[test]
#[ignore = "needs CHART_MANIFESTS"]
fn each_charts_statefulsets_are_updated_in_order_by_reference() {
    for file in manifests() {
        let scene = Scene::admitting();
        let sets = prepare(&scene, &scene.read(&fs::read_to_string(file).unwrap()));
        let write = |image: &str| {
            for set in sets.iter().rev().cloned() {
                scene.apply(
                    &set.with("metadata/namespace", Value::Null).with(&format!("spec/{CONTAINER}/image"), image),
                );
            }
        };
        let step = |set: &Value| {
            let pods = (set["spec"]["updateStrategy"]["type"] == "OnDelete")
                .then(|| json!({"last": {"matchLabels": {"vault-active": "true"}}}));
            json!({"name": set["metadata"]["name"], "workloadRef": {"name": set["metadata"]["name"]}})
                .with("pods", pods)
        };
        write("v1");
        scene.roll_out(&chain(sets.iter().map(step)).with("spec/settle", "2s"));
        let since = scene.history().len();
        write("v2");
        crate::references::follow(&scene);
        let names: Vec<_> = sets.iter().map(|set| set["metadata"]["name"].as_str().unwrap()).collect();
        scene.assert_pods_in_order(&names, "v2", since);
        assert!(scene.list("pod").iter().all(|pod| pod["spec"]["containers"][0]["image"] == "v2"));
    }
}
