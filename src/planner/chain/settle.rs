//! Others write the StatefulSets one by one, in any order. A revision opens only once they have stopped changing.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use crate::{
    planner::{
        protocol::{Asking, Decision, Observed, Stall, Wait},
        render::Target,
        step::Context,
    },
    resource::{Digest, RolloutChain, RolloutChainStatus, Settle},
};

const USUAL: Duration = Duration::from_secs(10);
/// For when no StatefulSet is left that could be about to change.
const SHORT: Duration = Duration::from_secs(1);

/// By StatefulSet, the `updateRevision` that others have newly given a template step.
pub(super) type Additions = BTreeMap<String, String>;

/// Starts the wait again on any change, and ends it once it has run its time.
///
/// A new generation waits too. It may be part of a release whose other objects are still to come.
pub(super) fn catch_up(
    chain: &RolloutChain,
    observed: &Observed,
    (targets, additions): (&[Target], &Additions),
    status: &mut RolloutChainStatus,
    now: Timestamp,
) -> Asking<()> {
    let has_references = chain.spec.references().next().is_some();
    if !has_references && additions.is_empty() {
        status.settle = None;
        return Ok(());
    }
    let partitions = owners_partitions(chain, observed);
    let digest_with = |additions: &Additions| {
        let own = [chain.generation().to_be_bytes(), Target::digest_of_set(targets).bytes()];
        Digest::of(own.iter().map(AsRef::as_ref).chain(additions.values().chain(&partitions).map(String::as_bytes)))
    };
    let (digest, release) = (digest_with(additions), status.settle.as_ref().and_then(|last| last.release.clone()));
    let until = match &status.settle {
        Some(known) if known.digest == digest => known.until,
        _ => {
            Some(now.checked_add(length(chain, observed, (targets, additions), status, now)?).unwrap_or(Timestamp::MAX))
        }
    };
    let mut is_over = until.is_some_and(|until| until <= now);
    for step in chain.spec.steps.iter().filter(|step| step.workload_ref.is_some() || !additions.is_empty()) {
        if is_over {
            // The cache may be behind, and so may the status that names the template.
            let name = step.workload(chain.name());
            observed.confirm_workload(&name)?;
            is_over = observed.workloads.get(&name).is_none_or(|workload| workload.is_observed() || workload.deleting);
        }
    }
    status.settle = if is_over {
        // The additions are about to have their revision, and are then no longer new.
        has_references.then(|| Settle {
            digest: digest_with(&Additions::new()),
            until: None,
            release: chain.spec.release.clone(),
        })
    } else {
        Some(Settle { digest, until, release })
    };
    Ok(())
}

/// An owner who lowers a partition restarts pods too, though no template changes.
fn owners_partitions(chain: &RolloutChain, observed: &Observed) -> Vec<String> {
    let referenced = chain.spec.steps.iter().filter(|step| step.workload_ref.is_some());
    let workloads = referenced.filter_map(|step| observed.workloads.get(&step.workload(chain.name())));
    let partitioned = workloads.filter(|workload| workload.floor() > 0);
    partitioned.map(|workload| format!("{}={}", workload.id.name, workload.floor())).collect()
}

fn length(
    chain: &RolloutChain,
    observed: &Observed,
    (targets, additions): (&[Target], &Additions),
    status: &RolloutChainStatus,
    now: Timestamp,
) -> Asking<Duration> {
    if let Some(asked) = chain.spec.settle {
        return Ok(asked.0);
    }
    // A chain that is part of the release is written last, and may bring a new gate.
    let last_release = status.settle.as_ref().and_then(|last| last.release.as_ref());
    let is_chain_to_come =
        chain.spec.release.as_ref().is_some_and(|release| last_release.is_none_or(|last| last == release));
    let Some(present) = status.history.last().filter(|present| present.archived && !is_chain_to_come) else {
        return Ok(USUAL);
    };
    let Some(present) = observed.if_available(observed.snapshot(&present.controller_revision), now)?.flatten() else {
        return Ok(USUAL);
    };
    let has_changed = |target: &Target| {
        additions.contains_key(&target.name) || present.digest_of(chain, &target.name) != Some(target.digest)
    };
    Ok(if targets.iter().all(has_changed) { SHORT } else { USUAL })
}

/// The chain's decision while it waits.
pub(super) fn waiting(cx: Context) -> Option<Decision> {
    let until = cx.settling_until?;
    let unobserved = cx.observed.ours(cx.chain).find(|workload| !workload.is_observed());
    let Some(workload) = unobserved.filter(|_| until <= cx.now) else {
        return Some(Decision::new(None, Wait::Settling(until)));
    };
    let why = Wait::Unobserved(workload.id.name.clone());
    Some(if wake(cx).is_some() { Decision::new(None, why) } else { Decision::new(None, Stall::Deadline(why)) })
}

/// When the wait ends, or else misses its deadline.
pub(crate) fn wake(cx: Context) -> Option<Duration> {
    let until = cx.settling_until?;
    let end = if until > cx.now { until } else { until.checked_add(cx.chain.deadline(None)).ok()? };
    Duration::try_from(end.duration_since(cx.now)).ok().filter(|left| !left.is_zero())
}
