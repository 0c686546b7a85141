//! Which of a step's pods are down or about to be, whatever the cause.

use std::{borrow::Cow, collections::BTreeSet};

use super::{facts::Step, pod_gates};
use crate::{
    planner::{
        objects::{Pod, Pods},
        protocol::Asking,
    },
    resource::{Cause, Gate},
};

/// More than `pods.maxUnavailable` can be. A StatefulSet may lack millions.
const MOST_MISSING: usize = 128;

#[derive(Default)]
pub(crate) struct Unavailable {
    pub ordinals: BTreeSet<i32>,
    /// How many more its controller has yet to call available.
    pub(super) immature: usize,
    /// Its controller may take another down without asking.
    pub(super) is_rolling: bool,
}

impl Unavailable {
    /// By a listing of its pods, since its counters may be stale.
    pub fn listed(step: &Step) -> Asking<Self> {
        let Some(workload) = step.workload else {
            return Ok(Self { ordinals: step.is_down().then_some(0).into_iter().collect(), ..Self::default() });
        };
        Ok(Self::among(step, &Pods::new(workload.clone(), Cow::Borrowed(step.cx.observed.pods(workload)?), 0, None)))
    }

    pub(super) fn among(step: &Step, pods: &Pods) -> Self {
        let workload = &pods.workload;
        let is_down = |ordinal: &i32| !pods.pod(*ordinal).is_some_and(Pod::is_healthy);
        let mut ordinals: BTreeSet<_> = workload.ordinals().filter(is_down).take(MOST_MISSING).collect();
        ordinals.extend(pods.surplus().map(|pod| pod.ordinal));
        ordinals.extend(step.diagnosis.awaited_starts().map(|starting| starting.pod.ordinal));
        for (ordinal, progress) in step.state.decisions.disruptions() {
            // A soak stands still while the chain is suspended, and is no reason to hold a drain.
            let only_soaks = progress.cause == Cause::Update
                && step.cx.chain.spec.suspend
                && pod_gates::owed(step, progress.scope, &[Gate::After]).is_empty();
            ordinals.extend((!only_soaks).then_some(ordinal));
        }
        let has_pod_to_replace = pods.outdated().any(|pod| !pod.terminating && !pods.is_kept(pod));
        let is_rolling = has_pod_to_replace || workload.deleting || !workload.is_observed();
        Self { ordinals, immature: pods.immature(), is_rolling }
    }
}
