//! A hook that is a Job. It is open once that has succeeded.

use std::sync::Arc;

use super::{hooks, verdict::Verdict};
use crate::{
    planner::{
        objects::{
            Job, JobState,
            readiness::{Problem, Unready},
        },
        protocol::{Action, Asking, Wait},
        render::Hook,
        step::{context::Context, facts::Step},
    },
    resource::{Gate, Scope, StallReason},
};

pub(super) fn judge(step: &mut Step, hook: Hook) -> Asking<Verdict> {
    let (cx, gate) = (step.cx, hook.gate);
    let job = cx.observed.jobs.get(&hook.name);
    if job.is_none()
        && let Some(earlier) = earlier_hook(step, &hook)?
    {
        // It gets its own step's deadline to finish.
        let is_overdue = earlier.time_left(cx.chain, cx.now).is_zero() && !earlier.deleting;
        let deletion = is_overdue.then(|| Action::DeleteJob(earlier.clone()));
        return Ok(Verdict::Closed(Wait::EarlierHook(earlier.id.name.clone()), deletion));
    }
    if (hook.scope, gate) == (Scope::Step, Gate::Before) {
        hooks::begin_before(step, &hook)?;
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
            let is_awaited = step.state.decisions.gates.job.as_ref() == Some(&hook.name);
            let is_slow = is_awaited && step.deadline().is_slow_at_gate() || job.is_on_start;
            let (cause, has_failed) = if is_slow { troubled_pod(cx, job)? } else { None }.unzip();
            let (cause, has_failed) = (cause.map(Box::new), has_failed == Some(true));
            Verdict::Closed(Wait::Hook { gate, job: hook.name, cause, has_failed }, None)
        }
    })
}

/// A Job that is still running. Two backups or migrations must not overlap, unless they are those of one group.
/// Any hook may need a pod that has yet to pass `onStart`, so that runs beside them.
fn earlier_hook<'a>(step: &Step<'a>, hook: &Hook) -> Asking<Option<&'a Arc<Job>>> {
    let cx = step.cx;
    let peers = cx.chain.spec.steps.get(step.group()).unwrap_or_default();
    let is_beside = |other: &Job| {
        let is_peers = other.step != hook.step && peers.iter().any(|peer| peer.name == other.step);
        other.is_on_start || hook.gate == Gate::OnStart || other.revision == hook.revision && is_peers
    };
    for earlier in cx.observed.jobs.values().filter(|earlier| !is_beside(earlier)) {
        if earlier.is_active() || is_failed_but_running(cx, earlier)? {
            return Ok(Some(earlier));
        }
    }
    Ok(None)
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
