//! The pod templates that a StatefulSet has had, from its own ControllerRevisions.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::resource::Json;

/// By the name of their revision.
pub type PodTemplates = BTreeMap<String, Json>;

/// Those of the named StatefulSet, from among these ControllerRevisions.
pub fn pod_templates(name: &str, revisions: &[Value]) -> PodTemplates {
    let named = |revision: &Value| {
        let own_name = revision.pointer("/metadata/name")?.as_str()?;
        Some((own_name.into(), serde_json::from_value(pod_template(name, revision)?).ok()?))
    };
    revisions.iter().filter_map(named).collect()
}

/// The last one of a StatefulSet that was deleted without its pods, with all that others had added.
pub fn orphaned_template(name: &str, revisions: &[Value]) -> Option<Value> {
    let orphans = revisions.iter().filter(|revision| revision.pointer("/metadata/ownerReferences/0").is_none());
    let numbered =
        orphans.filter_map(|revision| Some((revision.get("revision")?.as_i64(), pod_template(name, revision)?)));
    numbered.max_by_key(|(number, _)| *number).map(|(_, template)| template)
}

/// The revision of a Deployment's pod template, or of its ReplicaSet's. While it is paused, Kubernetes gives that no name.
pub(super) fn revision_of(template: &Value) -> String {
    let mut template = template.clone();
    if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
        labels.remove("pod-template-hash");
    }
    serde_json::from_value::<Json>(template).map(|template| template.digest().to_string()).unwrap_or_default()
}

/// None if the revision is another StatefulSet's.
fn pod_template(name: &str, revision: &Value) -> Option<Value> {
    let (of, _hash) = revision.pointer("/metadata/name")?.as_str()?.rsplit_once('-')?;
    let mut template = revision.pointer("/data/spec/template").filter(|_| of == name)?.clone();
    template.as_object_mut()?.remove("$patch");
    Some(template)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::revision_of;

    #[test]
    fn a_deployment_keeps_its_revision_when_kubernetes_stops_serving_a_null() {
        let on_1_34 = json!({"metadata": {}, "spec": {"hostname": "a"}});
        let on_1_33 = json!({"metadata": {"creationTimestamp": null}, "spec": {"hostname": "a"}});
        assert_eq!(revision_of(&on_1_33), revision_of(&on_1_34));
        assert_ne!(revision_of(&on_1_34), revision_of(&json!({"metadata": {}, "spec": {"hostname": "b"}})));
    }
}
