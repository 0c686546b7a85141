//! What the StatefulSet controller would take out of a status, and we keep in it.

use crate::planner::objects::{Counters, Pod, Workload};

/// The controller's update of a chain's StatefulSet.
#[derive(Clone, Copy)]
pub struct StatusWrite<'a> {
    pub old: &'a Workload,
    pub new: &'a Counters,
}

impl StatusWrite<'_> {
    /// Whether only its pods can tell what they run, since the StatefulSet is new.
    pub fn needs_pods(self) -> bool {
        self.old.keeps_current_revision() && self.old.status.current_revision.is_empty()
    }

    /// A held pod comes back on `currentRevision`. The controller moves that to the new template when it finds no old pod,
    /// and on a new StatefulSet. None if the status can stay as it is.
    pub fn counters(self, pods: &[Pod]) -> Option<Counters> {
        let Self { old, new } = self;
        let running = || {
            let is_outdated =
                |pod: &&Pod| pod.id.name == old.pod_name(pod.ordinal) && pod.revision != new.update_revision;
            pods.iter().filter(is_outdated).min_by_key(|pod| pod.ordinal).map(|pod| &pod.revision)
        };
        let remembered = old.hold.as_ref().and_then(|hold| hold.current_revision.as_ref());
        let stored = Some(&old.status.current_revision).filter(|revision| !revision.is_empty());
        let known = remembered.or(stored);
        let kept =
            known.or_else(running).filter(|kept| old.keeps_current_revision() && **kept != new.current_revision)?;
        let current_replicas = if *kept == new.update_revision {
            new.updated_replicas
        } else {
            new.replicas.saturating_sub(new.updated_replicas)
        };
        Some(Counters { current_revision: kept.clone(), current_replicas, ..new.clone() })
    }

    pub fn answers_new_spec(self) -> bool {
        self.new.observed_generation != self.old.status.observed_generation
    }

    /// Whether it needs the condition `Reconciling`. That has to come with the first `observedGeneration` of a held write,
    /// or a waiter would see a finished rollout. Only the operator takes it away.
    pub fn is_reconciling(self) -> bool {
        let old = self.old;
        let sees_held_write = old.hold.is_some() && self.answers_new_spec();
        old.has_reference_label && (old.reconciling.is_some() || sees_held_write)
    }
}
