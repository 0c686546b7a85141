//! `creation: Together`: the members of a quorum turn ready only together.

use crate::{
    planner::{
        protocol::{Asking, Decision},
        step::{Budget, Context, Obstacle, Order, Step, pod_rollout, source, standing::is_busy, update},
    },
    resource::Creation,
};

/// New steps do not wait for each other, nor does a fix for them.
pub(super) fn create_together(cx: Context, steps: &mut [Step]) -> Asking<Option<Decision>> {
    if cx.chain.spec.creation != Some(Creation::Together) || steps.iter().any(|step| is_busy(step) && !is_new(step)) {
        return Ok(None);
    }
    let is_passed = |step: &Step| step.position().is_finished() || is_new(step) && !step.position().needs_write();
    let has_no_ready_pod = |step: &Step| {
        step.workload.is_none_or(|workload| workload.is_observed() && workload.status.ready_replicas == 0)
    };
    for index in 0..steps.len() {
        if let Some((step, budget)) = Budget::split(steps, index).filter(|(step, _)| is_new(step) && step.is_down())
            && let Some(decision) =
                pod_rollout::advance(step, budget.out_of_turn())?.filter(|decision| decision.action.is_some())
        {
            return Ok(Some(decision));
        }
    }
    let next = steps.iter_mut().find(|step| !is_passed(step)).filter(|step| is_new(step) && has_no_ready_pod(step));
    next.map(|step| update::start(step, if step.index == 0 { Order::InTurn } else { Order::OutOfTurn })).transpose()
}

/// Whether the step's workload has no past, and the step has never been done.
pub(crate) fn is_new(step: &Step) -> bool {
    let cache = &step.state.cache;
    let Some(workload) = step.workload else {
        return cache.done_with.is_none() && step.obstacle != Some(Obstacle::Absent);
    };
    let was_adopted = cache.adopted && source::of(step.spec).owns_workload();
    // One that was created anew around its pods begins with generation 1 again.
    let was_only_created = workload.generation == 1 && cache.writes <= 1;
    cache.done_with.is_none() && !was_adopted && (cache.good_revisions.is_empty() || was_only_created)
}
