//! What keeps the chain from being Ready, and what to do about it.

use super::{history, housekeeping, order, preflight, rollback, teardown};
use crate::{
    planner::{
        protocol::{Asking, Schedule, Wait},
        step::{Context, Direction, StepState},
    },
    resource::{Outcome, RolloutChainStatus},
};

/// Also notes in `status` when the revision ends, or turns into a rollback.
pub(crate) fn schedule(cx: Context, steps: &mut [StepState], status: &mut RolloutChainStatus) -> Asking<Schedule> {
    let mut schedule = if cx.chain.spec.suspend { suspended(steps) } else { advance(cx, steps)? };
    if schedule.is_empty() {
        let is_rollback = cx.direction == Direction::Rollback;
        history::conclude(status, if is_rollback { Outcome::RolledBack } else { Outcome::Completed });
        schedule = match teardown::dropped(cx, steps).filter(|_| !is_rollback) {
            Some(turn) => turn.into(),
            None => housekeeping::mark(cx, steps)?.into_iter().collect(),
        };
    }
    rollback::consider(cx, steps, schedule, status)
}

fn suspended(steps: &[StepState]) -> Schedule {
    steps.iter().filter(|step| !step.position().is_finished()).take(1).map(|step| step.turn(Wait::Suspended)).collect()
}

fn advance(cx: Context, steps: &mut [StepState]) -> Asking<Schedule> {
    if let Some(turn) = order::recreate(steps) {
        return Ok(turn.into());
    }
    if let Some(turn) = preflight::check(cx, steps)? {
        return Ok(turn.into());
    }
    let back = if cx.direction == Direction::Forward { Schedule::default() } else { order::unwind(steps) };
    // A revert ends like any rollout, with every step done.
    if back.is_empty() && cx.direction != Direction::Rollback { order::forward(cx, steps) } else { Ok(back) }
}
