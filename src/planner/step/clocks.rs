//! A step's deadlines, and when to look at it again.

use std::time::Duration;

use super::StepState;
use crate::{
    planner::{readiness::Unready, reason::Wait},
    resource::Stopwatch,
};

/// A step that moves faster than this costs no pod listing.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_POLL: Duration = Duration::from_secs(30);
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

impl StepState<'_> {
    pub fn is_overdue(&self) -> bool {
        self.has_deadline() && self.idle() >= self.deadline()
    }

    pub fn is_overdue_at_gate(&self) -> bool {
        self.record.ledger.gates.waited.elapsed(self.cx.now) >= self.deadline()
    }

    pub(super) fn is_slow(&self) -> bool {
        self.has_deadline() && self.idle() >= PATIENCE.min(self.deadline())
    }

    fn has_deadline(&self) -> bool {
        !matches!(self.readiness, Ok(()) | Err(Unready::Missing | Unready::AwaitingDeletion { .. }))
    }

    fn idle(&self) -> Duration {
        self.record.ledger.idle.elapsed(self.cx.now)
    }

    /// Runs the clocks of what this plan found the step waiting for, and stops the rest.
    pub fn set_clocks(&mut self) {
        let (now, active) = (self.cx.now, !self.cx.chain.spec.suspend);
        let unready = active && self.has_deadline();
        let at_gate = self.closed_gate.as_ref().map(|(_, why)| why);
        let ledger = &mut self.record.ledger;
        ledger.idle.set_running(unready, now);
        ledger.gates.waited.set_running(at_gate.is_some_and(Wait::has_deadline), now);
        if let Some(soak) = &mut ledger.gates.soak {
            soak.clock.set_running(matches!(at_gate, Some(Wait::Soak { .. })), now);
        }
    }

    /// When it needs another look though no watch has said so: pods and Prometheus are not watched, nor is time.
    pub fn wake(&self) -> Option<Duration> {
        let (now, ledger) = (self.cx.now, &self.record.ledger);
        let poll = |clock: &Stopwatch, longest: Duration| {
            let elapsed = clock.elapsed(now);
            let until_deadline = self.deadline().checked_sub(elapsed).filter(|left| !left.is_zero());
            clock.is_running().then(|| (elapsed / 4).clamp(PATIENCE, longest).min(until_deadline.unwrap_or(longest)))
        };
        let soak = ledger.gates.soak.as_ref().filter(|soak| soak.clock.is_running()).zip(self.spec.soak);
        let soak = soak.map(|(soak, length)| {
            let left = length.0.saturating_sub(soak.clock.elapsed(now));
            let interval = (length.0 / 10).clamp(Duration::from_secs(1), CHECK_INTERVAL);
            if self.spec.checks.is_empty() { left } else { left.min(interval) }
        });
        let pods = poll(&ledger.idle, LONGEST_POLL).filter(|_| !self.is_skipped());
        let truce =
            self.truce().filter(|_| self.needs_write()).map(|(_, until)| until.duration_since(now).unsigned_abs());
        [pods, poll(&ledger.gates.waited, CHECK_INTERVAL), soak, truce].into_iter().flatten().min()
    }
}
