//! The driver for a StatefulSet that someone else writes: we hold its pods back by the partition, and lower that in its turn.
//!
//! Its target is whatever pod template it has. Our write for a target is the stamp that begins its turn.

use std::{borrow::Cow, sync::Arc};

use super::{
    driver::Order,
    state::{Side, Step},
};
use crate::planner::{
    objects::{HOLD, Hindrance, Pod, Pods, UpdateStrategy, Workload, strategy},
    protocol::{Action, Asking, Decision, EditConflict, Stall, Wait},
    render::{Hold, Purpose, Target},
};

impl<'a> Step<'a> {
    /// Reads the whole object when it is new to us or its template has changed, and never at rest.
    pub(super) fn inspect(&mut self, workload: &Workload) -> Asking<()> {
        if workload.chain.is_none() && !self.state.cache.is_held() {
            self.hindrance = self.cx.observed.inspection(workload)?.hindrance.clone();
        }
        if let Some(known) = self.state.cache.reference.as_mut().filter(|_| !workload.status.update_revision.is_empty())
        {
            known.revision.clone_from(&workload.status.update_revision);
        }
        if let UpdateStrategy::Unknown(strategy) = &workload.strategy {
            self.hindrance = Some(Hindrance::UnknownStrategy(strategy.clone()));
        }
        Ok(())
    }

    pub(super) fn note_hold(&mut self, workload: &Workload) {
        if let Some(known) = &mut self.state.cache.reference {
            known.is_held = workload.hold().is_some()
                && (known.is_held || workload.partition() == HOLD && workload.chain.is_some());
        }
    }

    /// Its turn may have to come again: the owner has gone back to the template of its last, or it was skipped at a stop.
    pub(super) fn find_held_pods(&mut self, workload: &'a Arc<Workload>) -> Asking<()> {
        let is_doubtful = workload.partition() > 0 && workload.is_observed() && workload.may_have_outdated_pods();
        if is_doubtful && self.was_given_target() && !self.goes_pod_by_pod() {
            let pods = Cow::Borrowed(self.cx.observed.pods(workload)?);
            self.has_held_pods = Pods::new(workload.clone(), pods, 0, None).has_pods_left();
        }
        Ok(())
    }

    /// Whether a pod is on the template that last had its turn. Its owner may have written another since.
    pub(super) fn is_on_written_template(&self, workload: &Workload, pod: &Pod) -> bool {
        pod.revision == workload.status.update_revision
            || self.spec.is_referenced()
                && self.state.cache.written == Some(Target::referenced(String::new(), &pod.revision).digest)
    }

    /// Whether pods are kept from the owner's template, for its turn or for a gate.
    pub fn is_held_back(&self) -> bool {
        let is_behind = self.workload.is_some_and(|workload| workload.may_have_outdated_pods());
        self.spec.is_referenced() && is_behind && (!self.carries_target() || self.is_between_pods())
    }

    /// Begins its turn.
    pub(super) fn open(&self, order: Order) -> Decision {
        // A copy that the controller has not seen may have a newer template than its status names.
        let Some(workload) = self.workload.filter(|workload| workload.is_observed()) else {
            return self.await_pods();
        };
        let gated =
            self.gates_owed(Side::Exit).next().is_some() || self.goes_pod_by_pod() && !self.was_done_with_target();
        let hold = self.hold(workload, Purpose::Start(self.annotations(self.target.digest, gated, order)));
        let hold = if workload.may_have_outdated_pods() && !self.goes_pod_by_pod() { hold.at(0) } else { hold };
        self.decision(Wait::Holding(self.target.name.clone())).doing(Action::Hold(Box::new(hold)))
    }

    pub(super) fn move_hold(&self, partition: i32, pod: Option<&Pod>) -> Option<Action> {
        let purpose =
            if partition == HOLD { Purpose::PutBack } else { Purpose::LetGo(pod.map(|pod| pod.id.name.clone())) };
        Some(Action::Hold(Box::new(self.hold(self.workload?, purpose).at(partition))))
    }

    /// The hold that cannot wait for anything, since pods may be changing out of turn.
    pub fn urgent_hold(&self) -> Option<Decision> {
        let workload = self
            .workload
            .filter(|workload| self.spec.is_referenced() && !workload.deleting && self.hindrance.is_none())?;
        if !workload.is_written_by_others() {
            // It had a template in this chain, and its fields and owner reference would get in its new owner's way.
            return Some(
                Decision::new(None, Wait::Holding(workload.id.name.clone()))
                    .doing(Action::Release(workload.id.clone())),
            );
        }
        let is_overshot = self.state.decisions.replaces_pods()
            && self
                .pods
                .as_ref()
                .is_some_and(|pods| strategy::of(&pods.workload).overshoot(pods) == Some(strategy::Overshoot::HoldNow));
        let is_open = workload.is_open();
        let purpose = match self.restart_due() {
            _ if is_open && self.state.cache.is_held() || is_overshot => Purpose::PutBack,
            _ if workload.chain.is_none() => Purpose::Take,
            Some(time) if !self.cx.chain.spec.suspend => Purpose::Restart(time.clone()),
            _ if is_open && !self.was_given_target() => Purpose::HoldAgain,
            _ => return None,
        };
        if let Some((EditConflict { edits, rounds, .. }, until)) = self.backoff() {
            return Some(self.decision(Stall::KeepsLifting { edits: edits.clone(), rounds: *rounds, until }));
        }
        Some(self.holding(workload, purpose))
    }

    /// The hold after its turn, which comes behind the hand-off.
    pub fn due_hold(&self) -> Option<Decision> {
        let workload = self
            .workload
            .filter(|workload| self.spec.is_referenced() && workload.hold().is_some() && workload.chain.is_some())?;
        (workload.partition() != HOLD && self.readiness.is_ok() && self.hindrance.is_none() && self.backoff().is_none())
            .then(|| self.holding(workload, Purpose::HoldAgain))
    }

    fn restart_due(&self) -> Option<&'a String> {
        let known = self.state.cache.reference.as_ref()?;
        let done = [self.workload?.restarted_at.as_deref(), known.earlier_restart.as_deref()];
        self.cx.chain.spec.restart_at.as_ref().filter(|wanted| !done.contains(&Some(wanted.as_str())))
    }

    fn holding(&self, workload: &Workload, purpose: Purpose) -> Decision {
        Decision::new(None, Wait::Holding(workload.id.name.clone()))
            .doing(Action::Hold(Box::new(self.hold(workload, purpose))))
    }

    fn hold(&self, workload: &Workload, purpose: Purpose) -> Hold {
        Hold::new(workload, self.cx.chain.name(), &self.spec.name, purpose)
    }
}
