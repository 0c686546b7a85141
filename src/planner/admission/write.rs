//! Holding a workload in the very write that would restart its pods.

use crate::{
    planner::objects::{HOLD, Hold, Ownership, Workload},
    resource::{RolloutChain, StepSpec},
};

/// Someone else's update of a chain's StatefulSet.
#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub old: &'a Workload,
    pub new: &'a Workload,
    pub changes_template: bool,
    pub changes_max_unavailable: bool,
}

/// What a write is stored with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Held {
    /// None under OnDelete.
    pub partition: Option<i32>,
    pub hold: Hold,
}

impl Write<'_> {
    /// None if it restarts no pod, and meets no hold.
    pub fn held(self) -> Option<Held> {
        let Self { old, new, .. } = self;
        if old.hold.is_none() && !self.changes_template && !self.reaches_outdated_pods() {
            return None;
        }
        let own_partition = self.own_partition();
        let mut hold = old.hold.as_deref().cloned().unwrap_or_else(|| Hold {
            update_revision: old.is_observed().then(|| old.status.update_revision.clone()),
            ..Hold::default()
        });
        hold.own_partition = own_partition;
        // Under OnDelete, `currentRevision` does not follow the pods.
        if old.hold_partition().is_none() && !old.may_be_behind() {
            hold.current_revision = Some(old.status.update_revision.clone());
        } else if old.hold_partition().is_some() && !old.keeps_current_revision() {
            hold.current_revision = None;
        }
        // The pods that have had their turn keep it, as long as the template stays.
        let goes_on = old.hold.is_some() && old.hold_partition().is_some() && !self.changes_template;
        let partition = if goes_on { old.partition().max(own_partition.unwrap_or(0)) } else { HOLD };
        Some(Held { partition: new.hold_partition().map(|_| partition), hold })
    }

    /// By a lower partition, or by leaving OnDelete.
    fn reaches_outdated_pods(self) -> bool {
        let Self { old, new, .. } = self;
        let reaches_more = old.hold_partition().is_none() || new.partition() < old.partition();
        new.hold_partition().is_some() && reaches_more && old.may_be_behind()
    }

    /// A partition that the write leaves alone, or that it has copied from a held StatefulSet, is not its writer's.
    fn own_partition(self) -> Option<i32> {
        let Self { old, new, .. } = self;
        if new.strategy != old.strategy && (new.partition() != HOLD || new.is_deployment()) {
            return new.written_partition();
        }
        let known = old.hold.as_ref().map_or_else(|| old.own_partition(), |hold| hold.own_partition);
        // With a field of its writer's in it, the block has to outlast the hold.
        known.or(self.changes_max_unavailable.then_some(0))
    }
}

impl Held {
    /// The step that has referred to a StatefulSet of this name before, whose pods a new one may find running.
    /// A Deployment that was created paused would get no pods.
    pub fn on_creation<'c>(chain: &'c RolloutChain, new: &Workload) -> Option<(&'c StepSpec, Self)> {
        let name = &new.id.name;
        let step =
            chain.spec.steps.iter().find(|step| step.workload_ref.as_ref().is_some_and(|set| set.key() == *name))?;
        let has_had_pods = !chain.referenced_revision(name).is_empty();
        let is_free = !matches!(new.ownership_by(chain), Ownership::Other(_));
        let held = Self { partition: new.hold_partition(), hold: Hold::of_partition(new.own_partition()) };
        (has_had_pods && is_free && !chain.is_deleting() && !new.is_deployment()).then_some((step, held))
    }
}
