//! A decision whose request keeps failing.

use crate::planner::{
    protocol::{Decision, Why},
    step::{Context, Step},
};

/// A decision whose request keeps failing waits for the next try, and gives the server's words as its reason.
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
