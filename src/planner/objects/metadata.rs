//! The labels, annotations and owner reference by which a StatefulSet is a chain's workload.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::identity::Identity;
use crate::resource::{DeletionPolicy, Digest, RolloutChain, keys};

/// What was last written to a workload, and for what. It goes in the same write as the template, so it cannot be lost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Annotations {
    pub template: Digest,
    /// The chain's revision.
    pub revision: i64,
    pub generation: i64,
    pub chain_uid: String,
    /// How many times a template was written.
    pub writes: i64,
    /// It existed before the chain took it.
    pub adopted: bool,
    /// The template has gates left to pass. If the status is lost, this still says so.
    pub gated: bool,
    /// Every earlier step was done or skipped at the time, as against a fix, a re-creation or unwinding.
    pub in_turn: bool,
    /// The template's own partition, if we set another. It gets that back when it leaves the chain.
    pub own_partition: Option<i32>,
}

impl Annotations {
    pub(crate) fn read(annotations: &BTreeMap<String, String>) -> Option<Self> {
        let number = |key| annotations.get(key).and_then(|value| value.parse().ok()).unwrap_or_default();
        let unless_false = |key| annotations.get(key).is_none_or(|value| value != "false");
        Some(Self {
            template: annotations.get(keys::TEMPLATE)?.parse().ok()?,
            revision: number(keys::REVISION),
            generation: number(keys::GENERATION),
            chain_uid: annotations.get(keys::CHAIN_UID).cloned().unwrap_or_default(),
            writes: number(keys::WRITES),
            adopted: unless_false(keys::ADOPTED),
            gated: unless_false(keys::GATED),
            in_turn: annotations.get(keys::IN_TURN).is_some_and(|value| value == "true"),
            own_partition: annotations.get(keys::OWN_PARTITION).and_then(|value| value.parse().ok()),
        })
    }

    pub(crate) fn to_map(&self) -> BTreeMap<&str, String> {
        let always = [
            (keys::TEMPLATE, self.template.to_string()),
            (keys::REVISION, self.revision.to_string()),
            (keys::GENERATION, self.generation.to_string()),
            (keys::CHAIN_UID, self.chain_uid.clone()),
            (keys::WRITES, self.writes.to_string()),
            (keys::ADOPTED, self.adopted.to_string()),
            (keys::GATED, self.gated.to_string()),
            (keys::IN_TURN, self.in_turn.to_string()),
        ];
        always.into_iter().chain(self.own_partition.map(|own| (keys::OWN_PARTITION, own.to_string()))).collect()
    }
}

/// Everything of ours on a workload, its template aside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChainMetadata {
    pub chain: String,
    pub step: String,
    pub annotations: Annotations,
    /// It has an owner reference, and so goes with the chain.
    pub owned: bool,
}

impl ChainMetadata {
    pub(crate) fn labels(&self) -> BTreeMap<&str, String> {
        BTreeMap::from([(keys::CHAIN, self.chain.clone()), (keys::STEP, self.step.clone())])
    }

    /// A strategic merge patch that sets this metadata and leaves the spec alone.
    pub fn patch(&self, workload: &Identity) -> Value {
        let uid = &self.annotations.chain_uid;
        let owner =
            if self.owned { owner_reference(&self.chain, uid) } else { json!({"$patch": "delete", "uid": uid}) };
        json!({"metadata": {
            "resourceVersion": workload.version.0,
            "labels": self.labels(),
            "annotations": self.annotations.to_map(),
            "ownerReferences": [owner],
        }})
    }
}

pub(crate) fn owner_reference(chain: &str, uid: &str) -> Value {
    use kube::Resource;
    json!({
        "apiVersion": RolloutChain::api_version(&()),
        "kind": RolloutChain::kind(&()),
        "name": chain,
        "uid": uid,
        "controller": true,
        "blockOwnerDeletion": true,
    })
}

pub(crate) fn goes_with(chain: &RolloutChain, adopted: bool) -> bool {
    match chain.spec.deletion_policy {
        DeletionPolicy::Delete => true,
        DeletionPolicy::DeleteCreated => !adopted,
        DeletionPolicy::Orphan => false,
    }
}
