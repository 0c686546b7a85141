//! `creation: Together`: the members of a quorum turn ready only together.

use super::flight::is_busy;
use crate::{
    planner::{
        protocol::{Asking, Decision},
        step::{Context, MayGo, Order, Step},
    },
    resource::Creation,
};

/// New steps do not wait for each other, nor does a fix for them.
pub(super) fn create_together(cx: Context, steps: &mut [Step]) -> Asking<Option<Decision>> {
    if cx.chain.spec.creation != Some(Creation::Together) || steps.iter().any(|step| is_busy(step) && !step.is_new()) {
        return Ok(None);
    }
    let is_passed = |step: &Step| step.position().is_finished() || step.is_new() && !step.position().needs_write();
    let has_no_ready_pod = |step: &Step| {
        step.workload.is_none_or(|workload| workload.is_observed() && workload.status.ready_replicas == 0)
    };
    for step in steps.iter_mut().filter(|step| step.is_new() && step.is_down()) {
        if let Some(decision) = step.pace(MayGo::OnlyUnready)?.filter(|decision| decision.action.is_some()) {
            return Ok(Some(decision));
        }
    }
    let next = steps.iter_mut().find(|step| !is_passed(step)).filter(|step| step.is_new() && has_no_ready_pod(step));
    next.map(|step| step.start(if step.index == 0 { Order::InTurn } else { Order::OutOfTurn })).transpose()
}
