//! Whose turn it is, on the way forward (guarantees 1 and 3 to 5). A step without a group is a group of one.

use std::{ops::Range, slice::Iter};

use super::{creation::create_together, failing::unless_failing};
use crate::{
    planner::{
        protocol::{Asking, Decision, Schedule, Stall, Wait, Why},
        step::{Budget, Context, Order, Position, Step, pod_rollout, standing, update},
    },
    resource::Gate,
};

/// Walks the groups in order, up to the first that is not finished.
pub(super) fn forward(cx: Context, steps: &mut [Step]) -> Asking<Schedule> {
    for step in steps.iter().filter(|step| !step.is_skipped()) {
        if let Some(failure) = &step.state.decisions.gates.failure {
            return Ok(step.decision(Stall::Failed(failure.clone())).into());
        }
    }
    if let Some(decision) = create_together(cx, steps)? {
        return Ok(decision.into());
    }
    let mut next = 0;
    while let Some(members) = steps.get_mut(cx.chain.spec.group_of(next)) {
        next += members.len();
        let mut at_gates = Vec::new();
        for step in members.iter_mut().filter(|step| step.position() == Position::AtGate) {
            at_gates.extend(update::finish(step)?);
        }
        if let Some(first) = members.iter().find(|step| !step.position().is_finished()).map(|step| step.index) {
            return go_on(cx, steps, first, at_gates).map(Schedule::in_order);
        }
    }
    Ok(Schedule::default())
}

fn members<'s, 'a>(steps: &'s [Step<'a>], group: &Range<usize>) -> Iter<'s, Step<'a>> {
    steps.get(group.clone()).unwrap_or_default().iter()
}

/// Whether a step takes one of its group's `maxParallel` places. It keeps that through its gates, and if it breaks later.
fn has_place(cx: Context, step: &Step) -> bool {
    match step.position() {
        Position::Superseded | Position::Rolling | Position::Paused | Position::AtGate => true,
        Position::Degraded => {
            !step.was_done_with_target() || step.annotations().is_some_and(|ours| ours.revision == cx.revision)
        }
        Position::Waiting | Position::Done | Position::Skipped | Position::LeftAlone => false,
    }
}

fn has_work(step: &Step) -> bool {
    step.position().needs_write() || step.is_in_pod_rollout()
}

/// What to do, given the first step that is not finished, and the decisions of its group's members that are at a gate.
fn go_on(cx: Context, steps: &mut [Step], first: usize, mut decisions: Vec<Decision>) -> Asking<Vec<Decision>> {
    let group = cx.chain.spec.group_of(first);
    let has_just_finished = |step: &Step| {
        !group.contains(&step.index) && step.position().is_finished() && step.reported.finished_at.is_none()
    };
    if steps.iter().any(has_just_finished) {
        // What another step has just finished may be the very fix that these lacked.
        let unready = steps.iter_mut().filter(|step| group.contains(&step.index) && step.readiness.is_err());
        unready
            .filter(|step| !step.position().needs_write())
            .for_each(|step| step.state.cache.progress.renew_deadline());
    }
    if decisions.is_empty()
        && !members(steps, &group).any(has_work)
        && let Some(fixed) = fix_in_flight(steps).map(Step::group)
    {
        let fixes: Vec<_> = members(steps, &fixed).filter(|step| is_fix(step)).map(|step| step.index).collect();
        return fixes.into_iter().filter_map(|index| decide_for(cx, steps, index, first).transpose()).collect();
    }
    let unready =
        members(steps, &group).filter(|step| matches!(step.position(), Position::Rolling | Position::Degraded));
    decisions.extend(unready.filter(|step| !has_work(step)).map(|step| blamed(step, steps).await_pods()));
    start_members(cx, steps, first, decisions)
}

/// Those that have begun go on. Then others begin in list order, while there is a place and none has stalled.
fn start_members(cx: Context, steps: &mut [Step], first: usize, mut decisions: Vec<Decision>) -> Asking<Vec<Decision>> {
    let group = cx.chain.spec.group_of(first);
    let free = cx.chain.spec.places().saturating_sub(members(steps, &group).filter(|step| has_place(cx, step)).count());
    let at_work = members(steps, &group).filter(|step| has_work(step)).map(|step| (step.index, has_place(cx, step)));
    let (begun, waiting): (Vec<_>, Vec<_>) = at_work.partition(|(_, has_begun)| *has_begun);
    for (index, _) in begun {
        decisions.extend(decide_for(cx, steps, index, first)?);
    }
    for (index, _) in waiting.into_iter().take(free) {
        decisions = decisions.into_iter().map(|decision| unless_failing(cx, steps, decision)).collect();
        if decisions.iter().any(Decision::is_stall) {
            break;
        }
        let Some(decision) = decide_for(cx, steps, index, first)? else { continue };
        let is_kept_back = decision.step != Some(index) || matches!(decision.gate, Some((Gate::Approval, _)));
        decisions.push(decision);
        if is_kept_back {
            break;
        }
    }
    Ok(decisions)
}

