//! `holdWhileDegraded`: a step whose pods are all ready is not disturbed while another is unready, in either direction.

use crate::planner::step::{Context, StepState};

/// The steps that keep this one back. One that has changed comes first, as the likelier cause.
pub(super) fn holding<'s, 'a>(cx: Context, step: &StepState, all: &'s [StepState<'a>]) -> Vec<&'s StepState<'a>> {
    // A StatefulSet that has just come back around its pods counts none of them yet.
    if !cx.chain.spec.hold_while_degraded || step.child.is_none_or(|child| child.is_observed() && step.is_down()) {
        return Vec::new();
    }
    let is_unready = |other: &StepState| {
        let is_settled = other.readiness.is_ok() || other.awaits_deletion() || other.abandoned_pod.is_some();
        other.is_down() || other.child.is_some() && !is_settled
    };
    let mut holding: Vec<_> =
        all.iter().filter(|other| other.index != step.index && is_unready(other) && !other.is_skipped()).collect();
    holding.sort_by_key(|other| (!other.is_down(), other.was_done_with_target()));
    holding
}
