//! One pod going down. Whatever the cause, each pod that we pick goes by [`Disruption::let_go`], which asks the budget.
//!
//! The other way is for a whole batch, by a write that leaves the pods to the StatefulSet controller. For a step that
//! does not go pod by pod that is its turn, which begins after `Budget::wait`.

use super::{budget::Budget, facts::Step, gate, pod_gates, source};
use crate::{
    planner::{
        objects::{Pod, Pods, strategy},
        protocol::{Action, Asking, Cause, Decision},
    },
    resource::{Gate, Stage, StuckPods},
};

#[derive(Clone, Copy)]
pub(crate) struct Disruption<'p> {
    pub(super) pod: &'p Pod,
    cause: Cause,
}

impl<'p> Disruption<'p> {
    /// The next pod in line for the step's template, if the budget allows it.
    pub(super) fn for_update(step: &Step, pods: &'p Pods, budget: Budget) -> Option<Self> {
        let order = strategy::of(&pods.workload).order(pods);
        let first = *order.first()?;
        let pod = match order.into_iter().find(|pod| pod_gates::is_about_to_go(step, pods, pod)) {
            // A pod whose turn has come keeps it, unless one that is down has come to the front.
            Some(begun) if first.ready || !begun.ready => begun,
            _ => first,
        };
        budget.allows_update(step, pods, pod).ok().map(|()| Self { pod, cause: Cause::Update })
    }

    pub(super) fn of_trapped_pod(pods: &'p Pods) -> Option<Self> {
        Some(Self { pod: strategy::of(&pods.workload).trapped(pods)?, cause: Cause::Trapped })
    }

    pub fn of_stuck_pod(step: &Step<'p>) -> Option<Self> {
        Some(Self { pod: step.diagnosis.stuck_pod?, cause: Cause::Stuck })
    }

    pub fn of_abandoned_pod(step: &Step<'p>) -> Option<Self> {
        Some(Self { pod: step.diagnosis.abandoned_pod?, cause: Cause::Abandoned })
    }

    /// Takes the pod through its `before` hook. Gives the step's decision until that has passed.
    pub(super) fn prepare(self, step: &mut Step, pods: &Pods, budget: Budget) -> Asking<Option<Decision>> {
        let pod = self.pod;
        if !step.spec.has_pod_gates() || !pods.is_kept(pod) {
            return Ok(None);
        }
        // The hook may take the pod down by itself.
        if pod.ready && pod_gates::stage(step, pod).is_none() {
            budget.ask_for_pods(step)?;
        }
        let decisions = &mut step.state.decisions;
        let (scope, stage) = match decisions.progress_of_pod(pod.ordinal) {
            Some(progress) => (progress.scope, progress.stage),
            None => (decisions.begin_disruption(pod.ordinal, Stage::Reached), Stage::Reached),
        };
        // A pod that is down has nothing to hand over, unless the hook itself has made it so.
        let gates = if pod.ready || stage == Stage::Preparing { Gate::BEFORE_POD } else { &[] };
        let owed = pod_gates::owed(step, scope, gates);
        if let Some(progress) = step.state.decisions.progress_mut(scope).filter(|_| !owed.is_empty()) {
            progress.stage = Stage::Preparing;
            progress.prepared = Some(pod.id.uid.clone());
        }
        gate::pass(step, scope, owed)
    }

    /// Lowers the partition to the pod, or deletes it where that would not replace it. None if it has to stay for now.
    pub fn let_go(self, step: &Step, budget: Budget) -> Asking<Option<Action>> {
        let Self { pod, cause } = self;
        let Some(workload) = step.workload.filter(|_| budget.allows(step, pod).is_ok()) else { return Ok(None) };
        let is_kept_for_people =
            step.cx.chain.spec.stuck_pods == StuckPods::Keep && pod.has_never_worked(&step.state.cache.good_revisions);
        match cause {
            Cause::Update if !pod.ready && pod_gates::is_at_hook(step, pod) => return Ok(None),
            Cause::Update | Cause::Trapped if !workload.updates(pod.ordinal) => {
                return Ok(source::of(step.spec).set_partition(step, pod.ordinal - workload.first_ordinal, Some(pod)));
            }
            Cause::Update if is_kept_for_people => return Ok(None),
            _ => {}
        }
        if pod.ready {
            budget.ask_for_pods(step)?;
        }
        // Beside an older copy of the StatefulSet, a pod of a newer template would look outdated.
        step.cx.observed.confirm_workload(&workload.id.name)?;
        Ok(Some(Action::DeletePod {
            step: step.spec.name.clone(),
            workload: workload.id.name.clone(),
            pod: pod.id.clone(),
            cause,
        }))
    }
}
