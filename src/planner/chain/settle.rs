//! An owner writes its StatefulSets one by one, in any order. A revision opens only once they have stopped changing.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    planner::{
        protocol::{Asking, Decision, Observed, Stall, Wait},
        render::Target,
        step::Context,
    },
    resource::{Digest, RolloutChain, RolloutChainStatus, Settle, WorkloadRef},
};

/// Starts the wait again on any change, and ends it once it has run its time.
///
/// A new generation waits too. It may be part of a release whose other objects are still to come.
pub(super) fn catch_up(
    chain: &RolloutChain,
    observed: &Observed,
    targets: &[Target],
    status: &mut RolloutChainStatus,
    now: Timestamp,
) -> Asking<()> {
    let Some(length) = chain.spec.settle() else {
        status.settle = None;
        return Ok(());
    };
    let digest = Digest::of([chain.generation().to_be_bytes().as_slice(), &Target::digest_of_set(targets).bytes()]);
    let known = status.settle.take().filter(|settle| settle.digest == digest);
    let until = known.map_or(Some(now.checked_add(length).unwrap_or(Timestamp::MAX)), |settle| settle.until);
    let mut is_over = until.is_some_and(|until| until <= now);
    for reference in chain.spec.references() {
        if is_over {
            // The cache may be behind, and so may the status that names the template.
            observed.confirm_workload(&reference.name)?;
            is_over = observed
                .workloads
                .get(&reference.name)
                .is_none_or(|workload| workload.is_observed() || workload.deleting);
        }
    }
    status.settle = Some(Settle { digest, until: until.filter(|_| !is_over) });
    Ok(())
}

/// The chain's decision while it waits.
pub(super) fn waiting(cx: Context) -> Option<Decision> {
    let until = cx.settling_until?;
    let is_unobserved = |reference: &&WorkloadRef| {
        cx.observed.workloads.get(&reference.name).is_some_and(|workload| !workload.is_observed())
    };
    let Some(reference) = cx.chain.spec.references().find(is_unobserved).filter(|_| until <= cx.now) else {
        return Some(Decision::new(None, Wait::Settling(until)));
    };
    let why = Wait::Unobserved(reference.name.clone());
    Some(if wake(cx).is_some() { Decision::new(None, why) } else { Decision::new(None, Stall::Deadline(why)) })
}

/// When the wait ends, or else misses its deadline.
pub(crate) fn wake(cx: Context) -> Option<Duration> {
    let until = cx.settling_until?;
    let end = if until > cx.now { until } else { until.checked_add(cx.chain.deadline(None)).ok()? };
    Duration::try_from(end.duration_since(cx.now)).ok().filter(|left| !left.is_zero())
}
