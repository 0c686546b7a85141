//! One step, as it stands: its target, its StatefulSet, and what we remember of it.

mod clocks;
mod diagnose;
mod survey;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{
    action::Action,
    child::{Child, Claim},
    context::{Context, Direction},
    fight::Fight,
    gates::{self, Side},
    identity::Identity,
    manifest::{Ground, Manifest},
    readiness::Unready,
    reason::{Halt, Stall, Wait, Why},
    stamp::{Marks, Stamp, goes_with},
    target::Target,
};
use crate::resource::{Checked, Gate, Step, StepStatus};

/// What a rollback means for a step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Its target is the spec's.
    AsSpecified,
    /// Its target is an older one.
    Restored,
    /// It is newer than the revision gone back to, and a rollback deletes nothing.
    LeftAlone,
}

pub(super) struct StepState<'a> {
    cx: Context<'a>,
    pub index: usize,
    pub spec: &'a Step,
    pub target: Target,
    pub role: Role,
    /// Its StatefulSet, if there is one that we may write to.
    pub child: Option<&'a Arc<Child>>,
    /// The claim on a StatefulSet of its name that we may not write to.
    pub obstacle: Option<Claim>,
    pub readiness: Result<(), Unready>,
    /// A pod to delete.
    pub stuck_pod: Option<Identity>,
    /// The gate that this plan found closed, and why.
    pub closed_gate: Option<(Gate, Wait)>,
    /// This plan found every earlier step done or skipped.
    pub in_turn: bool,
    pub record: StepStatus,
}

