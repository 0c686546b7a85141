//! Letting StatefulSets go: those of dropped steps, and all of a deleted chain's (guarantee 9).

use std::sync::Arc;

use super::leaving::{self, Leaving};
use crate::{
    planner::{
        objects::{Child, Version, goes_with},
        protocol::{Action, Asking, Observed, Plan, Turn, Wait},
        step::{Context, StepState},
    },
    resource::{RolloutChain, keys},
};

/// The chain's StatefulSets that no step names.
pub(crate) fn without_step<'a>(
    cx: Context<'a>,
    steps: &[StepState],
) -> impl DoubleEndedIterator<Item = &'a Arc<Child>> {
    cx.observed.ours(cx.chain).filter(|child| steps.iter().all(|step| step.target.name != child.id.name))
}

/// Deletes or releases the StatefulSet of a dropped step. Until now it stayed ours, so that a revert could find it.
pub(crate) fn dropped(cx: Context, steps: &[StepState]) -> Asking<Option<Turn>> {
    let Some(child) = without_step(cx, steps).next_back() else { return Ok(None) };
    if cx.chain.spec.suspend {
        return Ok(Some(Turn::new(None, Wait::Suspended)));
    }
    let action = match leaving::next(cx.chain, cx.observed, without_step(cx, steps))? {
        Some(Leaving::Wait(why)) => return Ok(Some(Turn::new(None, why))),
        Some(Leaving::Act(action)) => Some(action),
        None => delete_or_release(child, cx.chain.spec.prune),
    };
    Ok(Some(Turn::new(None, Wait::Dropped(child.id.name.clone())).doing(action)))
}

pub(crate) enum Teardown<'a> {
    Act(Action),
    /// For this StatefulSet and its pods to go.
    Wait(&'a Child),
    /// For a reference to roll, before the next is let go.
    Leave(Wait),
}

/// Lets references go in order and releases what else stays. Then deletes the rest last to first, each one's pods gone
/// before the next.
pub(crate) fn next<'a>(chain: &'a RolloutChain, observed: &'a Observed) -> Asking<Teardown<'a>> {
    let position =
        |child: &Child| chain.spec.steps.iter().position(|step| step.stateful_set(chain.name()) == child.id.name);
    let mut in_order: Vec<_> = observed.ours(chain).collect();
    in_order.sort_by_key(|child| position(child).unwrap_or(usize::MAX));
    match leaving::next(chain, observed, in_order.into_iter())? {
        Some(Leaving::Act(action)) => return Ok(Teardown::Act(action)),
        Some(Leaving::Wait(why)) => return Ok(Teardown::Leave(why)),
        None => {}
    }
    // Once an orphan cascade has finished, the missing owner reference is its only trace.
    let goes = |child: &Child| {
        child.controller.is_some()
            && goes_with(chain, child.is_adopted())
            && position(child)
                .and_then(|at| chain.spec.steps.get(at))
                .map_or(chain.spec.prune, |step| !step.is_referenced())
            && !is_orphaning(chain)
    };
    let next = observed.ours(chain).max_by_key(|child| (!goes(child), position(child).unwrap_or(usize::MAX)));
    let Some(child) = next else {
        let others = chain.finalizers().iter().filter(|name| *name != keys::FINALIZER);
        return Ok(Teardown::Act(Action::SetFinalizers(others.cloned().collect(), Version::of_chain(chain))));
    };
    // The members of a group go together.
    let group = position(child).filter(|_| goes(child)).map_or(0..0, |index| chain.spec.group_of(index));
    let members = || observed.ours(chain).filter(|member| position(member).is_some_and(|index| group.contains(&index)));
    let has_place = members().filter(|member| member.deleting).count() < chain.spec.places();
    let child =
        members().filter(|member| has_place && !member.deleting).max_by_key(|member| position(member)).unwrap_or(child);
    Ok(delete_or_release(child, goes(child)).map_or(Teardown::Wait(child), Teardown::Act))
}

/// Deletes the ControllerRevisions that an orphan cascade still has to release. The garbage collector cannot patch one
/// that 0.1.0 stored with an `&`, `<` or `>` in it (kubernetes/kubernetes#73655), and none is of use without its chain.
pub(crate) fn unblock_orphaning(chain: &RolloutChain, observed: &Observed) -> Asking<Plan> {
    let archive = if is_orphaning(chain) { observed.archives()?.next() } else { None };
    Ok(archive.map_or(Plan::Wait(None), |name| Plan::Act(Action::DeleteArchive(name.clone()))))
}

fn is_orphaning(chain: &RolloutChain) -> bool {
    chain.finalizers().iter().any(|name| name == "orphan")
}

fn delete_or_release(child: &Child, delete: bool) -> Option<Action> {
    match (delete, child.deleting) {
        (true, true) => None,
        (true, false) => Some(Action::Delete(child.id.clone())),
        (false, _) => Some(Action::Release(child.id.clone())),
    }
}
