//! Which of a step's pods are down or about to be, whatever the cause. An eviction needs no controller, so this goes by the pods.

use std::{borrow::Cow, collections::BTreeSet};

use super::{facts::Step, pod_gates};
use crate::{
    planner::{objects::Pods, protocol::Asking},
    resource::Gate,
};

/// More than `pods.maxUnavailable` can be. A StatefulSet may lack millions.
const MOST_MISSING: usize = 128;

pub(crate) fn ordinals(step: &Step) -> Asking<BTreeSet<i32>> {
    let Some(workload) = step.workload else { return Ok(step.is_down().then_some(0).into_iter().collect()) };
    let (pods, decisions) = (step.cx.observed.pods(workload)?, &step.state.decisions);
    let up: BTreeSet<_> = pods.iter().filter(|pod| pod.is_healthy()).map(|pod| pod.ordinal).collect();
    let mut all: BTreeSet<_> = workload.ordinals().filter(|ordinal| !up.contains(ordinal)).take(MOST_MISSING).collect();
    all.extend(pods.iter().map(|pod| pod.ordinal).filter(|ordinal| !workload.ordinals().contains(ordinal)));
    all.extend(step.diagnosis.awaited_starts().map(|starting| starting.pod.ordinal));
    all.extend(decisions.decommission.map(|leaving| leaving.ordinal));
    all.extend(step.reservations.iter().map(|reservation| reservation.ordinal));
    // A soak stands still while the chain is suspended, and is no reason to hold a drain.
    let at_gates = decisions.pods_at_gates().filter(|(_, progress)| {
        !step.cx.chain.spec.suspend || pod_gates::owed(step, progress.scope, Gate::AFTER_POD) == [Gate::After]
    });
    all.extend(at_gates.map(|(ordinal, _)| ordinal));
    Ok(all)
}

/// Whether its controller may take another pod down without asking, or has yet to call one available.
pub(super) fn may_change(step: &Step) -> Asking<bool> {
    let Some(workload) = step.workload else { return Ok(false) };
    let pods = Pods::new(workload.clone(), Cow::Borrowed(step.cx.observed.pods(workload)?), 0, None);
    let is_rolling = pods.outdated().any(|pod| !pod.terminating && !pods.is_kept(pod));
    Ok(is_rolling || workload.deleting || !workload.is_observed() || !pods.has_matured())
}
