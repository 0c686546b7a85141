//! What comes next: the gates after a pod, a pod to take away, the gates of a stop, or the next pod.

use super::scale_down;
use crate::{
    planner::{
        objects::{
            HOLD, Pod, Pods,
            strategy::{self, Overshoot},
        },
        protocol::{Action, Asking, Decision, Stall, Wait},
        step::{budget::Budget, disruption::Disruption, facts::Step, gate, pod_gates, source},
    },
    resource::{Gate, Scope, Stage},
};

/// The step's decision, unless it does not go pod by pod now or can only wait for its pods.
pub(crate) fn advance(step: &mut Step, budget: Budget) -> Asking<Option<Decision>> {
    let Some(pods) = &step.pods.clone() else { return Ok(None) };
    let (source, strategy, decisions) = (source::of(step.spec), strategy::of(&pods.workload), &step.state.decisions);
    if let Some(failure) = decisions.gates.failure.clone().filter(|_| decisions.gates.scope != Scope::Step) {
        return Ok(Some(step.decision(Stall::Failed(failure))));
    }
    let overshoot = strategy.overshoot(pods).filter(|_| decisions.replaces_pods());
    if (overshoot == Some(Overshoot::HoldNow) || is_to_pause(step, pods)) && !pods.workload.is_bypassed {
        return Ok(moving(step, source.set_partition(step, HOLD, None)));
    }
    if overshoot.is_some() {
        return Ok(None);
    }
    if let Some(leaving) = scale_down::go_on(step, pods)? {
        return Ok(Some(leaving));
    }
    // A pod goes straight after its `before` hook, while what that has prepared still holds.
    let is_prepared =
        Disruption::for_update(step, pods, budget).is_some_and(|next| pod_gates::stage(step, next.pod).is_some());
    if !is_prepared {
        if let Some(closed) = pass_replaced_pods(step, pods)? {
            return Ok(Some(closed));
        }
        scale_down::begin(step, pods, budget)?;
        if let Some(leaving) = scale_down::go_on(step, pods)? {
            return Ok(Some(leaving));
        }
        if let Some(closed) = pass_stops(step, pods)? {
            return Ok(Some(closed));
        }
    }
    if may_all_go(step, pods) {
        return Ok(moving(step, source.set_partition(step, pods.floor, None)));
    }
    let Some(next) = Disruption::for_update(step, pods, budget) else {
        let trapped = Disruption::of_trapped_pod(pods).map(|trapped| trapped.let_go(step, budget));
        return Ok(moving(step, trapped.transpose()?.flatten()));
    };
    match next.prepare(step, pods, budget)? {
        None => Ok(moving(step, next.let_go(step, budget)?)),
        closed => Ok(closed),
    }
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
        return source::of(step.spec).owes_partition(step, &pods.workload);
    }
    let is_hopeless = |pod: &Pod| pod.is_broken() || pod.has_never_worked(&step.state.cache.good_revisions);
    let are_hopeless = pods.outdated().next().is_some() && pods.outdated().all(is_hopeless);
    are_hopeless && pods.workload.partition() > pods.floor && !step.state.decisions.replaces_pods()
}

/// The gates after each pod that is back, one pod at a time.
fn pass_replaced_pods(step: &mut Step, pods: &Pods) -> Asking<Option<Decision>> {
    let at_gates: Vec<_> = step
        .state
        .decisions
        .pods_at_gates()
        .map(|(ordinal, progress)| (ordinal, progress.scope, progress.stage))
        .collect();
    for (ordinal, scope, stage) in at_gates {
        let is_back = |pod: &&Pod| pod.is_healthy() && pods.has_matured() && !pod_gates::is_starting(step, pod);
        let Some(pod) = pods.pod(ordinal).filter(is_back) else { continue };
        let gates = if !pods.is_outdated(pod) {
            if step.is_on_trial() { Gate::ON_EXIT } else { Gate::AFTER_POD }
        } else if stage == Stage::PutOff && pods.is_kept(pod) {
            Gate::AFTER_POD
        } else {
            continue;
        };
        if let Some(closed) = gate::pass(step, scope, pod_gates::owed(step, scope, gates))? {
            return Ok(Some(closed));
        }
        step.state.decisions.leave(scope);
    }
    Ok(None)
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
