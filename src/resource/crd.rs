//! The `CustomResourceDefinition`: the derived schema, and what cannot be derived.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::RolloutChain;

const ROOT: &str = "/spec/versions/0/schema/openAPIV3Schema";
const TEMPLATE: &str = "/properties/spec/properties/steps/items/properties/template";

pub fn crd() -> Value {
    let mut crd = json!(RolloutChain::crd());
    let mut extend = |path: &str, more: Value| {
        if let (Some(Value::Object(schema)), Value::Object(more)) = (crd.pointer_mut(&format!("{ROOT}{path}")), more) {
            schema.extend(more);
        }
    };

    // A create drops the status, and tools read "no status" as ready.
    extend("/properties/status", json!({"default": {"observedGeneration": -1}, "nullable": false}));
    extend(
        "/properties",
        json!({"metadata": {"type": "object", "properties": {"name": {"type": "string", "maxLength": 63}}}}),
    );

    // A rule can read only the fields that the schema names.
    let open = |properties: Value| json!({"type": "object", "nullable": true, "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
    let strategy = open(json!({"type": {"type": "string", "description": "RollingUpdate or OnDelete."}}));
    extend(&format!("{TEMPLATE}/properties/spec"), json!({"properties": {"updateStrategy": strategy}}));

    // Named one by one, so that a misspelt field is still refused.
    let text = json!({"type": "string"});
    let object = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let list = |items: &Value| json!({"type": "array", "items": items});
    extend(&format!("{TEMPLATE}/properties"), ignored(json!({"apiVersion": text, "kind": text, "status": object})));
    extend(
        &format!("{TEMPLATE}/properties/metadata/properties"),
        ignored(json!({
            "namespace": text, "uid": text, "resourceVersion": text, "creationTimestamp": text, "selfLink": text,
            "generation": {"type": "integer"}, "finalizers": list(&text),
            "managedFields": list(&object), "ownerReferences": list(&object),
        })),
    );
    crd
}

fn ignored(mut properties: Value) -> Value {
    let schemas = properties.as_object_mut().into_iter().flat_map(|properties| properties.values_mut());
    for schema in schemas.filter_map(Value::as_object_mut) {
        schema.insert("description".into(), json!("Ignored. Accepted so that `kubectl get` output can be pasted."));
    }
    properties
}
