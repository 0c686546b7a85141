//! What a step's ledger takes note of.

use super::{child::Child, readiness, stamp::Stamp};
use crate::resource::{Ledger, Outage, Stopwatch};

/// More than any StatefulSet has pods on at once.
const GOOD_REVISIONS_KEPT: usize = 10;

impl Ledger {
    /// Starts from a StatefulSet whose past we do not know: it was adopted, or our status was lost.
    pub(super) fn inherit(&mut self, child: &Child) {
        self.checked = None;
        self.done_with = None;
        self.note_good(&child.status.current_revision);
        if readiness::by_counters(child).is_ok() {
            self.note_proven(child);
        }
    }

    /// A write of ours has landed: a new flight begins.
    pub(super) fn note_write(&mut self, child: &Child, stamp: &Stamp) {
        self.uid = Some(child.id.uid.clone());
        self.writes = stamp.writes;
        self.written = Some(stamp.template);
        self.in_flight = true;
        self.restart_deadline(None);
    }

    pub(super) fn note_ready(&mut self, child: &Child) {
        self.in_flight = false;
        self.outage = None;
        self.first_ordinal = child.first_ordinal;
    }

    pub(super) fn note_unready(&mut self, child: &Child, revision: i64) {
        if !self.in_flight && self.outage.is_none() {
            self.outage = self.written.map(|template| Outage { template, revision });
        }
        // With more pods than the soak began with, the unready one may be new: `gates` looks once all are ready.
        if child.status.ready_replicas < child.replicas {
            self.gates.soak.take_if(|soak| soak.replicas >= child.replicas);
        }
    }

    pub(super) fn note_done(&mut self, stamp: &Stamp) {
        self.done_with = Some(stamp.template);
        self.in_flight = false;
        self.outage = None;
        self.gates.soak = None;
        self.restart_deadline(None);
    }

    /// A revision has completed, perhaps by skipping this step. The step then owes its gates to go back to its old
    /// template, and if it is still unready, that is no fault of the next revision.
    pub(super) fn note_completed(&mut self, revision: i64) {
        self.done_with.take_if(|done| self.written != Some(*done));
        if self.in_flight {
            self.outage = self.written.map(|template| Outage { template, revision });
        }
    }

    /// Only a new high restarts the clock, so a flapping pod adds up to the deadline.
    pub(super) fn note_progress(&mut self, child: &Child) {
        let score = Some(readiness::progress_score(child));
        if child.is_observed() && score > self.best_score {
            self.restart_deadline(score);
        }
    }

    pub(super) fn restart_deadline(&mut self, score: Option<i64>) {
        self.best_score = score;
        self.renew_deadline();
    }

    /// A whole deadline again, to beat the same score.
    pub(super) fn renew_deadline(&mut self) {
        self.idle = Stopwatch::default();
    }

    /// With no pods, or a partition over all of them, a step is done with a revision that has never run.
    pub(super) fn note_proven(&mut self, child: &Child) {
        if child.status.updated_replicas > 0 {
            self.note_good(&child.status.update_revision);
        }
    }

    fn note_good(&mut self, revision: &String) {
        if !revision.is_empty() && self.good_revisions.last() != Some(revision) {
            self.good_revisions.retain(|known| known != revision);
            self.good_revisions.push(revision.clone());
            self.good_revisions.drain(..self.good_revisions.len().saturating_sub(GOOD_REVISIONS_KEPT));
        }
    }
}
