//! Which pod is the next to be updated.

use crate::{
    planner::{
        objects::{Pod, Pods, strategy},
        protocol::Asking,
        step::{
            budget::Budget,
            disruption::{Disruption, most_down},
            facts::Step,
            pod_gates, surplus,
        },
    },
    resource::{Cause, Stage},
};

/// Why a pod may not be updated now, whatever the budget has room for.
enum Refusal {
    OwesAfterHook,
    /// It has been let go, and the controller has yet to get to it.
    AlreadyGoing,
    ScaleDownComesFirst,
    TooManyOnTrial,
    ClosedStop,
}

/// The next in line, if it may go now.
pub(super) fn find<'p>(step: &Step, pods: &'p Pods, budget: Budget) -> Asking<Option<Disruption<'p>>> {
    let order = strategy::of(&pods.workload).order(pods);
    let Some(&first) = order.first() else { return Ok(None) };
    let pod = match order.into_iter().find(|pod| pod_gates::is_about_to_go(step, pods, pod)) {
        // A pod whose turn has come keeps it, unless one that is down has come to the front.
        Some(begun) if first.ready || !begun.ready => begun,
        _ => first,
    };
    let next = Disruption::of(Cause::Update, pod);
    Ok((check(step, pods, pod).is_ok() && next.fits(step, budget)?.is_ok()).then_some(next))
}

fn check(step: &Step, pods: &Pods, pod: &Pod) -> Result<(), Refusal> {
    let places = most_down(step).saturating_sub(pod_gates::back_at_gates(step, pods).count());
    if pod.ready && pod_gates::stage(step, pod) == Some(Stage::PutOff) {
        Err(Refusal::OwesAfterHook)
    } else if pod.ready && !pods.is_kept(pod) {
        // An unready one has to be deleted: under OrderedReady the controller does not replace it.
        Err(Refusal::AlreadyGoing)
    } else if pod.ready && pod_gates::stage(step, pod).is_none() && surplus::is_pending(step) {
        Err(Refusal::ScaleDownComesFirst)
    } else if !pod.ready && !strategy::of(&pods.workload).can_try_on(pods, pod, places) {
        Err(Refusal::TooManyOnTrial)
    } else if pods.is_kept(pod) && step.stops().comes_before(pods, pod) {
        Err(Refusal::ClosedStop)
    } else {
        Ok(())
    }
}
