//! Bringing the stored status up to the present spec and annotations, before any step is looked at.

use jiff::Timestamp;

use super::{action::Asking, history, observed::Observed, stamp::Stamp, target::Target};
use crate::resource::{Gate, GateLedger, Outcome, Revision, RolloutChain, RolloutChainStatus, StepStatus, keys};

/// The status to build on. Its steps are still the stored ones, in the stored order.
pub(super) fn status(
    chain: &RolloutChain,
    observed: &Observed,
    targets: &[Target],
    now: Timestamp,
) -> Asking<RolloutChainStatus> {
    let mut status = chain.status.clone().unwrap_or_default();
    infer_hand_off(chain, observed, &mut status);
    status.observed_generation = chain.generation();
    if status.history.is_empty() {
        status.revision = status.revision.max(last_lost_revision(chain, observed)?);
    }
    open_revision(chain, observed, targets, &mut status, now);
    retry(chain, &mut status);
    Ok(status)
}

/// A lost status may have had revisions that no child shows. Were a number used again, its Job, approval or skip would
/// pass the gates of other templates.
fn last_lost_revision(chain: &RolloutChain, observed: &Observed) -> Asking<i64> {
    if chain.spec.steps.iter().any(|step| step.before.is_some() || step.after.is_some()) {
        observed.confirm_jobs()?;
    }
    // A chain with no past may come with its first revision approved.
    let has_past = observed.ours(chain).next().is_some();
    let overrides = [keys::SKIP, keys::APPROVE].into_iter().filter_map(|key| named(chain, key)).filter(|_| has_past);
    let revisions = observed.jobs.values().map(|job| job.revision).chain(overrides.map(|(_, revision)| revision));
    Ok(revisions.max().unwrap_or(0))
}

/// A hand-off comes before the status that reports it. If that status was lost, the write itself shows that the
/// steps ahead of it were done, whatever has become of their pods since.
fn infer_hand_off(chain: &RolloutChain, observed: &Observed, status: &mut RolloutChainStatus) {
    let started = status.steps.iter().rposition(|step| {
        let stamp = observed.children.get(&step.stateful_set).and_then(|child| child.stamp.as_ref());
        let is_news =
            |stamp: &&Stamp| stamp.writes > step.ledger.writes && stamp.generation == status.observed_generation;
        stamp.filter(is_news).is_some_and(|stamp| stamp.in_turn && stamp.chain_uid == chain.uid())
    });
    for step in status.steps.iter_mut().take(started.unwrap_or(0)).filter(|step| !step.ledger.gates.skipped) {
        if let Some(child) = observed.children.get(&step.stateful_set)
            && let Some(stamp) = &child.stamp
            && (step.ledger.in_flight || step.ledger.writes != stamp.writes)
        {
            step.ledger.note_write(child, stamp);
            step.ledger.note_done(stamp);
            // After a hand edit, its revision is not the one that was ready.
            if step.ledger.checked.is_some_and(|checked| checked.fields == child.fields.digest) {
                step.ledger.note_proven(child);
            }
        }
    }
}

fn open_revision(
    chain: &RolloutChain,
    observed: &Observed,
    targets: &[Target],
    status: &mut RolloutChainStatus,
    now: Timestamp,
) {
    let digest = Target::digest_of_set(targets);
    if status.history.last().is_some_and(|present| present.digest == digest) {
        return;
    }
    if status.outcome() == Some(Outcome::Completed) {
        for step in &mut status.steps {
            step.ledger.note_completed(status.revision);
        }
    }
    let written = observed.ours(chain).filter_map(|child| Some(child.stamp.as_ref()?.revision));
    status.revision = written.fold(status.revision, i64::max).saturating_add(1);
    status.reverting = status.last_completed().is_some_and(|completed| completed.digest == digest);
    status.history.push(Revision {
        revision: status.revision,
        digest,
        started_at: now,
        outcome: None,
        controller_revision: history::archive_name(chain, status.revision, digest),
        archived: false,
    });
    (status.rollback, status.retries) = (None, 0);
    for step in &mut status.steps {
        step.ledger.gates = GateLedger::default();
    }
}

/// A retry with nothing to run again is used up all the same, so that it cannot undo a later failure.
fn retry(chain: &RolloutChain, status: &mut RolloutChainStatus) {
    let Some(token) = chain.annotation(keys::RETRY) else { return };
    if status.observed_retry.replace(token.to_owned()).is_some_and(|last| last == token) || !status.can_retry() {
        return;
    }
    let rolled_back = status.rollback.take().is_some();
    status.retries = status.retries.saturating_add(1);
    if rolled_back && let Some(present) = status.history.last_mut() {
        present.outcome = None;
    }
    for ledger in status.steps.iter_mut().map(|step| &mut step.ledger) {
        let mut passed = std::mem::take(&mut ledger.gates.passed);
        // Checks hold throughout a soak, so the two start again together. What was rolled back earns all anew.
        passed.retain(|gate| *gate == Gate::Approval || !rolled_back && *gate != Gate::Soak);
        ledger.gates = GateLedger { skipped: ledger.gates.skipped, passed, ..GateLedger::default() };
        ledger.renew_deadline();
    }
}

/// Takes note of `approve` and `skip`. An annotation holds one value, so it is remembered for the revision.
pub(super) fn overrides(chain: &RolloutChain, revision: i64, step: &mut StepStatus, needs_approval: bool) {
    let [skip, approve] = [keys::SKIP, keys::APPROVE].map(|key| named(chain, key) == Some((&step.name, revision)));
    let gates = &mut step.ledger.gates;
    gates.skipped |= skip;
    if approve && needs_approval && !gates.passed.contains(&Gate::Approval) {
        gates.passed.push(Gate::Approval);
        step.started_at = None;
    }
}

/// What an annotation says in the form `<step>@<revision>`. The number is bounded, so that revisions can rise above it.
fn named<'a>(chain: &'a RolloutChain, key: &str) -> Option<(&'a str, i64)> {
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
