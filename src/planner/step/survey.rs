//! Looking at a step's StatefulSet, and noting what has happened to it.

use std::sync::Arc;

use super::{Role, StepState};
use crate::{
    planner::{
        action::Asking,
        catch_up,
        child::{Child, Claim},
        context::Context,
        gates::{self, Side},
        lint::check_name,
        readiness::{self, Unready},
        rollback,
        target::Target,
    },
    resource::{Checked, Ledger, RolloutChainStatus, Step, StepStatus},
};

impl<'a> StepState<'a> {
    /// Surveys every step, taking the stored records out of `status`.
    pub fn survey_all(cx: Context<'a>, targets: Vec<Target>, status: &mut RolloutChainStatus) -> Asking<Vec<Self>> {
        let targets = rollback::targets(cx, targets, status)?;
        let mut stored = std::mem::take(&mut status.steps);
        let mut steps = Vec::with_capacity(targets.len());
        for (index, (spec, (target, role))) in cx.chain.spec.steps.iter().zip(targets).enumerate() {
            let found = stored.iter().position(|record| record.stateful_set == target.name);
            let mut record = found.map(|at| stored.swap_remove(at)).unwrap_or_default();
            (record.name, record.stateful_set) = (spec.name.clone(), target.name.clone());
            catch_up::overrides(cx.chain, cx.revision, &mut record, spec.approval.is_some());
            let mut step = Self::new(cx, index, spec, target, role, record);
            step.find_child(found.is_none())?;
            step.note_verdict();
            if let Some(child) = step.child {
                step.judge(child)?;
            }
            steps.push(step);
        }
        Ok(steps)
    }

    fn new(cx: Context<'a>, index: usize, spec: &'a Step, target: Target, role: Role, record: StepStatus) -> Self {
        Self {
            cx,
            index,
            spec,
            target,
            role,
            child: None,
            obstacle: None,
            readiness: Err(Unready::Missing),
            stuck_pod: None,
            closed_gate: None,
            in_turn: false,
            record,
        }
    }

    fn find_child(&mut self, is_new_step: bool) -> Asking<()> {
        let Context { chain, observed, now, .. } = self.cx;
        let name = &self.target.name;
        let ledger = &mut self.record.ledger;
        let Some(child) = observed.children.get(name) else {
            // The informer sees only what has our label, so "not cached" is not "absent".
            let may_exist = ledger.uid.is_some() || ledger.checked.is_none();
            if may_exist && check_name(name).is_ok() {
                observed.confirm_child(name)?;
            }
            (ledger.uid, ledger.in_flight) = (None, false);
            return Ok(());
        };
        let claim = child.claim(chain);
        let is_another = ledger.uid.as_ref() != Some(&child.id.uid);
        // `kubectl replace` takes all our marks off, and it is still the StatefulSet that we wrote.
        let is_known = !is_another && ledger.writes > 0;
        if claim != Claim::Ours && !(claim == Claim::Nobody && (chain.spec.adopt || is_known)) {
            *ledger = Ledger { gates: std::mem::take(&mut ledger.gates), ..Ledger::default() };
            self.obstacle = Some(claim);
            return Ok(());
        }

        self.child = Some(child);
        if self.record.replicas.replace(child.replicas) > Some(child.replicas) {
            // A smaller StatefulSet may never reach the old score.
            ledger.restart_deadline(None);
        }
        let stamp = child.stamp.as_ref().filter(|_| claim == Claim::Ours);
        ledger.adopted = stamp.map_or(!is_known || ledger.adopted, |stamp| stamp.adopted);
        if is_new_step || is_another && stamp.is_none() {
            ledger.inherit(child);
            // Its stamp can vouch for its gates, but only its pods can show that it is done.
            if stamp.is_some_and(|stamp| stamp.template == self.target.digest && !stamp.gated) {
                ledger.gates.passed.extend(gates::of(self.spec, Side::Exit));
            }
        }
        match stamp {
            Some(stamp) if is_another || ledger.writes != stamp.writes => {
                ledger.note_write(child, stamp);
                (self.record.started_at, self.record.finished_at) = (Some(now), None);
            }
            Some(_) => {}
            None => {
                ledger.uid = Some(child.id.uid.clone());
                ledger.writes = if is_known { ledger.writes } else { 0 };
                ledger.written = None;
                ledger.in_flight = false;
            }
        }
        Ok(())
    }

    fn note_verdict(&mut self) {
        if let Some(verdict) = self.cx.observed.verdict(&self.target.name, self.target.digest) {
            let revision = self.checked().map_or(self.cx.revision, |checked| checked.revision);
            self.record.ledger.checked =
                verdict.as_ref().ok().map(|fields| Checked { template: self.target.digest, revision, fields: *fields });
        }
    }

    fn judge(&mut self, child: &Arc<Child>) -> Asking<()> {
        self.readiness = readiness::by_counters(child);
        if self.is_ready() && readiness::needs_pods(child, self.record.ledger.first_ordinal) {
            self.readiness = readiness::by_pods(child, self.cx.observed.pods(child)?);
        }
        let ledger = &mut self.record.ledger;
        ledger.note_progress(child);
        if let Some(soak) = &mut ledger.gates.soak {
            soak.replicas = soak.replicas.min(child.replicas);
        }
        if self.readiness.is_ok() {
            ledger.note_ready(child);
            self.settle();
            return Ok(());
        }
        ledger.note_unready(child, self.cx.revision);
        if self.is_slow() && !self.is_skipped() && child.is_observed() && !child.deleting {
            self.diagnose(child)?;
        }
        Ok(())
    }

    /// Notes that a ready step is done with what it carries, unless that has gates to pass.
    pub fn settle(&mut self) {
        let Some(child) = self.child else { return };
        let Some(stamp) = child.stamp.as_ref().filter(|stamp| self.record.ledger.written == Some(stamp.template))
        else {
            return;
        };
        let is_done = if self.was_given_target() && self.takes_part() {
            self.carries_target() && self.gates_owed(Side::Exit).next().is_none()
        } else {
            !stamp.gated
        };
        if is_done {
            self.record.ledger.note_done(stamp);
            self.record.ledger.note_proven(child);
        }
    }
}
