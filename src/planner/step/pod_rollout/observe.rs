//! Whether a step is on its way through its pods, and which of them are at their gates.

use std::{borrow::Cow, sync::Arc};

use super::new_pods;
use crate::{
    planner::{
        objects::{
            Pod, Pods, Workload,
            readiness::{self, Unready},
            strategy,
        },
        protocol::Asking,
        render::lint,
        step::{context::Context, facts::Step, source, surplus},
    },
    resource::{Cause, GateProgress, PodRollout, Stage, StepState, Trust},
};

/// Why the step is not ready, if it is on its way through its pods. It then has them in `step.pods`, if they are known.
pub(crate) fn observe<'a>(step: &mut Step<'a>, workload: &'a Arc<Workload>) -> Asking<Option<Unready>> {
    if !step.goes_pod_by_pod() {
        // A skip has yet to let the pods go. If a new revision comes first, they still owe their gates.
        if !(step.is_skipped() && !step.carries_target && workload.is_held()) {
            step.state.decisions.end_pod_rollout();
        }
        return Ok(None);
    }
    let source = source::of(step.spec);
    let owes_gates = new_pods::owe_gates(step, workload);
    let is_under_way = step.state.decisions.pod_rollout.is_some() || owes_gates || surplus::is_pending(step);
    let is_in_its_turn = step.carries_target && workload.is_observed() && !workload.deleting;
    if !is_in_its_turn || !is_under_way && !source.may_have_pods_left(step, workload) {
        return Ok(None);
    }

    let (have, want) = (workload.status.updated_replicas, workload.replicas);
    let by_counters = readiness::by_counters(workload);
    let unready = match by_counters.clone() {
        Ok(()) | Err(Unready::AwaitingDeletion { .. }) => Unready::NotUpdated { have, want },
        Err(unready) => unready,
    };
    step.readiness = Err(unready.clone());
    let Some(pods) = find_pods(step, workload)? else { return Ok(Some(unready)) };
    let has_more_to_let_go = pods.has_pods_left() || source.owes_partition(step, workload) || surplus::is_pending(step);
    if !is_under_way && !has_more_to_let_go {
        return Ok(by_counters.err().map(|_| unready));
    }

    let through_gates = new_pods::through_gates(step, &pods);
    note_pods(&mut step.state, &pods);
    new_pods::take_to_gates(&mut step.state.decisions, &pods, through_gates.as_ref());
    review_gates(step, &pods);

    let has_gates_left = step.state.decisions.disruptions_for(Cause::Update).next().is_some() || step.has_stops_ahead();
    if has_more_to_let_go || has_gates_left || !pods.is_at_rest() {
        let unready = if pods.is_at_rest() { Unready::Paused { have, want } } else { unready };
        step.pods = Some(pods);
        Ok(Some(unready))
    } else if owes_gates && (by_counters.is_err() || step.diagnosis.awaited_starts().next().is_some()) {
        // Until it is ready it stays in flight, and its pods would owe their gates all over again.
        Ok(Some(unready))
    } else {
        step.state.decisions.end_pod_rollout();
        Ok(None)
    }
}

/// A listing grows with the step, so it is made only where the counters cannot tell.
fn find_pods<'a>(step: &Step<'a>, workload: &'a Arc<Workload>) -> Asking<Option<Pods<'a>>> {
    let (Context { observed, now, .. }, strategy) = (step.cx, strategy::of(workload));
    let floor = source::of(step.spec).floor(step, workload);
    let of = |pods| Pods::new(workload.clone(), pods, floor, lint::last(step.spec).ok().flatten());
    if let Some(rollout) = &step.state.decisions.pod_rollout
        && !step.spec.has_pod_gates()
        && !step.deadline().is_slow()
        && observed.pods(workload).is_err()
    {
        let counters_tell = rollout.is_contiguous && step.state.cache.counters == Trust::From(workload.first_ordinal);
        if counters_tell && let Some(pods) = strategy.counted(workload) {
            return Ok(Some(of(Cow::Owned(pods))));
        }
        if !strategy.is_worth_listing(workload, step.spec.most_unavailable()) {
            return Ok(None);
        }
    }
    Ok(observed.if_available(observed.pods(workload), now)?.map(|pods| of(Cow::Borrowed(pods))))
}

