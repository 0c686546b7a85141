//! The annotations by which a person approves, skips and retries.

use crate::resource::{Eviction, Gate, RolloutChain, RolloutChainStatus, Scope, StepSpec, StepStatus, keys};

/// A retry with nothing to run again is used up all the same, so that it cannot undo a later failure.
pub(super) fn retry(chain: &RolloutChain, status: &mut RolloutChainStatus, stored_steps: &mut [StepStatus]) {
    let Some(token) = chain.annotation(keys::RETRY) else { return };
    if status.observed_retry.replace(token.to_owned()).is_some_and(|last| last == token) {
        return;
    }
    // The stall that a person saw was the eviction's, and its retry must not roll a failed revision out again.
    if status.evictions.values().any(|eviction| eviction.has_failed) {
        return status.evictions.values_mut().filter(|eviction| eviction.has_failed).for_each(Eviction::begin_anew);
    }
    if status.rollback.is_none() && !stored_steps.iter().any(StepStatus::has_failed_at_gate) {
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

/// A `skip` of a step that is in the way of a drain is for the drain alone. It must not pass an approval by the way.
pub(super) fn note_skip(chain: &RolloutChain, status: &mut RolloutChainStatus) {
    if let Some(step) = unobserved_skip(chain, status) {
        status.is_skip_for_drain = is_marked_for_drain(chain) || status.is_in_the_way_of_a_drain(step);
        status.observed_skip = chain.annotation(keys::SKIP).map(Into::into);
    }
}

/// The drain that the person saw may have stopped since.
fn is_marked_for_drain(chain: &RolloutChain) -> bool {
    chain.annotation(keys::SKIP).is_some_and(|skip| skip.ends_with(keys::FOR_DRAIN))
}

/// The step of a `skip` that evictions have yet to act on.
fn unobserved_skip<'a>(chain: &'a RolloutChain, status: &RolloutChainStatus) -> Option<&'a str> {
    let is_new = chain.spec.guard_evictions && chain.annotation(keys::SKIP) != status.observed_skip.as_deref();
    named(chain, keys::SKIP).filter(|(_, revision)| is_new && *revision == status.revision).map(|(step, _)| step)
}

/// The step of a `skip` that this status is the first to have noted.
pub(super) fn newly_skipped<'a>(chain: &'a RolloutChain, status: &RolloutChainStatus) -> Option<&'a str> {
    let stored = chain.status.as_ref().and_then(|stored| stored.observed_skip.as_ref());
    named(chain, keys::SKIP).filter(|_| stored != status.observed_skip.as_ref()).map(|(step, _)| step)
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
    let is_for_drain = is_marked_for_drain(chain)
        || status.is_skip_for_drain && status.observed_skip.as_deref() == chain.annotation(keys::SKIP);
    named(chain, keys::SKIP) == Some((&step.name, status.revision)) && (!gates.skipped || is_again) && !is_for_drain
}

/// What an annotation says in the form `<step>@<revision>`, with anything after a `#`. The number is bounded, so that
/// revisions can rise above it.
fn named<'a>(chain: &'a RolloutChain, key: &str) -> Option<(&'a str, i64)> {
    let (step, revision) = chain.annotation(key)?.split('#').next()?.split_once('@')?;
    Some((step, revision.parse::<u32>().ok()?.into()))
}

/// The revisions that `approve`, `skip` and `open-window` name.
pub(super) fn named_revisions(chain: &RolloutChain) -> impl Iterator<Item = i64> {
    [keys::APPROVE, keys::SKIP].into_iter().filter_map(|key| Some(named(chain, key)?.1)).chain(chain.opened_revision())
}

/// The chain's status, once it reflects the present spec and any `retry` or `skip`, which do not raise the generation.
pub fn settled_status(chain: &RolloutChain) -> Option<&RolloutChainStatus> {
    chain.current_status().filter(|status| {
        let retrying =
            chain.annotation(keys::RETRY).is_some_and(|token| status.observed_retry.as_deref() != Some(token));
        !retrying
            && unobserved_skip(chain, status).is_none()
            && !status.steps.iter().any(|step| is_new_skip(chain, status, step))
    })
}
