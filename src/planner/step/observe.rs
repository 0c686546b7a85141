//! Looking at a step's StatefulSet, and noting what has happened to it.

use std::sync::Arc;

use super::{
    context::Context,
    memory::Memory,
    state::{Role, Side, Step},
};
use crate::{
    planner::{
        objects::{
            Ownership, Workload,
            readiness::{self, Unready},
        },
        protocol::Asking,
        render::{Target, check_name},
    },
    resource::{Checked, StepSpec},
};

impl<'a> Step<'a> {
    /// `is_new` says that nothing is stored of the step, though its StatefulSet may have a past.
    pub fn observe(
        cx: Context<'a>,
        index: usize,
        spec: &'a StepSpec,
        target: (Target, Role),
        memory: Memory,
        is_new: bool,
    ) -> Asking<Self> {
        let mut step = Self::unobserved(cx, index, spec, target, memory);
        step.memory.note_driver(spec.is_referenced(), cx.chain.spec.restart_at.as_ref());
        step.find_workload(is_new)?;
        match step.workload {
            Some(workload) if spec.is_referenced() => {
                step.inspect(workload)?;
                step.find_held_pods(workload)?;
            }
            _ => step.note_verdict(),
        }
        step.note_volumes(step.workload.map(AsRef::as_ref))?;
        step.find_excess_request()?;
        step.confirm_before()?;
        step.notice_late_after();
        if let Some(workload) = step.workload {
            step.judge(workload)?;
        }
        Ok(step)
    }

    fn find_workload(&mut self, is_new: bool) -> Asking<()> {
        let Context { chain, observed, now, .. } = self.cx;
        let name = &self.target.name;
        let Some(workload) = observed.workloads.get(name) else {
            // The informer sees only what has our label, so "not cached" is not "absent".
            let may_exist = self.memory.uid.is_some() || self.memory.checked.is_none();
            if may_exist && check_name(name).is_ok() {
                observed.confirm_workload(name)?;
            }
            if self.memory.uid.is_some() || is_new && self.cx.revision > 1 {
                // It may find the pods of an earlier StatefulSet.
                self.memory.doubt_counters();
            }
            self.memory.note_missing();
            return Ok(());
        };
        let annotations = match workload.ownership_by(chain) {
            Ownership::Ours => workload.annotations.as_ref(),
            Ownership::Nobody
                if chain.spec.adopt || self.spec.is_referenced() || self.memory.has_written_to(workload) =>
            {
                None
            }
            claim => {
                self.memory.note_foreign();
                self.obstacle = Some(claim);
                return Ok(());
            }
        };
        if is_new || annotations.is_none() && self.memory.uid.as_ref() != Some(&workload.id.uid) {
            // Its stamp can vouch for its gates, but only its pods can show that it is done.
            let has_passed =
                annotations.is_some_and(|annotations| annotations.template == self.target.digest && !annotations.gated);
            self.memory.inherit(workload, self.cx.revision, self.gates(Side::Exit).filter(|_| has_passed));
            // Its last stop may come after its last pod, and then only the stamp tells of it.
            if annotations.is_some_and(|annotations| annotations.gated)
                && workload.generation > 1
                && !self.spec.canary.is_empty()
            {
                self.memory.assume_replacing(workload);
            }
        }
        self.memory.note_workload(workload, annotations, now);
        self.workload = Some(workload);
        Ok(())
    }

    fn note_verdict(&mut self) {
        let template = self.target.digest;
        if let Some(verdict) = self.cx.observed.verdict(&self.target.name, template) {
            let revision = self.checked().map_or(self.cx.revision, |checked| checked.revision);
            self.memory.note_checked(verdict.as_ref().ok().map(|fields| Checked {
                template,
                revision,
                fields: *fields,
            }));
        }
    }

    /// A hold is no part of a reference's template. Its pods count as updated by the partition only while its turn is to come.
    fn readiness_of(&self, workload: &Arc<Workload>) -> Asking<Result<(), Unready>> {
        let pods = || self.cx.observed.pods(workload);
        match (self.spec.is_referenced(), self.carries_target()) {
            (true, true) => readiness::judge(&workload.under(0), self.memory.first_ordinal, pods),
            (true, false) if !self.needs_pods(workload) => Ok(readiness::by_counters(workload)),
            _ => readiness::judge(workload, self.memory.first_ordinal, pods),
        }
    }

    /// Whether its counters can add up with the wrong pods.
    pub(super) fn needs_pods(&self, workload: &Workload) -> bool {
        let has_moved = workload.first_ordinal != self.memory.first_ordinal;
        if self.spec.is_referenced() { has_moved } else { readiness::needs_pods(workload, self.memory.first_ordinal) }
    }

    fn judge(&mut self, workload: &'a Arc<Workload>) -> Asking<()> {
        self.memory.note_progress(workload);
        self.readiness = if self.has_no_pod_to_judge(workload) {
            Err(Unready::NoPods { skip: self.skip_command() })
        } else if let Some(unready) = self.observe_pod_rollout(workload)? {
            Err(unready)
        } else {
            self.readiness_of(workload)?
        };
        if self.memory.pace.is_none() {
            self.memory.note_hold(workload);
        }
        self.find_abandoned_pods(workload)?;
        if self.readiness.is_ok() {
            self.memory.note_ready(workload);
            self.finish_unless_gated();
            return Ok(());
        }
        self.memory.note_unready(workload, self.cx.revision);
        self.diagnose(workload)
    }
}
