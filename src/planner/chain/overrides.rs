//! The annotations by which a person approves, skips and retries.

use crate::{
    planner::step::Memory,
    resource::{RolloutChain, RolloutChainStatus, Scope, StepSpec, StepStatus, keys},
};

/// A retry with nothing to run again is used up all the same, so that it cannot undo a later failure.
pub(super) fn retry(chain: &RolloutChain, status: &mut RolloutChainStatus, memories: &mut [Memory]) {
    let Some(token) = chain.annotation(keys::RETRY) else { return };
    let has_failed = status.rollback.is_some() || memories.iter().any(|memory| memory.status().has_failed_at_gate());
    if status.observed_retry.replace(token.to_owned()).is_some_and(|last| last == token) || !has_failed {
        return;
    }
    let earlier_retries = status.retries;
    status.retries = status.retries.saturating_add(1);
    // The way back is stuck on its own hook, and it is that which the retry is for.
    let is_rolling_back = status.rollback.is_some();
    if let Some(memory) =
        memories.iter_mut().find(|memory| memory.status().failed_going_back(is_rolling_back).is_some())
    {
        return memory.retry_going_back();
    }
    let was_rolled_back = status.rollback.take().is_some();
    if was_rolled_back && let Some(present) = status.history.last_mut() {
        present.outcome = None;
    }
    for memory in memories {
        let is_grouped = |step: &StepSpec| step.name == memory.status().name && step.group.is_some();
        if was_rolled_back || memory.status().has_failed_at_gate() || !chain.spec.steps.iter().any(is_grouped) {
            memory.retry(was_rolled_back);
        } else {
            memory.sit_out_retry(earlier_retries);
        }
    }
}

/// An annotation holds one value, so `approve` and `skip` are remembered for the revision.
pub(super) fn approve_or_skip(chain: &RolloutChain, status: &RolloutChainStatus, step: &StepSpec, memory: &mut Memory) {
    if is_new_skip(chain, status, memory.status()) {
        memory.skip(status.rollback.is_some());
    }
    let is_approved = |scope: &Scope| {
        step.gates(*scope).approval.is_some()
            && named(chain, keys::APPROVE) == Some((&step.approval_name(*scope), status.revision))
    };
    match step.scopes().find(is_approved).map(Scope::stop) {
        Some(Some(number)) => memory.approve_stop(number),
        Some(None) => memory.approve(),
        None => {}
    }
}

/// A step that was skipped on the way forward has to be skipped again on the way back, with another value.
fn is_new_skip(chain: &RolloutChain, status: &RolloutChainStatus, step: &StepStatus) -> bool {
    let gates = &step.ledger.gates;
    let is_again = !gates.skipped_back
        && gates.spent_skip.as_deref().is_some_and(|spent| Some(spent) != chain.annotation(keys::SKIP));
    named(chain, keys::SKIP) == Some((&step.name, status.revision)) && (!gates.skipped || is_again)
}

/// What an annotation says in the form `<step>@<revision>`, with anything after a `#`. The number is bounded, so that
/// revisions can rise above it.
fn named<'a>(chain: &'a RolloutChain, key: &str) -> Option<(&'a str, i64)> {
    let (step, revision) = chain.annotation(key)?.split('#').next()?.split_once('@')?;
    Some((step, revision.parse::<u32>().ok()?.into()))
}

/// The revisions that `approve` and `skip` name.
pub(super) fn named_revisions(chain: &RolloutChain) -> impl Iterator<Item = i64> {
    [keys::APPROVE, keys::SKIP].into_iter().filter_map(|key| Some(named(chain, key)?.1))
}

/// The chain's status, once it reflects the present spec and any `retry` or `skip`, which do not raise the generation.
pub fn settled_status(chain: &RolloutChain) -> Option<&RolloutChainStatus> {
    chain.current_status().filter(|status| {
        let retrying =
            chain.annotation(keys::RETRY).is_some_and(|token| status.observed_retry.as_deref() != Some(token));
        !retrying && !status.steps.iter().any(|step| is_new_skip(chain, status, step))
    })
}
