//! Which steps are in flight, and so keep others waiting (guarantee 4), and which cannot take off.

use super::degraded::blockers;
use crate::planner::{
    protocol::{Asking, Decision, Why},
    step::{Context, Position, Step},
};

/// Whether our write is still working its way through a step's pods, and worth waiting for.
pub(super) fn is_busy(step: &Step) -> bool {
    let can_finish = match step.position() {
        Position::Rolling => true,
        Position::Paused => step.is_finishing_a_pod(),
        Position::Superseded => !step.diagnosis.has_broken_pod && !step.awaits_deletion(),
        _ => false,
    };
    can_finish && !step.is_skipped() && !step.deadline().is_overdue()
}

/// Whether a step takes one of its group's `maxParallel` places. It keeps that through its gates, and if it breaks later.
pub(super) fn has_place(cx: Context, step: &Step) -> bool {
    match step.position() {
        Position::Superseded | Position::Rolling | Position::Paused | Position::AtGate => true,
        Position::Degraded => {
            !step.was_done_with_target() || step.annotations().is_some_and(|ours| ours.revision == cx.revision)
        }
        Position::Waiting | Position::Done | Position::Skipped | Position::LeftAlone => false,
    }
}

/// One at a time: a step of another group that is in flight finishes or stalls first, and under a hold any unready one recovers.
pub(super) fn await_others(cx: Context, step: &Step, all: &[Step]) -> Asking<Option<Decision>> {
    // A hold outlasts the deadline, so it is the truer reason.
    let held = blockers(cx, step, all)?.first().map(|down| down.await_pods_for(step));
    let busy = all.iter().find(|other| is_busy(other) && !step.group().contains(&other.index));
    Ok(held.or_else(|| busy.map(|busy| busy.keep_waiting(format!("revision {}", cx.revision)))))
}

/// A turn whose request keeps failing waits for the next try, and gives the server's words as its reason.
pub(super) fn unless_failing(cx: Context, steps: &[Step], decision: Decision) -> Decision {
    let Some(failing) = decision.action.as_ref().and_then(|action| cx.observed.failing_request(action, cx.now)) else {
        return decision;
    };
    let deadline =
        decision.step.and_then(|index| steps.get(index)).map_or(cx.chain.deadline(None), |step| step.deadline().length);
    let why = if let Why::Wait(_) = decision.why {
        Why::of_failing_request(failing, deadline, Some(cx.began), cx.now)
    } else {
        decision.why
    };
    Decision { why, action: None, ..decision }
}
