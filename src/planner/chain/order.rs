//! Whose turn it is, on the way forward (guarantees 1 and 3 to 5).

use super::hold::{self, holding};
use crate::{
    planner::{
        protocol::{Asking, Schedule, Stall, Turn},
        step::{Context, Leave, Order, Position, StepState},
    },
    resource::Creation,
};

/// Walks the steps in order, up to the first that is not finished.
pub(super) fn forward(cx: Context, steps: &mut [StepState]) -> Asking<Schedule> {
    for step in steps.iter().filter(|step| !step.is_skipped()) {
        if let Some(failure) = &step.memory.gates.failure {
            return Ok(step.turn(Stall::Failed(failure.clone())).into());
        }
    }
    if let Some(turn) = create_together(cx, steps)? {
        return Ok(turn.into());
    }
    for step in steps.iter_mut() {
        if step.position() == Position::AtGate
            && let Some(closed) = step.finish()?
        {
            return Ok(closed.into());
        }
        if !step.position().is_finished() {
            let first = step.index;
            return go_on(cx, steps, first);
        }
    }
    Ok(Schedule::default())
}

/// The members of a quorum turn ready only together, so new steps do not wait for each other, nor does a fix for them.
fn create_together(cx: Context, steps: &mut [StepState]) -> Asking<Option<Turn>> {
    if cx.chain.spec.creation != Some(Creation::Together) || steps.iter().any(|step| is_busy(step) && !step.is_new()) {
        return Ok(None);
    }
    let is_passed = |step: &StepState| step.position().is_finished() || step.is_new() && !step.position().needs_write();
    let has_no_ready_pod =
        |step: &StepState| step.child.is_none_or(|child| child.is_observed() && child.status.ready_replicas == 0);
    for step in steps.iter_mut().filter(|step| step.is_new() && step.is_down()) {
        if let Some(turn) = step.pace(Leave::OnlyUnready)?.filter(|turn| turn.action.is_some()) {
            return Ok(Some(turn));
        }
    }
    let next = steps.iter_mut().find(|step| !is_passed(step)).filter(|step| step.is_new() && has_no_ready_pod(step));
    next.map(|step| step.start(if step.index == 0 { Order::InTurn } else { Order::OutOfTurn })).transpose()
}

/// What to do, given the first step that is not finished.
fn go_on(cx: Context, steps: &mut [StepState], first: usize) -> Asking<Schedule> {
    let has_just_finished =
        |step: &StepState| step.position().is_finished() && step.memory.status().finished_at.is_none();
    if steps.iter().any(has_just_finished)
        && let Some(step) = steps.get_mut(first).filter(|step| !step.position().needs_write())
    {
        // What another step has just finished may be the very fix that this one lacked.
        step.memory.renew_deadline();
    }
    let Some(step) = steps.get(first) else { return Ok(Schedule::default()) };
    let Some(next) =
        (if step.position().needs_write() || step.is_pacing() { Some(step) } else { fix_in_flight(steps) })
    else {
        return Ok(blamed(step, steps).await_pods(None).into());
    };
    let next = fix_for_hold(cx, next, steps).unwrap_or(next);
    let waiting = await_others(cx, next, steps);
    let leave = if waiting.is_some() { Leave::OnlyUnready } else { hold::leave(cx, next, steps) };
    let order = if next.index == first { Order::InTurn } else { Order::OutOfTurn };
    let next = next.index;
    let turn = match (steps.get_mut(next), waiting) {
        (Some(step), waiting) if step.is_pacing() => {
            let waiting = waiting.filter(|_| step.position() == Position::Paused);
            Some(step.pace(leave)?.or(waiting).unwrap_or_else(|| step.await_pods(None)))
        }
        (Some(step), None) => Some(step.start(order)?),
        (_, waiting) => waiting,
    };
    Ok(turn.into_iter().collect())
}

/// An unchanged step that is unready may only be missing a changed one that is broken.
fn blamed<'s, 'a>(first: &'s StepState<'a>, all: &'s [StepState<'a>]) -> &'s StepState<'a> {
    let is_suspect = |step: &&StepState| {
        matches!(step.position(), Position::Rolling | Position::Degraded)
            && step.is_down()
            && !step.was_done_with_target()
    };
    all.iter().find(is_suspect).filter(|_| first.was_done_with_target()).unwrap_or(first)
}

/// Whether our write is still working its way through a step's pods, and worth waiting for.
fn is_busy(step: &StepState) -> bool {
    let can_finish = match step.position() {
        Position::Rolling => true,
        Position::Paused => step.is_finishing_a_pod(),
        Position::Superseded => !step.has_broken_pod && !step.awaits_deletion(),
        _ => false,
    };
    can_finish && !step.is_skipped() && !step.is_overdue()
}

/// A new template for the step in flight does not wait for earlier steps that are unchanged, even unready ones.
fn fix_in_flight<'s, 'a>(steps: &'s [StepState<'a>]) -> Option<&'s StepState<'a>> {
    let is_changed = |step: &&StepState| match step.position() {
        Position::Waiting | Position::Superseded => true,
        position => !position.is_finished() && !step.was_done_with_target(),
    };
    let is_fix = |step: &&StepState| {
        step.position() == Position::Superseded && !step.has_only_come_back()
            || step.is_pacing() && step.was_written_out_of_turn()
    };
    steps.iter().find(is_changed).filter(is_fix)
}

/// A held step waits for the one that is down, whose own new template waits for the held one. So the one that is down
/// goes first: at once if its template came later, its pods are broken or its StatefulSet is gone, and otherwise at its deadline.
fn fix_for_hold<'s, 'a>(cx: Context, held: &StepState, all: &'s [StepState<'a>]) -> Option<&'s StepState<'a>> {
    let arrived = |step: &StepState| step.memory.checked.map(|checked| checked.revision);
    holding(cx, held, all).into_iter().filter(|down| down.position().needs_write()).find(|down| {
        // A status that is merely behind is no reason to go out of order.
        down.child.is_none_or(|child| {
            child.is_observed() && (arrived(down) > arrived(held) || down.is_overdue() || down.has_broken_pod)
        })
    })
}

/// One at a time: another step that is in flight finishes or stalls first, and under a hold any unready one recovers.
fn await_others(cx: Context, step: &StepState, all: &[StepState]) -> Option<Turn> {
    // A hold outlasts the deadline, so it is the truer reason.
    let held = holding(cx, step, all).first().map(|down| down.await_pods(Some(step)));
    let busy = all.iter().find(|other| is_busy(other) && other.index != step.index);
    held.or_else(|| busy.map(|busy| busy.keep_waiting(format!("revision {}", cx.revision))))
}
