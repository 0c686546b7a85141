//! Gates: what a step, a stop or a pod passes besides readiness. A new kind is a case of [`Gate`], and an arm in `judge`.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    context::Context,
    driver::Order,
    state::{Side, Step},
};
use crate::{
    planner::{
        objects::{
            Job, JobState,
            readiness::{Problem, Unready},
        },
        protocol::{Action, Asking, CheckResult, Decision, Stall, Wait},
        render::Hook,
    },
    resource::{BeforeHook, Failure, Gate, GatesOn, Scope, Soak, StallReason, Stopwatch, plain},
};

#[expect(clippy::large_enum_variant, reason = "it is never stored")]
enum Verdict {
    Open,
    /// With the action that will help open it, if there is one.
    Closed(Wait, Option<Action>),
    Failed(StallReason, String),
}

impl Step<'_> {
    /// Takes it through its entry gates, and writes it.
    pub fn start(&mut self, order: Order) -> Asking<Decision> {
        if self.is_absent() {
            return Ok(self.await_pods());
        }
        self.decide_on_gates()?;
        let closed = if self.is_skipped() { None } else { self.pass_side(Side::Entry)? };
        Ok(closed.unwrap_or_else(|| self.write(order)))
    }

    /// Under `gatesOn: PodChange`, finds out whether the write that it needs replaces running pods.
    pub fn decide_on_gates(&mut self) -> Asking<()> {
        let is_open =
            self.spec.gates_on == Some(GatesOn::PodChange) && self.state.decisions.gates.replaces_pods.is_none();
        if is_open && !self.was_given_target() && self.gates_ahead().next().is_some() {
            // A change of size must not get pods past the gates that an earlier write still owes.
            let owes_gates = self.state.cache.written.is_some()
                && self.state.cache.done_with != self.state.cache.written
                && self
                    .workload
                    .is_none_or(|workload| workload.annotations.as_ref().is_none_or(|annotations| annotations.gated));
            let replaces = owes_gates
                || match self.workload {
                    Some(workload) if self.spec.is_referenced() => {
                        workload.status.updated_replicas < workload.status.replicas
                    }
                    Some(_) => self.cx.observed.replaces_pods(self.manifest(Order::OutOfTurn))?,
                    None => false,
                };
            self.state.decisions.gates.replaces_pods = Some(replaces);
        }
        Ok(())
    }

    /// Takes it through its exit gates. It is done unless one is closed.
    pub fn finish(&mut self) -> Asking<Option<Decision>> {
        if let Some(failure) = self.state.decisions.gates.failure.clone().filter(|failure| failure.gate == Gate::Abort)
        {
            return Ok(Some(self.decision(Stall::Failed(failure))));
        }
        let closed = self.pass_side(Side::Exit)?;
        if closed.is_none() {
            self.finish_unless_gated();
        }
        Ok(closed)
    }

    fn pass_side(&mut self, side: Side) -> Asking<Option<Decision>> {
        self.pass(Scope::Step, self.gates_owed(side).collect())
    }

    /// Takes it through these gates of one scope, up to the first that is closed.
    pub(super) fn pass(&mut self, scope: Scope, gates: Vec<Gate>) -> Asking<Option<Decision>> {
        for gate in gates {
            self.state.decisions.gates.enter(scope);
            let (why, action) = match judge(self, scope, gate)? {
                Verdict::Open => {
                    self.state.pass_gate(gate);
                    continue;
                }
                Verdict::Failed(reason, message) => {
                    let failure = Failure { gate, reason, message: plain(&(self.place(scope) + &message)) };
                    self.state.decisions.gates.failure = Some(failure.clone());
                    return Ok(Some(self.decision(Stall::Failed(failure))));
                }
                Verdict::Closed(why, action) => (why, action),
            };
            if !why.has_deadline() || self.state.decisions.gates.job.as_ref() != why.object() {
                self.state.decisions.gates.wait_for(why.object().cloned());
            }
            let decision = if self.deadline().is_overdue_at_gate() {
                self.decision(Stall::Deadline(why.clone()))
            } else {
                self.decision(why.clone())
            };
            return Ok(Some(Decision { gate: Some((gate, why)), place: self.place(scope), action, ..decision }));
        }
        Ok(None)
    }

    /// What a message about a scope begins with.
    fn place(&self, scope: Scope) -> String {
        match scope {
            Scope::Step => String::new(),
            Scope::Stop { number, pods } => format!("stop {number} of {} ({pods}): ", self.spec.canary.len()),
            Scope::Pod { ordinal, .. } => format!("pod {}-{ordinal}: ", self.target.name),
        }
    }

    pub fn hook(&self, scope: Scope, gate: Gate) -> Option<Hook> {
        // `onAbort` belongs to the run of `before` that it undoes, and so runs once, whichever revision comes next.
        let before = self.state.decisions.before_hook.as_ref().filter(|_| gate == Gate::Abort);
        let (revision, retries) =
            before.map_or((self.cx.revision, self.retries()), |before| (before.revision, before.retries));
        let mut hook = Hook::new(self.cx.chain, self.spec, (scope, gate), revision, retries)?;
        let pod = self.pods.as_ref().zip(scope.ordinal()).and_then(|(pods, ordinal)| pods.pod(ordinal));
        hook.pod_ip = pod.map(|pod| pod.ip.clone()).unwrap_or_default();
        Some(hook)
    }

    fn retries(&self) -> i32 {
        self.state.decisions.gates.retries.unwrap_or(self.cx.retries)
    }

    /// The hooks that it waits for, or will.
    pub fn hooks_ahead(&self) -> impl Iterator<Item = Hook> {
        let reached = self.state.decisions.at_gates().flat_map(|progress| {
            [Gate::Before, Gate::After]
                .map(|gate| (progress.scope, gate))
                .into_iter()
                .filter(|(_, gate)| !progress.passed.contains(gate))
        });
        self.gates_ahead()
            .map(|gate| (Scope::Step, gate))
            .chain(reached)
            .filter_map(|(scope, gate)| self.hook(scope, gate))
    }

    /// An `after` hook that was running when the way back began may still succeed, and then nothing is left to undo.
    pub(super) fn notice_late_after(&mut self) {
        let Context { chain, observed, .. } = self.cx;
        let Some(before) = &self.state.decisions.before_hook else { return };
        let is_after = |job: &Arc<Job>| {
            // It may have been retried since, and each retry leaves a Job. A later revision counts from 0 again.
            let first = if job.revision == before.revision { before.retries } else { 0 };
            let named = |retries| Hook::new(chain, self.spec, (Scope::Step, Gate::After), job.revision, retries);
            (first..=i32::MAX).take(observed.jobs.len()).filter_map(named).any(|hook| hook.name == job.id.name)
        };
        let mut succeeded =
            observed.jobs.values().filter(|job| job.state == JobState::Succeeded && job.revision >= before.revision);
        if succeeded.any(is_after) {
            self.state.decisions.before_hook = None;
        }
    }

    /// A `before` hook is noted ahead of its creation. Only its Job shows that it has started.
    pub(super) fn confirm_before(&mut self) -> Asking<()> {
        let Some(job) = self.state.decisions.before_hook.as_ref().and_then(|before| before.unconfirmed.as_ref()) else {
            return Ok(());
        };
        if self.cx.observed.jobs.contains_key(job) {
            self.state.decisions.before_hook.iter_mut().for_each(|before| before.unconfirmed = None);
        } else if self.hooks_ahead().all(|hook| hook.name != *job) {
            self.cx.observed.confirm_jobs()?;
            self.state.decisions.before_hook = None;
        }
        Ok(())
    }
}

