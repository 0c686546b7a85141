//! Noting in a step's state what has become of its workload.

use crate::{
    planner::objects::{Annotations, Workload, readiness},
    resource::{Digest, Outage, Progress, StepState, Trust},
};

pub(crate) struct Record<'s> {
    state: &'s mut StepState,
    workload: &'s Workload,
}

impl<'s> Record<'s> {
    pub fn new(state: &'s mut StepState, workload: &'s Workload) -> Self {
        Self { state, workload }
    }

    /// Starts from a workload whose past we do not know: it was adopted, or our status was lost.
    ///
    /// `has_run` says that its current revision can be taken to have worked.
    pub(super) fn inherit(&mut self, revision: i64, has_run: bool) {
        let (cache, status) = (&mut self.state.cache, &self.workload.status);
        cache.checked = None;
        cache.done_with = None;
        cache.counters = Trust::Lost;
        if has_run {
            cache.good_revisions.add(&status.current_revision);
        }
        // Under a partition of ours it is ready between any two pods.
        if readiness::by_counters(self.workload).is_ok() && !self.workload.is_held() {
            self.note_good_revision();
        } else if self.workload.is_down() {
            cache.outage = Some(Outage { template: None, revision });
        }
    }

    pub(super) fn note_resize(&mut self, from: i32) {
        let cache = &mut self.state.cache;
        if self.workload.replicas > from && !cache.in_flight {
            cache.grown_from.get_or_insert(from);
        } else if self.workload.replicas < from {
            // A smaller StatefulSet may never reach the old score.
            cache.progress = Progress::default();
            cache.counters = Trust::Lost;
        }
    }

    /// Whether these annotations of the workload are from a write that has not been noted.
    pub fn is_new_write(&self, annotations: &Annotations) -> bool {
        let cache = &self.state.cache;
        cache.uid.as_ref() != Some(&self.workload.id.uid) || cache.writes != annotations.writes
    }

    /// A write of ours has landed, so the step is in flight.
    pub(super) fn note_write(&mut self, annotations: &Annotations) {
        let StepState { decisions, cache } = self.state;
        // Pods that were added a moment ago and are still starting must not excuse this template.
        if cache.is_only_growing(self.workload.status.ready_replicas) {
            cache.outage.take_if(|outage| outage.revision == annotations.revision);
        }
        cache.grown_from = None;
        cache.uid = Some(self.workload.id.uid.clone());
        cache.writes = annotations.writes;
        cache.written = Some(annotations.template);
        cache.in_flight = true;
        cache.is_restored = false;
        cache.progress = Progress::default();
        if cache.addition.take().is_some() {
            cache.done_with = None;
            // Our template is the same, but this is no way back to what the step was done with.
            decisions.before_hook.iter_mut().for_each(|before| before.from = None);
        }
        if let Some(rollout) = &mut decisions.pod_rollout {
            rollout.is_contiguous = false;
        }
    }

    /// It has none of our annotations: we have yet to write to it, or someone has removed them.
    pub(super) fn note_unwritten(&mut self) {
        let (cache, uid) = (&mut self.state.cache, &self.workload.id.uid);
        if cache.uid.as_ref() != Some(uid) {
            cache.uid = Some(uid.clone());
            cache.writes = 0;
        }
        cache.written = None;
        cache.in_flight = false;
    }

    pub(super) fn note_progress(&mut self) {
        let StepState { decisions, cache } = self.state;
        if self.workload.is_observed() {
            cache.progress.note_score(readiness::progress_score(self.workload));
        }
        decisions.gates.note_size(self.workload.replicas);
        // They may move back before it is ready.
        if cache.counters != Trust::From(self.workload.first_ordinal) {
            cache.counters = Trust::Lost;
        }
    }

    pub(super) fn note_ready(&mut self) {
        let cache = &mut self.state.cache;
        cache.in_flight = false;
        cache.outage = None;
        cache.grown_from = None;
        cache.counters = Trust::From(self.workload.first_ordinal);
    }

    pub(super) fn note_unready(&mut self, revision: i64) {
        let StepState { decisions, cache } = self.state;
        if !cache.in_flight {
            cache.outage.get_or_insert(Outage { template: cache.written, revision });
        }
        // With more pods than the soak began with, the unready one may be new: the soak looks once all are ready.
        if self.workload.is_down() && decisions.gates.scope.ordinal().is_none() {
            decisions.gates.soak.take_if(|soak| soak.replicas >= self.workload.replicas);
        }
    }

    pub(super) fn note_done(&mut self, template: Digest) {
        self.end_flight(template);
        self.note_good_revision();
    }

    /// A later step was written in its turn, so this one was done, whatever has become of its pods since.
    pub fn infer_done(&mut self, annotations: &Annotations) {
        let StepState { decisions, cache } = &*self.state;
        if decisions.gates.skipped || !cache.in_flight && cache.writes == annotations.writes {
            return;
        }
        // After a hand edit, its revision is not the one that was ready.
        let is_unedited = cache.checked.is_some_and(|checked| checked.fields == self.workload.fields.digest);
        self.note_write(annotations);
        self.end_flight(annotations.template);
        if is_unedited {
            self.note_good_revision();
        }
    }

    fn end_flight(&mut self, template: Digest) {
        let StepState { decisions, cache } = self.state;
        cache.done_with = Some(template);
        cache.in_flight = false;
        cache.outage = None;
        cache.progress = Progress::default();
        decisions.gates.soak = None;
    }

    /// With no pods, or a partition over all of them, a step is done with a revision that has never run.
    pub(super) fn note_good_revision(&mut self) {
        if self.workload.status.updated_replicas > 0 {
            self.state.cache.good_revisions.add(&self.workload.status.update_revision);
        }
    }
}
