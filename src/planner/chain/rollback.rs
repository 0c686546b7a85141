//! `onFailure: Rollback`: when to go back to the last completed revision, to what, and how that has ended.

use crate::{
    planner::{
        objects::readiness::Unready,
        protocol::{Asking, Decision, Schedule, Stall, Wait, Why},
        render::{Snapshot, Target},
        step::{Context, Direction, Role, Step, source},
    },
    resource::{OnFailure, Revision, Rollback, RolloutChainStatus, StepCache, StepSpec, keys, plain},
};

/// A step's target: the spec's, or in a rollback that of the last completed revision.
pub(super) fn target(
    cx: Context,
    spec: &StepSpec,
    specified: Target,
    cache: &StepCache,
    status: &RolloutChainStatus,
) -> Asking<(Target, Role)> {
    if cx.direction != Direction::Rollback {
        return Ok((specified, Role::AsSpecified));
    }
    let restored = last_completed(cx, status)?.map(|completed| source::of(spec).restore(cx, &specified, completed));
    Ok(match restored.transpose()?.flatten() {
        // Any write would let the pods go to what others have added, which may be what has failed.
        Some(old) if cache.addition.is_some() && cache.written == Some(old.digest) => (specified, Role::LeftAlone),
        Some(old) if old.digest == specified.digest => (specified, Role::AsSpecified),
        Some(old) => (old, Role::Restored),
        None => (specified, Role::LeftAlone),
    })
}

/// Turns a failure into a rollback if the chain asks for that, and the end of a rollback into a stall.
pub(super) fn consider(
    cx: Context,
    steps: &mut [Step],
    schedule: Schedule,
    status: &mut RolloutChainStatus,
) -> Asking<Schedule> {
    Ok(match (status.rollback.clone(), status.outcome()) {
        (None, None) => {
            let failed =
                schedule.decisions().find_map(|decision| begin(cx, steps, decision, status).transpose()).transpose()?;
            let Some((step, rollback)) = failed else { return Ok(schedule) };
            let why = Wait::RollbackBegins(rollback.cause.clone());
            status.rollback = Some(rollback);
            for step in steps {
                step.state.decisions.begin_rollback(cx.chain.annotation(keys::SKIP));
            }
            schedule.explained(Some(step), why)
        }
        // The steps have become references since, and their revision is about to begin.
        _ if cx.settling_until.is_some() => schedule,
        // A step that has come back late may still have its `onAbort` to run, and speaks for itself.
        (Some(rollback), Some(_))
            if schedule
                .decisions()
                .all(|decision| decision.gate.is_none() && !matches!(decision.why, Why::Stall(Stall::Failed(_)))) =>
        {
            let step = steps.iter().position(|step| step.spec.name == rollback.step);
            schedule.explained(step, ending(rollback, steps, last_completed(cx, status)?))
        }
        _ => schedule,
    })
}

/// The rollback that this decision calls for, if any, with its step's index.
fn begin(
    cx: Context,
    steps: &[Step],
    decision: &Decision,
    status: &RolloutChainStatus,
) -> Asking<Option<(usize, Rollback)>> {
    if cx.chain.spec.on_failure == OnFailure::Rollback
        && cx.direction == Direction::Forward
        && let Why::Stall(cause @ (Stall::Deadline(_) | Stall::Failed(_))) = &decision.why
        && let Some(step) = decision.step.and_then(|index| steps.get(index))
        && let Some(&Revision { revision: to, digest, .. }) = status.last_completed()
        // What others have added is not ours to take back.
        && status.history.last().is_some_and(|present| present.digest != digest)
        && let Some(completed) = last_completed(cx, status)?
        && !has_other_cause(cx, step, cause, completed)
    {
        return Ok(Some((step.index, Rollback { to, step: step.spec.name.clone(), cause: plain(&cause.cause()) })));
    }
    Ok(None)
}

/// Whether a stall says nothing against the present revision, so that going back would disturb steps for nothing.
fn has_other_cause(cx: Context, step: &Step, cause: &Stall, completed: &Snapshot) -> bool {
    let cache = &step.state.cache;
    match (cause, cache.outage) {
        (
            Stall::Deadline(
                Wait::EarlierHook(_) | Wait::FileSystem { .. } | Wait::Prometheus { .. } | Wait::Request(_),
            ),
            _,
        ) => true,
        (Stall::Deadline(wait), _) if matches!(wait.unready(), Some(Unready::NoPods { .. })) => true,
        // The step that holds the others is gone, or went down on no template of ours.
        (Stall::Deadline(Wait::Degraded { .. }), outage)
            if step.workload.is_none() || outage.is_some_and(|outage| outage.template.is_none()) =>
        {
            true
        }
        (Stall::Deadline(wait @ (Wait::Pods(_) | Wait::Degraded { .. })), Some(outage)) => {
            let old = completed.digest_of(cx.chain, &step.target.name);
            let began_on_old = old.is_some() && old == outage.template;
            let came_first = outage.revision < cx.revision && cache.written == outage.template;
            // Under a hold the doubt goes to the quorum: unwinding would take a second zone down.
            let is_held = cx.chain.spec.hold_while_degraded == Some(true) || matches!(wait, Wait::Degraded { .. });
            began_on_old && (came_first || is_held)
        }
        _ => false,
    }
}

fn ending(Rollback { to, cause, step: failed }: Rollback, steps: &[Step], completed: Option<&Snapshot>) -> Stall {
    // Kubernetes has not kept the pod template that it had then.
    let was_reference = |step: &Step| completed.is_some_and(|then| then.references.contains_key(&step.target.name));
    let is_left_broken = |step: &&Step| {
        step.role == Role::LeftAlone
            && step.state.cache.written.is_some()
            && step.state.cache.addition.is_none()
            && step.workload.is_none_or(|workload| !workload.has_reference_label)
            && (step.readiness.is_err() || step.spec.name == failed || was_reference(step))
    };
    if let Some(left) = steps.iter().find(is_left_broken).filter(|_| completed.is_some()) {
        let (step, unready) = (left.spec.name.clone(), left.readiness.clone().err().map(Box::new));
        return Stall::LeftOnFailedTemplate { cause, to, step, unready };
    }
    let mut back = steps.iter().filter(|step| step.role != Role::LeftAlone);
    let unready = back.find_map(|step| Some((step.spec.name.clone(), step.readiness.clone().err()?)));
    let stranded = steps.iter().find_map(|step| Some((step.spec.name.clone(), step.diagnosis.stranded.clone()?)));
    match (completed, unready, stranded) {
        (None, ..) => Stall::HistoryLost { cause, to },
        (Some(_), None, None) => Stall::RolledBack { cause, to },
        (Some(_), None, Some((step, pods))) => Stall::NotAllBack { cause, to, step, pods },
        (Some(_), Some((step, unready)), _) => Stall::NotRecovered { cause, to, step, unready: Box::new(unready) },
    }
}

fn last_completed<'a>(cx: Context<'a>, status: &RolloutChainStatus) -> Asking<Option<&'a Snapshot>> {
    status.last_completed().map_or(Ok(None), |completed| cx.observed.snapshot(&completed.controller_revision))
}
