//! Telling those who wait for a referenced StatefulSet, such as Helm and Flux, that its chain is still at work.
//!
//! The webhook puts the condition `Reconciling` in, and keeps it there. We say what the chain waits for, and take it out.
//! A Deployment has none, since Helm does not wait for one that is paused.

use crate::{
    planner::{
        objects::Workload,
        protocol::{Action, Decision, Wait, Why},
        render::condition,
        step::{Context, Obstacle, Step},
    },
    resource::{ConditionStatus, ConditionType, RolloutChainStatus},
};

/// The next condition to correct, by the chain's stored status.
pub(crate) fn next(
    cx: Context,
    steps: &[Step],
    decision: Option<&Decision>,
    status: &RolloutChainStatus,
) -> Option<Action> {
    let ready = status.condition(ConditionType::Ready)?;
    let current = decision.and_then(|decision| steps.get(decision.step?));
    // The release that brings a missing StatefulSet may itself be waiting for this one.
    let awaits_creation = current.is_some_and(|step| step.obstacle == Some(Obstacle::Absent));
    let news = (!is_moving(decision, current)).then(|| format!("RolloutChain {}: {}", cx.chain.name(), ready.message));

    let correction = |step: &Step| {
        let workload = step.workload.filter(|workload| !workload.deleting && !workload.is_deployment())?;
        let is_over = ready.status == ConditionStatus::True || awaits_creation && step.position().is_finished();
        let wanted = if is_over || !has_changed(cx, workload, status) {
            None
        } else if news.is_some() {
            // The write also wakes a StatefulSet controller that has backed off while the webhook was down.
            news.clone()
        } else if workload.is_observed() && workload.reconciling.is_none() {
            Some(condition::first_message(cx.chain.name()))
        } else {
            return None;
        };
        (wanted.as_deref() != workload.reconciling.as_deref())
            .then(|| Action::SetCondition(workload.id.clone(), wanted))
    };
    steps.iter().filter_map(correction).find(|action| cx.can_try(action))
}

/// Whether the chain's message is about to change again. Each change would cost a write for every StatefulSet.
fn is_moving(decision: Option<&Decision>, current: Option<&Step>) -> bool {
    let is_routine = decision.is_none_or(|decision| {
        matches!(
            decision.why,
            Why::Wait(
                Wait::Writing
                    | Wait::Holding(_)
                    | Wait::Settling(_)
                    | Wait::UpdatingMetadata(_)
                    | Wait::Pods(_)
                    | Wait::Hook { .. }
                    | Wait::Call { .. }
            )
        )
    });
    is_routine && current.map(Step::deadline).is_none_or(|deadline| !deadline.is_slow() && !deadline.is_slow_at_gate())
}

/// Whether it is a reference that is part of the rollout. The controller drops the condition while no webhook answers.
fn has_changed(cx: Context, workload: &Workload, status: &RolloutChainStatus) -> bool {
    let is_update = cx.completed.is_some() && status.outcome().is_none();
    let has_had_turn = is_update && workload.annotations.as_ref().is_some_and(|ours| ours.revision == cx.revision);
    let is_waiting = workload.hold.is_some() && workload.may_be_behind();
    workload.has_reference_label && (workload.reconciling.is_some() || is_waiting || has_had_turn)
}
