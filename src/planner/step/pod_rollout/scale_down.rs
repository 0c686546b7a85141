//! Taking the highest pod away: its `decommission` hook, and then a size that is smaller by one.

use crate::{
    planner::{
        objects::Pods,
        protocol::{Asking, Decision, Wait},
        step::{
            budget::Budget,
            facts::Step,
            gate::{self, hooks},
            source, surplus,
        },
    },
    resource::{Gate, Scope},
};

/// Gives the highest pod its turn, if it has to go and may.
pub(super) fn begin(step: &mut Step, pods: &Pods, budget: Budget) -> Asking<()> {
    let workload = &pods.workload;
    let is_due = surplus::is_wanted(step) && step.state.decisions.decommission.is_none();
    let Some(ordinal) = workload.ordinals().next_back().filter(|_| is_due) else { return Ok(()) };
    let pod = pods.pod(ordinal);
    // A scale-up that never got its pods must not wait for them in order to be taken back.
    let is_added = step.state.cache.ready_size.is_some_and(|size| workload.replicas > size);
    let has_never_run =
        is_added && pod.is_none_or(|pod| pod.is_unstarted) && !step.state.cache.started_additions.contains(&ordinal);
    let is_call = hooks::of(step, Scope::ANY_POD, Gate::Decommission).is_some_and(|hook| hook.call().is_some());
    let can_run = !is_call || pod.is_some_and(|pod| pod.start.is_some() && !pod.terminating);
    if (has_never_run || can_run) && budget.allows_scale_down(step, pods, pod).is_ok() {
        if pod.is_some_and(|pod| pod.ready) {
            budget.ask_for_pods(step)?;
        }
        step.state.decisions.begin_decommission(ordinal, has_never_run);
    }
    Ok(())
}

/// The step's decision, while a pod that has had its turn is still among its ordinals. Its hook has taken it out of its
/// cluster, so it goes whatever has happened since.
pub(super) fn go_on(step: &mut Step, pods: &Pods) -> Asking<Option<Decision>> {
    let leaving = step.state.decisions.decommission;
    let Some(leaving) = leaving.filter(|leaving| pods.workload.ordinals().contains(&leaving.ordinal)) else {
        return Ok(None);
    };
    let owed = Vec::from_iter((!leaving.has_passed).then_some(Gate::Decommission));
    Ok(gate::pass(step, leaving.scope(), owed)?.or_else(|| {
        let removal = source::remove_highest_pod(step)?;
        Some(step.decision(Wait::Writing).doing(removal))
    }))
}
