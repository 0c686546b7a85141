//! The driver for a StatefulSet that the chain owns: we write its whole template, and its controller moves the pods.

use std::time::Duration;

use jiff::Timestamp;

use super::state::{Side, StepState};
use crate::planner::{
    objects::{Identity, Marks, Stamp, goes_with},
    protocol::{Action, Fight, Turn, Wait},
    render::{Ground, Manifest, Target},
};
use crate::resource::Partition;

/// Whether every earlier step is finished when a step is written. The StatefulSet keeps this, in case the status is lost.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    InTurn,
    /// A fix, a re-creation or the way back.
    OutOfTurn,
}

impl StepState<'_> {
    /// Writes its target, unless its StatefulSet has to finish going first, or we are backing off from a fight over it.
    pub fn write(&self, order: Order) -> Turn {
        if self.child.is_some_and(|child| child.deleting) {
            return self.await_pods(None);
        }
        if let Some((Fight { edits, rounds, .. }, until)) = self.truce() {
            return self.turn(Wait::Contested { edits: edits.clone(), rounds: *rounds, until });
        }
        self.turn(Wait::Writing).doing(Action::Apply(self.manifest(order)))
    }

    pub fn manifest(&self, order: Order) -> Box<Manifest> {
        let mut manifest =
            self.manifest_of(self.target.clone(), self.gates_owed(Side::Exit).next().is_some(), order, self.ground());
        if let Some(Partition::Lowered(partition)) = self.memory.partition {
            manifest.partition = Some(partition);
        }
        manifest
    }

    /// Creates its deleted StatefulSet again, with the template that it had.
    pub fn recreate(&self, former: Target) -> Turn {
        let gated = self.memory.done_with != Some(former.digest) && self.gates(Side::Exit).next().is_some();
        self.turn(Wait::Writing).doing(Action::Apply(self.manifest_of(
            former,
            gated,
            Order::OutOfTurn,
            Ground::Deleted,
        )))
    }

    fn manifest_of(&self, target: Target, gated: bool, order: Order, ground: Ground) -> Box<Manifest> {
        let (chain, adopted) = (self.cx.chain, self.memory.adopted);
        let stamp = Stamp {
            template: target.digest,
            revision: self.cx.revision,
            generation: chain.generation(),
            chain_uid: chain.uid().into(),
            // It only has to differ from the last.
            writes: self.memory.writes.checked_add(1).unwrap_or(1),
            adopted,
            gated,
            in_turn: order == Order::InTurn,
        };
        // Only housekeeping gives an existing StatefulSet an owner, since that needs a fresh look at the chain.
        let owned = goes_with(chain, adopted) && self.child.is_none_or(|child| child.controller.is_some());
        let marks = Marks { chain: chain.name().into(), step: self.spec.name.clone(), stamp, owned };
        // It may have kept a larger size than that template's, and would delete the pods that it has just taken back.
        let size = self.size(&target).max(self.memory.status().replicas.filter(|_| ground == Ground::Deleted));
        Box::new(Manifest::new(target, marks, size, self.child.map(AsRef::as_ref), ground))
    }

    /// Deletes a pod that the way back has to replace.
    pub fn replace(&self, pod: &Identity) -> Turn {
        self.await_pods(None).doing(Action::DeletePod { child: self.target.name.clone(), pod: pod.clone() })
    }

    /// How long a write that it needs is still held back for a fight.
    pub fn truce_left(&self) -> Option<Duration> {
        let (_, until) = self.truce().filter(|_| self.position().needs_write())?;
        Some(until.duration_since(self.cx.now).unsigned_abs())
    }

    fn truce(&self) -> Option<(&Fight, Timestamp)> {
        let fight = self.cx.observed.fights.get(&self.target.name).filter(|_| self.ground() == Ground::Edited)?;
        Some((fight, fight.paused_until(self.target.digest, self.cx.now)?))
    }

    fn ground(&self) -> Ground {
        match self.child {
            _ if self.memory.partition.is_some() => Ground::Clear,
            Some(child) if self.was_given_target() || child.stamp.is_none() && self.was_done_with_target() => {
                Ground::Edited
            }
            Some(_) if self.checked().is_some_and(|checked| checked.fields.is_none()) => Ground::Obstructed,
            _ => Ground::Clear,
        }
    }
}
