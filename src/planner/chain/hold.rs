//! `holdWhileDegraded`: a step whose pods are all ready is not disturbed while another is unready, in either direction.

use crate::planner::step::{Context, Leave, Position, StepState};

/// The steps that keep this one back. One that has changed comes first, as the likelier cause.
pub(super) fn holding<'s, 'a>(cx: Context, step: &StepState, all: &'s [StepState<'a>]) -> Vec<&'s StepState<'a>> {
    // A StatefulSet that has just come back around its pods counts none of them yet.
    if step.child.is_none_or(|child| child.is_observed() && step.is_down()) {
        return Vec::new();
    }
    let mut holding: Vec<_> = unready_beside(cx, step, all).collect();
    holding.sort_by_key(|other| (!other.is_down(), other.was_done_with_target()));
    holding
}

/// A step that is down is not held, but its pods that are ready are.
pub(super) fn leave(cx: Context, step: &StepState, all: &[StepState]) -> Leave {
    if unready_beside(cx, step, all).next().is_some() { Leave::OnlyUnready } else { Leave::Any }
}

fn unready_beside<'s, 'a>(
    cx: Context,
    step: &StepState,
    all: &'s [StepState<'a>],
) -> impl Iterator<Item = &'s StepState<'a>> + use<'s, 'a> {
    let is_unready = |other: &StepState| {
        let is_settled = other.readiness.is_ok()
            || other.awaits_deletion()
            || other.abandoned_pod.is_some()
            || other.position() == Position::Paused;
        other.is_down() || other.child.is_some() && !is_settled
    };
    let (is_on, group) = (cx.chain.spec.hold_while_degraded, step.group());
    all.iter().filter(move |other| is_on && !group.contains(&other.index) && is_unready(other) && !other.is_skipped())
}
