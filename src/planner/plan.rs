//! The planner: from a chain and what is known of the cluster, the one next thing to do.

use jiff::Timestamp;

use super::{
    chain::{
        self, drain, history, housekeeping, regrow, settle,
        teardown::{self, Teardown},
    },
    objects::Version,
    protocol::{Action, Asking, Observed, Plan, Question, Wait},
    status::{report, timing, waiters},
    step::{clocks, gate::on_start, source},
};
use crate::resource::{RolloutChain, elapsed, keys};

/// Decides the next action. The same arguments always give the same plan.
pub fn plan(chain: &RolloutChain, observed: &Observed, now: Timestamp) -> Plan {
    let mut plan = decide(chain, observed, now).unwrap_or_else(|question| Plan::Act(Action::Ask(question)));
    if let Plan::Act(action) = &plan
        && let Some(failing) = observed.failing_request(action, now)
    {
        // Nothing can be decided without this request, but the status can still say so.
        plan = timing::if_it_differs(chain, report::with_failing_request(chain, failing, now));
    }
    let requests = observed.failing_requests.values().filter_map(|failing| failing.pause_left(now));
    let retry = requests.chain(observed.attempts.values().filter_map(|attempts| attempts.pause_left(now))).min();
    match plan {
        Plan::Wait(wake) => Plan::Wait(wake.into_iter().chain(retry).min()),
        Plan::Defer(delay) => Plan::Defer(retry.map_or(delay, |retry| retry.min(delay))),
        act @ Plan::Act(_) => act,
    }
}

fn decide(chain: &RolloutChain, observed: &Observed, now: Timestamp) -> Asking<Plan> {
    read_again_what_may_be_stale(chain, observed)?;
    let has_finalizer = chain.finalizers().iter().any(|name| name == keys::FINALIZER);
    match (chain.is_deleting(), has_finalizer) {
        (false, true) => roll_out(chain, observed, now),
        (false, false) => {
            let finalizers = [chain.finalizers(), &[keys::FINALIZER.into()]].concat();
            Ok(Plan::Act(Action::SetFinalizers(finalizers, Version::of_chain(chain))))
        }
        (true, true) => tear_down(chain, observed, now),
        (true, false) => teardown::unblock_orphaning(chain, observed),
    }
}

/// Nothing is decided on a copy that is known to be, or may be, out of date.
fn read_again_what_may_be_stale(chain: &RolloutChain, observed: &Observed) -> Asking<()> {
    if observed.chain_in_doubt {
        return Err(Question::Chain);
    }
    if let Some(name) = observed.workloads_in_doubt.first() {
        return Err(Question::Workload(name.clone()));
    }
    let mut annotated = observed.workloads.values().filter_map(|workload| workload.annotations.as_ref());
    if annotated.any(|annotations| annotations.chain_uid == chain.uid() && annotations.generation > chain.generation())
    {
        observed.confirm_chain()?;
    }
    Ok(())
}

fn roll_out(chain: &RolloutChain, observed: &Observed, now: Timestamp) -> Asking<Plan> {
    let observed = &*source::by_content(chain, observed)?;
    let (cx, mut steps, mut status) = chain::observe(chain, observed, now)?;
    if let Some(plan) = regrow::finish(chain, observed, &steps)? {
        return Ok(plan);
    }
    let drain = drain::advance(cx, &mut steps, &mut status)?;
    let schedule = chain::schedule(cx, &mut steps, &mut status)?;
    regrow::begin(&schedule, &mut status);
    let is_revision_stored = chain.status.as_ref().is_some_and(|stored| stored.revision == status.revision);
    if let Some(archive) =
        history::archive(cx, &steps, &status).filter(|archive| is_revision_stored && cx.can_try(archive))
    {
        return Ok(Plan::Act(archive));
    }
    let trim = history::trim(cx, &status);
    for step in &mut steps {
        clocks::set(step, schedule.of(step.index));
    }
    let for_eviction = drain.action(cx);
    let schedule = schedule.with_eviction(drain.into_decision());
    let failing = housekeeping::failing(cx, &steps, &status, trim.clone())?;
    report::fill(cx, &steps, &schedule, failing, &mut status);

    let comes_first = timing::comes_first(chain, &status, &schedule);
    history::note_controller_revisions(cx, &mut status);
    if comes_first {
        return Ok(timing::now(chain, status));
    }
    if let Some(action) = on_start::next(&steps).or(for_eviction).or_else(|| schedule.acting()?.action.clone()) {
        return Ok(Plan::Act(action));
    }
    if let Some(action) = housekeeping::due(cx, &steps, &status)?.chain(trim).find(|action| cx.can_try(action)) {
        return Ok(Plan::Act(action));
    }
    let wakes = steps.iter().map(clocks::wake);
    let wake = wakes
        .chain([
            report::recheck(&status, now),
            report::window_wake(cx, &status),
            housekeeping::wake(cx, &steps),
            regrow::wake(&status),
            settle::wake(cx),
            drain::wake(cx, &status),
            teardown::wake(cx, &steps, &schedule),
        ])
        .flatten()
        .min();
    let is_stored = chain.status.as_ref() == Some(&status);
    Ok(if is_stored {
        waiters::next(cx, &steps, schedule.current(), &status).map_or(Plan::Wait(wake), Plan::Act)
    } else {
        timing::soon(cx, status, schedule.current().map(|decision| &decision.why), wake)
    })
}

fn tear_down(chain: &RolloutChain, observed: &Observed, now: Timestamp) -> Asking<Plan> {
    if let Some(plan) = regrow::finish(chain, observed, &[])? {
        return Ok(plan);
    }
    let (status, wake) = match teardown::next(chain, observed, now)? {
        Teardown::Act(action) => return Ok(Plan::Act(action)),
        Teardown::Pause(left) => return Ok(Plan::Wait(Some(left))),
        Teardown::Wait(going) => (report::terminating(chain, observed, going, now), None),
        Teardown::Leave(why) => {
            let wake = if let Wait::OutsideWindow { opens, .. } = why { Some(elapsed(now, opens)) } else { None };
            (report::leaving(chain, &why, now), wake)
        }
    };
    Ok(if chain.status.as_ref() == Some(&status) { Plan::Wait(wake) } else { timing::now(chain, status) })
}
