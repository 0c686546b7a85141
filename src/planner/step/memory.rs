//! What we remember of a step. It is stored in the status, and changes only through the transitions in this
//! module.

mod gates;
mod pace;
mod reference;

use std::ops::Deref;

use jiff::Timestamp;

use crate::{
    planner::objects::{Annotations, Workload, readiness},
    resource::{
        Baseline, Checked, Digest, Gate, GateLedger, Ledger, Outage, Partition, Scope, Sizes, StepStatus, Volumes,
    },
};

/// More than any StatefulSet has pods on at once.
const GOOD_REVISIONS_KEPT: usize = 10;

/// In place of a first ordinal: none has this number, so pods are listed until the step is next ready.
const MOVED: i32 = -1;

/// Reads as its [`Ledger`].
#[derive(Default)]
pub(crate) struct Memory(StepStatus);

impl Deref for Memory {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        &self.0.ledger
    }
}

impl From<StepStatus> for Memory {
    fn from(stored: StepStatus) -> Self {
        Self(stored)
    }
}

/// Which of a step's clocks run.
#[derive(Clone, Copy)]
pub(super) struct Running {
    pub pods: bool,
    pub gate: bool,
    pub soak: bool,
}

// The chain's revisions, and what its user says.
impl Memory {
    /// The step's status: its ledger as it is now, and the rest as it was last reported.
    pub fn status(&self) -> &StepStatus {
        &self.0
    }

    pub fn named(self, step: String, stateful_set: String) -> Self {
        Self(StepStatus { name: step, stateful_set, ..self.0 })
    }

    /// `completed` is the revision before, if it completed, and what pods below a partition run on it.
    pub fn begin_revision(&mut self, completed: Option<(i64, Option<Baseline>)>) {
        self.raise_partition();
        self.leave_failed_passage();
        self.put_off_prepared_pods();
        self.restart_soaks();
        let ledger = &mut self.0.ledger;
        ledger.gates = GateLedger::default();
        // It may have completed by skipping this step. Then going back to the old template needs its gates again, and
        // pods that are still unready are no fault of the new revision.
        if let Some((revision, baseline)) = completed {
            (ledger.baseline, ledger.unfinished) = (baseline.map(Box::new), None);
            ledger.done_with.take_if(|done| ledger.written != Some(*done));
            if ledger.in_flight {
                ledger.outage = Some(Outage { template: ledger.written, revision });
            }
        }
    }

    pub fn retry(&mut self, was_rolled_back: bool) {
        self.raise_partition();
        self.restart_soaks();
        let gates = &mut self.0.ledger.gates;
        let (mut passed, approved_stops) =
            (std::mem::take(&mut gates.passed), std::mem::take(&mut gates.approved_stops));
        // Checks hold throughout a soak, so the two start again together. After a rollback only an approval stands.
        passed.retain(|gate| *gate == Gate::Approval || !was_rolled_back && *gate != Gate::Soak);
        *gates = GateLedger { skipped: gates.skipped, passed, approved_stops, ..GateLedger::default() };
        self.renew_deadline();
    }

    /// The retry is for another step, so a hook that has begun keeps its Job and does not run twice.
    pub fn sit_out_retry(&mut self, earlier_retries: i32) {
        let gates = &mut self.0.ledger.gates;
        gates.retries = gates.retries.or(gates.job.as_ref().map(|_| earlier_retries));
    }

    /// Runs a hook of the way back again, and changes nothing else.
    pub fn retry_going_back(&mut self) {
        let ledger = &mut self.0.ledger;
        let is_abort = ledger.gates.scope == Scope::Step;
        ledger.gates.failure.take_if(|failure| !is_abort || failure.gate == Gate::Abort);
        if let Some(before) = ledger.unfinished.as_mut().filter(|_| is_abort) {
            before.retries = before.retries.saturating_add(1);
        }
    }

    /// `skip` is the annotation as it is now. What it says was meant for the way forward.
    pub fn begin_rollback(&mut self, skip: Option<&str>) {
        self.leave_failed_passage();
        self.enter(Scope::Step);
        let gates = &mut self.0.ledger.gates;
        gates.spent_skip = gates.skipped.then(|| skip.unwrap_or_default().into());
    }

    pub fn skip(&mut self, is_rolling_back: bool) {
        let gates = &mut self.0.ledger.gates;
        (gates.skipped, gates.skipped_back) = (true, is_rolling_back);
    }

    pub fn approve(&mut self) {
        if !self.gates.passed.contains(&Gate::Approval) {
            self.0.ledger.gates.passed.push(Gate::Approval);
            self.0.started_at = None;
        }
    }

