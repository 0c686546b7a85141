//! The owner of referenced StatefulSets, which writes them one by one, at any time and in any order.

use std::collections::BTreeMap;

use rolloutchain::internals::{Duration, RolloutChain, StepSpec, WorkloadKind, WorkloadName, WorkloadRef};

use crate::{cluster::Cluster, template::Template};

pub const SETTLE: i64 = 2;

/// It has no manifests where the chain has the templates.
#[derive(Clone, Default)]
pub struct Owner {
    pub is_at_work: bool,
    manifests: BTreeMap<String, Template>,
}

impl Owner {
    pub fn new(is_at_work: bool) -> Self {
        Self { is_at_work, ..Self::default() }
    }

    pub fn template_of(&self, step: &StepSpec) -> Template {
        step.workload_ref.as_ref().map_or_else(|| Template::of_step(step), |set| self.manifests[&set.key()])
    }

    /// The chain with its references spelt out, so that the user edits both kinds alike.
    pub fn with_templates(&self, chain: &RolloutChain) -> RolloutChain {
        let mut chain = chain.clone();
        for step in chain.spec.steps.iter_mut().filter(|step| step.workload_ref.is_some()) {
            self.template_of(step).give_to(step);
            step.workload_ref = None;
        }
        chain
    }

    /// The other way: the templates become manifests, which are written later.
    pub fn take_templates(&mut self, mut chain: RolloutChain) -> RolloutChain {
        for step in chain.spec.steps.iter_mut().filter(|_| self.is_at_work) {
            let (key, mut template) = (step.workload("db"), Template::of_step(step));
            let WorkloadName { kind, name } = WorkloadName::of(&key);
            if kind == WorkloadKind::Deployment {
                (template.partition, template.first_ordinal) = (Some(0), 0);
            }
            self.manifests.insert(key.clone(), template);
            (step.template, step.workload_ref) =
                (None, Some(WorkloadRef { name: name.into(), api_version: None, kind: Some(kind) }.into()));
            chain.spec.settle = Some(Duration(std::time::Duration::from_secs(SETTLE.unsigned_abs())));
        }
        chain
    }

    /// Applies one manifest. That leaves the partition alone, unless it is a new one or the tool `insists` on it.
    pub fn write(&self, name: &str, insists: bool, cluster: &mut Cluster) {
        let Some(manifest) = self.manifests.get(name).filter(|manifest| manifest.image != "invalid") else { return };
        let Some(set) = cluster.sets.get_mut(name) else { return cluster.create_as_another(name, *manifest) };
        let is_as_before = std::mem::replace(&mut set.floor, manifest.partition) == manifest.partition;
        let kept = set.spec.partition.filter(|_| !insists && is_as_before && manifest.partition.is_some());
        // No webhook can see that a write sets the very partition that the operator has, so it takes another first.
        if !is_as_before && set.workload.hold.is_some() && set.spec.partition == manifest.partition {
            let partition = manifest.partition.map(|partition| partition + 1);
            cluster.write_as_another(name, Template { partition, ..*manifest }, false);
        }
        cluster.write_as_another(name, Template { partition: kept.or(manifest.partition), ..*manifest }, false);
    }

    /// Applies the last manifest that differs from its StatefulSet.
    pub fn write_next(&self, cluster: &mut Cluster) {
        let is_due = |(name, manifest): &(&String, &Template)| {
            manifest.image != "invalid" && cluster.sets.get(*name).is_none_or(|set| set.wanted() != **manifest)
        };
        if let Some((name, _)) = self.manifests.iter().rfind(is_due) {
            self.write(name, false, cluster);
        }
    }
}
