//! Looking at the pods of a step that is not ready: for progress, for the cause, and for a pod that blocks it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{
    abandoned,
    context::{Context, Direction},
    facts::Step,
    pod_gates, source,
};
use crate::{
    planner::{
        objects::{
            Pod, Pods, Workload,
            readiness::{self, Problem, Unready},
            strategy, stuck,
        },
        protocol::{Asking, delete_command},
        render::Target,
    },
    resource::{Cause, Stage, StuckPods},
};

/// A step that moves at a good pace costs no listing, unless its counters cannot show that it does.
pub(super) fn diagnose(step: &mut Step, workload: &Arc<Workload>) -> Asking<()> {
    let Context { observed, now, .. } = step.cx;
    let is_unclear = step.pods.is_none() && source::of(step.spec).needs_pods(step, workload);
    let is_needed = step.deadline().is_slow() || is_told_to_delete(step) || is_unclear;
    let is_of_interest = !step.is_skipped() || step.may_need_fix();
    if !is_needed || !is_of_interest || !workload.is_observed() || workload.deleting {
        return Ok(());
    }
    let Some(pods) = observed.if_available(observed.pods(workload), now)? else { return Ok(()) };
    let is_abandoned =
        |pod: &Pod| abandoned::baseline(step).is_some_and(|baseline| baseline.is_abandoned(workload, pod));
    let score = readiness::pod_score(workload, pods, is_abandoned);
    step.state.cache.progress.note_pod_score(score);
    step.state.cache.progress.note_granted_wait(granted_wait(workload, pods, now), now);
    step.diagnosis.has_broken_pod =
        pods.iter().any(|pod| pod.is_broken() && is_on_written_template(step, workload, pod));

    // The way back has named its pod already.
    if matches!(step.readiness, Err(Unready::Pod { problem: Problem::Abandoned(_) | Problem::Stuck(_), .. })) {
        return Ok(());
    }
    let found = match blocker(step, workload, pods)? {
        None => cause(step, workload, pods)?,
        blocker => blocker,
    };
    if let Some((pod, problem)) = found {
        step.readiness = Err(Unready::Pod { pod, problem });
    }
    Ok(())
}

/// On the way back, the status names the OnDelete pod that a person has to delete.
fn is_told_to_delete(step: &Step) -> bool {
    step.cx.direction != Direction::Forward && step.awaits_deletion() && step.carries_target
}

/// Whether a pod is on the template that last had its turn. A reference's owner may have written another since.
fn is_on_written_template(step: &Step, workload: &Workload, pod: &Pod) -> bool {
    pod.revision == workload.status.update_revision
        || step.state.cache.written == Some(Target::digest_of_revision(&pod.revision))
}

/// A pod's grace period, or its `minReadySeconds`, if one is running.
fn granted_wait(workload: &Workload, pods: &[Pod], now: Timestamp) -> Option<(Timestamp, Timestamp)> {
    let min_ready = SignedDuration::from_secs(workload.min_ready_seconds.into());
    let maturing = |pod: &Pod| {
        let since = pod.since.filter(|_| pod.ready && min_ready.is_positive())?;
        Some((since, since.checked_add(min_ready).ok()?))
    };
    let waits = pods.iter().filter_map(|pod| pod.grace.or_else(|| maturing(pod)));
    waits.filter(|(_, end)| *end > now).max_by_key(|(_, end)| *end)
}

