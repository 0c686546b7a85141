//! A revision's templates, as a ControllerRevision.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::target::Target;
use crate::{
    planner::objects::owner_reference,
    resource::{Digest, Revision, RolloutChain, StepSpec, keys},
};

/// What a ControllerRevision holds: the part of a spec that makes a revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// The steps, as they were when the revision began.
    pub steps: Vec<StepSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart_at: Option<String>,
    /// The `updateRevision` of each referenced workload, by what it goes by.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub references: BTreeMap<String, String>,
    /// Their images, for people to read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
}

impl Snapshot {
    /// The same templates, none of which asks for fewer pods than `size` gives for its StatefulSet's name.
    pub(crate) fn at_least(mut self, chain: &RolloutChain, size: impl Fn(&str) -> Option<i32>) -> Self {
        for step in &mut self.steps {
            let target = Target::of_step(chain.name(), step, None);
            if let Some(size) = size(&target.name).filter(|size| target.replicas.is_some_and(|asked| asked < *size))
                && let Some(template) = &mut step.template
            {
                template.spec = template.spec.edited(|spec| _ = spec.insert("replicas".into(), size.into()));
            }
        }
        self
    }

    pub(crate) fn digest(&self, chain: &RolloutChain) -> Digest {
        let targets = self.steps.iter().map(|step| self.target_of(chain, step));
        Target::digest_of_set(&targets.collect::<Vec<_>>())
    }

    pub(crate) fn step(&self, chain: &RolloutChain, workload: &str) -> Option<&StepSpec> {
        self.steps.iter().find(|step| step.workload(chain.name()) == workload)
    }

    /// What the chain was to write to the StatefulSet of this name. Of a reference it has only a revision's name.
    pub(crate) fn template(&self, chain: &RolloutChain, workload: &str) -> Option<Target> {
        self.step(chain, workload).filter(|step| step.template.is_some()).map(|step| self.target_of(chain, step))
    }

    /// The digest of what the StatefulSet of this name was to carry, whoever wrote that.
    pub(crate) fn digest_of(&self, chain: &RolloutChain, workload: &str) -> Option<Digest> {
        self.step(chain, workload).map(|step| self.target_of(chain, step).digest)
    }

    fn target_of(&self, chain: &RolloutChain, step: &StepSpec) -> Target {
        match self.references.get_key_value(&step.workload(chain.name())) {
            Some((name, revision)) => Target::referenced(name.clone(), revision),
            None => Target::of_step(chain.name(), step, self.restart_at.as_deref()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct ControllerRevision {
    pub name: String,
    pub snapshot: Snapshot,
    revision: i64,
    chain: String,
    chain_uid: String,
}

impl ControllerRevision {
    /// The chain's present templates.
    pub(crate) fn new(chain: &RolloutChain, revision: &Revision, images: BTreeMap<String, String>) -> Self {
        let references = chain.spec.references();
        let references = references.map(|set| (set.key(), chain.referenced_revision(&set.key()).into())).collect();
        let (restart_at, release) = (chain.spec.restart_at.clone(), chain.spec.release.clone());
        Self {
            name: revision.controller_revision.clone(),
            snapshot: Snapshot { steps: chain.spec.steps.clone(), restart_at, references, images, release },
            revision: revision.revision,
            chain: chain.name().into(),
            chain_uid: chain.uid().into(),
        }
    }

    /// The name goes into the status before the object exists, so that no crash can leave one that nothing refers to.
    pub(crate) fn name(chain: &RolloutChain, revision: i64, digest: Digest) -> String {
        format!("{}-r{revision}-{}", chain.name(), Digest::of([chain.uid().as_bytes(), &digest.bytes()]).suffix())
    }

    pub fn object(&self) -> Value {
        json!({
            "apiVersion": "apps/v1",
            "kind": "ControllerRevision",
            "metadata": {
                "name": self.name,
                "labels": {keys::CHAIN: self.chain},
                "ownerReferences": [owner_reference(&self.chain, &self.chain_uid)],
            },
            "revision": self.revision,
            "data": self.snapshot,
        })
    }
}
