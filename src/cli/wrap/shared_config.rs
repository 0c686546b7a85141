//! ConfigMaps and Secrets that change in place reach a waiting step before its turn.

use std::collections::BTreeSet;

use serde_json::Value;

use super::name;
use crate::yaml::text;

/// The fields of a pod spec that refer to one: the kind, and the field within that has its name.
const REFERENCES: [(&str, &str, &str); 7] = [
    ("configMap", "ConfigMap", "name"),
    ("configMapRef", "ConfigMap", "name"),
    ("configMapKeyRef", "ConfigMap", "name"),
    ("secret", "Secret", "secretName"),
    ("secret", "Secret", "name"),
    ("secretRef", "Secret", "name"),
    ("secretKeyRef", "Secret", "name"),
];

/// One warning for each step after the first that reads something which these manifests could change under it.
pub(super) fn warnings(steps: &[&Value], objects: &[Value]) -> Vec<String> {
    let changes_in_place = |(kind, wanted): &(&str, &str)| {
        let is_it = |object: &&Value| text(object, "/kind") == Some(kind) && name(object) == *wanted;
        !has_hash_suffix(wanted)
            && objects.iter().find(is_it).is_some_and(|object| object.get("immutable") != Some(&Value::Bool(true)))
    };
    let warning = |set: &&Value| {
        let mut read = BTreeSet::new();
        collect(set.pointer("/spec/template/spec")?, &mut read);
        let read: Vec<_> =
            read.into_iter().filter(changes_in_place).map(|(kind, name)| format!("{kind} {name}")).collect();
        (!read.is_empty()).then(|| {
            format!(
                "{} reads {}, which these manifests change in place: while it waits for its turn, its pods can see the \
                 new content. To put that in order too, give each version a name of its own",
                name(set),
                read.join(", ")
            )
        })
    };
    steps.iter().skip(1).filter_map(warning).collect()
}

fn collect<'a>(node: &'a Value, read: &mut BTreeSet<(&'static str, &'a str)>) {
    match node {
        Value::Array(items) => items.iter().for_each(|item| collect(item, read)),
        Value::Object(fields) => {
            read.extend(
                REFERENCES
                    .iter()
                    .filter_map(|(field, kind, name)| Some((*kind, fields.get(*field)?.get(name)?.as_str()?))),
            );
            fields.values().for_each(|field| collect(field, read));
        }
        _ => {}
    }
}

/// Whether kustomize made the name from the content.
fn has_hash_suffix(name: &str) -> bool {
    name.rsplit_once('-')
        .is_some_and(|(_, suffix)| suffix.len() == 10 && suffix.chars().all(|c| "2456789bcdfghkmt".contains(c)))
}