/// The step is in flight until it has been through all its pods.
fn note_pods(StepState { decisions, cache }: &mut StepState, pods: &Pods) {
    let to = &pods.workload.status.update_revision;
    if decisions.pod_rollout.as_ref().is_none_or(|rollout| rollout.to != *to) {
        // What a pod's `before` hook has done is still in force, whichever template the pod gets now.
        let turns = decisions.disruptions_for(Cause::Update).map(|(ordinal, progress)| (ordinal, progress.clone()));
        // One whose `after` hook has begun keeps that run.
        let (at_gates, carried): (Vec<_>, Vec<_>) =
            turns.partition(|(_, turn)| turn.stage == Stage::PutOff && turn.scope == decisions.gates.scope);
        let at_gates = at_gates.into_iter().map(|(_, turn)| turn).collect();
        // A detour by another template does not open a stop that comes after the last pod.
        let replaces_pods = decisions.replaces_pods() && !pods.has_pods_left() && pods.size() > 0;
        decisions.end_pod_rollout();
        decisions.pod_rollout =
            Some(Box::new(PodRollout { to: to.clone(), replaces_pods, at_gates, ..PodRollout::default() }));
        for (ordinal, _) in carried {
            decisions.begin_disruption(Cause::Update, ordinal, Stage::CarriedOver);
        }
    }
    if let Some(rollout) = &mut decisions.pod_rollout {
        rollout.replaces_pods |= pods.outdated().any(Pod::is_healthy);
        rollout.is_contiguous = strategy::of(&pods.workload).is_contiguous(pods);
    }
    cache.in_flight = true;
    if pods.is_at_rest() {
        cache.counters = Trust::From(pods.workload.first_ordinal);
    }
}

/// Pods, labels and the spec all change while a gate is closed.
fn review_gates(step: &mut Step, pods: &Pods) {
    let decisions = &step.state.decisions;
    // A failed gate stays failed, even if an autoscaler takes its pod away.
    let failed = decisions.gates.failure.as_ref().map(|_| decisions.gates.scope);
    let is_open = |progress: &&GateProgress| progress.cause == Cause::Update && Some(progress.scope) != failed;
    let open: Vec<_> = decisions.at_gates().filter(is_open).cloned().collect();
    for progress @ GateProgress { scope, stage, .. } in &open {
        let is_void = match scope.ordinal() {
            None if *stage == Stage::Passed => step.spec.stops().all(|stop| stop != *scope),
            None => step.stops().reached(pods) != Some(*scope),
            Some(ordinal) => !pods.workload.ordinals().contains(&ordinal),
        };
        let pod = scope.ordinal().and_then(|ordinal| pods.pod(ordinal));
        let has_to_wait = pod.is_some_and(|pod| has_lost_its_turn(step, pods, pod, progress));
        if is_void || has_to_wait && *stage == Stage::Reached {
            step.state.decisions.leave(*scope);
        } else if has_to_wait {
            step.state.decisions.move_on(*scope, Stage::PutOff);
        }
    }
}

fn has_lost_its_turn(step: &Step, pods: &Pods, pod: &Pod, progress: &GateProgress) -> bool {
    // What a `before` hook has found holds neither for another pod, nor once the chain has stopped.
    let is_stale = progress.prepared.as_ref().is_some_and(|uid| *uid != pod.id.uid || step.cx.is_stopped());
    let is_early = strategy::of(&pods.workload).is_early(pods, pod) || step.stops().comes_before(pods, pod);
    pods.is_kept(pod) && (is_stale || is_early)
}