fn judge(step: &mut Step, scope: Scope, gate: Gate) -> Asking<Verdict> {
    let cx = step.cx;
    match gate {
        // An approval is noted whenever it is given, so one that is still owed was not.
        Gate::Approval => {
            Ok(Verdict::Closed(Wait::approval(cx.chain, &step.spec.approval_name(scope), cx.revision), None))
        }
        Gate::Before | Gate::After | Gate::Abort => {
            step.hook(scope, gate).map_or(Ok(Verdict::Open), |hook| run(step, hook))
        }
        Gate::Volumes => step.grow().map(|(why, action)| Verdict::Closed(why, action)),
        Gate::Soak => soak(step, scope),
        Gate::Checks => checks(step, scope),
    }
}

fn run(step: &mut Step, hook: Hook) -> Asking<Verdict> {
    let (cx, gate) = (step.cx, hook.gate);
    let job = cx.observed.jobs.get(&hook.name);
    // Two backups or migrations must not overlap, unless they are those of one group.
    let is_beside = |other: &Job| {
        let mut peers = cx.chain.spec.steps.iter().take(step.group().end).skip(step.group().start);
        other.revision == hook.revision && other.step != hook.step && peers.any(|peer| peer.name == other.step)
    };
    for earlier in cx.observed.jobs.values().filter(|earlier| job.is_none() && !is_beside(earlier)) {
        if earlier.is_active() || is_failed_but_running(cx, earlier)? {
            return Ok(give_way_to(cx, earlier));
        }
    }
    if (hook.scope, gate) == (Scope::Step, Gate::Before) {
        let is_confirmed =
            step.state.decisions.before_hook.as_ref().is_some_and(|earlier| earlier.unconfirmed.is_none());
        step.state.decisions.before_hook = Some(Box::new(BeforeHook {
            revision: hook.revision,
            retries: step.retries(),
            unconfirmed: (!is_confirmed).then(|| hook.name.clone()),
            from: step.state.cache.done_with,
            has_after: step.spec.after.is_some(),
        }));
        step.confirm_before()?;
    }
    let Some(job) = job else {
        if let Some(Err(refusal)) = cx.observed.hook_verdict(hook.spec.digest()) {
            return Ok(Verdict::Failed(StallReason::HookFailed, format!("the {gate} hook is refused: {refusal}")));
        }
        cx.observed.confirm_jobs()?;
        let why = Wait::Hook { gate, job: hook.name.clone(), cause: None, has_failed: false };
        return Ok(Verdict::Closed(why, Some(Action::CreateJob(Box::new(hook)))));
    };
    Ok(match &job.state {
        JobState::Succeeded => Verdict::Open,
        JobState::Failed(why) if !is_failed_but_running(cx, job)? => {
            let logs = format!("see kubectl -n {} logs job/{}", cx.chain.namespace(), hook.name);
            let how = troubled_pod(cx, job)?
                .filter(|(_, has_failed)| *has_failed)
                .map_or(format!("{why}; {logs}"), |(cause, _)| {
                    format!("{}: {cause}", why.split(':').next().unwrap_or(why))
                });
            Verdict::Failed(StallReason::HookFailed, format!("the {gate} hook's Job {} failed: {how}", hook.name))
        }
        JobState::Running | JobState::Failed(_) => {
            let is_slow =
                step.state.decisions.gates.job.as_ref() == Some(&hook.name) && step.deadline().is_slow_at_gate();
            let (cause, has_failed) = if is_slow { troubled_pod(cx, job)? } else { None }.unzip();
            let (cause, has_failed) = (cause.map(Box::new), has_failed == Some(true));
            Verdict::Closed(Wait::Hook { gate, job: hook.name, cause, has_failed }, None)
        }
    })
}

