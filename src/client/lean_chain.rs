//! Reading a chain for the cache.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta, Time};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, value::RawValue};

use crate::{
    planner::{Fact, foreign::LAST_APPLIED},
    resource::{RolloutChain, RolloutChainSpec, RolloutChainStatus, keys},
};

/// A chain without the bulk of its metadata: `managedFields` and kubectl's copy each outweigh the spec.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WireChain")]
pub struct LeanChain(pub RolloutChain);

impl LeanChain {
    /// This copy as a fact about `chain`, unless it is another chain of the same name.
    pub(crate) fn into_fact(self, chain: &RolloutChain) -> Option<Fact> {
        (self.0.uid() == chain.uid()).then(|| Fact::Chain(Arc::new(self.sharing_with(Some(chain)))))
    }

    /// Most new copies differ only in their status. With the older copy's templates, the two take the memory of one.
    pub(crate) fn sharing_with(self, older: Option<&RolloutChain>) -> RolloutChain {
        match older.filter(|older| {
            (older.uid(), older.generation()) == (self.0.uid(), self.0.generation()) && older.spec == self.0.spec
        }) {
            Some(older) => RolloutChain { spec: older.spec.clone(), ..self.0 },
            None => self.0,
        }
    }
}

#[derive(Deserialize)]
struct WireChain {
    metadata: WireMetadata,
    spec: RolloutChainSpec,
    #[serde(default, deserialize_with = "without_unreadable_status")]
    status: Option<RolloutChainStatus>,
}

/// The schema cannot refuse every wrong status, and one that we cannot read is as good as lost.
pub(crate) fn without_unreadable_status<'de, D: Deserializer<'de>>(
    status: D,
) -> Result<Option<RolloutChainStatus>, D::Error> {
    Ok(serde_json::from_str(Box::<RawValue>::deserialize(status)?.get()).ok())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireMetadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
    deletion_timestamp: Option<Time>,
    finalizers: Option<Vec<String>>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
    managed_fields: Option<Box<RawValue>>,
}

/// Drops the `holdWhileDegraded: false` that the CRD filled in up to 0.2.0, which nobody asked for.
fn drop_former_default(
    spec: &mut RolloutChainSpec,
    managed_fields: impl FnOnce() -> Option<Vec<ManagedFieldsEntry>>,
    last_applied: Option<&String>,
) {
    if spec.hold_while_degraded != Some(false) {
        return;
    }
    // A client-side apply is taken to own the defaults too, but it keeps a copy of what it sent.
    let owns_it = |entry: &ManagedFieldsEntry| {
        entry.manager.as_deref() != Some("kubectl-client-side-apply")
            && entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:holdWhileDegraded").is_some())
    };
    let applied = last_applied.and_then(|manifest| manifest.parse::<Value>().ok());
    let is_asked_for = applied
        .is_some_and(|applied| applied.pointer("/spec/holdWhileDegraded") == Some(&Value::Bool(false)))
        || managed_fields().iter().flatten().any(owns_it);
    spec.hold_while_degraded = is_asked_for.then_some(false);
}

impl From<WireChain> for LeanChain {
    fn from(WireChain { metadata, mut spec, mut status }: WireChain) -> Self {
        let managed_fields = || serde_json::from_str(metadata.managed_fields?.get()).ok();
        drop_former_default(&mut spec, managed_fields, metadata.annotations.get(LAST_APPLIED));
        spec.steps.shrink_to_fit();
        if let Some(status) = &mut status {
            status.steps.shrink_to_fit();
            status.history.shrink_to_fit();
            status.conditions.shrink_to_fit();
        }
        let ours = metadata.annotations.into_iter().filter(|(key, _)| key.starts_with(keys::PREFIX));
        let metadata = ObjectMeta {
            name: metadata.name,
            namespace: metadata.namespace,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            deletion_timestamp: metadata.deletion_timestamp,
            finalizers: metadata.finalizers,
            annotations: Some(ours.collect()),
            ..ObjectMeta::default()
        };
        Self(RolloutChain { metadata, spec, status })
    }
}
