//! The gates after the pods that an update has replaced, or has prepared and then kept.

use crate::{
    planner::{
        objects::{Pod, Workload},
        protocol::{Asking, Decision},
        step::{disruption::Disruption, facts::Step},
    },
    resource::{Cause, Gate, Stage},
};

/// Takes them through those gates, one pod at a time. Gives the step's decision at the first that is closed.
pub(super) fn restore(step: &mut Step) -> Asking<Option<Decision>> {
    let Some(workload) = step.workload else { return Ok(None) };
    let turns =
        step.state.decisions.disruptions_for(Cause::Update).map(|(ordinal, progress)| (ordinal, progress.stage));
    for (ordinal, stage) in turns.collect::<Vec<_>>() {
        let pods = step.cx.observed.pods(workload)?;
        let Some(pod) = pods.iter().find(|pod| pod.ordinal == ordinal) else { continue };
        if let Some(gates) = due(step, pod, stage)
            && let Some(closed) = Disruption::of(Cause::Update, pod).restore(step, gates)?
        {
            return Ok(Some(closed));
        }
    }
    Ok(None)
}

/// The gates that end a pod's turn, once it is time for them.
fn due(step: &Step, pod: &Pod, stage: Stage) -> Option<&'static [Gate]> {
    // The step's next template has come, and may have long to wait for its turn.
    let Some(pods) = &step.pods else {
        return (stays(step, pod) && stage != Stage::Reached).then_some(Gate::AFTER_POD);
    };
    let is_available = is_up(step, pod) && pods.has_matured();
    if !pods.is_outdated(pod) {
        return is_available.then_some(if step.is_on_trial() { Gate::ON_EXIT } else { Gate::AFTER_POD });
    }
    // Its `before` hook may have made it unready, and a suspended chain does not replace it.
    let has_stayed = stage == Stage::PutOff && pods.is_kept(pod);
    (has_stayed && (is_available || step.cx.chain.spec.suspend)).then_some(Gate::AFTER_POD)
}

/// Whether a pod is up, and has not been left to its controller to replace.
pub(super) fn stays(step: &Step, pod: &Pod) -> bool {
    let is_let_go =
        |workload: &Workload| workload.replaces(pod.ordinal) && pod.revision != workload.status.update_revision;
    is_up(step, pod) && step.workload.is_some_and(|workload| !is_let_go(workload))
}

fn is_up(step: &Step, pod: &Pod) -> bool {
    Disruption::of(Cause::Update, pod).absence(step).is_none()
}
