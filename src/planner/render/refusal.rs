//! Telling "this will never be accepted" from "try again", and naming the field.

use serde_json::{Value, json};
use thiserror::Error;

use crate::planner::objects::is_part_of;

/// Why the API server will not take an object, however often it is sent.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum Refusal {
    /// Validation or admission said no.
    #[error("{0}")]
    Invalid(String),
    /// These fields cannot change.
    #[error(
        "{fields} cannot change on an existing StatefulSet; put it back, or keep the pods and claims and let the \
         chain create it anew: kubectl -n {namespace} delete statefulset {name} --cascade=orphan --wait=false"
    )]
    Immutable { fields: String, namespace: String, name: String },
    /// Admission takes the object, with another size.
    #[error(
        "an admission webhook changes spec.replicas from {asked} to {admitted}; ask for that, or leave replicas out"
    )]
    Resized { asked: i32, admitted: i32 },
    /// Admission takes the object, without our metadata.
    #[error("an admission webhook changes the StatefulSet's rolloutchain.dev labels or annotations; exempt them")]
    Unmarked,
}

impl Refusal {
    /// Reads an error reply. None means that it may pass.
    pub fn read(code: u16, message: &str) -> Option<Self> {
        // Server-side apply reports an object that does not fit the schema as an internal error.
        const SCHEMA_ERRORS: [&str; 3] =
            ["failed to create typed patch object", "failed to convert new object", "failed to convert merged object"];
        let lasting = match code {
            400 | 413 => true,
            // Admission refuses the object. The rest is about us, and a starting API server says it too.
            403 => !message.contains("is forbidden: User ") && !message.contains("not yet ready to handle request"),
            // A UID precondition that fails is a conflict in all but name.
            422 => !message.contains("metadata.uid"),
            500 => SCHEMA_ERRORS.iter().any(|known| message.contains(known)),
            _ => false,
        };
        let cause = message.split_once("Kind=StatefulSet): ").map_or(message, |(_, cause)| cause);
        lasting.then(|| Self::Invalid(cause.to_owned()))
    }

    /// Whether the server objected to a change of immutable fields, without saying which.
    pub fn is_about_immutable_fields(&self) -> bool {
        matches!(self, Self::Invalid(message) if message.contains("updates to statefulset spec for fields other than")
            || message.contains("field is immutable"))
    }

    /// Names the immutable fields in which two StatefulSets differ.
    pub fn immutable(wanted: &Value, live: &Value) -> Self {
        let defaults = [
            ("selector", json!({})),
            ("serviceName", json!("")),
            ("podManagementPolicy", json!("OrderedReady")),
            ("volumeClaimTemplates", json!([])),
            ("revisionHistoryLimit", json!(10)),
        ];
        let changed = defaults.iter().filter(|(name, default)| {
            let [wanted, live] = [wanted, live].map(|object| {
                let field = object.pointer(&format!("/spec/{name}"));
                field.filter(|field| !field.is_null() && *field != "").unwrap_or(default)
            });
            !(is_part_of(wanted, live) && (*name != "selector" || is_part_of(live, wanted)))
        });
        let mut fields: Vec<_> = changed.map(|(name, _)| format!("spec.{name}")).collect();
        // Immutable on old versions only, so it is to blame only if nothing else is.
        if fields.len() > 1 {
            fields.retain(|field| field != "spec.revisionHistoryLimit");
        }
        // What is left is a field dropped from a claim template, which looks like one that was defaulted.
        let fields = if fields.is_empty() { "spec.volumeClaimTemplates".into() } else { fields.join(" and ") };
        let text = |path| live.pointer(path).and_then(Value::as_str).unwrap_or_default().to_owned();
        Self::Immutable { fields, namespace: text("/metadata/namespace"), name: text("/metadata/name") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_wrong_with_the_object_is_a_refusal() {
        for (code, message, lasting) in [
            (403, r#"statefulsets.apps "db" is forbidden: exceeded quota: count"#, true),
            (
                403,
                r#"statefulsets.apps "db" is forbidden: User "operator" cannot patch resource "statefulsets""#,
                false,
            ),
            (403, r#"statefulsets.apps "db" is forbidden: not yet ready to handle request"#, false),
            (500, "failed to create typed patch object (/db; apps/v1, Kind=StatefulSet): .spec.typo", true),
            (500, "etcdserver: request timed out", false),
            (429, "too many requests", false),
        ] {
            assert_eq!(Refusal::read(code, message).is_some(), lasting, "{message}");
        }
    }
}
