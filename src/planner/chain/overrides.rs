//! The annotations by which a person approves, skips and retries.

use crate::{
    planner::step::Memory,
    resource::{RolloutChain, RolloutChainStatus, Step, StepStatus, keys},
};

/// A retry with nothing to run again is used up all the same, so that it cannot undo a later failure.
pub(super) fn retry(chain: &RolloutChain, status: &mut RolloutChainStatus, memories: &mut [Memory]) {
    let Some(token) = chain.annotation(keys::RETRY) else { return };
    let has_failed = status.rollback.is_some() || memories.iter().any(|memory| memory.status().has_failed_at_gate());
    if status.observed_retry.replace(token.to_owned()).is_some_and(|last| last == token) || !has_failed {
        return;
    }
    let was_rolled_back = status.rollback.take().is_some();
    status.retries = status.retries.saturating_add(1);
    if was_rolled_back && let Some(present) = status.history.last_mut() {
        present.outcome = None;
    }
    for memory in memories {
        memory.retry(was_rolled_back);
    }
}

/// An annotation holds one value, so `approve` and `skip` are remembered for the revision.
pub(super) fn approve_or_skip(chain: &RolloutChain, revision: i64, step: &Step, memory: &mut Memory) {
    let names_it = |key| named(chain, key) == Some((&step.name, revision));
    if names_it(keys::SKIP) {
        memory.skip();
    }
    if names_it(keys::APPROVE) && step.approval.is_some() {
        memory.approve();
    }
}

/// What an annotation says in the form `<step>@<revision>`. The number is bounded, so that revisions can rise above it.
pub(super) fn named<'a>(chain: &'a RolloutChain, key: &str) -> Option<(&'a str, i64)> {
    let (step, revision) = chain.annotation(key)?.split_once('@')?;
    Some((step, revision.parse::<u32>().ok()?.into()))
}

/// The chain's status, once it reflects the present spec and any `retry` or `skip`, which do not raise the generation.
pub fn settled_status(chain: &RolloutChain) -> Option<&RolloutChainStatus> {
    chain.current_status().filter(|status| {
        let retrying =
            chain.annotation(keys::RETRY).is_some_and(|token| status.observed_retry.as_deref() != Some(token));
        let skipping = |step: &StepStatus| {
            named(chain, keys::SKIP) == Some((&step.name, status.revision)) && !step.ledger.gates.skipped
        };
        !retrying && !status.steps.iter().any(skipping)
    })
}
