//! Stopping a step between two pods, for `suspend` or a window that has closed.

use crate::{
    planner::{
        protocol::{Asking, Decision, Wait},
        step::{facts::Step, gate, pod_gates, source},
    },
    resource::{Gate, Stage},
};

/// Takes back the pods that a step has left to its controller, and that are still up. One that goes pod by pod has left none.
pub(crate) fn hold_back(step: &mut Step) -> Asking<Option<Decision>> {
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

/// In a suspended chain, no pod stays as its `before` hook has left it. Soaks and checks wait.
pub(crate) fn run_after_hooks(step: &mut Step) -> Asking<Option<Decision>> {
    let Some(pods) = &step.pods.clone().filter(|_| step.state.decisions.gates.failure.is_none()) else {
        return Ok(None);
    };
    let at_gates =
        step.state.decisions.pods_at_gates().map(|(ordinal, progress)| (ordinal, progress.scope, progress.stage));
    for (ordinal, scope, stage) in at_gates.collect::<Vec<_>>() {
        let Some(pod) = pods.pod(ordinal) else { continue };
        let has_stayed = stage == Stage::PutOff && pods.is_kept(pod);
        let is_back = !pods.is_outdated(pod) && pod.is_healthy() && !pod_gates::is_starting(step, pod);
        if !has_stayed && !is_back {
            continue;
        }
        if let Some(closed) = gate::pass(step, scope, pod_gates::owed(step, scope, Gate::AFTER_POD))? {
            return Ok(Some(closed));
        }
        if has_stayed {
            step.state.decisions.leave(scope);
        }
    }
    Ok(None)
}
