//! Stopping a step between two pods, for `suspend` or a window that has closed.

use super::scale_down;
use crate::{
    planner::{
        objects::{
            HOLD,
            strategy::{self, Overshoot},
        },
        protocol::{Asking, Decision, Wait},
        step::{facts::Step, gate, pod_gates, source},
    },
    resource::{Gate, Stage},
};

/// Takes back the pods that a step has left to its controller, and that are still up.
pub(crate) fn hold_back(step: &mut Step) -> Asking<Option<Decision>> {
    if let Some(pods) = &step.pods {
        let has_overshot = strategy::of(&pods.workload).overshoot(pods) == Some(Overshoot::HoldNow);
        let is_due = has_overshot && step.state.decisions.replaces_pods() && !pods.workload.is_bypassed;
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

/// In a suspended chain, no pod stays as its `before` or `decommission` hook has left it. Soaks and checks wait.
pub(crate) fn run_after_hooks(step: &mut Step) -> Asking<Option<Decision>> {
    let Some(pods) = &step.pods.clone().filter(|_| step.state.decisions.gates.failure.is_none()) else {
        return Ok(None);
    };
    if let Some(leaving) = scale_down::go_on(step, pods)? {
        return Ok(Some(leaving));
    }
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

/// The same for a step whose next template has come, and may have long to wait for its turn.
pub(crate) fn run_leftover_hooks(step: &mut Step) -> Asking<Option<Decision>> {
    let is_waiting = !step.carries_target && step.state.decisions.gates.failure.is_none();
    let Some(workload) = step.workload.filter(|workload| is_waiting && workload.is_observed()) else { return Ok(None) };
    let prepared = step.state.decisions.pods_at_gates().filter(|(_, progress)| progress.stage != Stage::Reached);
    for (ordinal, scope) in prepared.map(|(ordinal, progress)| (ordinal, progress.scope)).collect::<Vec<_>>() {
        let pods = step.cx.observed.pods(workload)?;
        if pods.iter().any(|pod| pod.ordinal == ordinal && pod.is_healthy() && !pod_gates::is_starting(step, pod)) {
            if let Some(closed) = gate::pass(step, scope, pod_gates::owed(step, scope, Gate::AFTER_POD))? {
                return Ok(Some(closed));
            }
            step.state.decisions.leave(scope);
        }
    }
    Ok(None)
}
