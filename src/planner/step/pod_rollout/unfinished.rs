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
    let is_suspended_in_its_turn = step.is_in_pod_rollout() && step.cx.chain.spec.suspend;
    if !is_suspended_in_its_turn && !has_next_template(step) || step.state.decisions.gates.failure.is_some() {
        return Ok(None);
    }
    scale_down::go_on(step, budget)?.map_or_else(|| replaced::restore(step), |leaving| Ok(Some(leaving)))
}

/// For a step whose next template has come. A hook that fails is put off until that is written, since it may be the fix.
pub(crate) fn before_any_template(step: &mut Step, budget: Budget) -> Asking<Option<Decision>> {
    if !has_next_template(step) || step.is_skipped() || step.state.decisions.gates.failure.is_some() {
        return Ok(None);
    }
    let decision = match step.state.decisions.leaving() {
        Some((_, turn)) if turn.stage != Stage::CarriedOver => scale_down::go_on(step, budget)?,
        _ if has_to_wait(step, budget) => undo_before(step)?,
        _ => None,
    };
    if decision.as_ref().is_some_and(Decision::is_stall) {
        step.state.decisions.carry_over();
        return Ok(None);
    }
    Ok(decision)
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
        let kept = Disruption::of(Cause::Update, pod);
        if kept.absence(step).is_none()
            && let Some(closed) = kept.restore(step, Gate::AFTER_POD)?
        {
            return Ok(Some(closed));
        }
    }
    Ok(None)
}
