//! The pods that are at their hooks when their step cannot go on. None stays as its `before` or `decommission` has left it.

use super::{replaced, scale_down};
use crate::{
    planner::{
        protocol::{Asking, Decision},
        step::{budget::Budget, context::Direction, disruption::Disruption, facts::Step, gate::owed::OwedGates},
    },
    resource::{Cause, Gate, Stage},
};

/// For `suspend` or a window that has closed. Outside a window, a step whose turn it is sees to its pods itself.
pub(crate) fn while_stopped(step: &mut Step, budget: Budget) -> Asking<Option<Decision>> {
    let leaving = if step.state.decisions.gates.failure.is_some() {
        return Ok(None);
    } else if has_next_template(step) {
        finish_leaving(step, budget)?
    } else if step.is_in_pod_rollout() && step.cx.chain.spec.suspend {
        scale_down::go_on(step, budget)?
    } else {
        return Ok(None);
    };
    if leaving.is_some() { Ok(leaving) } else { replaced::restore(step) }
}

/// For a step whose next template has come, and on the way back, which waits for no step that is at work.
pub(crate) fn before_any_template(step: &mut Step, budget: Budget) -> Asking<Option<Decision>> {
    if step.is_skipped() || step.state.decisions.gates.failure.is_some() {
        return Ok(None);
    }
    if step.is_in_pod_rollout() && step.cx.direction != Direction::Forward {
        return Ok(scale_down::go_on(step, budget)?.filter(|leaving| !leaving.is_stall()));
    }
    if !has_next_template(step) {
        return Ok(None);
    }
    match finish_leaving(step, budget)? {
        None if has_to_wait(step, budget) => Ok(undo_before(step)?.and_then(|closed| unless_stuck(step, closed))),
        leaving => Ok(leaving),
    }
}

fn finish_leaving(step: &mut Step, budget: Budget) -> Asking<Option<Decision>> {
    if step.state.decisions.leaving().is_none_or(|(_, turn)| turn.stage == Stage::CarriedOver) {
        return Ok(None);
    }
    Ok(scale_down::go_on(step, budget)?.and_then(|leaving| unless_stuck(step, leaving)))
}

/// A hook that fails is put off until the next template is written, since that may be the fix.
fn unless_stuck(step: &mut Step, decision: Decision) -> Option<Decision> {
    if decision.is_stall() {
        step.state.decisions.carry_over();
        return None;
    }
    Some(decision)
}

fn has_next_template(step: &Step) -> bool {
    !step.carries_target && step.workload.is_some_and(|workload| workload.is_observed() && !workload.deleting)
}

/// Otherwise it is written at once, and its pod goes on from where it is.
fn has_to_wait(step: &Step, budget: Budget) -> bool {
    step.cx.direction == Direction::Forward && (budget.has_earlier_write() || !OwedGates(step).on_entry().is_empty())
}

/// Runs `after` for a pod that had its `before` hook, and was not replaced.
fn undo_before(step: &mut Step) -> Asking<Option<Decision>> {
    let put_off = step.state.decisions.disruptions_for(Cause::Update).filter(|(_, turn)| turn.stage == Stage::PutOff);
    let prepared: Vec<_> = put_off.filter_map(|(_, turn)| turn.prepared.clone()).collect();
    let Some(workload) = step.workload.filter(|_| !prepared.is_empty()) else { return Ok(None) };
    for pod in step.cx.observed.pods(workload)?.iter().filter(|pod| prepared.contains(&pod.id.uid)) {
        if replaced::stays(step, pod)
            && let Some(closed) = Disruption::of(Cause::Update, pod).restore(step, Gate::AFTER_POD)?
        {
            return Ok(Some(closed));
        }
    }
    Ok(None)
}
