//! Keeping a referenced StatefulSet under the largest partition, whenever it is not its turn.

use jiff::Timestamp;

use crate::planner::{
    objects::{
        HOLD, Hindrance, UpdateStrategy, Workload,
        strategy::{self, Overshoot},
    },
    protocol::{Action, Asking, Decision, EditConflict, Stall, Wait},
    render::{PartitionPatch, Purpose},
    step::facts::Step,
};

#[derive(Clone, Copy)]
pub(super) struct Hold<'s, 'a> {
    pub step: &'s Step<'a>,
    pub workload: &'s Workload,
}

impl<'s, 'a> Hold<'s, 'a> {
    pub fn of(step: &'s Step<'a>) -> Option<Self> {
        Some(Self { step, workload: step.workload? })
    }

    /// Reads the whole object before we first take hold of it.
    pub fn inspect(self) -> Asking<()> {
        if self.is_new() { self.step.cx.observed.inspection(self.workload).map(drop) } else { Ok(()) }
    }

    fn is_new(self) -> bool {
        !self.workload.has_reference_label && !self.step.state.cache.is_held()
    }

    /// Why it cannot be held.
    pub fn hindrance(self) -> Option<Hindrance> {
        if let UpdateStrategy::Unknown(strategy) = &self.workload.strategy {
            return Some(Hindrance::UnknownStrategy(strategy.clone()));
        }
        match self.step.cx.observed.inspection(self.workload).ok().filter(|_| self.is_new())?.hindrance.clone()? {
            Hindrance::HasPartition(_) if let Some(own) = self.templates_partition() => {
                (own > 0).then_some(Hindrance::HasPartition(own.into()))
            }
            hindrance => Some(hindrance),
        }
    }

    /// The partition of the template that it had in this chain, if the live one may be ours. What 0.2.0 wrote does not say.
    fn templates_partition(self) -> Option<i32> {
        let was_ours = self.step.state.decisions.pod_rollout.is_some() || self.workload.partition() == HOLD;
        self.workload.annotations.as_ref()?.own_partition.or(was_ours.then_some(0))
    }

    pub fn urgent(self) -> Option<Decision> {
        let Self { step, workload } = self;
        if workload.deleting || self.hindrance().is_some() {
            return None;
        }
        let purpose = match self.restart_due() {
            _ if !workload.is_written_by_others() => Purpose::TakeOver,
            _ if self.is_lifted() || self.is_overshot() => Purpose::PutBack,
            _ if !workload.has_reference_label => Purpose::Take,
            Some(time) if !step.cx.chain.spec.suspend => Purpose::Restart(time.clone()),
            _ if workload.is_open() && !step.was_given_target() => Purpose::HoldAgain,
            _ => return None,
        };
        Some(match self.contested() {
            Some((EditConflict { edits, rounds, .. }, until)) => {
                step.decision(Stall::KeepsLifting { edits: edits.clone(), rounds: *rounds, until })
            }
            None => self.decision(self.patch(purpose, HOLD)),
        })
    }

    pub fn due(self) -> Option<Decision> {
        let is_over = self.workload.is_open() && self.workload.has_reference_label && self.step.readiness.is_ok();
        let is_possible = self.hindrance().is_none() && self.contested().is_none();
        (is_over && is_possible).then(|| self.decision(self.patch(Purpose::HoldAgain, HOLD)))
    }

    /// Someone keeps lifting it, and until when we leave it so.
    pub fn contested(self) -> Option<(&'a EditConflict, Timestamp)> {
        self.step.cx.edit_conflict(&self.workload.id.name, self.step.target.digest).filter(|_| self.is_lifted())
    }

    pub fn patch(self, purpose: Purpose, partition: i32) -> Action {
        let patch =
            PartitionPatch::new(self.workload, self.step.cx.chain.name(), &self.step.spec.name, purpose, partition);
        Action::Patch(Box::new(patch))
    }

    fn is_lifted(self) -> bool {
        self.workload.is_open() && self.step.state.cache.is_held()
    }

    fn is_overshot(self) -> bool {
        let overshoot = self.step.pods.as_ref().and_then(|pods| strategy::of(self.workload).overshoot(pods));
        overshoot == Some(Overshoot::HoldNow) && self.step.state.decisions.replaces_pods()
    }

    fn restart_due(self) -> Option<&'a String> {
        let known = self.step.state.cache.reference.as_ref()?;
        let done = [self.workload.restarted_at.as_deref(), known.earlier_restart.as_deref()];
        self.step.cx.chain.spec.restart_at.as_ref().filter(|wanted| !done.contains(&Some(wanted.as_str())))
    }

    fn decision(self, action: Action) -> Decision {
        Decision::new(None, Wait::Holding(self.workload.id.name.clone())).doing(action)
    }
}
