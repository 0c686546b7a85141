//! The way back, in a revert or a rollback (guarantee 6).

use super::hold::{self, holding};
use crate::planner::{
    protocol::{Asking, Schedule, Stall},
    step::{Context, Direction, Order, Position, StepState},
};

/// Restores the touched steps last to first. Each is ready and has run its `onAbort`, or cannot finish, before the next.
/// Under a hold, those that are down go before those that they keep back.
pub(super) fn unwind(cx: Context, steps: &mut [StepState]) -> Asking<Schedule> {
    let mut held = None;
    for index in (0..steps.len()).rev() {
        let Some(step) = steps.get(index) else { continue };
        if let Some(down) = holding(cx, step, steps).first().filter(|_| is_to_be_disturbed(step)) {
            held.get_or_insert(down.await_pods(Some(step)));
            continue;
        }
        let is_last = !steps.iter().take(index).any(|earlier| is_to_be_disturbed(earlier) || earlier.owes_abort());
        let leave = hold::leave(cx, step, steps);
        if let Some(turn) = steps.get_mut(index).map(|step| step.pace(leave)).transpose()?.flatten() {
            return Ok(turn.into());
        }
        let Some(step) = steps.get(index) else { continue };
        let turn = match (step.position(), &step.abandoned_pod) {
            (Position::Waiting | Position::Superseded, _) => Some(step.write(Order::OutOfTurn)),
            (_, Some(pod)) => Some(step.replace(pod)),
            (Position::Paused, _) => Some(step.await_pods(None)),
            (Position::Rolling, _) if step.is_overdue() || step.awaits_deletion() => None,
            (Position::Rolling, _) if is_last => Some(step.await_pods(None)),
            // It may need an earlier step to be back, and cannot get there by waiting.
            (Position::Rolling, _) if step.has_broken_pod => None,
            (Position::Rolling, _) => Some(step.keep_waiting("the way back of the earlier steps".into())),
            (Position::AtGate | Position::LeftAlone, _) if step.owes_abort() => {
                steps.get_mut(index).map(StepState::finish).transpose()?.flatten()
            }
            _ => None,
        };
        if let Some(turn) = turn {
            return Ok(turn.into());
        }
    }
    // A rollback names such pods when it has ended.
    let stranded = || steps.iter().find_map(|step| Some(step.turn(Stall::NotRestored(step.stranded.clone()?))));
    Ok(held.or_else(|| stranded().filter(|_| cx.direction == Direction::Revert)).into_iter().collect())
}

fn is_to_be_disturbed(step: &StepState) -> bool {
    step.position().needs_write() || step.position() == Position::Paused || step.abandoned_pod.is_some()
}
