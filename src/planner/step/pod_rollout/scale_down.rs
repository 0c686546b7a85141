//! Taking the highest pod away: its `decommission` hook, and then a size that is smaller by one.

use crate::{
    planner::{
        objects::Pods,
        protocol::{Asking, Decision, Wait},
        step::{budget::Budget, disruption::Disruption, facts::Step, gate::hooks, surplus},
    },
    resource::{Cause, Gate, Scope},
};

/// Gives the highest pod its turn, if it has to go and may.
pub(super) fn begin(step: &mut Step, pods: &Pods, budget: Budget) -> Asking<()> {
    let workload = &pods.workload;
    let is_due = surplus::is_wanted(step) && step.state.decisions.leaving().is_none() && budget.is_its_turn();
    let Some(ordinal) = workload.ordinals().next_back().filter(|_| is_due) else { return Ok(()) };
    let pod = pods.pod(ordinal);
    // A scale-up that never got its pods must not wait for them in order to be taken back.
    let is_added = step.state.cache.ready_size.is_some_and(|size| workload.replicas > size);
    let has_never_run =
        is_added && pod.is_none_or(|pod| pod.is_unstarted) && !step.state.cache.started_additions.contains(&ordinal);
    let is_call = hooks::of(step, Scope::ANY_POD, Gate::Decommission).is_some_and(|hook| hook.call().is_some());
    let can_run = !is_call || pod.is_some_and(|pod| pod.start.is_some() && !pod.terminating);
    let highest = Disruption { cause: Cause::ScaleDown, ordinal, pod };
    if (has_never_run || can_run) && highest.fits(step, budget)?.is_ok() {
        highest.begin(step, budget)?;
        if let Some(scope) = highest.progress(step).map(|progress| progress.scope).filter(|_| has_never_run) {
            step.state.decisions.note_passed(scope, Gate::Decommission);
        }
    }
    Ok(())
}

/// The step's decision, while a pod that has its turn is still among its ordinals.
pub(super) fn go_on(step: &mut Step, budget: Budget) -> Asking<Option<Decision>> {
    let Some((workload, (ordinal, _))) = step.workload.zip(step.state.decisions.leaving()) else { return Ok(None) };
    if !workload.ordinals().contains(&ordinal) {
        return Ok(None);
    }
    let pod = step.cx.observed.pods(workload)?.iter().find(|pod| pod.ordinal == ordinal);
    let leaving = Disruption { cause: Cause::ScaleDown, ordinal, pod };
    match leaving.prepare(step)? {
        None => Ok(leaving.let_go(step, budget)?.map(|removal| step.decision(Wait::Writing).doing(removal))),
        closed => Ok(closed),
    }
}
