//! Reading `managedFields`.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::set::{disown, node, subtract};
use crate::resource::{Digest, keys};

pub(super) const SPEC: &[&str] = &["f:spec"];
pub(super) const POD_ANNOTATIONS: &[&str] = &["f:spec", "f:template", "f:metadata", "f:annotations"];
pub(super) const REPLICAS: &str = "f:replicas";
pub(super) const OUR_RESTART: &str = "f:rolloutchain.dev/restartedAt";
const SELECTOR: &str = "/f:spec/f:selector";

/// One entry of `managedFields`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ManagedFields {
    pub(super) manager: String,
    pub(super) operation: String,
    api_version: String,
    fields_type: String,
    pub(super) fields_v1: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) subresource: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<String>,
}

impl ManagedFields {
    pub(super) fn our_apply(fields_v1: Value) -> Self {
        Self {
            manager: keys::FIELD_MANAGER.into(),
            operation: "Apply".into(),
            api_version: "apps/v1".into(),
            fields_type: "FieldsV1".into(),
            fields_v1,
            ..Self::default()
        }
    }

    pub(super) fn unowned(fields_v1: Value) -> Self {
        Self { fields_v1, ..Self::default() }
    }

    /// `kubectl rollout undo` replaces the whole pod template. kubectl's other commands add their own name to its.
    pub(super) fn is_rollout_undo(&self) -> bool {
        self.manager == "kubectl"
            && self.operation == "Update"
            && self.subresource.is_none()
            && !self.is_former_author()
    }

    pub(crate) fn is_ours_at(&self, pointer: &str) -> bool {
        self.manager == keys::FIELD_MANAGER && self.fields_v1.pointer(pointer).is_some()
    }

    pub(super) fn is_our_apply(&self) -> bool {
        self.manager == keys::FIELD_MANAGER && self.operation == "Apply"
    }

    /// Whether this entry would keep alive a field that a template drops: that of whoever created the object (only
    /// they own the selector), or that of a plain patch of ours.
    pub(super) fn is_former_author(&self) -> bool {
        let owned = if self.manager == keys::FIELD_MANAGER { "/f:spec" } else { SELECTOR };
        !self.is_our_apply() && self.fields_v1.pointer(owned).is_some()
    }

    /// Gives up the fields that we own too, as after an edit that the template then took in. Says if there were any.
    pub(super) fn yield_to(&mut self, ours: &Value) -> bool {
        self.manager != keys::FIELD_MANAGER && self.subresource.is_none() && subtract(&mut self.fields_v1, ours)
    }
}

/// What a StatefulSet's `managedFields` say about us.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OwnedFields {
    /// A digest of the template's fields that we own.
    pub digest: Option<Digest>,
    /// We own `replicas`.
    pub replicas: bool,
    /// We own the pod annotation for `restartAt`.
    pub restart: bool,
    /// Fields from before our time are still Helm's, kubectl's or a restore's, alone or along with us, or are nobody's.
    pub former_author: bool,
}

impl OwnedFields {
    pub(crate) fn read(mut entries: Vec<ManagedFields>) -> Self {
        let mut former_author = !has_author(&entries) || entries.iter().any(ManagedFields::is_former_author);
        let Some(mut ours) = entries.extract_if(.., |entry| entry.is_our_apply()).next().map(|entry| entry.fields_v1)
        else {
            return Self { former_author, ..Self::default() };
        };
        former_author |= entries.iter_mut().any(|entry| entry.yield_to(&ours));
        // The size is compared by value, and our metadata are no part of the template.
        let replicas = disown(&mut ours, SPEC, REPLICAS);
        let restart = node(&mut ours, POD_ANNOTATIONS).is_some_and(|owned| owned.contains_key(OUR_RESTART));
        let theirs = ["f:labels", "f:annotations"].map(|map| {
            let names = ours.get("f:metadata").and_then(|metadata| metadata.get(map)?.as_object());
            let names = names.into_iter().flat_map(Map::keys).filter(|name| !name.contains(keys::PREFIX));
            names.map(String::as_str).collect::<Vec<_>>().join(" ")
        });
        let spec = ours.get("f:spec").map(Value::to_string).unwrap_or_default();
        Self { digest: Some(Digest::of(theirs.iter().chain([&spec]))), replicas, restart, former_author }
    }
}

/// The merge patch that takes our labels, annotations, owner reference and field ownership off a StatefulSet.
pub fn release_patch(live: &Value, chain_uid: &str) -> Value {
    let remove_ours = |map: &str| -> Map<String, Value> {
        let names = live.pointer(map).and_then(Value::as_object).into_iter().flat_map(Map::keys);
        names.filter(|name| name.starts_with(keys::PREFIX)).map(|name| (name.clone(), Value::Null)).collect()
    };
    let owners = live.pointer("/metadata/ownerReferences").and_then(Value::as_array).into_iter().flatten();
    let owners: Vec<_> = owners.filter(|owner| owner.get("uid").is_none_or(|uid| uid != chain_uid)).collect();
    let entries = fields_of_others(live);
    json!({"metadata": {
        "resourceVersion": live.pointer("/metadata/resourceVersion"),
        "labels": remove_ours("/metadata/labels"),
        "annotations": remove_ours("/metadata/annotations"),
        "ownerReferences": owners,
        // The API server reads an empty list as "no change", and one empty entry as "none".
        "managedFields": if entries == json!([]) { json!([{}]) } else { entries },
    }})
}

/// The merge patch that leaves a manager's fields to nobody.
pub fn without_manager(live: &Value, manager: &str) -> Value {
    let mut entries = managed_fields(live);
    entries.retain(|entry| entry.manager != manager);
    json!({"metadata": {"resourceVersion": live.pointer("/metadata/resourceVersion"), "managedFields": entries}})
}

/// The entries that are not ours.
pub(crate) fn fields_of_others(live: &Value) -> Value {
    let mut entries = managed_fields(live);
    entries.retain(|entry| entry.manager != keys::FIELD_MANAGER);
    json!(entries)
}

/// Whether its owner's manifest gives it a `rollingUpdate` block. Kubernetes adds one unless the manifest names a `type`.
pub(crate) fn owner_has_rolling_update(entries: &[ManagedFields]) -> bool {
    let others_own = |field| {
        let path = format!("/f:spec/f:updateStrategy/f:{field}");
        entries.iter().any(|entry| entry.manager != keys::FIELD_MANAGER && entry.fields_v1.pointer(&path).is_some())
    };
    others_own("rollingUpdate") || !others_own("type")
}

pub(super) fn has_author(entries: &[ManagedFields]) -> bool {
    entries.iter().any(|entry| entry.fields_v1.pointer(SELECTOR).is_some())
}

pub(super) fn managed_fields(live: &Value) -> Vec<ManagedFields> {
    live.pointer("/metadata/managedFields").and_then(|entries| Vec::deserialize(entries).ok()).unwrap_or_default()
}
