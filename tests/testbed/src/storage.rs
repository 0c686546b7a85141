//! A stand-in for a storage driver, which the test works by hand.

use serde_json::{Value, json};

use crate::{Scene, eventually};

pub fn allow_growth(scene: &Scene) {
    scene.allow("rbac.growVolumes", "patch pvc");
}

/// A class of this scene's own.
pub fn class(scene: &Scene, can_grow: bool) -> String {
    let name = format!("{}-{can_grow}", scene.namespace);
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
        "provisioner": "example.com/stand-in", "allowVolumeExpansion": can_grow,
    });
    scene.kubectl("apply -f -", &class.to_string()).succeeds();
    name
}

pub fn requests(scene: &Scene) -> Vec<String> {
    let claims = scene.list("persistentvolumeclaim");
    claims.iter().map(|claim| claim["spec"]["resources"]["requests"]["storage"].as_str().unwrap().into()).collect()
}

/// Binds every claim, and gives it what it requests.
pub fn provide(scene: &Scene) {
    for claim in scene.list("persistentvolumeclaim") {
        let request = &claim["spec"]["resources"]["requests"];
        if claim["status"]["capacity"] != *request {
            report(
                scene,
                claim["metadata"]["name"].as_str().unwrap(),
                &json!({"phase": "Bound", "capacity": request, "conditions": null}),
            );
        }
    }
}

pub fn report(scene: &Scene, claim: &str, status: &Value) {
    scene.patch(&format!("persistentvolumeclaim/{claim}/status"), &json!({"status": status}));
}

/// Provides for the claims until the chain has this reason.
#[track_caller]
pub fn provide_until(scene: &Scene, reason: &str) {
    eventually(&format!("the chain says {reason}"), || {
        provide(scene);
        scene.status()["conditions"][0]["reason"] == reason
    });
}
