//! What is done when no step is to be written: stuck pods, marks and old Jobs.

use std::{sync::Arc, time::Duration};

use crate::{
    planner::{
        objects::{Child, Job, Marks, Stamp, goes_with},
        protocol::{Action, Asking, Turn, Wait},
        step::{Context, Direction, StepState},
    },
    resource::{Outcome, RolloutChainStatus},
};

pub(crate) fn next(cx: Context, steps: &[StepState], status: &RolloutChainStatus) -> Asking<Option<Action>> {
    if let Some(turn) = mark(cx, steps)? {
        return Ok(turn.action);
    }
    if cx.chain.spec.suspend {
        return Ok(None);
    }
    let stuck = steps.iter().find_map(|step| Some((step.target.name.clone(), step.stuck_pod.clone()?)));
    if let Some((child, pod)) = stuck {
        return Ok(Some(Action::DeletePod { child, pod }));
    }
    let overdue = abandoned(cx).filter(|job| job.time_left(cx.chain, cx.now).is_zero());
    let old = cx.observed.jobs.values().filter(|job| is_old(job, status));
    Ok(overdue.chain(old).next().cloned().map(Action::DeleteJob))
}

/// Corrects a child's marks. Ready waits for this, since the owner reference decides what a deletion takes.
pub(crate) fn mark(cx: Context, steps: &[StepState]) -> Asking<Option<Turn>> {
    for child in cx.observed.ours(cx.chain).filter(|child| !child.deleting) {
        let step = steps.iter().find(|step| step.target.name == child.id.name);
        if let Some(marks) = correction(cx, child, step) {
            if marks.owned && child.controller.is_none() {
                // An orphan cascade may just have removed it, and putting it back would delete the StatefulSet.
                cx.observed.confirm_chain()?;
            }
            let why = Wait::Marking(child.id.name.clone());
            return Ok(Some(Turn::new(None, why).doing(Action::Mark(child.id.clone(), marks))));
        }
    }
    Ok(None)
}

/// When there will be a hook to stop.
pub(crate) fn wake(cx: Context) -> Option<Duration> {
    abandoned(cx).map(|job| job.time_left(cx.chain, cx.now)).min().filter(|_| !cx.chain.spec.suspend)
}

/// The running hooks of revisions that the chain has left. One that hangs could otherwise migrate a database days later.
fn abandoned(cx: Context<'_>) -> impl Iterator<Item = &Arc<Job>> {
    let running = cx.observed.jobs.values().filter(|job| job.is_active() && !job.deleting);
    running.filter(move |job| job.revision < cx.revision || cx.direction == Direction::Rollback)
}

/// The marks that a child should have, if it has others.
fn correction(cx: Context, child: &Child, step: Option<&StepState>) -> Option<Marks> {
    let (chain, stamp) = (cx.chain, child.stamp.as_ref()?);
    let done = step.is_some_and(|step| step.memory.done_with == Some(stamp.template));
    let wanted = Marks {
        chain: chain.name().into(),
        step: step.map(|step| step.spec.name.clone()).or_else(|| child.step.clone()).unwrap_or_default(),
        owned: goes_with(chain, stamp.adopted) && (step.is_some() || chain.spec.prune),
        stamp: Stamp {
            chain_uid: chain.uid().into(),
            generation: if stamp.chain_uid == chain.uid() { stamp.generation } else { chain.generation() },
            gated: stamp.gated && !done,
            ..stamp.clone()
        },
    };
    let owned = child.controller.is_some();
    let present = Marks {
        chain: child.chain.clone().unwrap_or_default(),
        step: child.step.clone().unwrap_or_default(),
        stamp: stamp.clone(),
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
    !job.is_active() && (forgotten || superseded)
}
