//! The pods that are at their hooks when their step cannot go on. None stays as its `before` or `decommission` has left it.

use super::{replaced, scale_down};
use crate::planner::{
    protocol::{Asking, Decision},
    step::{budget::Budget, facts::Step},
};

/// For `suspend` or a window that has closed. Outside a window, a step whose turn it is sees to its pods itself.
pub(crate) fn while_stopped(step: &mut Step, budget: Budget) -> Asking<Option<Decision>> {
    let is_suspended_in_its_turn = step.is_in_pod_rollout() && step.cx.chain.spec.suspend;
    if !is_suspended_in_its_turn && !has_next_template(step) || step.state.decisions.gates.failure.is_some() {
        return Ok(None);
    }
    scale_down::go_on(step, budget)?.map_or_else(|| replaced::restore(step), |leaving| Ok(Some(leaving)))
}

/// A pod that has begun to leave its cluster goes before any new template, its own step's too.
pub(crate) fn before_any_template(step: &mut Step, budget: Budget) -> Asking<Option<Decision>> {
    let is_due = has_next_template(step) && step.state.decisions.gates.failure.is_none();
    if is_due { scale_down::go_on(step, budget) } else { Ok(None) }
}

/// Before an earlier step goes first. A hook that fails is given up, since the template that waits may be its fix.
pub(crate) fn before_earlier_step(step: &mut Step) -> Asking<Option<Decision>> {
    if !has_next_template(step) || step.state.decisions.gates.failure.is_some() {
        return Ok(None);
    }
    let closed = replaced::restore(step)?;
    step.state.decisions.gates.failure = None;
    Ok(closed.filter(|closed| !closed.is_stall()))
}

fn has_next_template(step: &Step) -> bool {
    !step.carries_target && step.workload.is_some_and(|workload| workload.is_observed() && !workload.deleting)
}
