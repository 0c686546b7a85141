//! Which hooks a step has, and whether a `before` hook is still in force.

use super::owed::OwedGates;
use crate::{
    planner::{
        objects::{Job, JobState, Pod},
        protocol::Asking,
        render::Hook,
        step::{context::Context, facts::Step},
    },
    resource::{BeforeHook, Gate, Scope},
};

pub(crate) fn of(step: &Step, scope: Scope, gate: Gate) -> Option<Hook> {
    // `onAbort` belongs to the run of `before` that it undoes, and so runs once, whichever revision comes next.
    let before = step.state.decisions.before_hook.as_ref().filter(|_| gate == Gate::Abort);
    let kept = || step.state.decisions.progress(scope)?.earlier_run.filter(|_| retries(step) == 0);
    let earlier = before.map(|before| (before.revision, before.retries)).or_else(kept);
    let (revision, retries) = earlier.unwrap_or((step.cx.revision, retries(step)));
    let mut hook = Hook::new(step.cx.chain, step.spec, (scope, gate), revision, retries)?;
    hook.pod_ip = pod_of(step, scope).map(|pod| pod.ip.clone()).unwrap_or_default();
    Some(hook)
}

/// The pod that a scope is about, if the step's pods have been listed.
pub(super) fn pod_of<'a>(step: &Step<'a>, scope: Scope) -> Option<&'a Pod> {
    step.cx.observed.pods(step.workload?).ok()?.iter().find(|pod| Some(pod.ordinal) == scope.ordinal())
}

fn retries(step: &Step) -> i32 {
    step.state.decisions.gates.retries.unwrap_or(step.cx.retries)
}

/// The hooks that a step waits for, or will.
pub(crate) fn ahead(step: &Step) -> Vec<Hook> {
    let mut gates: Vec<_> = OwedGates(step).ahead().into_iter().map(|gate| (Scope::Step, gate)).collect();
    for progress in step.state.decisions.at_gates() {
        let owed = step
            .spec
            .gates(progress.scope)
            .hooks()
            .map(|(gate, _)| gate)
            .filter(|gate| !progress.passed.contains(gate));
        gates.extend(owed.map(|gate| (progress.scope, gate)));
    }
    gates.extend(step.diagnosis.starting.iter().map(|starting| (starting.scope, Gate::OnStart)));
    gates.into_iter().filter_map(|(scope, gate)| of(step, scope, gate)).collect()
}

/// Whether any step waits for this Job, or will.
pub(crate) fn is_awaited(steps: &[Step], job: &Job) -> bool {
    steps.iter().flat_map(ahead).any(|hook| hook.name == job.id.name)
}

/// The step's own `before` hook is about to be created, or has been.
pub(super) fn begin_before(step: &mut Step, hook: &Hook) -> Asking<()> {
    let has_started = step.state.decisions.before_hook.as_ref().is_some_and(|earlier| earlier.unconfirmed.is_none());
    step.state.decisions.before_hook = Some(Box::new(BeforeHook {
        revision: hook.revision,
        retries: retries(step),
        unconfirmed: (!has_started).then(|| hook.name.clone()),
        from: step.state.cache.done_with,
        has_after: step.spec.after.is_some(),
    }));
    confirm_before(step)
}

/// Notes what the Jobs say of the step's `before` hook.
pub(crate) fn observe(step: &mut Step) -> Asking<()> {
    confirm_before(step)?;
    if step.state.decisions.before_hook.as_ref().is_some_and(|before| has_after_succeeded(step, before)) {
        step.state.decisions.before_hook = None;
    }
    Ok(())
}

/// A `before` hook is noted ahead of its creation. Only its Job shows that it has started.
fn confirm_before(step: &mut Step) -> Asking<()> {
    let Some(before) = &mut step.state.decisions.before_hook else { return Ok(()) };
    before.unconfirmed.take_if(|job| step.cx.observed.jobs.contains_key(job));
    if let Some(job) = before.unconfirmed.clone()
        && ahead(step).iter().all(|hook| hook.name != job)
    {
        step.cx.observed.confirm_jobs()?;
        step.state.decisions.before_hook = None;
    }
    Ok(())
}

/// An `after` hook that was running when the way back began may still succeed, and then nothing is left to undo.
fn has_after_succeeded(step: &Step, before: &BeforeHook) -> bool {
    let Context { chain, observed, .. } = step.cx;
    let is_after = |job: &Job| {
        // It may have been retried since, and each retry leaves a Job. A later revision counts from 0 again.
        let first = if job.revision == before.revision { before.retries } else { 0 };
        let named = |retries| Hook::new(chain, step.spec, (Scope::Step, Gate::After), job.revision, retries);
        (first..=i32::MAX).take(observed.jobs.len()).filter_map(named).any(|hook| hook.name == job.id.name)
    };
    observed
        .jobs
        .values()
        .any(|job| job.state == JobState::Succeeded && job.revision >= before.revision && is_after(job))
}
