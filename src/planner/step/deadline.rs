//! How long a step may go without progress, or wait at a gate.

use std::time::Duration;

use jiff::Timestamp;

use super::context::Context;
use crate::resource::{StepSpec, StepState, Stopwatch, elapsed};

/// A step that moves faster than this has no pods listed to find a cause.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Deadline {
    pub length: Duration,
    /// The step waits for its pods, and not for its turn or a person.
    pub(super) is_for_pods: bool,
    idle: Stopwatch,
    at_gate: Duration,
    revision_age: Duration,
    now: Timestamp,
}

impl Deadline {
    pub(super) fn new(cx: Context, spec: &StepSpec, state: &StepState, is_for_pods: bool) -> Self {
        Self {
            length: cx.chain.deadline(Some(spec)),
            is_for_pods,
            idle: state.cache.progress.idle,
            at_gate: state.decisions.gates.waited.elapsed(cx.now),
            revision_age: elapsed(cx.began, cx.now),
            now: cx.now,
        }
    }

    /// Whether its pods have made no progress for long enough to be worth a look.
    pub fn is_slow(&self) -> bool {
        let is_excused = self.idle.excused_until(self.now).is_some();
        self.is_for_pods && (self.idle.elapsed(self.now) >= PATIENCE.min(self.length) || is_excused)
    }

    /// Whether other steps have waited for its pods long enough.
    pub fn is_overdue(&self) -> bool {
        self.is_for_pods && self.idle.elapsed(self.now) >= self.length
    }

    /// Whether it stalls the chain. A revision first gets a whole deadline of its own, since it may be the fix.
    pub fn is_missed(&self) -> bool {
        self.is_overdue() && self.revision_time_left().is_zero()
    }

    pub(super) fn revision_time_left(&self) -> Duration {
        self.length.saturating_sub(self.revision_age)
    }

    /// When its pods will be overdue.
    pub(super) fn end(&self) -> Option<Timestamp> {
        let from = self.idle.excused_until(self.now).unwrap_or(self.now);
        from.checked_add(self.length.saturating_sub(self.idle.elapsed(self.now))).ok().filter(|_| self.is_for_pods)
    }

    pub fn is_slow_at_gate(&self) -> bool {
        self.at_gate >= PATIENCE.min(self.length)
    }

    pub(super) fn is_overdue_at_gate(&self) -> bool {
        self.at_gate >= self.length
    }
}
