//! `onStart`: the gate of each pod whose containers have started, whoever started them.
//!
//! Other gates may need that pod, so this one waits for no turn. Until it is open, the pod does not count as ready.

use std::sync::Arc;

use super::{hook, verdict::Verdict};
use crate::{
    planner::{
        objects::{
            Pod, Workload,
            readiness::{Problem, Unready},
        },
        protocol::{Action, Asking},
        step::facts::{Obstacle, Starting, Step},
    },
    resource::{Gate, Scope},
};

fn is_set(step: &Step) -> bool {
    step.spec.gates(Scope::ANY_POD).has(Gate::OnStart)
}

/// Finds the pods that have yet to pass it, and notes those that have.
pub(crate) fn observe(step: &mut Step) -> Asking<()> {
    if !is_set(step) {
        step.state.cache.started = None;
        return Ok(());
    }
    let Some(workload) = step.workload else {
        // Every pod that it gets is new.
        if !matches!(step.obstacle, Some(Obstacle::NotOurs(_))) {
            step.state.cache.started.get_or_insert_default();
        }
        return Ok(());
    };
    let Some(pods) = step.cx.observed.if_available(step.cx.observed.pods(workload), step.cx.now)? else {
        return Ok(());
    };
    let members = || pods.iter().filter(|pod| workload.ordinals().contains(&pod.ordinal) && !pod.terminating);
    step.diagnosis.has_pod_to_start = members().any(|pod| pod.start.is_none());

    // Those that are ready when the hook arrives have done without it.
    let ready = || members().filter(|pod| pod.ready).filter_map(|pod| Some((pod.ordinal, pod.start?))).collect();
    let mut started = step.state.cache.started.take().unwrap_or_else(ready);
    started.retain(|(ordinal, _)| workload.ordinals().contains(ordinal));
    for pod in members() {
        let Some(start) = pod.start.filter(|start| !started.contains(&(pod.ordinal, *start))) else { continue };
        // A template that is given up and never worked must not keep its own fix waiting.
        let has_passed = |other: &Pod| other.start.is_some_and(|start| started.contains(&(other.ordinal, start)));
        let is_awaited = pod.revision == workload.status.update_revision
            || step.state.cache.good_revisions.contains(&pod.revision)
            || members().any(|other| other.revision == pod.revision && has_passed(other));
        if let Some(starting) = judge(step, pod, start, is_awaited)? {
            step.diagnosis.starting.push(starting);
        } else {
            started.retain(|(ordinal, _)| *ordinal != pod.ordinal);
            started.push((pod.ordinal, start));
        }
    }
    step.state.cache.started = Some(started);
    Ok(())
}

/// None once it is open.
fn judge<'a>(step: &mut Step<'a>, pod: &'a Pod, start: u32, is_awaited: bool) -> Asking<Option<Starting<'a>>> {
    let scope = Scope::Pod { ordinal: pod.ordinal, disruption: start };
    let (why, has_failed, action) = match hook::judge(step, scope, Gate::OnStart)? {
        Verdict::Open => return Ok(None),
        Verdict::Closed(why, action) => (why.to_string(), false, action),
        Verdict::Failed(_, why) => (why, true, None),
    };
    Ok(Some(Starting { pod, scope, problem: Problem::Starting { why, has_failed }, action, is_awaited }))
}

/// Gives that as the reason why the step is not ready, unless it has a better one.
pub(crate) fn explain(step: &mut Step, workload: &Arc<Workload>) -> Asking<()> {
    let says_less = match &step.readiness {
        Ok(()) if is_set(step) => step.cx.observed.pods(workload).map(|_| true)?,
        Err(Unready::Pod { problem, .. }) => matches!(problem, Problem::NotReady | Problem::HoldsBack { .. }),
        Err(
            Unready::NotReady { .. }
            | Unready::NotAvailable { .. }
            | Unready::NotUpdated { .. }
            | Unready::Paused { .. },
        ) => true,
        _ => false,
    };
    let first = step.diagnosis.awaited_starts().next().filter(|_| says_less);
    if let Some(Starting { pod, problem, .. }) = first {
        step.readiness = Err(Unready::Pod { pod: pod.id.name.clone(), problem: problem.clone() });
    }
    Ok(())
}

/// A suspension holds neither a drain, nor the pod that was on its way.
pub(crate) fn is_running(step: &Step) -> bool {
    let chain = step.cx.chain;
    let is_drained = chain.status.as_ref().is_some_and(|status| !status.evictions.is_empty());
    !chain.spec.suspend || step.state.cache.in_flight || is_drained
}

/// The next attempt or Job, of whichever step.
pub(crate) fn next(steps: &[Step]) -> Option<Action> {
    steps.iter().filter(|step| is_running(step)).find_map(|step| {
        let mut actions = step.diagnosis.starting.iter().filter_map(|starting| starting.action.as_ref());
        actions.find(|action| step.cx.can_try(action)).cloned()
    })
}
