//! What is done when no step is to be written: stuck pods, metadata, claims and old Jobs.

use std::{sync::Arc, time::Duration};

use super::teardown::is_pruned;
use crate::{
    planner::{
        objects::{Annotations, ChainMetadata, Job, JobState, Workload, goes_with},
        protocol::{Action, Asking, Decision, FailingRequest, Question, Wait},
        step::{Budget, Context, Disruption, Step, gate::hooks, source},
    },
    resource::{Outcome, RolloutChainStatus},
};

/// How many of a step's pod hooks stay once they have succeeded, for their logs.
const POD_HOOKS_KEPT: usize = 4;

/// All that is due. One that the server keeps refusing must not hide the others.
pub(crate) fn due(cx: Context, steps: &[Step], status: &RolloutChainStatus) -> Asking<impl Iterator<Item = Action>> {
    let mut due = Vec::from_iter(correct_metadata(cx, steps)?.and_then(|decision| decision.action));
    if !cx.chain.spec.suspend {
        let is_due = |job: &&Arc<Job>| {
            if job.is_active() {
                job.time_left(cx.chain, cx.now).is_zero()
            } else {
                is_old(job, status) || is_spent(cx, job)
            }
        };
        due.extend(steps.iter().filter_map(|step| step.excess_request.clone()));
        for step in steps {
            if let Some(stuck) = Disruption::of_stuck_pod(step) {
                due.extend(stuck.let_go(step, Budget::of(step, steps))?);
            }
        }
        due.extend(unwanted(cx, steps).filter(is_due).cloned().map(Action::DeleteJob));
    }
    Ok(due.into_iter())
}

/// A request that keeps failing and that nothing waits for: one that is due, or a look at an unready step's pods.
pub(crate) fn failing<'a>(
    cx: Context<'a>,
    steps: &[Step],
    status: &RolloutChainStatus,
    trim: Option<Action>,
) -> Asking<Option<&'a FailingRequest>> {
    if cx.observed.failing_requests.is_empty() {
        return Ok(None);
    }
    let unready = steps.iter().filter(|step| step.readiness.is_err());
    let looks = unready.filter_map(|step| Some(Action::Ask(Question::Pods(step.workload?.clone()))));
    Ok(looks.chain(due(cx, steps, status)?).chain(trim).find_map(|action| cx.observed.failing_request(&action, cx.now)))
}

/// Gives a reference its partition back, or corrects a workload's metadata. Ready waits for this, since the owner reference decides what a
/// deletion takes.
pub(crate) fn correct_metadata(cx: Context, steps: &[Step]) -> Asking<Option<Decision>> {
    if let Some(decision) = steps.iter().find_map(|step| source::of(step.spec).give_back(step)) {
        return Ok(Some(decision));
    }
    for workload in cx.observed.ours(cx.chain).filter(|workload| !workload.deleting) {
        let step = steps.iter().find(|step| step.target.name == workload.id.name);
        if let Some(metadata) = correction(cx, workload, step) {
            if metadata.owned && workload.controller.is_none() {
                // An orphan cascade may just have removed it, and putting it back would delete the StatefulSet.
                cx.observed.confirm_chain()?;
            }
            let why = Wait::UpdatingMetadata(workload.id.name.clone());
            return Ok(Some(Decision::new(None, why).doing(Action::SetMetadata(workload.id.clone(), metadata))));
        }
    }
    Ok(None)
}

/// When there will be a hook to stop.
pub(crate) fn wake(cx: Context, steps: &[Step]) -> Option<Duration> {
    let left = unwanted(cx, steps).filter(|job| job.is_active()).map(|job| job.time_left(cx.chain, cx.now));
    left.filter(|left| !left.is_zero() && !cx.chain.spec.suspend).min()
}

/// The Jobs that no step waits for, such as a skipped step's. One that hangs could otherwise migrate a database days later.
fn unwanted<'a>(cx: Context<'a>, steps: &[Step]) -> impl Iterator<Item = &'a Arc<Job>> {
    let jobs = cx.observed.jobs.values().filter(|job| !job.deleting);
    jobs.filter(|job| !hooks::is_awaited(steps, job))
}

/// The metadata that a workload should have, if it has others.
fn correction(cx: Context, workload: &Workload, step: Option<&Step>) -> Option<ChainMetadata> {
    let (chain, annotations) = (cx.chain, workload.annotations.as_ref()?);
    let done = step.is_some_and(|step| step.state.cache.done_with == Some(annotations.template));
    let wanted = ChainMetadata {
        chain: chain.name().into(),
        step: step.map(|step| step.spec.name.clone()).or_else(|| workload.step.clone()).unwrap_or_default(),
        owned: goes_with(chain, annotations.adopted)
            && step.map_or(is_pruned(chain, workload), |step| source::of(step.spec).owns_workload()),
        annotations: Annotations {
            chain_uid: chain.uid().into(),
            generation: if annotations.chain_uid == chain.uid() { annotations.generation } else { chain.generation() },
            gated: annotations.gated && !done,
            ..annotations.clone()
        },
    };
    let owned = workload.controller.is_some();
    let present = ChainMetadata {
        chain: workload.chain.clone().unwrap_or_default(),
        step: workload.step.clone().unwrap_or_default(),
        annotations: annotations.clone(),
        owned,
    };
    // Even a suspended chain drops an owner reference: a foreground deletion would not ask us first.
    let allowed = !chain.spec.suspend || owned && !wanted.owned;
    (allowed && wanted != present).then_some(wanted)
}

/// An earlier revision's Job stays, for its logs, until a later revision completes or its own leaves the history.
fn is_old(job: &Job, status: &RolloutChainStatus) -> bool {
    let forgotten = status.history.iter().all(|kept| kept.revision != job.revision);
    let superseded = job.revision < status.revision && status.outcome() == Some(Outcome::Completed);
    forgotten || superseded
}

/// A step of 500 pods must not leave 1,000 Jobs.
fn is_spent(cx: Context, job: &Job) -> bool {
    let is_alike = |other: &Job| other.pod.is_some() && other.state == JobState::Succeeded && other.step == job.step;
    let newer = cx
        .observed
        .jobs
        .values()
        .filter(|other| is_alike(other) && !other.deleting && other.id.version > job.id.version);
    is_alike(job) && newer.count() >= POD_HOOKS_KEPT
}