/// A step's own decision, or that of another which it has to wait for.
fn decide_for(cx: Context, steps: &mut [Step], index: usize, first: usize) -> Asking<Option<Decision>> {
    let Some(step) = steps.get(index) else { return Ok(None) };
    let fix =
        if cx.lets_down_step_go_first() { fix_for_hold(step, Budget::of(step, steps).blockers(step)?) } else { None };
    let index = fix.unwrap_or(step).index;
    let Some((step, budget)) = Budget::split(steps, index) else { return Ok(None) };
    let order = if index == first { Order::InTurn } else { Order::OutOfTurn };
    Ok(Some(match (budget.wait(step)?, step.is_in_pod_rollout()) {
        (None, false) => update::start(step, order)?,
        (Some(waiting), false) => waiting,
        (None, true) => pod_rollout::advance(step, budget)?.unwrap_or_else(|| step.await_pods()),
        (Some(waiting), true) => {
            let own = pod_rollout::advance(step, budget.out_of_turn())?;
            own.unwrap_or_else(|| if step.position() == Position::Paused { waiting } else { step.await_pods() })
        }
    }))
}

/// An unchanged step that is unready may only be missing a changed one that is broken.
fn blamed<'s, 'a>(first: &'s Step<'a>, all: &'s [Step<'a>]) -> &'s Step<'a> {
    let is_suspect = |step: &&Step| {
        matches!(step.position(), Position::Rolling | Position::Degraded)
            && (step.is_down() || step.diagnosis.has_broken_pod)
            && !step.was_done_with_target()
    };
    all.iter().find(is_suspect).filter(|_| first.was_done_with_target()).unwrap_or(first)
}

/// A step may be down because a later one is, whose fix waits behind it. Only a person knows whether that may go first.
pub(super) fn name_broken_later_step(steps: &[Step], mut decision: Decision) -> Decision {
    let is_broken = |later: &&Step| later.workload.is_some() && later.is_down() && later.position().needs_write();
    if let Some(step) =
        decision.step.and_then(|index| steps.get(index)).filter(|step| step.is_down() && step.deadline().is_slow())
        && let Some(later) = steps.iter().skip(step.group().end).find(is_broken)
        && let Why::Wait(wait) | Why::Stall(Stall::Deadline(wait)) = &mut decision.why
        && let Wait::Pods(unready) = wait
    {
        let unready = Box::new(unready.clone().without_advice());
        *wait = Wait::BeforeBrokenStep { unready, down: later.spec.name.clone(), skip: step.skip_command() };
    }
    decision
}

/// A new template for a step in flight does not wait for earlier steps that are unchanged, even unready ones.
fn fix_in_flight<'s, 'a>(steps: &'s [Step<'a>]) -> Option<&'s Step<'a>> {
    let is_changed = |step: &&Step| match step.position() {
        Position::Waiting | Position::Superseded => true,
        position => !position.is_finished() && !step.was_done_with_target(),
    };
    members(steps, &steps.iter().find(is_changed)?.group()).find(|step| is_fix(step))
}

fn is_fix(step: &Step) -> bool {
    step.position() == Position::Superseded && !standing::has_only_come_back(step)
        || step.is_in_pod_rollout() && step.annotations().is_some_and(|ours| !ours.in_turn)
}

/// A held step waits for the one that is down, whose own new template waits for the held one. So the one that is down
/// goes first: at once if its template came later, its pods are broken or its StatefulSet is gone, and otherwise at its deadline.
fn fix_for_hold<'s, 'a>(held: &Step, blockers: Vec<&'s Step<'a>>) -> Option<&'s Step<'a>> {
    let arrived = |step: &Step| step.state.cache.checked.map(|checked| checked.revision);
    // A reference has no dry run to tell when its template came.
    let came_later = |down: &Step| arrived(held).is_some() && arrived(down) > arrived(held);
    blockers.into_iter().filter(|down| down.position().needs_write()).find(|down| {
        // A status that is merely behind is no reason to go out of order.
        down.workload.is_none_or(|workload| {
            workload.is_observed()
                && (came_later(down) || down.deadline().is_overdue() || down.diagnosis.has_broken_pod)
        })
    })
}
