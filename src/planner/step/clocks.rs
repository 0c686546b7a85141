//! Which of a step's clocks run, and when to look at it again.

use std::time::Duration;

use super::{
    deadline::PATIENCE,
    facts::{Obstacle, Step},
    gate::on_start,
    source,
};
use crate::{
    planner::{
        objects::readiness::{self, Problem, Unready},
        protocol::{Decision, Wait, Why},
    },
    resource::{Stopwatch, WorkloadKind, elapsed},
};

const LONGEST_POLL: Duration = Duration::from_secs(30);
/// The watch sees a referenced StatefulSet only once it has our label.
const ABSENCE_POLL: Duration = Duration::from_secs(5);
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// Runs the clocks of what the step waits for, and stops the rest.
pub(crate) fn set(step: &mut Step, decision: Option<&Decision>) {
    let now = step.cx.now;
    let awaits_window = decision.is_some_and(|decision| matches!(decision.why, Why::Wait(Wait::OutsideWindow { .. })));
    let is_stopped = step.cx.chain.spec.suspend || awaits_window && !step.is_down();
    let awaits_pods = step.deadline().is_for_pods && !is_stopped;
    step.state.cache.progress.idle.set_running(awaits_pods, now);
    if source::of(step.spec).is_held_back(step) {
        step.state.cache.held_outside_windows.set_running(step.cx.windows.closed_until().is_some(), now);
    } else {
        step.state.cache.held_outside_windows = Stopwatch::default();
    }

    let at_gate = decision.and_then(|decision| decision.gate.as_ref()).map(|(_, why)| why);
    let gates = &mut step.state.decisions.gates;
    gates.waited.set_running(at_gate.is_some_and(Wait::has_deadline), now);
    if let Some(soak) = &mut gates.soak {
        soak.clock.set_running(matches!(at_gate, Some(Wait::Soak { .. })), now);
    }
}

/// When the step needs another look though no watch has said so: pods and Prometheus are not watched, nor is time.
pub(crate) fn wake(step: &Step) -> Option<Duration> {
    let (idle, deadline) = (step.state.cache.progress.idle, step.deadline());
    let stall = Some(deadline.revision_time_left())
        .filter(|left| !left.is_zero() && deadline.is_overdue() && idle.is_running());
    let absence = (step.obstacle == Some(Obstacle::Absent))
        .then(|| (idle.elapsed(step.cx.now) / 4).clamp(Duration::from_secs(1), ABSENCE_POLL));
    let gate = poll(step, step.state.decisions.gates.waited, CHECK_INTERVAL);
    let conflict = source::of(step.spec).paused_until(step).map(|until| elapsed(step.cx.now, until));
    [for_pods(step), for_starts(step), conflict, stall, absence, gate, for_soak(step)].into_iter().flatten().min()
}

fn for_pods(step: &Step) -> Option<Duration> {
    let (idle, now) = (step.state.cache.progress.idle, step.cx.now);
    // Nothing waits for a skipped step, but no watch would correct what only its pods have said.
    let looks_ready = step.workload.is_some_and(|workload| readiness::by_counters(workload).is_ok());
    if step.is_skipped() && !step.may_need_fix() && !looks_ready {
        return None;
    }
    // No watch tells when a Deployment's last old pod has gone.
    let is_terminating = matches!(step.readiness, Err(Unready::Pod { problem: Problem::Terminating, .. }));
    if is_terminating && step.kind() == WorkloadKind::Deployment {
        let age = step.reported.started_at.map(|started| elapsed(started, now)).unwrap_or_default();
        return Some((age / 16).clamp(Duration::from_millis(250), ABSENCE_POLL));
    }
    let excused = idle.excused_until(now).map(|until| until.duration_since(now).unsigned_abs().min(LONGEST_POLL));
    excused.or_else(|| poll(step, idle, LONGEST_POLL))
}

/// For `onStart`. A container can restart without a change in its StatefulSet's counters.
fn for_starts(step: &Step) -> Option<Duration> {
    let interval = if step.diagnosis.has_pod_to_start {
        (step.state.cache.progress.idle.elapsed(step.cx.now) / 8).clamp(Duration::from_millis(500), ABSENCE_POLL)
    } else {
        LONGEST_POLL
    };
    (step.state.cache.started.is_some() && on_start::is_running(step)).then_some(interval)
}

fn for_soak(step: &Step) -> Option<Duration> {
    let state = &step.state.decisions.gates;
    let (soak, gates) = (state.soak.as_ref().filter(|soak| soak.clock.is_running())?, step.spec.gates(state.scope));
    let length = gates.soak?.0;
    let left = length.saturating_sub(soak.clock.elapsed(step.cx.now));
    let interval = (length / 10).clamp(Duration::from_secs(1), CHECK_INTERVAL);
    Some(if gates.checks.is_empty() { left } else { left.min(interval) })
}

/// Less often the longer it takes, and at the deadline.
fn poll(step: &Step, clock: Stopwatch, longest: Duration) -> Option<Duration> {
    let elapsed = clock.elapsed(step.cx.now);
    let until_deadline = step.deadline().length.checked_sub(elapsed).filter(|left| !left.is_zero());
    clock.is_running().then(|| (elapsed / 4).clamp(PATIENCE, longest).min(until_deadline.unwrap_or(longest)))
}
