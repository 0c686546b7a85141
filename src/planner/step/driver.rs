//! Moving a step to its target, by the driver that it has: `owned` or `referenced`.

use std::time::Duration;

use jiff::Timestamp;

use super::state::Step;
use crate::{
    planner::{
        objects::{Annotations, Pod},
        protocol::{Action, Asking, Decision, EditConflict, Wait},
        render::LiveState,
    },
    resource::Digest,
};

/// Whether every earlier step is finished when a step is written. The StatefulSet keeps this, in case the status is lost.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    InTurn,
    /// A fix, a re-creation or the way back.
    OutOfTurn,
}

impl Step<'_> {
    /// Writes its target, unless its StatefulSet has to finish going first, or we are backing off from an edit conflict over it.
    pub fn write(&self, order: Order) -> Decision {
        if self.workload.is_some_and(|workload| workload.deleting) {
            return self.await_pods();
        }
        if self.spec.is_referenced() {
            return self.open(order);
        }
        if let Some((EditConflict { edits, rounds, .. }, until)) = self.backoff() {
            return self.decision(Wait::Contested { edits: edits.clone(), rounds: *rounds, until });
        }
        self.apply(self.manifest(order))
    }

    /// Whether getting it to its target takes a running pod down.
    pub fn takes_pods_down(&self) -> Asking<bool> {
        let Some(workload) = self.workload else { return Ok(false) };
        if self.is_between_pods() || self.abandoned_pod.is_some() {
            return Ok(true);
        }
        if self.spec.is_referenced() {
            return Ok(!workload.is_observed() || workload.may_have_outdated_pods());
        }
        let shrinks = self.size(&self.target).is_some_and(|size| size < workload.replicas);
        Ok(shrinks || self.cx.observed.replaces_pods(self.manifest(Order::OutOfTurn))?)
    }

    /// Lets the pods from this index up go.
    pub(super) fn set_partition(&self, partition: i32, pod: Option<&Pod>) -> Option<Action> {
        if self.spec.is_referenced() { self.move_hold(partition, pod) } else { self.apply_partition(partition, pod) }
    }

    pub(super) fn annotations(&self, template: Digest, gated: bool, order: Order) -> Annotations {
        Annotations {
            template,
            revision: self.cx.revision,
            generation: self.cx.chain.generation(),
            chain_uid: self.cx.chain.uid().into(),
            // It only has to differ from the last.
            writes: self.state.cache.writes.checked_add(1).unwrap_or(1),
            adopted: self.state.cache.adopted,
            gated,
            in_turn: order == Order::InTurn,
            own_partition: None,
        }
    }

    /// How long a write that it needs is still held back for an edit conflict.
    pub fn backoff_left(&self) -> Option<Duration> {
        let write = self.backoff().filter(|_| self.position().needs_write() || self.spec.is_referenced());
        let until = write.map(|(_, until)| until).or_else(|| self.scaling_paused_until())?;
        Some(until.duration_since(self.cx.now).unsigned_abs())
    }

    pub(super) fn backoff(&self) -> Option<(&EditConflict, Timestamp)> {
        let conflict = self.cx.observed.edit_conflicts.get(&self.target.name)?;
        let is_contested = if self.spec.is_referenced() {
            self.workload.is_some_and(|workload| workload.is_open()) && self.state.cache.is_held()
        } else {
            self.live_state() == LiveState::Edited
        };
        Some((conflict, conflict.paused_until(self.target.digest, self.cx.now).filter(|_| is_contested)?))
    }
}
