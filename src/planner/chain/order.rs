//! Whose turn it is (guarantees 1 and 3 to 6).

use crate::planner::{
    protocol::{Asking, Schedule, Stall, Turn},
    step::{Context, Order, Position, StepState},
};

/// A deleted child whose template has not changed comes back at once: earlier steps may need it for their quorum.
pub(super) fn recreate(steps: &[StepState]) -> Option<Turn> {
    let is_deleted = |step: &&StepState| step.child.is_none() && step.was_given_target() && step.checked().is_some();
    steps.iter().filter(is_deleted).find(|step| step.position().needs_write()).map(|step| step.write(Order::OutOfTurn))
}

/// Restores the touched steps last to first. Each is ready, or has missed its deadline, before the next.
pub(super) fn unwind(steps: &[StepState]) -> Schedule {
    let turns = steps.iter().rev().filter_map(|step| match step.position() {
        Position::Waiting | Position::Superseded => Some(step.write(Order::OutOfTurn)),
        Position::Rolling if is_busy(step) => Some(step.await_pods(None)),
        _ => None,
    });
    turns.take(1).collect()
}

/// Walks the steps in order, up to the first that is not finished.
pub(super) fn forward(cx: Context, steps: &mut [StepState]) -> Asking<Schedule> {
    for step in steps.iter().filter(|step| !step.is_skipped()) {
        if let Some(failure) = &step.memory.gates.failure {
            return Ok(step.turn(Stall::Failed(failure.clone())).into());
        }
    }
    let mut is_hand_off = false;
    for step in steps.iter_mut() {
        if step.position() == Position::AtGate
            && let Some(closed) = step.finish()?
        {
            return Ok(closed.into());
        }
        if !step.position().is_finished() {
            if is_hand_off && !step.position().needs_write() {
                // What an earlier step has just finished may be the very fix that this one lacked.
                step.memory.renew_deadline();
            }
            let first = step.index;
            return go_on(cx, steps, first);
        }
        is_hand_off |= step.memory.status().finished_at.is_none();
    }
    Ok(Schedule::default())
}

/// What to do, given the first step that is not finished.
fn go_on(cx: Context, steps: &mut [StepState], first: usize) -> Asking<Schedule> {
    let Some(step) = steps.get(first) else { return Ok(Schedule::default()) };
    let Some(next) = (if step.position().needs_write() { Some(step) } else { fix_in_flight(steps) }) else {
        return Ok(step.await_pods(None).into());
    };
    let next = fix_for_hold(cx, next, steps).unwrap_or(next);
    if let Some(turn) = await_others(cx, next, steps) {
        return Ok(turn.into());
    }
    let (next, order) = (next.index, if next.index == first { Order::InTurn } else { Order::OutOfTurn });
    steps.get_mut(next).map(|step| step.start(order)).into_iter().collect()
}

/// Whether our write is still working its way through a step's pods, and worth waiting for.
fn is_busy(step: &StepState) -> bool {
    matches!(step.position(), Position::Rolling | Position::Superseded) && !step.is_skipped() && !step.is_overdue()
}

/// A new template for the step in flight does not wait for earlier steps that are unchanged, even unready ones.
fn fix_in_flight<'s, 'a>(steps: &'s [StepState<'a>]) -> Option<&'s StepState<'a>> {
    let is_changed = |step: &&StepState| match step.position() {
        Position::Waiting | Position::Superseded => true,
        position => !position.is_finished() && !step.was_done_with_target(),
    };
    steps.iter().find(is_changed).filter(|step| step.position() == Position::Superseded)
}

/// The steps that are down, and for which `holdWhileDegraded` keeps this one back.
fn holding<'s, 'a>(
    cx: Context,
    step: &StepState,
    all: &'s [StepState<'a>],
) -> impl Iterator<Item = &'s StepState<'a>> + use<'s, 'a> {
    let is_held = cx.chain.spec.hold_while_degraded && step.readiness.is_ok();
    // A step that is yet to be created is not down.
    let is_down =
        |other: &StepState| other.readiness.is_err() && (other.child.is_some() || other.memory.written.is_some());
    all.iter().filter(move |other| is_held && is_down(other) && !other.is_skipped())
}

/// A held step waits for the one that is down, whose own new template waits for the held one. So the one that is down
/// goes first: at once if its template came later or its StatefulSet is gone, and otherwise at its deadline.
fn fix_for_hold<'s, 'a>(cx: Context, held: &StepState, all: &'s [StepState<'a>]) -> Option<&'s StepState<'a>> {
    let arrived = |step: &StepState| step.memory.checked.map(|checked| checked.revision);
    holding(cx, held, all).filter(|down| down.position().needs_write()).find(|down| {
        // A status that is merely behind is no reason to go out of order.
        down.child.is_none_or(|child| child.is_observed() && (arrived(down) > arrived(held) || down.is_overdue()))
    })
}

/// One at a time: another step that is in flight finishes or stalls first, and under a hold any unready one recovers.
fn await_others(cx: Context, step: &StepState, all: &[StepState]) -> Option<Turn> {
    let busy = all.iter().find(|other| is_busy(other) && other.index != step.index);
    busy.map(|busy| busy.await_pods(None)).or_else(|| Some(holding(cx, step, all).next()?.await_pods(Some(step))))
}
