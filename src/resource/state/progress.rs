//! How long a step's pods have gone without progress.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::stopwatch::Stopwatch;
use crate::resource::is_default;

/// Only a new high restarts the clock, so a flapping pod adds up to the deadline.
#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    /// The highest score by its counters, since the step was last written or done.
    best_score: Option<i64>,
    /// The same by its pods, which are listed only where the counters may not tell.
    best_pods: Option<i64>,
    /// Time spent unready since the last of those highs.
    pub idle: Stopwatch,
}

impl Progress {
    pub(crate) fn note_score(&mut self, score: i64) {
        if self.best_score.is_none_or(|best| score > best) {
            self.best_score = Some(score);
            self.renew_deadline();
        }
    }

    /// The first score is only something to beat.
    pub(crate) fn note_pod_score(&mut self, score: i64) {
        if score > *self.best_pods.get_or_insert(score) {
            self.best_pods = Some(score);
            self.renew_deadline();
        }
    }

    /// A wait that the template grants is under way, from and until these times, or none is.
    pub(crate) fn note_granted_wait(&mut self, wait: Option<(Timestamp, Timestamp)>, now: Timestamp) {
        if let Some((from, until)) = wait.or(self.idle.excused_until(now).map(|_| (now, now))) {
            self.idle.excuse(from, until, now);
        }
    }

    /// A whole deadline again, to beat the same score.
    pub(crate) fn renew_deadline(&mut self) {
        self.idle = Stopwatch::default();
    }
}
