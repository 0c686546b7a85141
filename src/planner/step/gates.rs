//! Gates: what a step passes besides readiness. A new kind is a case of [`Gate`], and an arm in `judge`.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    context::Context,
    owned::Order,
    state::{Side, StepState},
};
use crate::{
    planner::{
        objects::{Job, JobState},
        protocol::{Action, Asking, CheckResult, Stall, Turn, Wait},
        render::Hook,
    },
    resource::{Failure, Gate, StallReason, Step, plain},
};

enum Verdict {
    Open,
    Closed(Wait),
    /// Closed, and this will help open it.
    Pending(Wait, Action),
    Failed(StallReason, String),
}

impl StepState<'_> {
    /// Takes it through its entry gates, and writes it.
    pub fn start(&mut self, order: Order) -> Asking<Turn> {
        let closed = if self.is_skipped() { None } else { pass(self, Side::Entry)? };
        Ok(closed.unwrap_or_else(|| self.write(order)))
    }

    /// Takes it through its exit gates. It is done unless one is closed.
    pub fn finish(&mut self) -> Asking<Option<Turn>> {
        let closed = pass(self, Side::Exit)?;
        if closed.is_none() {
            self.finish_unless_gated();
        }
        Ok(closed)
    }

    pub fn hook(&self, gate: Gate) -> Option<Hook> {
        Hook::new(self.cx.chain, self.spec, gate, self.cx.revision, self.cx.retries)
    }
}

fn judge(step: &mut StepState, gate: Gate) -> Asking<Verdict> {
    let cx = step.cx;
    match gate {
        // An approval is noted whenever it is given, so one that is still owed was not.
        Gate::Approval => Ok(Verdict::Closed(Wait::approval(cx.chain, &step.spec.name, cx.revision))),
        Gate::Before | Gate::After => step.hook(gate).map_or(Ok(Verdict::Open), |hook| run(cx, hook)),
        Gate::Soak => soak(cx, step),
        Gate::Checks => checks(cx, step.spec),
    }
}

/// Takes a step through the gates that it owes on one side, up to the first that is closed.
fn pass(step: &mut StepState, side: Side) -> Asking<Option<Turn>> {
    for gate in step.gates_owed(side).collect::<Vec<_>>() {
        let (why, action) = match judge(step, gate)? {
            Verdict::Open => {
                step.memory.pass_gate(gate);
                continue;
            }
            Verdict::Failed(reason, message) => {
                let failure = Failure { gate, reason, message: plain(&message) };
                step.memory.fail_gate(failure.clone());
                return Ok(Some(step.turn(Stall::Failed(failure))));
            }
            Verdict::Closed(why) => (why, None),
            Verdict::Pending(why, action) => (why, Some(action)),
        };
        step.memory.wait_at_gate(why.job().cloned(), why.has_deadline());
        let turn =
            if step.is_overdue_at_gate() { step.turn(Stall::Deadline(why.clone())) } else { step.turn(why.clone()) };
        return Ok(Some(Turn { gate: Some((gate, why)), action, ..turn }));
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
    if earlier.time_left(cx.chain, cx.now).is_zero() && !earlier.deleting {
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
    let unbroken = step.memory.gates.soak.as_ref().filter(|soak| {
        first(soak.replicas).all(|pod| pod.ready && !pod.terminating) && ready_since(soak.replicas) <= soak.ready_since
    });
    let soaked = unbroken.map(|soak| soak.clock.elapsed(cx.now));
    if soaked.is_none() {
        step.memory.begin_soak(child.replicas, ready_since(child.replicas));
    }
    let left = length.0.saturating_sub(soaked.unwrap_or_default());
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
