//! One pod going down, for an update, an eviction or a scale-down. Whatever the cause, it goes the same way:
//!
//! 1. It gets its turn once it [fits](Disruption::fits) the budget, and from then on counts as down.
//! 2. [`Disruption::prepare`]: it passes its `before` or `decommission` hook.
//! 3. [`Disruption::let_go`]: we replace or remove it. For an eviction, the webhook lets through whoever asked.
//! 4. [`Disruption::restore`]: the pod in its place passes the gates after it.
//!
//! The other way is for a whole batch, by a write that leaves the pods to the StatefulSet controller. For a step that
//! does not go pod by pod that is its turn, which begins after `Budget::wait`.

use kube::core::SelectorExt;

use super::{
    budget::{Budget, Demand},
    facts::Step,
    gate, pod_gates, source,
};
use crate::{
    planner::{
        objects::{Pod, readiness::Problem, strategy},
        protocol::{Action, Asking, Decision, NoRoom},
        render::lint,
    },
    resource::{Cause, Gate, GateProgress, Scope, Stage, StuckPods},
};

#[derive(Clone, Copy)]
pub(crate) struct Disruption<'p> {
    pub(super) cause: Cause,
    pub(super) ordinal: i32,
    /// The pod that has this ordinal now.
    pub(super) pod: Option<&'p Pod>,
}

impl<'p> Disruption<'p> {
    pub(super) fn of(cause: Cause, pod: &'p Pod) -> Self {
        Self { cause, ordinal: pod.ordinal, pod: Some(pod) }
    }

    pub fn of_stuck_pod(step: &Step<'p>) -> Option<Self> {
        Some(Self::of(Cause::Stuck, step.diagnosis.stuck_pod?))
    }

    pub fn of_abandoned_pod(step: &Step<'p>) -> Option<Self> {
        Some(Self::of(Cause::Abandoned, step.diagnosis.abandoned_pod?))
    }

