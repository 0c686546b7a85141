//! Under `pods.decommission`, the pods that a smaller size removes. The workload keeps its size until each has had its hook.

use std::sync::Arc;

use super::{context::Direction, facts::Step};
use crate::{
    planner::{
        objects::{Workload, readiness},
        protocol::Asking,
    },
    resource::{Gate, GateProgress},
};

/// Whether its target has fewer pods, which have to be taken away one by one. A rollback takes none away.
pub(super) fn is_wanted(step: &Step) -> bool {
    let is_smaller = |workload: &Arc<Workload>| step.target.replicas.is_some_and(|asked| asked < workload.replicas);
    has_hook(step) && step.cx.direction != Direction::Rollback && step.workload.is_some_and(is_smaller)
}

/// The same, or one is going whatever the target says by now.
pub(super) fn is_pending(step: &Step) -> bool {
    is_wanted(step) || step.state.decisions.leaving().is_some()
}

/// Notes when the pod that was going has gone, or stays after all.
pub(super) fn observe(step: &mut Step, workload: &Arc<Workload>) -> Asking<()> {
    if !step.spec.decommissions() {
        step.state.cache.ready_size = None;
    } else if readiness::by_counters(workload).is_ok() {
        step.state.cache.ready_size = Some(workload.replicas);
    }
    note_started_additions(step, workload)?;
    let Some((leaving, &GateProgress { scope, .. })) = step.state.decisions.leaving() else { return Ok(()) };
    let has_failed =
        step.state.decisions.gates.failure.as_ref().is_some_and(|failed| failed.gate == Gate::Decommission);
    let is_over = if workload.ordinals().contains(&leaving) {
        // Pods that someone has added above it have to go first.
        has_failed && !is_wanted(step) || workload.ordinals().contains(&leaving.saturating_add(1))
    } else {
        // Until the controller has seen the smaller size, a larger one would keep a pod that has left its cluster.
        let pods = step.cx.observed.if_available(step.cx.observed.pods(workload), step.cx.now)?;
        workload.is_observed() && pods.is_some_and(|pods| pods.iter().all(|pod| pod.ordinal != leaving))
    };
    if is_over || !has_hook(step) {
        step.state.decisions.leave(scope);
    }
    Ok(())
}

fn has_hook(step: &Step) -> bool {
    step.spec.decommissions() && step.goes_pod_by_pod()
}

/// A pod that has run may have joined its cluster, even if its replacement never starts.
fn note_started_additions(step: &mut Step, workload: &Arc<Workload>) -> Asking<()> {
    let (observed, cache) = (step.cx.observed, &mut step.state.cache);
    let added =
        workload.first_ordinal.saturating_add(cache.ready_size.unwrap_or(workload.replicas))..workload.ordinals().end;
    if !added.is_empty()
        && let Some(pods) = observed.if_available(observed.pods(workload), step.cx.now)?
    {
        cache.started_additions.extend(pods.iter().filter(|pod| !pod.is_unstarted).map(|pod| pod.ordinal));
    }
    cache.started_additions.retain(|ordinal| added.contains(ordinal));
    Ok(())
}
