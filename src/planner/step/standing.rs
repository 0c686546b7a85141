//! What a step means for the others: whether it is in flight, or down in a way that they have to wait for.

use super::{context::Direction, facts::Step, pod_gates, position::Position};
use crate::resource::Outage;

/// Whether our write is still working its way through a step's pods, and worth waiting for.
pub(crate) fn is_busy(step: &Step) -> bool {
    let can_finish = match step.position() {
        Position::Rolling => true,
        Position::Paused => pod_gates::is_finishing_a_pod(step),
        Position::Superseded => !step.diagnosis.has_broken_pod && !step.awaits_deletion(),
        _ => false,
    };
    can_finish && !step.is_skipped() && !step.deadline().is_overdue()
}

/// Whether `holdWhileDegraded` has the other steps wait for this one.
pub(super) fn holds_others(step: &Step) -> bool {
    match step.cx.chain.spec.hold_while_degraded {
        _ if step.is_skipped() => false,
        // A step that a release broke waits for its fix, which comes only after the steps before it.
        None => step.is_down() && !is_only_growing(step) && !was_broken_by_superseded_release(step),
        Some(true) => step.is_down() || step.workload.is_some() && !is_settled(step),
        Some(false) => false,
    }
}

/// Whether it has as many ready pods as before it was given more.
pub(super) fn is_only_growing(step: &Step) -> bool {
    step.workload.is_some() && step.state.cache.is_only_growing(step.ready_pods)
}

/// Whether our only write to its workload was to create it again, on a template that it was done with.
pub(crate) fn has_only_come_back(step: &Step) -> bool {
    step.workload.is_some_and(|workload| workload.generation == 1)
        && step.state.cache.written == step.state.cache.done_with
}

/// Whether no pod of it goes down unless someone acts.
fn is_settled(step: &Step) -> bool {
    step.readiness.is_ok()
        || step.awaits_deletion()
        || step.diagnosis.abandoned_pod.is_some()
        || step.position() == Position::Paused
}

/// Whether it went down on a write for a revision that has been given up since, and not by itself.
fn was_broken_by_superseded_release(step: &Step) -> bool {
    let (cx, cache) = (step.cx, &step.state.cache);
    let Some((workload, written)) = step.workload.zip(step.annotations()) else { return false };
    let is_given_up = written.revision < cx.revision || cx.direction != Direction::Forward;
    let was_completed = Some(written.revision) <= cx.completed;
    if !is_given_up || was_completed || has_only_come_back(step) {
        return false;
    }
    let cannot_start = step.diagnosis.has_broken_pod;
    match cache.outage {
        // It was down before we wrote to it.
        Some(Outage { template: None, .. }) => false,
        // A template that has been done counts as the cause only if a pod cannot start on it, and a release brought it.
        Some(Outage { template, .. }) => {
            template != cache.done_with || cannot_start && template == cache.written && !cache.is_restored
        }
        // It has not been ready since the write. If that was a revert which has reached every pod, no release is to blame.
        None => {
            cache.written != cache.done_with
                || cannot_start
                || !workload.is_observed()
                || workload.may_have_outdated_pods()
        }
    }
}
