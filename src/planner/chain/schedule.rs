//! What keeps the chain from being Ready, and what to do about it.

use super::{
    failing::unless_failing, history, housekeeping, order, preflight, recreate::recreate, rollback, settle, teardown,
    unwind::unwind,
};
use crate::{
    planner::{
        protocol::{Action, Asking, Decision, Question, Schedule, Wait},
        step::{
            Budget, Context, Direction, Step,
            pod_rollout::{self, unfinished},
            source,
        },
    },
    resource::{Outcome, RolloutChainStatus, ScaleUp},
};

/// Also notes in `status` when the revision ends, or turns into a rollback.
pub(crate) fn schedule(cx: Context, steps: &mut [Step], status: &mut RolloutChainStatus) -> Asking<Schedule> {
    let mut schedule = if let Some(decision) = hold(cx, steps) {
        decision.into()
    } else if let Some(decision) = stop(cx, steps)? {
        decision.into()
    } else if cx.chain.spec.suspend {
        suspended(cx, steps)
    } else {
        advance(cx, steps, status).or_else(|question| unanswered(cx, question))?
    };
    if schedule.is_empty() {
        let is_rollback = cx.direction == Direction::Rollback;
        history::conclude(status, if is_rollback { Outcome::RolledBack } else { Outcome::Completed });
        schedule = match teardown::dropped(cx, steps)?.filter(|_| !is_rollback) {
            Some(decision) => decision.into(),
            None => housekeeping::correct_metadata(cx, steps)?.into_iter().collect(),
        };
    }
    let schedule = schedule.map(|decision| unless_failing(cx, steps, decision)).stalls_first();
    Ok(rollback::consider(cx, steps, schedule, status)?.map(|decision| order::name_broken_later_step(steps, decision)))
}

/// References are taken before anything else, even when suspended. A new chain that cannot work takes none.
fn hold(cx: Context, steps: &[Step]) -> Option<Decision> {
    let can_act = |decision: &Decision| decision.action.as_ref().is_some_and(|action| cx.can_try(action));
    let decision = steps
        .iter()
        .filter_map(|step| source::of(step.spec).urgent_write(step))
        .min_by_key(|decision| !can_act(decision))?;
    let is_new = cx.observed.ours(cx.chain).next().is_none();
    (!is_new || steps.iter().all(|step| preflight::inspect(cx, step, steps).is_ok())).then_some(decision)
}

/// A question that keeps failing becomes the chain's decision, so that the rest of the status stays current.
fn unanswered(cx: Context, question: Question) -> Asking<Schedule> {
    let ask = Action::Ask(question.clone());
    cx.observed
        .failing_request(&ask, cx.now)
        .map(|_| Decision::new(None, Wait::Writing).doing(ask).into())
        .ok_or(question)
}

fn stop(cx: Context, steps: &mut [Step]) -> Asking<Option<Decision>> {
    if !cx.is_stopped() {
        return Ok(None);
    }
    match steps.iter_mut().find_map(|step| pod_rollout::stop::hold_back(step).transpose()) {
        None => finish_pods(cx, steps, unfinished::while_stopped),
        held => held.transpose(),
    }
}

/// The decision of the first step that has a pod to `finish` out of turn.
fn finish_pods(
    cx: Context,
    steps: &mut [Step],
    finish: fn(&mut Step, Budget) -> Asking<Option<Decision>>,
) -> Asking<Option<Decision>> {
    for index in (0..steps.len()).filter(|_| cx.settling_until.is_none()) {
        if let Some((step, budget)) = Budget::split(steps, index)
            && let Some(decision) = finish(step, budget.out_of_turn())?
        {
            return Ok(Some(decision));
        }
    }
    Ok(None)
}

fn suspended(cx: Context, steps: &[Step]) -> Schedule {
    let next = steps.iter().find(|step| !step.position().is_finished());
    settle::waiting(cx).or_else(|| Some(next?.decision(Wait::Suspended))).into_iter().collect()
}

fn advance(cx: Context, steps: &mut [Step], status: &RolloutChainStatus) -> Asking<Schedule> {
    if let Some(decision) = recreate(cx, steps, status)? {
        return Ok(decision.into());
    }
    if let Some(decision) = scale_up(cx, steps)? {
        return Ok(decision.into());
    }
    if let Some(decision) = finish_pods(cx, steps, unfinished::before_any_template)? {
        return Ok(decision.into());
    }
    if let Some(decision) = preflight::check(cx, steps)? {
        return Ok(decision.into());
    }
    if let Some(decision) = settle::waiting(cx) {
        return Ok(decision.into());
    }
    // Without its ControllerRevision, a revision could not be gone back to. The way back does not wait for that.
    let unarchived = history::archive(cx, steps, status).filter(|archive| !cx.can_try(archive));
    if let Some(archive) = unarchived.filter(|_| cx.direction == Direction::Forward) {
        return Ok(Decision::new(None, Wait::Writing).doing(archive).into());
    }
    let back = if cx.direction == Direction::Forward { Schedule::default() } else { unwind(cx, steps)? };
    // A revert ends like any rollout, with every step done.
    let schedule =
        if back.is_empty() && cx.direction != Direction::Rollback { order::forward(cx, steps)? } else { back };
    mend(steps, schedule)
}

/// Under `scaleUp: Immediate`, a larger size goes ahead of everything else.
fn scale_up(cx: Context, steps: &mut [Step]) -> Asking<Option<Decision>> {
    let is_immediate = cx.chain.spec.scale_up == Some(ScaleUp::Immediate);
    let can_try = |action: &Action| is_immediate && cx.can_try(action);
    let decision =
        steps.iter().find_map(|step| Some(step.decision(Wait::Writing).doing(source::scale_up(step).filter(can_try)?)));
    if decision.is_some() {
        // Asked now, before the added pods bring claims that are not bound yet and would be refused.
        cx.observed.if_available(preflight::dry_run_growth(cx, steps), cx.now)?;
    }
    Ok(decision)
}

/// A step that others wait for may need us to replace its unready pods, though it is not its turn.
fn mend(steps: &mut [Step], schedule: Schedule) -> Asking<Schedule> {
    schedule.try_map(|decision| {
        let awaited = decision.step.filter(|_| decision.awaits_pods()).and_then(|index| Budget::split(steps, index));
        let Some((step, budget)) = awaited else { return Ok(decision) };
        Ok(pod_rollout::advance(step, budget.out_of_turn())?.unwrap_or(decision))
    })
}