    /// A later step was written in its turn, so this one was done, whatever has become of its pods since.
    pub fn infer_done(&mut self, workload: &Workload, annotations: &Annotations) {
        if !self.gates.skipped && (self.in_flight || self.writes != annotations.writes) {
            self.note_write(workload, annotations);
            self.finish(annotations);
            // After a hand edit, its revision is not the one that was ready.
            if self.checked.is_some_and(|checked| checked.fields == workload.fields.digest) {
                self.note_proven(workload);
            }
        }
    }

    pub fn note_checked(&mut self, checked: Option<Checked>) {
        self.0.ledger.checked = checked;
    }

    pub fn note_checked_growth(&mut self, template: Option<Digest>) {
        self.0.ledger.volumes.iter_mut().for_each(|volumes| volumes.checked = template);
    }

    pub fn note_checked_hooks(&mut self, hooks: Vec<Digest>) {
        self.0.ledger.checked_hooks = hooks;
    }
}

// The StatefulSet and its pods.
impl Memory {
    pub(super) fn note_missing(&mut self) {
        (self.0.ledger.uid, self.0.ledger.in_flight) = (None, false);
    }

    /// Its size or ordinals may just have changed, and then its counters can add up with the wrong pods.
    pub(super) fn doubt_counters(&mut self) {
        self.0.ledger.first_ordinal = MOVED;
    }

    /// Another's StatefulSet has the name, so nothing that we knew of ours holds.
    pub(super) fn note_foreign(&mut self) {
        self.0.ledger = Ledger { gates: std::mem::take(&mut self.0.ledger.gates), ..Ledger::default() };
    }

    /// Whether we have written to this very StatefulSet, even if `kubectl replace` has taken all our metadata off it.
    pub(super) fn has_written_to(&self, workload: &Workload) -> bool {
        self.uid.as_ref() == Some(&workload.id.uid) && self.writes > 0
    }

    /// `stamp` is the StatefulSet's, if that is the chain's already.
    pub(super) fn note_workload(&mut self, workload: &Workload, annotations: Option<&Annotations>, now: Timestamp) {
        let (is_known, is_another) = (self.has_written_to(workload), self.uid.as_ref() != Some(&workload.id.uid));
        let former_size = self.0.replicas.replace(workload.replicas);
        if former_size < Some(workload.replicas) && !self.in_flight {
            self.0.ledger.grown_from = self.grown_from.or(former_size);
        }
        if former_size > Some(workload.replicas) {
            // A smaller StatefulSet may never reach the old score.
            self.restart_deadline();
            self.doubt_counters();
        }
        if is_another {
            self.forget_hold();
        }
        let ledger = &mut self.0.ledger;
        ledger.adopted = ledger.reference.is_some()
            || annotations.map_or(!is_known || ledger.adopted, |annotations| annotations.adopted);
        match annotations {
            Some(annotations) if is_another || ledger.writes != annotations.writes => {
                self.note_write(workload, annotations);
                (self.0.started_at, self.0.finished_at) = (Some(now), None);
            }
            Some(_) => {}
            None => {
                ledger.uid = Some(workload.id.uid.clone());
                ledger.writes = if is_known { ledger.writes } else { 0 };
                (ledger.written, ledger.in_flight) = (None, false);
            }
        }
    }

    /// Starts from a StatefulSet whose past we do not know: it was adopted, or our status was lost.
    pub(super) fn inherit(&mut self, workload: &Workload, revision: i64, vouched_for: impl Iterator<Item = Gate>) {
        (self.0.ledger.checked, self.0.ledger.done_with) = (None, None);
        self.0.ledger.gates.passed.extend(vouched_for);
        self.doubt_counters();
        // Created anew around old pods, it calls its new template current before any pod has run that.
        let is_untried =
            !self.good_revisions.is_empty() && workload.status.current_revision == workload.status.update_revision;
        // A reference is often as new as its chain, and its first template may never have worked.
        if !is_untried && (self.reference.is_none() || workload.status.ready_replicas > 0) {
            self.note_good(&workload.status.current_revision);
        }
        if readiness::by_counters(workload).is_ok() {
            self.note_proven(workload);
        } else if workload.is_down() {
            self.0.ledger.outage = Some(Outage { template: None, revision });
        }
    }

    pub(super) fn note_volumes(&mut self, live: Option<(&Workload, Sizes)>) {
        self.0.ledger.volumes =
            live.map(|(workload, sizes)| Box::new(Volumes { uid: workload.id.uid.clone(), sizes, checked: None }));
    }

