//! A step's turn: its entry gates, the write, and its exit gates. In between, its pods go all at once or in a `pod_rollout`.

use super::{
    facts::{Obstacle, Step},
    gate::{self, owed::OwedGates},
    position::{Order, Role},
    record::Record,
    source,
};
use crate::{
    planner::protocol::{Asking, Decision, Stall},
    resource::{Gate, GatesOn, Scope},
};

/// Takes it through its entry gates, and writes it.
pub(crate) fn start(step: &mut Step, order: Order) -> Asking<Decision> {
    if step.obstacle == Some(Obstacle::Absent) {
        return Ok(step.await_pods());
    }
    decide_on_gates(step)?;
    let owed = if step.is_skipped() { Vec::new() } else { OwedGates(step).on_entry() };
    Ok(gate::pass(step, Scope::Step, owed)?.unwrap_or_else(|| write(step, order)))
}

/// Under `gatesOn: PodChange`, finds out whether the write that it needs replaces running pods.
pub(crate) fn decide_on_gates(step: &mut Step) -> Asking<()> {
    let is_undecided =
        step.spec.gates_on == Some(GatesOn::PodChange) && step.state.decisions.gates.replaces_pods.is_none();
    if !is_undecided || step.was_given_target() || OwedGates(step).ahead().is_empty() {
        return Ok(());
    }
    // A change of size must not get pods past the gates that an earlier write still owes.
    let cache = &step.state.cache;
    let owes_gates =
        cache.written.is_some() && cache.done_with != cache.written && step.annotations().is_none_or(|ours| ours.gated);
    let replaces_pods = match step.workload {
        Some(workload) if !owes_gates => source::of(step.spec).replaces_pods(step, workload)?,
        _ => owes_gates,
    };
    step.state.decisions.gates.replaces_pods = Some(replaces_pods);
    Ok(())
}

/// Stages its target, unless its workload has to finish going first.
pub(crate) fn write(step: &Step, order: Order) -> Decision {
    if step.workload.is_some_and(|workload| workload.deleting) {
        step.await_pods()
    } else {
        source::of(step.spec).stage(step, order)
    }
}

/// Takes it through its exit gates. It is done unless one is closed.
pub(crate) fn finish(step: &mut Step) -> Asking<Option<Decision>> {
    if let Some(failure) = step.state.decisions.gates.failure.clone().filter(|failure| failure.gate == Gate::Abort) {
        return Ok(Some(step.decision(Stall::Failed(failure))));
    }
    let closed = gate::pass(step, Scope::Step, OwedGates(step).on_exit())?;
    if closed.is_none() {
        finish_unless_gated(step);
    }
    Ok(closed)
}

/// Notes that a ready step is done with what it carries, unless that has gates to pass.
pub(super) fn finish_unless_gated(step: &mut Step) {
    let Some(workload) = step.workload.filter(|_| step.readiness.is_ok()) else { return };
    let Some(written) = step.annotations().filter(|ours| step.state.cache.written == Some(ours.template)) else {
        return;
    };
    let is_done = if step.was_given_target() && step.role != Role::LeftAlone {
        step.carries_target && OwedGates(step).on_exit().is_empty()
    } else {
        // A workload that others write has its next template already, which has proven nothing.
        let has_next_template = workload.has_reference_label || workload.hold.is_some();
        !has_next_template && !written.gated && step.state.decisions.pod_rollout.is_none()
    };
    if is_done {
        Record::new(&mut step.state, workload).note_done(written.template);
    }
}
