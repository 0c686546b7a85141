//! When the status is written (guarantees 10 and 11).
//!
//! `ChainDecisions` and `StepDecisions` could not be worked out again after a crash, so they are stored before anything is
//! done on the strength of them. The rest is stored afterwards, so that it does not delay a hand-off.

use std::time::Duration;

use crate::{
    planner::{
        objects::Version,
        protocol::{Action, Decision, FailingRequest, Plan, Schedule, Wait, Why},
        render::Purpose,
        step::Context,
    },
    resource::{ConditionType, RolloutChain, RolloutChainStatus, StepDecisions},
};

/// How long a routine status waits. One write then covers several pods, and few compete with a hand-off.
const REPORT_DELAY: Duration = Duration::from_millis(750);
/// How long a status waits that only quotes a server in other words. Storing it makes us ask again, and a reply with a
/// request's id in it is never the same twice.
const REWORDING_DELAY: Duration = Duration::from_secs(10);

/// Whether this status has to be stored before the next action. That write also proves that our copy of the chain is
/// the newest.
pub(crate) fn comes_first(chain: &RolloutChain, new: &RolloutChainStatus, schedule: &Schedule) -> bool {
    let Some(old) = &chain.status else { return true };
    new.decisions != old.decisions
        || step_decisions(new).ne(step_decisions(old))
        || schedule.acting().is_some_and(|decision| hides_a_write(decision, new, old))
}

pub(crate) fn now(chain: &RolloutChain, status: RolloutChainStatus) -> Plan {
    Plan::Act(Action::WriteStatus(Box::new(status), Version::of_chain(chain)))
}

/// Now, unless the stored status says the same in other words.
pub(crate) fn if_it_differs(chain: &RolloutChain, status: RolloutChainStatus) -> Plan {
    let is_stored = chain.status.as_ref().is_some_and(|stored| wordless(stored) == wordless(&status));
    if is_stored { Plan::Wait(None) } else { now(chain, status) }
}

/// Now, unless the status can wait and has not waited its time. `wake` is when the chain needs a look anyway.
pub(crate) fn soon(cx: Context, status: RolloutChainStatus, why: Option<&Why>, wake: Option<Duration>) -> Plan {
    let quotes_a_reply =
        why.is_some_and(Why::quotes_a_reply) || cx.observed.failing_requests.values().any(FailingRequest::was_told);
    let delay = match &cx.chain.status {
        Some(old) if is_routine(&status, old) => REPORT_DELAY,
        Some(old) if quotes_a_reply && wordless(&status) == wordless(old) => REWORDING_DELAY,
        _ => Duration::ZERO,
    };
    let waited = cx.observed.unreported_since.map(|since| cx.now.duration_since(since).unsigned_abs());
    let left = delay.saturating_sub(waited.unwrap_or_default());
    if left.is_zero() { now(cx.chain, status) } else { Plan::Defer(left.min(wake.unwrap_or(left))) }
}

fn step_decisions(status: &RolloutChainStatus) -> impl Iterator<Item = &StepDecisions> {
    status.steps.iter().map(|step| &step.state.decisions)
}

/// Writes that the status has not caught up with can be retraced only if they went down the list.
fn hides_a_write(decision: &Decision, new: &RolloutChainStatus, old: &RolloutChainStatus) -> bool {
    let begins = match &decision.action {
        Some(Action::Patch(patch)) => matches!(patch.purpose, Purpose::Start(_)),
        action => matches!(action, Some(Action::Apply(_))),
    };
    let Some(index) = decision.step.filter(|_| begins) else { return false };
    let steps = || new.steps.iter().zip(&old.steps).skip(index);
    // A write that takes added pods away is known for a scale-down only by the stored size.
    steps().take(1).any(|(new, old)| old.replicas.is_some() && new.replicas > old.replicas)
        || steps().any(|(new, old)| new.state.cache.writes != old.state.cache.writes)
}

/// Whether a status only says how pods are coming along, as the stored one does, so that nobody waits for it.
fn is_routine(new: &RolloutChainStatus, old: &RolloutChainStatus) -> bool {
    let awaits_pods = |status: &RolloutChainStatus| {
        status.condition(ConditionType::Ready).is_some_and(|ready| ready.reason == Wait::Writing.reason())
    };
    // Left unstored, these would be asked for again in every reconcile.
    let same_answers = new.steps.iter().zip(&old.steps).all(|(new, old)| {
        (new.state.cache.checked, &new.state.cache.volumes) == (old.state.cache.checked, &old.state.cache.volumes)
    });
    awaits_pods(new) && awaits_pods(old) && same_answers
}

fn wordless(status: &RolloutChainStatus) -> RolloutChainStatus {
    let mut status = status.clone();
    status.steps.iter_mut().for_each(|step| step.message.clear());
    status.conditions.iter_mut().for_each(|condition| condition.message.clear());
    status
}
