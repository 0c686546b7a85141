//! Which steps take a place in their group, and which cannot take off.

use crate::planner::{
    protocol::{Decision, Why},
    step::{Context, Position, Step},
};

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
