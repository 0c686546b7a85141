//! Deleting or releasing StatefulSets: those of dropped steps, and all of a deleted chain's (guarantee 9).

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::leaving::{self, Leaving};
use crate::{
    planner::{
        objects::{Version, Workload, goes_with},
        protocol::{Action, Asking, Decision, Observed, Plan, Schedule, Stall, Wait, Why},
        render::Snapshot,
        step::{Context, Step, source},
    },
    resource::{RolloutChain, StepSpec, WorkloadRef, elapsed, keys},
};

/// One API server may delete a CRD's chains a moment before another's discovery shows why. A deletion timestamp is
/// rounded down, so this is at least a second.
const DISCOVERY_LAG: Duration = Duration::from_secs(2);

/// The chain's StatefulSets that no step names.
pub(crate) fn without_step<'a>(cx: Context<'a>, steps: &[Step]) -> impl DoubleEndedIterator<Item = &'a Arc<Workload>> {
    cx.observed.ours(cx.chain).filter(|workload| steps.iter().all(|step| step.target.name != workload.id.name))
}

/// Whether a workload is deleted once it has no step. A reference never is, even if it has lost its label.
pub(crate) fn is_pruned(chain: &RolloutChain, workload: &Workload) -> bool {
    chain.spec.prune && !workload.is_written_by_others()
}

/// Deletes or releases the StatefulSet of a dropped step. Until now it stayed ours, so that a revert could find it.
pub(crate) fn dropped(cx: Context, steps: &[Step]) -> Asking<Option<Decision>> {
    let is_dropped = |workload: &Workload| steps.iter().all(|step| step.target.name != workload.id.name);
    let last = without_step(cx, steps).next_back();
    if cx.is_stopped() {
        let why = cx.outside_window().filter(|_| !cx.chain.spec.suspend).unwrap_or(Wait::Suspended);
        return Ok(last.map(|_| Decision::new(None, why)));
    }
    Ok(match leaving::next(cx.chain, cx.observed, former_order(cx, steps)?, None, is_dropped)? {
        Some(Leaving::Wait(why)) if time_to_leave(cx, steps).is_zero() => {
            Some(Decision::new(None, Stall::Deadline(why)))
        }
        Some(Leaving::Wait(why)) => Some(Decision::new(None, why)),
        Some(Leaving::Act(action)) => {
            Some(Decision::new(None, Wait::Dropped(action.written_workload().unwrap_or_default().into())).doing(action))
        }
        None => last.map(|workload| {
            Decision::new(None, Wait::Dropped(workload.id.name.clone()))
                .doing(delete_or_release(workload, is_pruned(cx.chain, workload)))
        }),
    })
}

/// Dropped steps have one deadline to leave, from when the other steps were done.
fn time_to_leave(cx: Context, steps: &[Step]) -> Duration {
    let since = steps.iter().map(|step| step.reported.finished_at.unwrap_or(cx.now)).fold(cx.began, Ord::max);
    cx.chain.deadline(None).saturating_sub(elapsed(since, cx.now))
}

/// When that deadline is, if the chain is waiting for one to leave.
pub(crate) fn wake(cx: Context, steps: &[Step], schedule: &Schedule) -> Option<Duration> {
    schedule
        .current()
        .filter(|decision| matches!(decision.why, Why::Wait(Wait::Leaving { .. })))
        .map(|_| time_to_leave(cx, steps))
}

/// The steps of the last revision that had a dropped one, where several are dropped and one of them is held.
fn former_order<'a>(cx: Context<'a>, steps: &[Step]) -> Asking<&'a [StepSpec]> {
    let dropped: Vec<_> = without_step(cx, steps).collect();
    let history = cx.chain.status.iter().flat_map(|status| &status.history).rev();
    for revision in history.filter(|_| dropped.len() > 1 && dropped.iter().any(|workload| workload.partition() > 0)) {
        let has_one =
            |snapshot: &&Snapshot| dropped.iter().any(|workload| snapshot.step(cx.chain, &workload.id.name).is_some());
        if let Some(snapshot) = cx.observed.snapshot(&revision.controller_revision)?.filter(has_one) {
            return Ok(&snapshot.steps);
        }
    }
    Ok(&[])
}

pub(crate) enum Teardown<'a> {
    Act(Action),
    /// For this StatefulSet and its pods to go.
    Wait(&'a Workload),
    /// Before a hold is lifted.
    Leave(Wait),
    /// Until it is certain that the chain is not going with its CRD.
    Pause(Duration),
}

