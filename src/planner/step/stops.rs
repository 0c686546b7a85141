//! The stops of a canary that a step has yet to pass.

use crate::{
    planner::objects::{Pod, Pods},
    resource::{Scope, Stage, StepDecisions, StepSpec},
};

/// In order.
#[derive(Default)]
pub(super) struct Stops(pub Vec<Scope>);

impl Stops {
    /// Stops apply only where running pods are replaced.
    pub fn ahead(spec: &StepSpec, decisions: &StepDecisions) -> Self {
        let is_passed = |stop| decisions.progress(stop).is_some_and(|progress| progress.stage == Stage::Passed);
        Self(spec.stops().filter(|stop| decisions.replaces_pods() && !is_passed(*stop)).collect())
    }

    /// How many pods may run the new template before the next stop is passed.
    fn limit(&self, pods: &Pods) -> Option<usize> {
        let Scope::Stop { pods: count, .. } = self.0.first()? else { return None };
        Some(count.of(pods.size()))
    }

    pub fn reached(&self, pods: &Pods) -> Option<Scope> {
        let is_reached = !pods.has_pods_left() || pods.committed() >= self.limit(pods)?;
        self.0.first().copied().filter(|_| is_reached)
    }

    /// Whether the next stop has to be passed before this pod goes.
    pub fn comes_before(&self, pods: &Pods, pod: &Pod) -> bool {
        // Under OrderedReady the pods above an unready one do not come back without it.
        let blocked = if pod.ready { 0 } else { pods.missing_above(pod) };
        self.limit(pods).is_some_and(|limit| pods.committed().saturating_sub(blocked) >= limit)
    }
}