impl StepState<'_> {
    pub fn is_ready(&self) -> bool {
        self.readiness.is_ok()
    }

    /// Whether it should have ready pods and has not. A step that is yet to be created is not down.
    pub fn is_down(&self) -> bool {
        !self.is_ready() && (self.child.is_some() || self.record.ledger.written.is_some())
    }

    /// Whether the chain may write to it in the present direction.
    pub fn takes_part(&self) -> bool {
        self.role != Role::LeftAlone
    }

    /// A skip is leave to go on to a revision, and none to take two steps down on the way back from it.
    pub fn is_skipped(&self) -> bool {
        self.record.ledger.gates.skipped && self.cx.direction != Direction::Rollback
    }

    /// Whether its target is what we last wrote to it, whatever others have done to it since.
    pub fn was_given_target(&self) -> bool {
        self.record.ledger.written == Some(self.target.digest)
    }

    /// Whether the API server has accepted its target.
    pub fn is_checked(&self) -> bool {
        self.checked().is_some()
    }

    fn checked(&self) -> Option<Checked> {
        self.record.ledger.checked.filter(|checked| checked.template == self.target.digest)
    }

    /// Whether its StatefulSet has its target now.
    pub fn carries_target(&self) -> bool {
        let Some(child) = self.child.filter(|_| self.was_given_target()) else { return false };
        let expected = self.checked().and_then(|checked| checked.fields);
        // Over the fields that we last wrote, our template is valid. So a dry run that finds it obstructed has found an edit.
        let is_obstructed = matches!(self.cx.observed.verdict(&self.target.name, self.target.digest), Some(Ok(None)));
        let edited = is_obstructed || expected.is_some_and(|fields| child.fields.digest != Some(fields));
        !edited && self.size().is_none_or(|size| size == child.replicas)
    }

    pub fn needs_write(&self) -> bool {
        self.takes_part() && !self.carries_target()
    }

    /// The gates on one side of the write that it has yet to pass.
    pub fn gates_owed(&self, side: Side) -> impl Iterator<Item = Gate> {
        let ledger = &self.record.ledger;
        let is_repair = side == Side::Entry && self.was_given_target();
        let owes =
            self.cx.direction == Direction::Forward && ledger.done_with != Some(self.target.digest) && !is_repair;
        gates::of(self.spec, side).filter(move |gate| owes && !ledger.gates.passed.contains(gate))
    }

    /// The gates that it will be taken through, on both sides.
    pub fn gates_ahead(&self) -> impl Iterator<Item = Gate> {
        self.gates_owed(Side::Entry).chain(self.gates_owed(Side::Exit)).filter(|_| !self.is_skipped())
    }

    pub fn is_done(&self) -> bool {
        self.is_ready() && self.is_unchanged()
    }

    /// Whether it would be done if its pods were ready.
    pub fn is_unchanged(&self) -> bool {
        self.carries_target() && self.record.ledger.done_with == Some(self.target.digest)
    }

    pub fn is_behind_us(&self) -> bool {
        self.is_done() || self.is_skipped() && !self.needs_write()
    }

    /// Whether our write is still working its way through its pods, and worth waiting for.
    pub fn is_under_way(&self) -> bool {
        self.record.ledger.in_flight && !self.is_skipped() && !self.is_overdue()
    }

    pub fn deadline(&self) -> Duration {
        self.cx.chain.deadline(Some(self.spec))
    }

    /// The size to write. None leaves it to an autoscaler.
    fn size(&self) -> Option<i32> {
        let last = self.record.replicas;
        match self.target.replicas {
            asked @ Some(_) if self.cx.direction == Direction::Rollback => asked.max(last),
            asked @ Some(_) => asked,
            None => last.filter(|_| self.child.is_none()),
        }
    }

    pub fn manifest(&self) -> Box<Manifest> {
        let chain = self.cx.chain;
        let adopted = self.record.ledger.adopted;
        let stamp = Stamp {
            template: self.target.digest,
            revision: self.cx.revision,
            generation: chain.generation(),
            chain_uid: chain.uid().into(),
            // It only has to differ from the last.
            writes: self.record.ledger.writes.checked_add(1).unwrap_or(1),
            adopted,
            gated: self.gates_owed(Side::Exit).next().is_some(),
            in_turn: self.in_turn,
        };
        // Only `upkeep` gives an existing StatefulSet an owner, since that needs a fresh look at the chain.
        let owned = goes_with(chain, adopted) && self.child.is_none_or(|child| child.controller.is_some());
        let marks = Marks { chain: chain.name().into(), step: self.spec.name.clone(), stamp, owned };
        Box::new(Manifest::new(self.target.clone(), marks, self.size(), self.child.map(AsRef::as_ref), self.ground()))
    }

    fn ground(&self) -> Ground {
        let Some(child) = self.child else { return Ground::Clear };
        if self.was_given_target() || child.stamp.is_none() && self.record.ledger.done_with == Some(self.target.digest)
        {
            Ground::Edited
        } else if self.checked().is_some_and(|checked| checked.fields.is_none()) {
            Ground::Obstructed
        } else {
            Ground::Clear
        }
    }

    /// Why an edit is left standing for now.
    fn truce(&self) -> Option<(&Fight, Timestamp)> {
        let fight = self.cx.observed.fights.get(&self.target.name).filter(|_| self.ground() == Ground::Edited)?;
        Some((fight, fight.paused_until(self.target.digest, self.cx.now)?))
    }

    pub fn wait(&self, why: Wait) -> Halt {
        Halt { step: Some(self.index), why: Why::Wait(why), action: None }
    }

    pub fn stall(&self, why: Stall) -> Halt {
        Halt { step: Some(self.index), why: Why::Stall(why), action: None }
    }

    /// Waits for its pods, until its deadline. `held` is the step that `holdWhileDegraded` keeps back meanwhile.
    pub fn await_pods(&self, held: Option<&Self>) -> Halt {
        let unready = self.readiness.clone().err().unwrap_or(Unready::Missing);
        let why = match held {
            Some(held) => Wait::Degraded { unready, held: held.spec.name.clone() },
            None => Wait::Pods(unready),
        };
        if self.is_overdue() { self.stall(Stall::Deadline(why)) } else { self.wait(why) }
    }

    /// Writes its target, unless its StatefulSet has to finish going first, or we are backing off from a fight over it.
    pub fn write(&self) -> Halt {
        if self.child.is_some_and(|child| child.deleting) {
            return self.await_pods(None);
        }
        if let Some((Fight { edits, rounds, .. }, until)) = self.truce() {
            return self.wait(Wait::Contested { edits: edits.clone(), rounds: *rounds, until });
        }
        self.wait(Wait::Writing).doing(Action::Apply(self.manifest()))
    }
}
