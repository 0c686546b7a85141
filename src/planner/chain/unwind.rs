//! The way back, in a revert or a rollback (guarantee 6).

use crate::planner::{
    protocol::{Asking, Decision, Schedule, Stall},
    step::{Budget, Context, Direction, Disruption, Order, Position, Step, pod_rollout, update},
};

/// Restores the touched steps last to first. Each is ready and has run its `onAbort`, or cannot finish, before the next.
/// The members of a group go back together. Under `holdWhileDegraded: true`, those that are down go before those that they keep back.
pub(super) fn unwind(cx: Context, steps: &mut [Step]) -> Asking<Schedule> {
    let (mut held, mut decisions, mut free) = (None, Vec::new(), 0);
    for index in (0..steps.len()).rev() {
        let group = cx.chain.spec.group_of(index);
        if index + 1 == group.end {
            if !decisions.is_empty() {
                break;
            }
            let members = steps.iter().filter(|member| group.contains(&member.index));
            free = cx.chain.spec.places().saturating_sub(members.filter(|member| is_going_back(member)).count());
        }
        let Some(step) = steps.get(index) else { continue };
        if is_to_be_disturbed(step)
            && let Some(waiting) = Budget::of(step, steps).wait_while_degraded(step)?
        {
            held.get_or_insert(waiting);
            if cx.lets_down_step_go_first() {
                continue;
            }
            break;
        }
        if step.position() == Position::Waiting {
            let Some(left) = free.checked_sub(1) else { continue };
            free = left;
        }
        let is_last =
            !steps.iter().take(group.start).any(|earlier| is_to_be_disturbed(earlier) || earlier.owes_abort());
        if let Some((step, budget)) = Budget::split(steps, index) {
            decisions.extend(go_back(step, budget, is_last)?);
        }
    }
    if !decisions.is_empty() {
        return Ok(decisions.into_iter().collect());
    }
    // A rollback names such pods when it has ended.
    let stranded =
        || steps.iter().find_map(|step| Some(step.decision(Stall::NotRestored(step.diagnosis.stranded.clone()?))));
    Ok(held.or_else(|| stranded().filter(|_| cx.direction == Direction::Revert)).into_iter().collect())
}

/// A step's decision, unless it is back or is not waited for. It `is_last` if no earlier step has to go back.
fn go_back(step: &mut Step, budget: Budget, is_last: bool) -> Asking<Option<Decision>> {
    if let Some(decision) = pod_rollout::advance(step, budget)? {
        return Ok(Some(decision));
    }
    Ok(match (step.position(), Disruption::of_abandoned_pod(step)) {
        (Position::Waiting | Position::Superseded, _) => Some(update::write(step, Order::OutOfTurn)),
        (_, Some(disruption)) => Some(step.await_pods().doing(disruption.let_go(step, budget)?)),
        (Position::Paused, _) => Some(step.await_pods()),
        (Position::Rolling, _) if step.deadline().is_overdue() || step.awaits_deletion() => None,
        (Position::Rolling, _) if is_last => Some(step.await_pods()),
        // It may need an earlier step to be back, and cannot get there by waiting.
        (Position::Rolling, _) if step.diagnosis.has_broken_pod => None,
        (Position::Rolling, _) => Some(step.keep_waiting("the way back of the earlier steps".into())),
        (Position::AtGate | Position::LeftAlone, _) if step.owes_abort() => update::finish(step)?,
        _ => None,
    })
}

/// Whether a step takes one of its group's places. One that cannot finish is not waited for.
fn is_going_back(step: &Step) -> bool {
    match step.position() {
        Position::Superseded | Position::Paused => true,
        Position::Rolling => !step.deadline().is_overdue() && !step.awaits_deletion() && !step.diagnosis.has_broken_pod,
        _ => false,
    }
}

fn is_to_be_disturbed(step: &Step) -> bool {
    step.position().needs_write() || step.position() == Position::Paused || step.diagnosis.abandoned_pod.is_some()
}