    /// How far it is, once it has its turn.
    pub(super) fn progress<'s>(self, step: &'s Step) -> Option<&'s GateProgress> {
        step.state.decisions.disruption(self.cause, self.ordinal)
    }

    /// Whether `pods.last` selects it.
    pub(super) fn is_last(self, step: &Step) -> bool {
        let last = lint::last(step.spec).ok().flatten();
        last.zip(self.pod).is_some_and(|(last, pod)| pod.ready && last.matches(&pod.labels))
    }

    /// Whether the budget has room for it. We may always take a pod that is down already.
    pub(super) fn fits(self, step: &Step, budget: Budget) -> Asking<Result<(), NoRoom>> {
        if !self.is_ready() && self.cause != Cause::Eviction {
            return Ok(Ok(()));
        }
        let is_imposed = self.cause == Cause::Eviction;
        // The turn of the pod before it does not count.
        let has_eviction_turn = is_imposed
            && self.progress(step).is_some_and(|turn| turn.prepared.as_ref() == self.pod.map(|pod| &pod.id.uid));
        let besides = match self.cause {
            Cause::Eviction => Vec::from_iter(has_eviction_turn.then_some(self.ordinal)),
            Cause::ScaleDown => Vec::new(),
            // The others that are about to be updated would wait for this one.
            _ => [vec![self.ordinal], pod_gates::about_to_go(step)].concat(),
        };
        let goes_alone = self.cause == Cause::ScaleDown || self.is_last(step) && !has_eviction_turn;
        let most = if goes_alone { 1 } else { most_down(step) };
        budget.allows(step, &Demand { ordinal: self.ordinal, most, besides, is_imposed })
    }

    /// Notes the turn of a pod that we take down. `Evicted` notes that of an eviction, which the webhook can give too.
    pub(super) fn begin(self, step: &mut Step, budget: Budget) -> Asking<()> {
        if self.progress(step).is_none() {
            // Its hook may take the pod down by itself.
            if self.is_ready() {
                budget.ask_for_pods(step)?;
            }
            step.state.decisions.begin_disruption(self.cause, self.ordinal, Stage::Reached);
        }
        Ok(())
    }

    /// Takes the pod through the hook that comes before it goes. Gives the step's decision until that has passed.
    pub(super) fn prepare(self, step: &mut Step) -> Asking<Option<Decision>> {
        let Some(&GateProgress { scope, stage, .. }) = self.progress(step) else { return Ok(None) };
        let owed = match self.cause {
            Cause::ScaleDown => pod_gates::owed(step, scope, &[Gate::Decommission]),
            // A pod that is down has nothing to hand over, unless the hook itself has made it so.
            _ if self.is_ready() || stage == Stage::Preparing => pod_gates::owed(step, scope, &[Gate::Before]),
            _ => Vec::new(),
        };
        if let Some(progress) = step.state.decisions.progress_mut(scope).filter(|_| !owed.is_empty()) {
            progress.stage = Stage::Preparing;
            progress.prepared = self.pod.map(|pod| pod.id.uid.clone());
        }
        self.pass(step, scope, owed)
    }

    /// Lowers the size or the partition to the pod, or deletes it where that would not replace it. None if it has to stay for now.
    pub fn let_go(self, step: &Step, budget: Budget) -> Asking<Option<Action>> {
        let Self { cause, ordinal, .. } = self;
        // Its hook has taken it out of its cluster, so it goes whatever has happened since.
        if cause == Cause::ScaleDown {
            return Ok(step.workload.map(|workload| Action::Scale {
                step: step.spec.name.clone(),
                workload: workload.id.clone(),
                replicas: ordinal - workload.first_ordinal,
                removes: Some(workload.pod_name(ordinal)),
            }));
        }
        let (Some(workload), Some(pod), Ok(())) = (step.workload, self.pod, self.fits(step, budget)?) else {
            return Ok(None);
        };
        let is_kept_for_people =
            step.cx.chain.spec.stuck_pods == StuckPods::Keep && pod.has_never_worked(&step.state.cache.good_revisions);
        match cause {
            Cause::Eviction => return Ok(None),
            Cause::Update if !pod.ready && pod_gates::is_at_hook(step, pod) => return Ok(None),
            Cause::Update | Cause::Trapped if !workload.updates(ordinal) => {
                return Ok(source::of(step.spec).set_partition(step, ordinal - workload.first_ordinal, Some(pod)));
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

    /// What keeps the pod in its place from the gates after it.
    pub(super) fn absence(self, step: &Step) -> Option<Problem> {
        let Some(pod) = self.pod.filter(|pod| !pod.terminating) else { return Some(Problem::Missing) };
        let starting = step.diagnosis.awaited_starts().find(|starting| starting.pod.ordinal == self.ordinal);
        starting.map(|starting| starting.problem.clone()).or_else(|| (!pod.ready).then(|| Problem::of_unready(pod)))
    }

    /// Takes the pod through these gates, which ends its turn. Gives the step's decision until then.
    pub(super) fn restore(self, step: &mut Step, gates: &[Gate]) -> Asking<Option<Decision>> {
        let Some(&GateProgress { scope, .. }) = self.progress(step) else { return Ok(None) };
        // No pod stays as its `before` hook has left it. Only soaks and checks wait for a suspension to end.
        let is_due = |gate: &Gate| *gate == Gate::After || !step.cx.chain.spec.suspend;
        let (due, later): (Vec<_>, Vec<_>) = pod_gates::owed(step, scope, gates).into_iter().partition(is_due);
        let closed = self.pass(step, scope, due)?;
        if closed.is_none() && later.is_empty() {
            step.state.decisions.leave(scope);
        }
        Ok(closed)
    }

    /// A drain goes on whichever gate its step stands at.
    fn pass(self, step: &mut Step, scope: Scope, gates: Vec<Gate>) -> Asking<Option<Decision>> {
        if self.cause == Cause::Eviction {
            gate::pass_beside(step, scope, gates)
        } else {
            gate::pass(step, scope, gates)
        }
    }

    pub(super) fn is_ready(self) -> bool {
        self.pod.is_some_and(|pod| pod.ready)
    }
}

/// How many of a step's pods may be down at once. A partition lets only one go at a time.
pub(super) fn most_down(step: &Step) -> usize {
    let is_by_deletion = step.workload.is_some_and(|workload| strategy::of(workload).is_by_deletion());
    if is_by_deletion { step.spec.most_unavailable() } else { 1 }
}
