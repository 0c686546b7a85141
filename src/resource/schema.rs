//! Rules that several fields of the schema share.

use schemars::Schema;
use serde_json::json;

pub(crate) const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";

pub(crate) fn not_zero(schema: &mut Schema) {
    schema.insert("pattern".into(), json!("[1-9]"));
}

pub(crate) fn without_ttl(schema: &mut Schema) {
    let ttl = json!({"type": "integer", "description": "Not allowed in a hook."});
    schema.insert("properties".into(), json!({"ttlSecondsAfterFinished": ttl}));
    schema.insert(
        "x-kubernetes-validations".into(),
        json!([{
            "rule": "!has(self.ttlSecondsAfterFinished)",
            "message": "remove ttlSecondsAfterFinished: it would erase the hook's result, and the operator cleans up old Jobs",
        }]),
    );
}

pub(super) fn named_list(schema: &mut Schema) {
    schema.insert("x-kubernetes-list-type".into(), json!("map"));
    schema.insert("x-kubernetes-list-map-keys".into(), json!(["name"]));
}
