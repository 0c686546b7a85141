//! A step's deadlines, and when to look at it again.

use std::time::Duration;

use super::{memory::Running, state::StepState};
use crate::{
    planner::{
        objects::readiness::Unready,
        protocol::{Stall, Turn, Wait},
    },
    resource::Stopwatch,
};

/// A step that moves faster than this costs no pod listing.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_POLL: Duration = Duration::from_secs(30);
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

impl StepState<'_> {
    /// Waits for its pods, until its deadline. `held` is the step that `holdWhileDegraded` keeps back meanwhile.
    pub fn await_pods(&self, held: Option<&Self>) -> Turn {
        let unready = self.readiness.clone().err().unwrap_or(Unready::Missing);
        let why = match held {
            Some(held) => Wait::Degraded { unready, held: held.spec.name.clone() },
            None => Wait::Pods(unready),
        };
        if self.is_overdue() { self.turn(Stall::Deadline(why)) } else { self.turn(why) }
    }

    pub fn is_overdue(&self) -> bool {
        self.has_deadline() && self.idle() >= self.deadline()
    }

    pub(super) fn is_overdue_at_gate(&self) -> bool {
        self.memory.gates.waited.elapsed(self.cx.now) >= self.deadline()
    }

    pub(super) fn is_slow(&self) -> bool {
        self.has_deadline() && self.idle() >= PATIENCE.min(self.deadline())
    }

    fn deadline(&self) -> Duration {
        self.cx.chain.deadline(Some(self.spec))
    }

    fn has_deadline(&self) -> bool {
        !matches!(self.readiness, Ok(()) | Err(Unready::Missing | Unready::AwaitingDeletion { .. }))
    }

    fn idle(&self) -> Duration {
        self.memory.idle.elapsed(self.cx.now)
    }

    /// Runs the clocks of what its turn waits for, and stops the rest.
    pub fn set_clocks(&mut self, turn: Option<&Turn>) {
        let at_gate = turn.and_then(|turn| turn.gate.as_ref()).map(|(_, why)| why);
        let running = Running {
            pods: !self.cx.chain.spec.suspend && self.has_deadline(),
            gate: at_gate.is_some_and(Wait::has_deadline),
            soak: matches!(at_gate, Some(Wait::Soak { .. })),
        };
        self.memory.set_clocks(running, self.cx.now);
    }

    /// When it needs another look though no watch has said so: pods and Prometheus are not watched, nor is time.
    pub fn wake(&self) -> Option<Duration> {
        let (now, ledger) = (self.cx.now, &self.memory);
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
        [pods, poll(&ledger.gates.waited, CHECK_INTERVAL), soak].into_iter().flatten().min()
    }
}
