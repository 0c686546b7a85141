//! Stopping a step between two pods, for `suspend` or a window that has closed.

use super::advance::overshoot;
use crate::planner::{
    objects::{HOLD, strategy::Overshoot},
    protocol::{Asking, Decision, Wait},
    step::{facts::Step, source},
};

/// Takes back the pods that a step has left to its controller, and that are still up.
pub(crate) fn hold_back(step: &mut Step) -> Asking<Option<Decision>> {
    if let Some(pods) = &step.pods {
        let is_due = overshoot(step, pods) == Some(Overshoot::HoldNow) && !pods.workload.is_bypassed;
        let hold = is_due.then(|| source::of(step.spec).set_partition(step, HOLD, None)).flatten();
        return Ok(hold.map(|hold| step.decision(Wait::Holding(step.target.name.clone())).doing(hold)));
    }
    let is_rolling = step.state.cache.in_flight && step.carries_target && !step.goes_pod_by_pod();
    let Some(workload) = step.workload.filter(|workload| is_rolling && workload.is_observed() && !workload.deleting)
    else {
        return Ok(None);
    };
    let Some(pods) = step.cx.observed.if_available(step.cx.observed.pods(workload), step.cx.now)? else {
        return Ok(None);
    };
    let next = pods.iter().rfind(|pod| {
        let is_outdated = pod.revision != workload.status.update_revision && workload.replaces(pod.ordinal);
        is_outdated && pod.is_healthy() && (workload.is_deployment() || workload.ordinals().contains(&pod.ordinal))
    });
    let action = next.filter(|_| !workload.is_bypassed).and_then(|next| source::of(step.spec).hold_back(step, next));
    Ok(action.map(|action| step.decision(Wait::Holding(workload.id.name.clone())).doing(action)))
}
