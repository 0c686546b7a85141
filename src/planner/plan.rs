//! The planner: from a chain and what is known of the cluster, the one next thing to do.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    action::{Action, Asking, Question},
    catch_up,
    context::{Context, Direction},
    history,
    identity::Version,
    observed::Observed,
    order, preflight,
    reason::{Halt, Wait},
    record, report, rollback,
    step::StepState,
    target::Target,
    teardown, upkeep,
};
use crate::resource::{Outcome, RolloutChain, RolloutChainStatus, keys};

/// What to do next.
#[derive(Clone, Debug)]
pub enum Plan {
    /// Do this, then plan again.
    Act(Action),
    /// Nothing but a status that can wait this long. [`super::Pass`] keeps the time.
    Defer(Duration),
    /// Nothing, until something changes or this much time has passed.
    Wait(Option<Duration>),
}

/// Decides the next action. The same arguments always give the same plan.
pub fn plan(chain: &RolloutChain, observed: &Observed, now: Timestamp) -> Plan {
    decide(chain, observed, now).unwrap_or_else(|question| Plan::Act(Action::Ask(question)))
}

fn decide(chain: &RolloutChain, observed: &Observed, now: Timestamp) -> Asking<Plan> {
    settle_doubts(chain, observed)?;
    let has_finalizer = chain.finalizers().iter().any(|name| name == keys::FINALIZER);
    match (chain.is_deleting(), has_finalizer) {
        (false, true) => roll_out(chain, observed, now),
        (false, false) => {
            let finalizers = [chain.finalizers(), &[keys::FINALIZER.into()]].concat();
            Ok(Plan::Act(Action::SetFinalizers(finalizers, Version::of(chain))))
        }
        (true, true) => Ok(teardown::plan(chain, observed, now)),
        (true, false) => teardown::unblock_orphaning(chain, observed),
    }
}

/// Nothing is decided on a copy that is known to be, or may be, out of date.
fn settle_doubts(chain: &RolloutChain, observed: &Observed) -> Asking<()> {
    if observed.chain_in_doubt {
        return Err(Question::Chain);
    }
    if let Some(name) = observed.children_in_doubt.first() {
        return Err(Question::Child(name.clone()));
    }
    let mut stamps = observed.children.values().filter_map(|child| child.stamp.as_ref());
    if stamps.any(|stamp| stamp.chain_uid == chain.uid() && stamp.generation > chain.generation()) {
        observed.confirm_chain()?;
    }
    Ok(())
}

/// Looks at every step, and returns them with the status to build on.
pub(super) fn survey<'a>(
    chain: &'a RolloutChain,
    observed: &'a Observed,
    now: Timestamp,
) -> Asking<(Context<'a>, Vec<StepState<'a>>, RolloutChainStatus)> {
    let targets = Target::all(chain);
    let mut status = catch_up::status(chain, observed, &targets, now)?;
    let cx = Context::new(chain, observed, &status, now);
    Ok((cx, StepState::survey_all(cx, targets, &mut status)?, status))
}

fn roll_out(chain: &RolloutChain, observed: &Observed, now: Timestamp) -> Asking<Plan> {
    let (cx, mut steps, mut status) = survey(chain, observed, now)?;
    let halt = course(cx, &mut steps, &mut status)?;
    let halt = rollback::consider(cx, &steps, halt, &mut status)?;
    let is_recorded = chain.status.as_ref().is_some_and(|stored| stored.revision == status.revision);
    if let Some(archive) = history::keep(cx, &steps, &mut status).filter(|_| is_recorded) {
        return Ok(Plan::Act(archive));
    }
    let forget = history::trim(cx, &mut status);
    for step in &mut steps {
        step.set_clocks();
    }
    report::fill(cx, &steps, halt.as_ref(), &mut status);

    if record::comes_first(chain, &status, halt.as_ref()) {
        return Ok(record::now(chain, status));
    }
    let why = match halt {
        Some(Halt { action: Some(action), .. }) => return Ok(Plan::Act(action)),
        halt => halt.map(|halt| halt.why),
    };
    if let Some(action) = upkeep::next(cx, &steps, &status)?.or(forget) {
        return Ok(Plan::Act(action));
    }
    let wake =
        steps.iter().map(StepState::wake).chain([report::recheck(&status, now), upkeep::wake(cx)]).flatten().min();
    let is_stored = chain.status.as_ref() == Some(&status);
    Ok(if is_stored { Plan::Wait(wake) } else { record::soon(cx, status, why.as_ref(), wake) })
}

/// What keeps the chain from being Ready, if anything.
fn course(cx: Context, steps: &mut [StepState], status: &mut RolloutChainStatus) -> Asking<Option<Halt>> {
    let is_rollback = cx.direction == Direction::Rollback;
    let halt = if cx.chain.spec.suspend {
        let mut pending = steps.iter().filter(|step| step.takes_part() && !step.is_behind_us());
        pending.next().map(|step| step.wait(Wait::Suspended))
    } else {
        advance(cx, steps)?
    };
    if halt.is_some() {
        return Ok(halt);
    }
    history::conclude(status, if is_rollback { Outcome::RolledBack } else { Outcome::Completed });
    let dropped = teardown::dropped(cx, steps).filter(|_| !is_rollback);
    if dropped.is_some() { Ok(dropped) } else { upkeep::mark(cx, steps) }
}

/// The next write, or what it waits for.
fn advance(cx: Context, steps: &mut [StepState]) -> Asking<Option<Halt>> {
    if let Some(halt) = order::recreate(steps) {
        return Ok(Some(halt));
    }
    if let Some(halt) = preflight::check(cx, steps)? {
        return Ok(Some(halt));
    }
    match cx.direction {
        Direction::Forward => order::forward(cx, steps),
        Direction::Revert => order::unwind(steps).map_or_else(|| order::forward(cx, steps), |halt| Ok(Some(halt))),
        Direction::Rollback => Ok(order::unwind(steps)),
    }
}
