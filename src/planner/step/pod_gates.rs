//! How far the pods of a step that goes pod by pod are through their gates.

use super::facts::Step;
use crate::{
    planner::objects::{Pod, Pods},
    resource::{Gate, Scope, Stage},
};

/// Those of these gates that a stop or pod has, and has yet to pass.
pub(super) fn owed(step: &Step, scope: Scope, gates: &[Gate]) -> Vec<Gate> {
    let passed = step.state.decisions.progress(scope).map(|progress| progress.passed.as_slice()).unwrap_or_default();
    step.spec.gates(scope).among(gates).filter(|gate| !passed.contains(gate)).collect()
}

pub(super) fn stage(step: &Step, pod: &Pod) -> Option<Stage> {
    step.state.decisions.progress_of_pod(pod.ordinal).map(|progress| progress.stage)
}

/// Whether a pod's turn has come, and it has yet to be let go.
pub(super) fn is_about_to_go(step: &Step, pods: &Pods, pod: &Pod) -> bool {
    stage(step, pod).is_some_and(|stage| stage != Stage::PutOff) && pods.is_kept(pod)
}

/// The pods that are ready, and have yet to pass `onStart` or the gates that come after a pod.
pub(super) fn back_at_gates<'p>(step: &Step, pods: &'p Pods) -> impl Iterator<Item = &'p Pod> {
    let at_gates = step.state.decisions.pods_at_gates().filter_map(|(ordinal, _)| pods.pod(ordinal));
    let starting = step.diagnosis.awaited_starts().filter_map(|starting| pods.pod(starting.pod.ordinal));
    let owing = at_gates.filter(|pod| !is_about_to_go(step, pods, pod) && !is_starting(step, pod));
    owing.chain(starting).filter(|pod| pod.is_healthy())
}

pub(super) fn is_starting(step: &Step, pod: &Pod) -> bool {
    step.diagnosis.awaited_starts().any(|starting| starting.pod.ordinal == pod.ordinal)
}

/// Whether a pod has gates to pass that need no other pod to go.
pub(super) fn is_finishing_a_pod(step: &Step) -> bool {
    let waits_to_go = |pods: &Pods, ordinal| pods.pod(ordinal).is_some_and(|pod| is_about_to_go(step, pods, pod));
    let mut at_gates = step.state.decisions.pods_at_gates();
    at_gates.any(|(ordinal, _)| step.pods.as_ref().is_none_or(|pods| !waits_to_go(pods, ordinal)))
        || step.state.decisions.decommission.is_some()
}

/// Whether a hook is at work on a pod, or has failed there. The hook itself may have made the pod unready.
pub(super) fn is_at_hook(step: &Step, pod: &Pod) -> bool {
    let decisions = &step.state.decisions;
    let has_failed = decisions.gates.failure.is_some() && decisions.gates.scope.ordinal() == Some(pod.ordinal);
    let mut jobs = step.cx.observed.jobs.values().filter(|job| job.is_active() && !job.is_on_start);
    let is_running = jobs.any(|job| job.pod.as_ref() == Some(&pod.id.name));
    let is_preparing = decisions
        .progress_of_pod(pod.ordinal)
        .is_some_and(|progress| progress.stage == Stage::Preparing && progress.passed.is_empty());
    let is_leaving = decisions.decommission.is_some_and(|leaving| leaving.ordinal == pod.ordinal);
    let mut for_evictions = step.reservations.iter().filter_map(|reservation| reservation.hook);
    let is_being_evicted =
        for_evictions.any(|(scope, gate)| (scope.ordinal(), gate) == (Some(pod.ordinal), Gate::Before));
    has_failed || is_running || is_preparing || is_leaving || is_being_evicted
}
