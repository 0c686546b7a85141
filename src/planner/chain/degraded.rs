//! `holdWhileDegraded`: a step whose pods are all ready is not disturbed while another is down, in either direction.

use crate::planner::{
    protocol::Asking,
    step::{Context, MayGo, Position, Step},
};

/// The steps that keep this one back. One that has changed comes first, as the likelier cause.
pub(super) fn blockers<'s, 'a>(cx: Context, step: &Step, all: &'s [Step<'a>]) -> Asking<Vec<&'s Step<'a>>> {
    // A StatefulSet that has just come back around its pods counts none of them yet.
    let is_down = step.workload.is_none_or(|workload| workload.is_observed() && step.is_down());
    // One that only lacks its added pods has all the others to lose. Two such steps must not wait for each other.
    let holds = |other: &&Step| !is_down || is_only_growing(step) && !is_only_growing(other);
    let mut blockers: Vec<_> = degraded_beside(cx, step, all).filter(holds).collect();
    // By default a step may still be adopted, or get more pods.
    if !blockers.is_empty() && cx.chain.spec.hold_while_degraded.is_none() && !step.takes_pods_down()? {
        blockers.clear();
    }
    blockers.sort_by_key(|other| (!other.is_down(), other.was_done_with_target()));
    Ok(blockers)
}

/// Whether a step that is down may go before those that it holds.
pub(super) fn may_change_order(cx: Context) -> bool {
    cx.chain.spec.hold_while_degraded == Some(true)
}

fn is_only_growing(step: &Step) -> bool {
    step.workload.is_some_and(|workload| step.state.cache.is_only_growing(workload.status.ready_replicas))
}

/// A step that is down is not held, but its pods that are ready are.
pub(super) fn may_go(cx: Context, step: &Step, all: &[Step]) -> MayGo {
    if degraded_beside(cx, step, all).next().is_some() { MayGo::OnlyUnready } else { MayGo::Any }
}

fn degraded_beside<'s, 'a>(
    cx: Context,
    step: &Step,
    all: &'s [Step<'a>],
) -> impl Iterator<Item = &'s Step<'a>> + use<'s, 'a> {
    let is_degraded: fn(&Step) -> bool = match cx.chain.spec.hold_while_degraded {
        None => is_down_by_itself,
        Some(true) => is_unready,
        Some(false) => |_| false,
    };
    let group = step.group();
    all.iter().filter(move |other| !group.contains(&other.index) && !other.is_skipped() && is_degraded(other))
}

/// A step that a release broke waits for its fix, which comes only after the steps before it.
fn is_down_by_itself(step: &Step) -> bool {
    step.is_down() && !is_only_growing(step) && !step.was_broken_by_superseded_release()
}

fn is_unready(step: &Step) -> bool {
    let is_settled = step.readiness.is_ok()
        || step.awaits_deletion()
        || step.diagnosis.abandoned_pod.is_some()
        || step.position() == Position::Paused;
    step.is_down() || step.workload.is_some() && !is_settled
}
