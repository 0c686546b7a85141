//! Whose turn it is (guarantees 1 and 3 to 6).

use super::{
    action::Asking,
    context::Context,
    gates::{self, Side},
    reason::{Halt, Stall},
    step::StepState,
};

/// A deleted child whose template has not changed comes back at once: earlier steps may need it for their quorum.
pub(super) fn recreate(steps: &[StepState]) -> Option<Halt> {
    let deleted = |step: &&StepState| step.child.is_none() && step.was_given_target() && step.is_checked();
    steps.iter().filter(|step| step.takes_part()).find(deleted).map(StepState::write)
}

/// Restores the touched steps last to first. Each is ready, or has missed its deadline, before the next.
pub(super) fn unwind(steps: &[StepState]) -> Option<Halt> {
    steps.iter().rev().filter(|step| step.takes_part()).find_map(|step| {
        if step.needs_write() { Some(step.write()) } else { step.is_under_way().then(|| step.await_pods(None)) }
    })
}

/// Walks the steps in order, up to the first that is not done.
pub(super) fn forward(cx: Context, steps: &mut [StepState]) -> Asking<Option<Halt>> {
    for step in steps.iter().filter(|step| !step.is_skipped()) {
        if let Some(failure) = &step.record.ledger.gates.failure {
            return Ok(Some(step.stall(Stall::Failed(failure.clone()))));
        }
    }
    let (mut first_undone, mut is_hand_off) = (None, false);
    for step in steps.iter_mut() {
        step.in_turn = true;
        if step.is_ready() && !step.needs_write() && !step.is_behind_us() {
            if let Some(closed) = gates::pass(cx, step, Side::Exit)? {
                return Ok(Some(closed));
            }
            step.settle();
        }
        if !step.is_behind_us() {
            if is_hand_off && !step.needs_write() {
                // What an earlier step has just finished may be the very fix that this one lacked.
                step.record.ledger.renew_deadline();
            }
            first_undone = Some(step.index);
            break;
        }
        is_hand_off |= step.record.finished_at.is_none();
    }
    let Some(step) = first_undone.and_then(|index| steps.get(index)) else { return Ok(None) };
    let Some(next) = (if step.needs_write() { Some(step) } else { fix_in_flight(steps) }) else {
        return Ok(Some(step.await_pods(None)));
    };
    let next = fix_for_hold(cx, next, steps).unwrap_or(next);
    if let Some(halt) = await_others(cx, next, steps) {
        return Ok(Some(halt));
    }
    let index = next.index;
    steps.get_mut(index).map(|step| start(cx, step)).transpose()
}

/// A new template for the step in flight does not wait for earlier steps that are unchanged, even unready ones.
fn fix_in_flight<'s, 'a>(steps: &'s [StepState<'a>]) -> Option<&'s StepState<'a>> {
    let first_changed = steps.iter().find(|step| !step.is_unchanged() && !step.is_behind_us())?;
    (first_changed.needs_write() && first_changed.record.ledger.in_flight).then_some(first_changed)
}

/// The unready steps for which `holdWhileDegraded` keeps this one back.
fn holding<'s, 'a>(
    cx: Context,
    step: &StepState,
    all: &'s [StepState<'a>],
) -> impl Iterator<Item = &'s StepState<'a>> + use<'s, 'a> {
    let is_held = cx.chain.spec.hold_while_degraded && step.is_ready();
    all.iter().filter(move |other| is_held && other.is_down() && !other.is_skipped())
}

/// A held step waits for the one that is down, whose new template waits for the held one. That knot is cut at once if
/// the template came after the held step's, and so is plainly a fix, or the StatefulSet is gone, and otherwise at the deadline.
fn fix_for_hold<'s, 'a>(cx: Context, held: &StepState, all: &'s [StepState<'a>]) -> Option<&'s StepState<'a>> {
    let arrived = |step: &StepState| step.record.ledger.checked.map(|checked| checked.revision);
    holding(cx, held, all).filter(|down| down.needs_write()).find(|down| {
        // A status that is merely behind is no reason to go out of order.
        down.child.is_none_or(|child| child.is_observed() && (arrived(down) > arrived(held) || down.is_overdue()))
    })
}

/// One at a time: another step that is in flight finishes or stalls first, and under a hold any unready one recovers.
fn await_others(cx: Context, step: &StepState, all: &[StepState]) -> Option<Halt> {
    let busy = all.iter().find(|other| other.is_under_way() && other.index != step.index);
    busy.map(|busy| busy.await_pods(None)).or_else(|| Some(holding(cx, step, all).next()?.await_pods(Some(step))))
}

fn start(cx: Context, step: &mut StepState) -> Asking<Halt> {
    let closed = if step.is_skipped() { None } else { gates::pass(cx, step, Side::Entry)? };
    Ok(closed.unwrap_or_else(|| step.write()))
}
