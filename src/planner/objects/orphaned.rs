//! What a StatefulSet leaves behind when it is deleted without its pods.

use serde_json::Value;

/// Its last pod template, with all that others had added, from among these ControllerRevisions.
pub fn orphaned_template(name: &str, revisions: Vec<Value>) -> Option<Value> {
    let is_its = |revision: &Value| {
        let of = revision.pointer("/metadata/name").and_then(Value::as_str).and_then(|own| own.rsplit_once('-'));
        of.is_some_and(|(set, _)| set == name) && revision.pointer("/metadata/ownerReferences/0").is_none()
    };
    let mut last =
        revisions.into_iter().filter(is_its).max_by_key(|revision| revision.get("revision").and_then(Value::as_i64))?;
    let template = last.pointer_mut("/data/spec/template")?;
    template.as_object_mut()?.remove("$patch");
    Some(template.take())
}