/// The pod that keeps the step's template from the others. One that we may delete goes into `stuck_pod`.
fn blocker<'a>(step: &mut Step<'a>, workload: &Arc<Workload>, pods: &'a [Pod]) -> Asking<Option<(String, Problem)>> {
    let Context { chain, observed, .. } = step.cx;
    let mut blocking = if step.carries_target { stuck::blocking(workload, pods) } else { Vec::new() };
    blocking.retain(|pod| !pod_gates::is_at_hook(step, pod));
    // Below a partition it would come back on an older template, and none waits for it.
    let has_fix = |pod: &Pod| (pod.is_broken() || pod.is_unstarted) && stuck::would_get_template(workload, pod);
    let mut hopeless = None;
    for pod in blocking.iter().rev() {
        if has_fix(pod) || !step.is_skipped() && !has_worked(step, workload, pod)? {
            hopeless = Some(pod);
            break;
        }
    }
    let Some(pod) = hopeless.or(blocking.first()) else { return Ok(None) };

    let command = delete_command(chain, pod);
    let is_left_to_people = strategy::of(workload).is_by_deletion() && !step.goes_pod_by_pod();
    let problem = if hopeless.is_none() {
        Problem::Blocking { problem: Box::new(Problem::of_unready(pod)), command }
    } else if chain.spec.stuck_pods == StuckPods::Keep || chain.spec.suspend || is_left_to_people {
        Problem::Stuck(command)
    } else {
        // Beside an older copy of the StatefulSet, a pod of a newer template would look superseded.
        observed.confirm_workload(&workload.id.name)?;
        note_stuck(step, pod);
        Problem::of_unready(pod)
    };
    Ok(Some((pod.id.name.clone(), problem)))
}

/// Whether the step was ever done with a pod's template, under whatever revision name.
fn has_worked(step: &Step, workload: &Arc<Workload>, pod: &Pod) -> Asking<bool> {
    let (Context { observed, now, .. }, good) = (step.cx, &step.state.cache.good_revisions);
    if good.contains(&pod.revision) {
        return Ok(true);
    }
    let mut templates = observed.if_available(observed.pod_templates(workload), now)?.into_iter();
    Ok(templates
        .any(|all| all.iter().any(|(name, template)| good.contains(name) && all.get(&pod.revision) == Some(template))))
}

/// A pod that is deleted as stuck has the gates after it like any other.
fn note_stuck<'a>(step: &mut Step<'a>, pod: &'a Pod) {
    step.diagnosis.stuck_pod = Some(pod);
    // One that a scale-down takes away does not come back to pass them.
    let comes_back_new =
        |pods: &Pods| pods.is_outdated(pod) && pods.pod(pod.ordinal).is_some() && pods.workload.updates(pod.ordinal);
    let has_gates = step.spec.has_pod_gates() && !step.state.cache.good_revisions.is_empty();
    if has_gates && step.pods.as_ref().is_some_and(comes_back_new) && pod_gates::stage(step, pod).is_none() {
        step.state.decisions.begin_disruption(Cause::Update, pod.ordinal, Stage::CarriedOver);
    }
}

/// The pod most likely to be the cause, unless the counters say more: that it is a scale-down, say.
fn cause(step: &Step, workload: &Workload, pods: &[Pod]) -> Asking<Option<(String, Problem)>> {
    let Context { chain, observed, now, .. } = step.cx;
    let Err(Unready::Pod { pod: name, problem }) = readiness::by_pods(workload, pods) else { return Ok(None) };
    let failure = || -> Asking<_> {
        let asked =
            if step.deadline().is_slow() { observed.if_available(observed.pod_failure(workload), now)? } else { None };
        Ok(asked.flatten().map(str::to_owned))
    };
    let problem = match (problem, pods.iter().find(|pod| pod.id.name == name)) {
        (Problem::Outdated, Some(pod)) if is_told_to_delete(step) => {
            Some(Problem::AwaitsDeletion { image: pod.image.clone(), command: delete_command(chain, pod) })
        }
        (Problem::Outdated | Problem::Surplus, _) => failure()?.map(Problem::NotReplaced),
        (Problem::Missing, _) => Some(failure()?.map_or(Problem::Missing, Problem::Refused)),
        (problem, _) => Some(problem),
    };
    // Our partition keeps the new template from a pod that may need it.
    let ordinal = name.rsplit('-').next().and_then(|ordinal| ordinal.parse().ok());
    let is_held = step.pods.as_ref().is_some_and(Pods::has_pods_left)
        && ordinal.is_some_and(|ordinal| !workload.updates(ordinal))
        && pods.iter().all(|pod| pod.id.name != name || pod.revision != workload.status.update_revision);
    let advise = |problem| match problem {
        Problem::NotReady | Problem::Troubled(_) | Problem::Refused(_) if is_held => {
            Problem::HoldsBack { problem: Box::new(problem), command: step.skip_command() }
        }
        problem => problem,
    };
    Ok(problem.map(advise).map(|problem| (name, problem)))
}
