//! Gates: what a step passes besides readiness. A new kind is a case of [`Gate`], and an arm in [`of`] and [`judge`].

use std::sync::Arc;

use jiff::Timestamp;
use strum::VariantArray;

use super::{
    action::{Action, Asking, CheckResult},
    context::Context,
    hook::{Hook, Job, JobState},
    reason::{Halt, Stall, Wait, plain},
    step::StepState,
};
use crate::resource::{Failure, Gate, Soak, StallReason, Step, Stopwatch};

/// Which side of the write a gate is on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Entry,
    Exit,
}

enum Verdict {
    Open,
    Closed(Wait),
    /// Closed, and this will help open it.
    Pending(Wait, Action),
    Failed(StallReason, String),
}

/// The gates that a step has on one side, in the order they run.
pub(super) fn of(step: &Step, side: Side) -> impl Iterator<Item = Gate> {
    Gate::VARIANTS.iter().copied().filter(move |gate| match gate {
        Gate::Approval => side == Side::Entry && step.approval.is_some(),
        Gate::Before => side == Side::Entry && step.before.is_some(),
        Gate::After => side == Side::Exit && step.after.is_some(),
        Gate::Soak => side == Side::Exit && step.soak.is_some(),
        Gate::Checks => side == Side::Exit && !step.checks.is_empty(),
    })
}

fn judge(cx: Context, step: &mut StepState, gate: Gate) -> Asking<Verdict> {
    match gate {
        // An approval is noted whenever it is given, so one that is still owed was not.
        Gate::Approval => Ok(Verdict::Closed(Wait::approval(cx.chain, &step.spec.name, cx.revision))),
        Gate::Before | Gate::After => Hook::new(cx, step, gate).map_or(Ok(Verdict::Open), |hook| run(cx, hook)),
        Gate::Soak => soak(cx, step),
        Gate::Checks => checks(cx, step.spec),
    }
}

/// Takes a step through the gates that it owes on one side, up to the first that is closed.
pub(super) fn pass(cx: Context, step: &mut StepState, side: Side) -> Asking<Option<Halt>> {
    for gate in step.gates_owed(side).collect::<Vec<_>>() {
        let (why, action) = match judge(cx, step, gate)? {
            Verdict::Open => {
                let gates = &mut step.record.ledger.gates;
                gates.passed.push(gate);
                gates.waited = Stopwatch::default();
                continue;
            }
            Verdict::Failed(reason, message) => {
                let failure = Failure { gate, reason, message: plain(&message) };
                step.record.ledger.gates.failure = Some(failure.clone());
                return Ok(Some(step.stall(Stall::Failed(failure))));
            }
            Verdict::Closed(why) => (why, None),
            Verdict::Pending(why, action) => (why, Some(action)),
        };
        // Each Job gets a whole deadline, however long the one before it took.
        let (gates, job) = (&mut step.record.ledger.gates, why.job().cloned());
        if !why.has_deadline() || gates.job != job {
            (gates.job, gates.waited) = (job, Stopwatch::default());
        }
        step.closed_gate = Some((gate, why.clone()));
        let halt = if step.is_overdue_at_gate() { step.stall(Stall::Deadline(why)) } else { step.wait(why) };
        return Ok(Some(Halt { action, ..halt }));
    }
    Ok(None)
}

fn run(cx: Context, hook: Hook) -> Asking<Verdict> {
    let running = Wait::Hook { gate: hook.gate, job: hook.name.clone() };
    Ok(match cx.observed.jobs.get(&hook.name).map(|job| &job.state) {
        Some(JobState::Succeeded) => Verdict::Open,
        Some(JobState::Running) => Verdict::Closed(running),
        Some(JobState::Failed(why)) => {
            let (gate, job, namespace) = (hook.gate, hook.name, cx.chain.namespace());
            let message =
                format!("the {gate} hook's Job {job} failed ({why}); see kubectl -n {namespace} logs job/{job}");
            Verdict::Failed(StallReason::HookFailed, message)
        }
        // Two backups or migrations must not overlap.
        None if let Some(earlier) = cx.observed.jobs.values().find(|job| job.is_active()) => give_way_to(cx, earlier),
        None => {
            cx.observed.confirm_jobs()?;
            Verdict::Pending(running, Action::CreateJob(Box::new(hook)))
        }
    })
}

/// The Job of an earlier revision or retry gets its own step's deadline to finish.
fn give_way_to(cx: Context, earlier: &Arc<Job>) -> Verdict {
    let why = Wait::EarlierHook(earlier.id.name.clone());
    if earlier.time_left(cx).is_zero() && !earlier.deleting {
        Verdict::Pending(why, Action::DeleteJob(earlier.clone()))
    } else {
        Verdict::Closed(why)
    }
}

fn soak(cx: Context, step: &mut StepState) -> Asking<Verdict> {
    let (Some(child), Some(length)) = (step.child, step.spec.soak) else { return Ok(Verdict::Open) };
    // The pods' own times show a lapse that the watch, or a stopped operator, missed.
    let pods = cx.observed.pods(child)?;
    let first = |count: i32| pods.iter().filter(move |pod| pod.ordinal < child.first_ordinal.saturating_add(count));
    let ready_since = |count| first(count).filter_map(|pod| pod.since).max();
    let unbroken = step.record.ledger.gates.soak.take().filter(|soak| {
        first(soak.replicas).all(|pod| pod.ready && !pod.terminating) && ready_since(soak.replicas) <= soak.ready_since
    });
    let soak = step.record.ledger.gates.soak.insert(unbroken.unwrap_or_else(|| Soak {
        replicas: child.replicas,
        ready_since: ready_since(child.replicas),
        clock: Stopwatch::default(),
    }));
    let left = length.0.saturating_sub(soak.clock.elapsed(cx.now));
    Ok(match checks(cx, step.spec)? {
        Verdict::Open if !left.is_zero() => {
            Verdict::Closed(Wait::Soak { length, until: cx.now.checked_add(left).unwrap_or(Timestamp::MAX) })
        }
        verdict => verdict,
    })
}

fn checks(cx: Context, step: &Step) -> Asking<Verdict> {
    let results = cx.observed.checks(step.checks.iter().map(|check| &check.query))?;
    let mut verdict = Verdict::Open;
    for (check, result) in step.checks.iter().zip(results) {
        let failed = |how: String| Ok(Verdict::Failed(StallReason::CheckFailed, format!("check {} {how}", check.name)));
        match result {
            CheckResult::Holds => {}
            CheckResult::Empty => return failed(format!("does not hold: {} returned nothing", check.query)),
            CheckResult::Invalid(why) => return failed(format!("is not a valid query ({why})")),
            CheckResult::Unavailable(why) => {
                verdict = Verdict::Closed(Wait::Prometheus { check: check.name.clone(), why: why.clone() });
            }
        }
    }
    Ok(verdict)
}
