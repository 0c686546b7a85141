//! A hook that is a command in a pod, or a request to it. It is open once an attempt has succeeded on the pod that is there now.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use super::verdict::Verdict;
use crate::{
    planner::{
        objects::{Containers, Pod},
        protocol::{Action, Asking, CallFailure, Wait},
        render::{Attempt, CallFlaw, Hook},
        step::{context::Direction, facts::Step},
    },
    resource::{Call, Gate, Json, StallReason},
};

pub(super) fn judge(step: &Step, hook: Hook, call: &Call, pod: &Pod) -> Verdict {
    let (cx, gate) = (step.cx, hook.gate);
    let attempt = match Attempt::new(hook, call, pod) {
        Ok(attempt) => attempt,
        // The hook may have come with the release that is being undone.
        Err(CallFlaw::NoContainer { .. } | CallFlaw::NoPort { .. })
            if cx.direction != Direction::Forward && gate != Gate::Decommission =>
        {
            return Verdict::Open;
        }
        Err(flaw) => return Verdict::Failed(StallReason::HookFailed, format!("the {gate} hook cannot run: {flaw}")),
    };
    let wait = |failure| Wait::Call { gate, id: attempt.id.clone(), failure };
    if let Some(why) = cx.observed.installation.no_webhook.as_ref().filter(|_| call.is_exec()) {
        return Verdict::Closed(wait(Some(CallFailure::Unguarded(why.clone()))), None);
    }
    let Some(attempts) = cx.observed.attempts.get(&attempt.id) else {
        return Verdict::Closed(wait(None), Some(Action::Call(attempt.into())));
    };
    let Err(failure) = &attempts.outcome else { return Verdict::Open };
    let why = wait(Some(failure.clone()));
    if step.state.decisions.gates.job.as_ref() == Some(&attempt.id) && step.deadline().is_overdue_at_gate() {
        return Verdict::Failed(StallReason::HookFailed, why.to_string());
    }
    Verdict::Closed(why, attempts.pause_left(cx.now).is_none().then(|| Action::Call(attempt.into())))
}

/// What would keep it from running, as far as that shows before any pod goes.
pub(crate) fn check(step: &Step, hook: &Hook, call: &Call) -> Asking<Result<(), CallFlaw>> {
    let fields: BTreeMap<String, Option<IgnoredAny>> = hook.spec.parse().unwrap_or_default();
    let is_stray = |(name, value): &(String, Option<_>)| value.is_some() && name != "exec" && name != "http";
    if let Some((stray, _)) = fields.into_iter().find(is_stray) {
        return Ok(Err(CallFlaw::StrayField(stray)));
    }
    if call.is_exec() && !step.cx.observed.may_exec()? {
        return Ok(Err(CallFlaw::NoRights));
    }
    let Some(workload) = step.workload else { return Ok(Ok(())) };
    let pods = step.cx.observed.pods(workload)?;
    if matches!(hook.gate, Gate::Before | Gate::Decommission) {
        // It is for the old pods, and some may be new by now.
        let verdicts = pods.iter().map(|pod| Attempt::check(call, &pod.containers));
        return Ok(verdicts.reduce(Result::or).unwrap_or(Ok(())));
    }
    let templates = step.cx.observed.pod_templates(workload)?;
    let containers = |template: Option<&Json>| template.and_then(Containers::of_pod_template);
    let lacks = |containers: Option<Containers>| containers.and_then(|all| Attempt::check(call, &all).err());
    // Admission may add a sidecar that no template has.
    let is_injected = |pod: &Pod| {
        Attempt::check(call, &pod.containers).is_ok() && lacks(containers(templates.get(&pod.revision))).is_some()
    };
    let new = Containers::of_stateful_set(&step.target.template.spec)
        .or_else(|| containers(templates.get(&workload.status.update_revision)));
    Ok(lacks(new).filter(|_| !pods.iter().any(is_injected)).map_or(Ok(()), Err))
}
