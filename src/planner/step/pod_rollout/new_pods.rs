//! Every new pod owes its gates, even one that an eviction has brought out of turn. And no gate passes on zero pods.

use std::collections::BTreeSet;

use crate::{
    planner::{
        objects::{Pod, Pods, Workload},
        step::{facts::Step, gate::owed::OwedGates},
    },
    resource::{Cause, Gate, Ordinals, Scope, Stage, StepDecisions},
};

/// Whether the step's pod template is another than the one that it was last done with.
fn has_untried_template(step: &Step, workload: &Workload) -> bool {
    step.is_on_trial() && !step.state.cache.good_revisions.ends_with(&workload.status.update_revision)
}

/// Whether every pod on the step's template replaces another, and so has gates to pass. Created pods have none.
pub(super) fn owe_gates(step: &Step, workload: &Workload) -> bool {
    step.spec.has_pod_gates()
        && has_untried_template(step, workload)
        && !step.state.cache.good_revisions.is_empty()
        && step.state.cache.in_flight
        && step.annotations().is_some_and(|ours| ours.gated)
}

/// The updated pods that need not be taken to their gates. None if no pod needs to be.
pub(super) fn through_gates(step: &Step, pods: &Pods) -> Option<Ordinals> {
    let rollout = step.state.decisions.pod_rollout.as_ref();
    let last_look = rollout.and_then(|rollout| rollout.updated.as_ref());
    let is_under_way = rollout.is_some_and(|rollout| rollout.to == pods.workload.status.update_revision);
    let has_no_past = step.state.cache.good_revisions.is_empty();
    let replaces_pods = step.state.decisions.replaces_pods() || pods.outdated().any(Pod::is_healthy);
    if !step.spec.has_pod_gates() || has_no_past && !replaces_pods {
        None
    } else if is_under_way && last_look.is_some() {
        last_look.cloned()
    } else if !is_under_way && (has_no_past || owe_gates(step, &pods.workload)) {
        Some(Ordinals::default())
    } else if last_look.is_some() || pods.has_pods_left() {
        // On the way back, a pod that never left the old template is not new.
        Some(pods.updated().filter(|ordinal| last_look.is_none_or(|moved| !moved.contains(*ordinal))).collect())
    } else {
        None
    }
}

/// Takes each updated pod to its gates, unless it is there already or is among those that are `through`.
pub(super) fn take_to_gates(decisions: &mut StepDecisions, pods: &Pods, through: Option<&Ordinals>) {
    for ordinal in pods.updated() {
        if through.is_some_and(|through| !through.contains(ordinal))
            && decisions.disruption(Cause::Update, ordinal).is_none()
        {
            decisions.begin_disruption(Cause::Update, ordinal, Stage::Reached);
        }
    }
    if let Some(rollout) = &mut decisions.pod_rollout {
        let was_updated = |ordinal: &i32| rollout.updated.as_ref().is_some_and(|updated| updated.contains(*ordinal));
        // A pod that is being orphaned leaves the listing for a while, and is no new pod afterwards.
        let updated: BTreeSet<_> = pods.updated().chain(pods.unlisted().filter(was_updated)).collect();
        rollout.updated = through.map(|_| updated.into_iter().collect());
    }
}

/// Whether the step has gates that would pass a new template without a pod to judge it by.
pub(crate) fn are_lacking(step: &Step, workload: &Workload) -> bool {
    if workload.replicas > 0 || !workload.is_observed() || workload.deleting {
        return false;
    }
    let judges = |scope| step.spec.gates(scope).among(Gate::ON_EXIT).next().is_some();
    let has_gates = OwedGates(step).on_exit().iter().any(|gate| Gate::ON_EXIT.contains(gate))
        || step.stops().0.into_iter().any(judges)
        || owe_gates(step, workload) && judges(Scope::ANY_POD);
    has_gates && has_untried_template(step, workload) && !step.is_skipped() && step.carries_target
}
