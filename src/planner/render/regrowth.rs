//! A StatefulSet that is created anew with larger claim templates. A copy of all of it waits in a ControllerRevision meanwhile.

use serde_json::{Map, Value, json};

use crate::{
    planner::objects::volume_claim::resize,
    resource::{Digest, Regrowth, RolloutChain, keys},
};

impl Regrowth {
    pub(crate) fn copy_name(&self) -> String {
        format!("{}-regrow-{}", self.stateful_set, Digest::of([&self.uid]).suffix())
    }

    /// The ControllerRevision. It has no owner, so that deleting the chain just then cannot take the only copy.
    pub(crate) fn copy(&self, chain: &RolloutChain, live: &Value) -> Value {
        let metadata = json!({"name": self.copy_name(), "labels": {keys::CHAIN: chain.name()}});
        json!({"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": metadata, "revision": 1, "data": live})
    }

    /// The new StatefulSet, from the old one. Housekeeping gives it our owner reference, if the chain is still there.
    pub(crate) fn successor(&self, chain: &RolloutChain, old: &Value) -> Value {
        let kept = ["name", "labels", "annotations", "finalizers"].into_iter();
        let mut metadata: Map<_, _> =
            kept.filter_map(|key| Some((key.into(), old.get("metadata")?.get(key)?.clone()))).collect();
        let owners = old.pointer("/metadata/ownerReferences").and_then(Value::as_array).into_iter().flatten();
        let others = owners.filter(|owner| owner.get("uid").is_none_or(|uid| uid != chain.uid()));
        metadata.insert("ownerReferences".into(), others.cloned().collect());
        let mut spec = old.get("spec").cloned().unwrap_or_default();
        spec.get_mut("volumeClaimTemplates").into_iter().for_each(|templates| resize(templates, &self.sizes));
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": spec})
    }
}

/// The merge patch that gives each field of the new StatefulSet back to whoever owned it in the old one.
pub(crate) fn former_owners(old: &Value) -> Value {
    let entries = old.pointer("/metadata/managedFields").filter(|entries| entries.get(0).is_some());
    // The API server reads an empty list as "no change", and one empty entry as "none".
    json!({"metadata": {"managedFields": entries.unwrap_or(&json!([{}]))}})
}
