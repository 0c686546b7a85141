//! A Job with a StatefulSet's pod spec, to be dry-run. Up to Kubernetes 1.33 that is how to have the spec validated.

use serde_json::{Value, json};

/// `set` is a StatefulSet as the server returns it.
pub fn pod_probe(set: &Value) -> Value {
    let list = |path| set.pointer(path).and_then(Value::as_array).into_iter().flatten();
    let claims: Vec<_> =
        list("/spec/volumeClaimTemplates").filter_map(|claim| claim.pointer("/metadata/name")).collect();
    // As in the controller, a claim takes the place of a volume of its name. Last, so that errors name the right index.
    let others = list("/spec/template/spec/volumes")
        .filter(|volume| volume.get("name").is_none_or(|name| !claims.contains(&name)));
    let claimed = claims.iter().map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    let volumes = others.cloned().chain(claimed).collect();

    let mut pod = set.pointer("/spec/template/spec").and_then(Value::as_object).cloned().unwrap_or_default();
    pod.extend([("volumes".into(), volumes), ("restartPolicy".into(), json!("OnFailure"))]);
    // The controller overwrites these.
    pod.retain(|field, _| field != "hostname" && field != "subdomain");
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "probe-"}, "spec": {"template": {"spec": pod}}})
}