/// Kubernetes 1.30 marks a Job as Failed before its pods have stopped.
fn is_failed_but_running(cx: Context, job: &Job) -> Asking<bool> {
    Ok(matches!(job.state, JobState::Failed(_)) && cx.observed.hook_pods(job)?.iter().any(|pod| !pod.has_ended))
}

/// What is wrong with one of a Job's pods, and whether that has run and failed. A Job may retry for minutes in silence.
fn troubled_pod(cx: Context, job: &Job) -> Asking<Option<(Unready, bool)>> {
    let pods = cx.observed.if_available(cx.observed.hook_pods(job), cx.now)?.unwrap_or_default();
    let troubled = pods.iter().filter_map(|pod| {
        let has_failed = matches!(pod.trouble.as_ref()?.reason.as_str(), "Error" | "CrashLoopBackOff");
        Some((Unready::Pod { pod: pod.id.name.clone(), problem: Problem::of_unready(pod) }, has_failed))
    });
    Ok(troubled.max_by_key(|(_, has_failed)| *has_failed))
}

/// The Job of an earlier revision or retry gets its own step's deadline to finish.
fn give_way_to(cx: Context, earlier: &Arc<Job>) -> Verdict {
    let is_overdue = earlier.time_left(cx.chain, cx.now).is_zero() && !earlier.deleting;
    Verdict::Closed(Wait::EarlierHook(earlier.id.name.clone()), is_overdue.then(|| Action::DeleteJob(earlier.clone())))
}