/// Lifts the holds of the StatefulSets that stay, and releases them. Then deletes the rest last to first, each one's
/// pods gone before the next.
pub(crate) fn next<'a>(chain: &'a RolloutChain, observed: &'a Observed, now: Timestamp) -> Asking<Teardown<'a>> {
    // The webhook holds one that is created anew, before the cache has it.
    let mut references = chain.spec.references().map(WorkloadRef::key);
    references.try_for_each(|name| observed.confirm_workload(&name))?;
    let position =
        |workload: &Workload| chain.spec.steps.iter().position(|step| step.workload(chain.name()) == workload.id.name);
    // Once an orphan cascade has finished, the missing owner reference is its only trace.
    let would_go = |workload: &Workload| {
        workload.controller.is_some()
            && goes_with(chain, workload.is_adopted())
            && position(workload)
                .and_then(|at| chain.spec.steps.get(at))
                .map_or(is_pruned(chain, workload), |step| source::of(step).owns_workload())
            && !is_orphaning(chain)
    };
    let mut is_uninstall = false;
    if observed.ours(chain).any(|workload| would_go(workload) && !workload.deleting) {
        if let Some(left) = discovery_lag_left(chain, now) {
            return Ok(Teardown::Pause(left));
        }
        is_uninstall = observed.is_crd_terminating()?;
    }
    let goes = |workload: &Workload| would_go(workload) && !is_uninstall;
    let outside_window =
        chain.status.as_ref().and_then(|status| Context::new(chain, observed, status, now).outside_window());
    match leaving::next(chain, observed, &chain.spec.steps, outside_window, |workload| !goes(workload))? {
        Some(Leaving::Act(action)) => return Ok(Teardown::Act(action)),
        Some(Leaving::Wait(why)) => return Ok(Teardown::Leave(why)),
        None => {}
    }
    let next = observed.ours(chain).max_by_key(|workload| (!goes(workload), position(workload).unwrap_or(usize::MAX)));
    let Some(workload) = next else {
        let others = chain.finalizers().iter().filter(|name| *name != keys::FINALIZER);
        return Ok(Teardown::Act(Action::SetFinalizers(others.cloned().collect(), Version::of_chain(chain))));
    };
    // The members of a group go together.
    let group = position(workload).filter(|_| goes(workload)).map_or(0..0, |index| chain.spec.group_of(index));
    let members = || observed.ours(chain).filter(|member| position(member).is_some_and(|index| group.contains(&index)));
    let has_place = members().filter(|member| member.deleting).count() < chain.spec.places();
    let workload = members()
        .filter(|member| has_place && !member.deleting)
        .max_by_key(|member| position(member))
        .unwrap_or(workload);
    Ok(delete_or_release(workload, goes(workload)).map_or(Teardown::Wait(workload), Teardown::Act))
}

/// The difference counts either way, so that an API server whose clock is ahead cannot hold a deletion up.
fn discovery_lag_left(chain: &RolloutChain, now: Timestamp) -> Option<Duration> {
    let deleted = chain.metadata.deletion_timestamp.as_ref()?.0;
    DISCOVERY_LAG.checked_sub(now.duration_since(deleted).unsigned_abs()).filter(|left| !left.is_zero())
}

/// Deletes the ControllerRevisions that an orphan cascade still has to release. The garbage collector cannot patch one
/// that 0.1.0 stored with an `&`, `<` or `>` in it (kubernetes/kubernetes#73655), and none is of use without its chain.
pub(crate) fn unblock_orphaning(chain: &RolloutChain, observed: &Observed) -> Asking<Plan> {
    let archive = if is_orphaning(chain) { observed.controller_revisions()?.next() } else { None };
    Ok(archive.map_or(Plan::Wait(None), |name| Plan::Act(Action::DeleteControllerRevision(name.clone()))))
}

fn is_orphaning(chain: &RolloutChain) -> bool {
    chain.finalizers().iter().any(|name| name == "orphan")
}

fn delete_or_release(workload: &Workload, delete: bool) -> Option<Action> {
    match (delete, workload.deleting) {
        (true, true) => None,
        (true, false) => Some(Action::Delete(workload.id.clone())),
        (false, _) => Some(Action::Release(workload.id.clone())),
    }
}
