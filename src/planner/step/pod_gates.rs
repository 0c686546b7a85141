//! How far the pods of a step are through their gates.

use super::facts::Step;
use crate::{
    planner::objects::{Pod, Pods},
    resource::{Cause, Gate, GateProgress, Scope, Stage},
};

/// Those of these gates that a stop or pod has, and has yet to pass.
pub(super) fn owed(step: &Step, scope: Scope, gates: &[Gate]) -> Vec<Gate> {
    let passed = step.state.decisions.progress(scope).map(|progress| progress.passed.as_slice()).unwrap_or_default();
    step.spec.gates(scope).among(gates).filter(|gate| !passed.contains(gate)).collect()
}

/// How far a pod is in its step's update.
pub(super) fn stage(step: &Step, pod: &Pod) -> Option<Stage> {
    step.state.decisions.disruption(Cause::Update, pod.ordinal).map(|progress| progress.stage)
}

/// Whether a pod's turn to be updated has come, and it has yet to be let go.
pub(super) fn is_about_to_go(step: &Step, pods: &Pods, pod: &Pod) -> bool {
    stage(step, pod).is_some_and(|stage| stage != Stage::PutOff) && pods.is_kept(pod)
}

/// The ordinals of the ready pods that are so.
pub(super) fn about_to_go(step: &Step) -> Vec<i32> {
    let Some(pods) = &step.pods else { return Vec::new() };
    let all = step.state.decisions.disruptions_for(Cause::Update).filter_map(|(ordinal, _)| pods.pod(ordinal));
    all.filter(|pod| is_about_to_go(step, pods, pod) && pod.ready && !is_starting(step, pod))
        .map(|pod| pod.ordinal)
        .collect()
}

/// The pods that are ready, and have yet to pass `onStart` or the gates that come after a pod.
pub(super) fn back_at_gates<'p>(step: &Step, pods: &'p Pods) -> impl Iterator<Item = &'p Pod> {
    let at_gates = step.state.decisions.disruptions_for(Cause::Update).filter_map(|(ordinal, _)| pods.pod(ordinal));
    let starting = step.diagnosis.awaited_starts().filter_map(|starting| pods.pod(starting.pod.ordinal));
    let owing = at_gates.filter(|pod| !is_about_to_go(step, pods, pod) && !is_starting(step, pod));
    owing.chain(starting).filter(|pod| pod.is_healthy())
}

fn is_starting(step: &Step, pod: &Pod) -> bool {
    step.diagnosis.awaited_starts().any(|starting| starting.pod.ordinal == pod.ordinal)
}

/// Whether a pod has gates to pass that need no other pod to go.
pub(super) fn is_finishing_a_pod(step: &Step) -> bool {
    let waits_to_go = |pods: &Pods, ordinal| pods.pod(ordinal).is_some_and(|pod| is_about_to_go(step, pods, pod));
    let mut at_gates = step.state.decisions.disruptions_for(Cause::Update);
    at_gates.any(|(ordinal, _)| step.pods.as_ref().is_none_or(|pods| !waits_to_go(pods, ordinal)))
        || step.state.decisions.leaving().is_some()
}

/// Whether a hook is at work on a pod, or has failed there. The hook itself may have made the pod unready.
pub(super) fn is_at_hook(step: &Step, pod: &Pod) -> bool {
    let decisions = &step.state.decisions;
    let has_failed = decisions.gates.failure.is_some() && decisions.gates.scope.ordinal() == Some(pod.ordinal);
    let mut jobs = step.cx.observed.jobs.values().filter(|job| job.is_active() && !job.is_on_start);
    let is_running = jobs.any(|job| job.pod.as_ref() == Some(&pod.id.name));
    let is_preparing = |progress: &GateProgress| progress.cause == Cause::ScaleDown || progress.is_preparing();
    has_failed
        || is_running
        || decisions.disruptions().any(|(ordinal, own)| ordinal == pod.ordinal && is_preparing(own))
}
