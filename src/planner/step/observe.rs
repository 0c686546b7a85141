//! Looking at a step's StatefulSet, and noting what has happened to it.

use std::sync::Arc;

use super::{
    context::Context,
    record::Record,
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
    resource::{Checked, Ordinals, PodRollout, Reference, StepSpec, StepStatus, Trust},
};

impl<'a> Step<'a> {
    /// `is_new` says that nothing is stored of the step, though its StatefulSet may have a past.
    pub fn observe(
        cx: Context<'a>,
        index: usize,
        spec: &'a StepSpec,
        target: (Target, Role),
        stored: StepStatus,
        is_new: bool,
    ) -> Asking<Self> {
        let mut step = Self::unobserved(cx, index, spec, target, stored);
        let first =
            || Box::new(Reference { earlier_restart: cx.chain.spec.restart_at.clone(), ..Reference::default() });
        step.state.cache.reference =
            spec.is_referenced().then(|| step.state.cache.reference.take().unwrap_or_else(first));
        if spec.is_referenced() {
            // These are about a template of ours.
            (step.state.decisions.partition, step.state.decisions.baseline, step.state.cache.checked) =
                (None, None, None);
        }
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
            let may_exist = self.state.cache.uid.is_some() || self.state.cache.checked.is_none();
            if may_exist && check_name(name).is_ok() {
                observed.confirm_workload(name)?;
            }
            if self.state.cache.uid.is_some() || is_new && self.cx.revision > 1 {
                // It may find the pods of an earlier StatefulSet.
                self.state.cache.counters = Trust::Lost;
            }
            self.state.decisions.is_deleted |= self.state.cache.uid.take().is_some();
            self.state.cache.in_flight = false;
            return Ok(());
        };
        let annotations = match workload.ownership_by(chain) {
            Ownership::Ours => workload.annotations.as_ref(),
            Ownership::Nobody
                if chain.spec.adopt
                    || self.spec.is_referenced()
                    || self.state.cache.has_written_to(&workload.id.uid) =>
            {
                None
            }
            claim => {
                self.state.forget_workload();
                self.obstacle = Some(claim);
                return Ok(());
            }
        };
        if is_new || annotations.is_none() && self.state.cache.uid.as_ref() != Some(&workload.id.uid) {
            // Its stamp can vouch for its gates, but only its pods can show that it is done.
            let has_passed =
                annotations.is_some_and(|annotations| annotations.template == self.target.digest && !annotations.gated);
            let passed = self.gates(Side::Exit).filter(|_| has_passed);
            self.state.decisions.gates.passed.extend(passed);
            let has_run = !self.spec.is_referenced() || workload.status.ready_replicas > 0;
            Record::new(&mut self.state, workload).inherit(self.cx.revision, has_run);
            // Its last stop may come after its last pod, and then only the stamp tells of it.
            if annotations.is_some_and(|annotations| annotations.gated)
                && workload.generation > 1
                && !self.spec.canary.is_empty()
            {
                let (to, updated) = (workload.status.update_revision.clone(), Some(Ordinals::default()));
                self.state.decisions.pod_rollout =
                    Some(Box::new(PodRollout { to, replaces_pods: true, updated, ..PodRollout::default() }));
            }
        }
        let cache = &mut self.state.cache;
        let was_there =
            annotations.map_or(cache.adopted || !cache.has_written_to(&workload.id.uid), |ours| ours.adopted);
        cache.adopted = was_there || self.spec.is_referenced();
        let mut record = Record::new(&mut self.state, workload);
        if let Some(size) = self.reported.replicas.replace(workload.replicas) {
            record.note_resize(size);
        }
        match annotations {
            Some(annotations) if record.is_new_write(annotations) => {
                record.note_write(annotations);
                self.reported.started_at = Some(now);
                self.reported.finished_at = None;
            }
            Some(_) => {}
            None => record.note_unwritten(),
        }
        self.state.decisions.is_deleted = false;
        self.workload = Some(workload);
        Ok(())
    }

    fn note_verdict(&mut self) {
        let template = self.target.digest;
        if let Some(verdict) = self.cx.observed.verdict(&self.target.name, template) {
            let revision = self.checked().map_or(self.cx.revision, |checked| checked.revision);
            self.state.cache.checked =
                verdict.as_ref().ok().map(|fields| Checked { template, revision, fields: *fields });
        }
    }

    /// A hold is no part of a reference's template. Its pods count as updated by the partition only while its turn is to come.
    fn readiness_of(&self, workload: &Arc<Workload>) -> Asking<Result<(), Unready>> {
        let pods = || self.cx.observed.pods(workload);
        match (self.spec.is_referenced(), self.carries_target()) {
            (true, true) => readiness::judge(&workload.under(0), self.state.cache.counters, pods),
            (true, false) if !self.needs_pods(workload) => Ok(readiness::by_counters(workload)),
            _ => readiness::judge(workload, self.state.cache.counters, pods),
        }
    }

    /// Whether its counters can add up with the wrong pods.
    pub(super) fn needs_pods(&self, workload: &Workload) -> bool {
        let has_moved = self.state.cache.counters != Trust::From(workload.first_ordinal);
        if self.spec.is_referenced() { has_moved } else { readiness::needs_pods(workload, self.state.cache.counters) }
    }

    fn judge(&mut self, workload: &'a Arc<Workload>) -> Asking<()> {
        Record::new(&mut self.state, workload).note_progress();
        self.readiness = if self.has_no_pod_to_judge(workload) {
            Err(Unready::NoPods { skip: self.skip_command() })
        } else if let Some(unready) = self.observe_pod_rollout(workload)? {
            Err(unready)
        } else {
            self.readiness_of(workload)?
        };
        if self.state.decisions.pod_rollout.is_none() {
            self.note_hold(workload);
        }
        self.find_abandoned_pods(workload)?;
        if self.readiness.is_ok() {
            Record::new(&mut self.state, workload).note_ready();
            self.finish_unless_gated();
            return Ok(());
        }
        Record::new(&mut self.state, workload).note_unready(self.cx.revision);
        self.diagnose(workload)
    }
}