fn soak(step: &mut Step, scope: Scope) -> Asking<Verdict> {
    let cx = step.cx;
    let (Some(workload), Some(length)) = (step.workload, step.spec.gates(scope).soak) else { return Ok(Verdict::Open) };
    // The pods' own times show a lapse that the watch, or a stopped operator, missed.
    let pods = cx.observed.pods(workload)?;
    let first = |count: i32| {
        let end = workload.first_ordinal.saturating_add(count);
        pods.iter().filter(move |pod| scope.ordinal().map_or(pod.ordinal < end, |ordinal| pod.ordinal == ordinal))
    };
    let ready_since = |count| first(count).filter_map(|pod| pod.since).max();
    let unbroken = step.state.decisions.gates.soak.as_ref().filter(|soak| {
        first(soak.replicas).all(|pod| pod.ready && !pod.terminating) && ready_since(soak.replicas) <= soak.ready_since
    });
    let soaked = unbroken.map(|soak| soak.clock.elapsed(cx.now));
    if soaked.is_none() {
        let (replicas, clock) = (workload.replicas, Stopwatch::default());
        step.state.decisions.gates.soak = Some(Soak { replicas, ready_since: ready_since(replicas), clock });
    }
    let left = length.0.saturating_sub(soaked.unwrap_or_default());
    Ok(match checks(step, scope)? {
        Verdict::Open if !left.is_zero() => {
            Verdict::Closed(Wait::Soak { length, until: cx.now.checked_add(left).unwrap_or(Timestamp::MAX) }, None)
        }
        verdict => verdict,
    })
}

fn checks(step: &Step, scope: Scope) -> Asking<Verdict> {
    let checks = step.spec.gates(scope).checks;
    // A pod's name has only letters, digits and dashes, so it cannot end a string in the query.
    let pod = scope.ordinal().map(|ordinal| format!("{}-{ordinal}", step.target.name));
    let for_pod = |query: &String| pod.as_ref().map_or_else(|| query.clone(), |pod| query.replace("${POD}", pod));
    let queries: Vec<_> = checks.iter().map(|check| for_pod(&check.query)).collect();
    let results = step.cx.observed.checks(queries.iter())?;
    let mut verdict = Verdict::Open;
    for ((check, query), result) in checks.iter().zip(&queries).zip(results) {
        let failed = |how: String| Ok(Verdict::Failed(StallReason::CheckFailed, format!("check {} {how}", check.name)));
        match result {
            CheckResult::Holds => {}
            CheckResult::Empty => return failed(format!("does not hold: {query} returned nothing")),
            CheckResult::Invalid(why) => return failed(format!("is not a valid query ({why})")),
            CheckResult::Unavailable(why) => {
                verdict = Verdict::Closed(Wait::Prometheus { check: check.name.clone(), why: why.clone() }, None);
            }
        }
    }
    Ok(verdict)
}