    /// Only a new high restarts the clock, so a flapping pod adds up to the deadline.
    pub(super) fn note_progress(&mut self, workload: &Workload) {
        let score = Some(readiness::progress_score(workload));
        if workload.is_observed() && score > self.best_score {
            self.0.ledger.best_score = score;
            self.renew_deadline();
        }
        let ledger = &mut self.0.ledger;
        // A soak starts again when the last of its pods goes, and when the first comes.
        ledger.gates.soak.take_if(|soak| (soak.replicas == 0) != (workload.replicas == 0));
        if let Some(soak) = &mut ledger.gates.soak {
            soak.replicas = soak.replicas.min(workload.replicas);
        }
        // They may move back before it is ready, and then the counters add up with the wrong pods.
        if ledger.first_ordinal != workload.first_ordinal {
            ledger.first_ordinal = MOVED;
        }
    }

    /// The first score is only something to beat.
    pub(super) fn note_pod_progress(&mut self, score: i64) {
        if self.best_pods.is_some_and(|best| score > best) {
            self.renew_deadline();
        }
        self.0.ledger.best_pods = self.best_pods.max(Some(score));
    }

    /// A wait that the template grants is under way, from and until these times, or none is.
    pub(super) fn note_granted_wait(&mut self, wait: Option<(Timestamp, Timestamp)>, now: Timestamp) {
        if let Some((from, until)) = wait.or(self.idle.excused_until(now).map(|_| (now, now))) {
            self.0.ledger.idle.excuse(from, until, now);
        }
    }

    pub(super) fn lower_partition(&mut self, partition: i32) {
        self.0.ledger.partition = Some(Partition::Lowered(partition));
    }

    pub(super) fn raise_partition(&mut self) {
        self.0.ledger.partition = self.partition.and(Some(Partition::Raising));
    }

    /// We are about to set its partition, and have to give it the template's in the end, whatever the spec says by then.
    pub(super) fn take_partition(&mut self) {
        self.0.ledger.partition.get_or_insert(Partition::Raising);
    }

    pub(super) fn note_partition_raised(&mut self) {
        self.0.ledger.partition = None;
    }

    /// Whether it has as many ready pods as before it was given more.
    pub fn is_only_growing(&self, workload: &Workload) -> bool {
        self.grown_from.is_some_and(|size| size > 0 && workload.status.ready_replicas >= size)
    }

    pub(super) fn note_ready(&mut self, workload: &Workload) {
        let ledger = &mut self.0.ledger;
        (ledger.in_flight, ledger.outage, ledger.first_ordinal) = (false, None, workload.first_ordinal);
        ledger.grown_from = None;
    }

    pub(super) fn note_unready(&mut self, workload: &Workload, revision: i64) {
        let ledger = &mut self.0.ledger;
        if !ledger.in_flight && ledger.outage.is_none() {
            ledger.outage = Some(Outage { template: ledger.written, revision });
        }
        // With more pods than the soak began with, the unready one may be new: `gates` looks once all are ready.
        if workload.is_down() && ledger.gates.scope.ordinal().is_none() {
            ledger.gates.soak.take_if(|soak| soak.replicas >= workload.replicas);
        }
    }

    pub(super) fn note_done(&mut self, workload: &Workload, annotations: &Annotations) {
        self.finish(annotations);
        self.note_proven(workload);
    }

    /// A write of ours has landed, so the step is in flight.
    fn note_write(&mut self, workload: &Workload, annotations: &Annotations) {
        // Pods that were added a moment ago and are still starting must not excuse this template.
        let is_only_growing = self.is_only_growing(workload);
        let ledger = &mut self.0.ledger;
        ledger.outage.take_if(|outage| is_only_growing && outage.revision == annotations.revision);
        ledger.grown_from = None;
        (ledger.uid, ledger.writes) = (Some(workload.id.uid.clone()), annotations.writes);
        (ledger.written, ledger.in_flight) = (Some(annotations.template), true);
        ledger.pace.iter_mut().for_each(|pace| pace.is_contiguous = false);
        self.forget_hold();
        self.restart_deadline();
    }

    fn finish(&mut self, annotations: &Annotations) {
        let ledger = &mut self.0.ledger;
        (ledger.done_with, ledger.in_flight) = (Some(annotations.template), false);
        (ledger.outage, ledger.gates.soak) = (None, None);
        self.restart_deadline();
    }

    /// With no pods, or a partition over all of them, a step is done with a revision that has never run.
    fn note_proven(&mut self, workload: &Workload) {
        if workload.status.updated_replicas > 0 {
            self.note_good(&workload.status.update_revision);
        }
    }

    fn note_good(&mut self, revision: &String) {
        let good = &mut self.0.ledger.good_revisions;
        if !revision.is_empty() && good.last() != Some(revision) {
            good.retain(|known| known != revision);
            good.push(revision.clone());
            good.drain(..good.len().saturating_sub(GOOD_REVISIONS_KEPT));
        }
    }
}
