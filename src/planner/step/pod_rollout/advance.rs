//! What comes next: the gates after a pod, a pod to take away, the gates of a stop, or the next pod.

use super::{next_pod, replaced, scale_down};
use crate::{
    planner::{
        objects::{
            HOLD, Pod, Pods,
            strategy::{self, Overshoot},
        },
        protocol::{Action, Asking, Decision, Stall, Wait},
        step::{budget::Budget, disruption::Disruption, facts::Step, gate, pod_gates, source},
    },
    resource::{Cause, Gate, Scope},
};

/// The step's decision, unless it does not go pod by pod now or can only wait for its pods.
pub(crate) fn advance(step: &mut Step, budget: Budget) -> Asking<Option<Decision>> {
    let Some(pods) = &step.pods.clone() else { return Ok(None) };
    let (source, strategy, decisions) = (source::of(step.spec), strategy::of(&pods.workload), &step.state.decisions);
    if let Some(failure) = decisions.gates.failure.clone().filter(|_| decisions.gates.scope != Scope::Step) {
        return Ok(Some(step.decision(Stall::Failed(failure))));
    }
    let overshoot = overshoot(step, pods);
    if (overshoot == Some(Overshoot::HoldNow) || is_to_pause(step, pods)) && !pods.workload.is_bypassed {
        return Ok(moving(step, source.set_partition(step, HOLD, None)));
    }
    if overshoot.is_some() {
        return Ok(None);
    }
    if let Some(leaving) = scale_down::go_on(step, budget)? {
        return Ok(Some(leaving));
    }
    // A pod goes straight after its `before` hook, while what that has prepared still holds.
    let is_prepared = next_pod::find(step, pods, budget)?.is_some_and(|next| next.progress(step).is_some());
    if !is_prepared {
        if let Some(closed) = replaced::restore(step)? {
            return Ok(Some(closed));
        }
        scale_down::begin(step, pods, budget)?;
        if let Some(leaving) = scale_down::go_on(step, budget)? {
            return Ok(Some(leaving));
        }
        if let Some(closed) = pass_stops(step, pods)? {
            return Ok(Some(closed));
        }
    }
    if may_all_go(step, pods) {
        return Ok(moving(step, source.set_partition(step, pods.floor, None)));
    }
    let Some(next) = next_pod::find(step, pods, budget)? else {
        let trapped = strategy.trapped(pods).map(|pod| Disruption::of(Cause::Trapped, pod).let_go(step, budget));
        return Ok(moving(step, trapped.transpose()?.flatten()));
    };
    if step.spec.has_pod_gates() && !pods.workload.replaces(next.ordinal) {
        next.begin(step, budget)?;
        if let Some(closed) = next.prepare(step)? {
            return Ok(Some(closed));
        }
    }
    Ok(moving(step, next.let_go(step, budget)?))
}

/// Whether its controller is free to replace more running pods than we have let go.
pub(super) fn overshoot(step: &Step, pods: &Pods) -> Option<Overshoot> {
    strategy::of(&pods.workload).overshoot(pods).filter(|_| step.state.decisions.replaces_pods())
}

fn moving(step: &Step, action: Option<Action>) -> Option<Decision> {
    Some(step.decision(Wait::Pods(step.unready())).doing(action?))
}

/// A pod that is added above the partition comes up new. So ahead of a stop, the partition goes back up while we wait, as soon as
/// the pods that were let go exist.
fn is_to_pause(step: &Step, pods: &Pods) -> bool {
    let workload = &pods.workload;
    let waits = step.stops().reached(pods).is_some() || step.has_stops_ahead() && step.spec.has_pod_gates();
    waits && workload.hold_partition().is_some_and(|hold| workload.partition() < hold) && pods.have_all_come_back()
}

/// Whether the partition comes down all the way: no pod is left, or only such as are broken or never worked. Those may
/// need each other to come up.
fn may_all_go(step: &Step, pods: &Pods) -> bool {
    if !pods.has_pods_left() {
        return !step.has_stops_ahead() && source::of(step.spec).owes_partition(step, &pods.workload);
    }
    let is_hopeless = |pod: &Pod| pod.is_broken() || pod.has_never_worked(&step.state.cache.good_revisions);
    let are_hopeless = pods.outdated().next().is_some() && pods.outdated().all(is_hopeless);
    are_hopeless && pods.workload.partition() > pods.floor && !step.state.decisions.replaces_pods()
}

fn pass_stops(step: &mut Step, pods: &Pods) -> Asking<Option<Decision>> {
    let is_at_rest = pods.is_at_rest() && step.diagnosis.awaited_starts().next().is_none();
    while let Some(stop) = step.stops().reached(pods).filter(|_| is_at_rest) {
        step.state.decisions.reach(stop);
        let is_approved = stop.stop().is_some_and(|number| step.state.decisions.gates.approved_stops.contains(&number));
        let mut owed = pod_gates::owed(step, stop, Gate::AT_STOP);
        owed.retain(|gate| *gate != Gate::Approval || !is_approved);
        if owed == [Gate::Approval] {
            // It may wait here for days, and the pods that are evicted meanwhile must not add up to a deadline.
            step.state.cache.progress.renew_deadline();
        }
        if let Some(closed) = gate::pass(step, stop, owed)? {
            return Ok(Some(closed));
        }
        step.state.pass_stop(stop);
    }
    Ok(None)
}
