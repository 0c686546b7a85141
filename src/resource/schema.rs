//! Rules that several fields of the schema share.

use schemars::Schema;
use serde_json::{Value, json};

pub(crate) const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";

pub(crate) fn not_zero(schema: &mut Schema) {
    schema.insert("pattern".into(), json!("[1-9]"));
}

/// A hook of a step or a stop.
pub(crate) fn job_spec(schema: &mut Schema) {
    refuse_ttl(schema);
    for kind in ["exec", "http"] {
        name_property(schema, kind, "object", "Allowed only under pods.");
    }
    let message = "exec and http need a pod to call, so they are for the hooks under pods; here, give a Job spec";
    require(schema, "!has(self.exec) && !has(self.http)", message);
}

pub(super) fn refuse_ttl(schema: &mut Schema) {
    name_property(schema, "ttlSecondsAfterFinished", "integer", "Not allowed in a hook.");
    let message =
        "remove ttlSecondsAfterFinished: it would erase the hook's result, and the operator cleans up old Jobs";
    require(schema, "!has(self.ttlSecondsAfterFinished)", message);
}

/// A rule can read only the fields that the schema names.
pub(super) fn name_property(schema: &mut Schema, name: &str, kind: &str, description: &str) {
    let mut property = json!({"type": kind, "description": description});
    if let Some(open) = property.as_object_mut().filter(|_| kind == "object") {
        open.insert("x-kubernetes-preserve-unknown-fields".into(), json!(true));
    }
    if let Value::Object(properties) = schema.ensure_object().entry("properties").or_insert(json!({})) {
        properties.insert(name.into(), property);
    }
}

pub(super) fn require(schema: &mut Schema, rule: &str, message: &str) {
    if let Value::Array(rules) = schema.ensure_object().entry("x-kubernetes-validations").or_insert(json!([])) {
        rules.push(json!({"rule": rule, "message": message}));
    }
}

pub(super) fn named_list(schema: &mut Schema) {
    schema.insert("x-kubernetes-list-type".into(), json!("map"));
    schema.insert("x-kubernetes-list-map-keys".into(), json!(["name"]));
}
