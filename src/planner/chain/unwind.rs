//! The way back, in a revert or a rollback (guarantee 6).

use super::degraded::{self, blockers};
use crate::planner::{
    protocol::{Asking, Schedule, Stall},
    step::{Context, Direction, Order, Position, Step, update},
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
            && let Some(down) = blockers(cx, step, steps)?.first()
        {
            held.get_or_insert(down.await_pods_for(step));
            if degraded::may_change_order(cx) {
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
        let may_go = degraded::may_go(cx, step, steps);
        if let Some(decision) = steps.get_mut(index).map(|step| step.pace(may_go)).transpose()?.flatten() {
            decisions.push(decision);
            continue;
        }
        let Some(step) = steps.get(index) else { continue };
        let decision = match (step.position(), &step.diagnosis.abandoned_pod) {
            (Position::Waiting | Position::Superseded, _) => Some(update::write(step, Order::OutOfTurn)),
            (_, Some(pod)) => Some(step.await_pods().doing(crate::planner::protocol::Action::DeletePod {
                workload: step.target.name.clone(),
                pod: pod.id.clone(),
            })),
            (Position::Paused, _) => Some(step.await_pods()),
            (Position::Rolling, _) if step.deadline().is_overdue() || step.awaits_deletion() => None,
            (Position::Rolling, _) if is_last => Some(step.await_pods()),
            // It may need an earlier step to be back, and cannot get there by waiting.
            (Position::Rolling, _) if step.diagnosis.has_broken_pod => None,
            (Position::Rolling, _) => Some(step.keep_waiting("the way back of the earlier steps".into())),
            (Position::AtGate | Position::LeftAlone, _) if step.owes_abort() => {
                steps.get_mut(index).map(update::finish).transpose()?.flatten()
            }
            _ => None,
        };
        decisions.extend(decision);
    }
    if !decisions.is_empty() {
        return Ok(decisions.into_iter().collect());
    }
    // A rollback names such pods when it has ended.
    let stranded =
        || steps.iter().find_map(|step| Some(step.decision(Stall::NotRestored(step.diagnosis.stranded.clone()?))));
    Ok(held.or_else(|| stranded().filter(|_| cx.direction == Direction::Revert)).into_iter().collect())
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
