//! The annotations by which a person approves, skips and retries.

use crate::resource::{Gate, RolloutChain, RolloutChainStatus, Scope, StepSpec, StepStatus, keys};

/// A retry with nothing to run again is used up all the same, so that it cannot undo a later failure.
pub(super) fn retry(chain: &RolloutChain, status: &mut RolloutChainStatus, stored_steps: &mut [StepStatus]) {
    let Some(token) = chain.annotation(keys::RETRY) else { return };
    let has_failed = status.rollback.is_some() || stored_steps.iter().any(StepStatus::has_failed_at_gate);
    if status.observed_retry.replace(token.to_owned()).is_some_and(|last| last == token) || !has_failed {
        return;
    }
    let earlier_retries = status.retries;
    status.retries = status.retries.saturating_add(1);
    // The way back is stuck on its own hook, and it is that which the retry is for.
    let is_rolling_back = status.rollback.is_some();
    if let Some(stored) = stored_steps.iter_mut().find(|stored| stored.failed_going_back(is_rolling_back).is_some()) {
        return stored.state.decisions.retry_going_back();
    }
    let was_rolled_back = status.rollback.take().is_some();
    if was_rolled_back && let Some(present) = status.history.last_mut() {
        present.outcome = None;
    }
    for stored in stored_steps {
        let is_grouped = |step: &StepSpec| step.name == stored.name && step.group.is_some();
        if was_rolled_back || stored.has_failed_at_gate() || !chain.spec.steps.iter().any(is_grouped) {
            stored.state.retry(was_rolled_back);
        } else {
            stored.state.decisions.gates.sit_out_retry(earlier_retries);
        }
    }
}

/// An annotation holds one value, so `approve` and `skip` are remembered for the revision.
pub(super) fn approve_or_skip(
    chain: &RolloutChain,
    status: &RolloutChainStatus,
    step: &StepSpec,
    stored: &mut StepStatus,
) {
    if is_new_skip(chain, status, stored) {
        stored.state.decisions.gates.skipped = true;
        stored.state.decisions.gates.skipped_back = status.rollback.is_some();
    }
    let is_approved = |scope: &Scope| {
        step.gates(*scope).approval.is_some()
            && named(chain, keys::APPROVE) == Some((&step.approval_name(*scope), status.revision))
    };
    let gates = &mut stored.state.decisions.gates;
    match step.scopes().find(is_approved).map(Scope::stop) {
        Some(Some(number)) if !gates.approved_stops.contains(&number) => gates.approved_stops.push(number),
        Some(None) if !gates.passed.contains(&Gate::Approval) => {
            gates.passed.push(Gate::Approval);
            stored.started_at = None;
        }
        _ => {}
    }
}

/// A step that was skipped on the way forward has to be skipped again on the way back, with another value.
fn is_new_skip(chain: &RolloutChain, status: &RolloutChainStatus, step: &StepStatus) -> bool {
    let gates = &step.state.decisions.gates;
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
