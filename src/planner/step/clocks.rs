//! A step's deadlines, and when to look at it again.

use std::time::Duration;

use super::state::Step;
use crate::{
    planner::{
        objects::readiness::{self, Unready},
        protocol::{Decision, Stall, Wait},
    },
    resource::{Stopwatch, elapsed},
};

/// A step that moves faster than this costs no pod listing.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_POLL: Duration = Duration::from_secs(30);
/// The watch sees a referenced StatefulSet only once it has our label.
const ABSENCE_POLL: Duration = Duration::from_secs(5);
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

impl Step<'_> {
    /// Waits for its pods, until its deadline. `held` is the step that `holdWhileDegraded` keeps back meanwhile.
    pub fn await_pods(&self, held: Option<&Self>) -> Decision {
        let unready = self.unready();
        let why = match held {
            Some(held) => Wait::Degraded {
                unready: Box::new(unready),
                held: held.spec.name.clone(),
                skip: self.cx.chain.spec.hold_while_degraded.is_none().then(|| self.skip_command()),
            },
            None => Wait::Pods(unready),
        };
        if self.has_missed_deadline() { self.decision(Stall::Deadline(why)) } else { self.decision(why) }
    }

    /// The same for a step in flight that something else is `waiting` for, which says until when and how to go on.
    pub fn keep_waiting(&self, waiting: String) -> Decision {
        let now = self.cx.now;
        let from = self.state.cache.progress.idle.excused_until(now).unwrap_or(now);
        self.decision(Wait::Queued {
            unready: Box::new(self.unready()),
            waiting,
            until: from.checked_add(self.deadline().saturating_sub(self.idle())).ok().filter(|_| self.has_deadline()),
            skip: self.skip_command(),
        })
    }

    /// Whether it stalls the chain. A revision first gets a whole deadline of its own, since it may be the fix.
    pub fn has_missed_deadline(&self) -> bool {
        self.is_overdue() && self.revision_time_left().is_zero()
    }

    fn revision_time_left(&self) -> Duration {
        self.deadline().saturating_sub(elapsed(self.cx.began, self.cx.now))
    }

    /// Whether other steps have waited for it long enough.
    pub fn is_overdue(&self) -> bool {
        self.has_deadline() && self.idle() >= self.deadline()
    }

    pub(super) fn is_overdue_at_gate(&self) -> bool {
        self.state.decisions.gates.waited.elapsed(self.cx.now) >= self.deadline()
    }

    pub(super) fn is_slow(&self) -> bool {
        self.has_deadline()
            && (self.idle() >= PATIENCE.min(self.deadline())
                || self.state.cache.progress.idle.excused_until(self.cx.now).is_some())
    }

    /// Whether it is down, and has made no progress for a while.
    pub fn is_stuck(&self) -> bool {
        self.is_down() && self.is_slow()
    }

    pub(super) fn is_slow_at_gate(&self) -> bool {
        self.state.decisions.gates.waited.elapsed(self.cx.now) >= PATIENCE.min(self.deadline())
    }

    pub fn deadline(&self) -> Duration {
        self.cx.chain.deadline(Some(self.spec))
    }

    fn has_deadline(&self) -> bool {
        match self.readiness {
            Ok(()) => false,
            // One that is yet to be created only waits for its turn.
            Err(Unready::Missing) => self.is_absent() || self.is_down(),
            Err(_) => !self.awaits_deletion() && !self.is_paused(),
        }
    }

    fn idle(&self) -> Duration {
        self.state.cache.progress.idle.elapsed(self.cx.now)
    }

    /// Runs the clocks of what its turn waits for, and stops the rest.
    pub fn set_clocks(&mut self, decision: Option<&Decision>) {
        let at_gate = decision.and_then(|decision| decision.gate.as_ref()).map(|(_, why)| why);
        let (now, runs) = (self.cx.now, !self.cx.chain.spec.suspend && self.has_deadline());
        self.state.cache.progress.idle.set_running(runs, now);
        let gates = &mut self.state.decisions.gates;
        gates.waited.set_running(at_gate.is_some_and(Wait::has_deadline), now);
        if let Some(soak) = &mut gates.soak {
            soak.clock.set_running(matches!(at_gate, Some(Wait::Soak { .. })), now);
        }
    }

    /// When it needs another look though no watch has said so: pods and Prometheus are not watched, nor is time.
    pub fn wake(&self) -> Option<Duration> {
        let now = self.cx.now;
        let poll = |clock: &Stopwatch, longest: Duration| {
            let elapsed = clock.elapsed(now);
            let until_deadline = self.deadline().checked_sub(elapsed).filter(|left| !left.is_zero());
            clock.is_running().then(|| (elapsed / 4).clamp(PATIENCE, longest).min(until_deadline.unwrap_or(longest)))
        };
        let gates = self.spec.gates(self.state.decisions.gates.scope);
        let soak = self.state.decisions.gates.soak.as_ref().filter(|soak| soak.clock.is_running()).zip(gates.soak);
        let soak = soak.map(|(soak, length)| {
            let left = length.0.saturating_sub(soak.clock.elapsed(now));
            let interval = (length.0 / 10).clamp(Duration::from_secs(1), CHECK_INTERVAL);
            if gates.checks.is_empty() { left } else { left.min(interval) }
        });
        let excused = self
            .state
            .cache
            .progress
            .idle
            .excused_until(now)
            .map(|until| until.duration_since(now).unsigned_abs().min(LONGEST_POLL));
        // Nothing waits for a skipped step, but no watch would correct what only its pods have said.
        let is_polled = !self.is_skipped()
            || self.may_need_fix()
            || self.workload.is_some_and(|workload| readiness::by_counters(workload).is_ok());
        let pods = excused.or_else(|| poll(&self.state.cache.progress.idle, LONGEST_POLL)).filter(|_| is_polled);
        let verdict = Some(self.revision_time_left())
            .filter(|left| !left.is_zero() && self.is_overdue() && self.state.cache.progress.idle.is_running());
        let absence = self.is_absent().then(|| (self.idle() / 4).clamp(Duration::from_secs(1), ABSENCE_POLL));
        [pods, verdict, absence, poll(&self.state.decisions.gates.waited, CHECK_INTERVAL), soak]
            .into_iter()
            .flatten()
            .min()
    }
}
