//! Letting StatefulSets go: those of dropped steps, and all of a deleted chain's (guarantee 9).

use std::sync::Arc;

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
pub(crate) fn dropped(cx: Context, steps: &[StepState]) -> Option<Turn> {
    let child = without_step(cx, steps).next_back()?;
    if cx.chain.spec.suspend {
        return Some(Turn::new(None, Wait::Suspended));
    }
    Some(Turn::new(None, Wait::Dropped(child.id.name.clone())).doing(delete_or_release(child, cx.chain.spec.prune)))
}

pub(crate) enum Teardown<'a> {
    Act(Action),
    /// For this StatefulSet and its pods to go.
    Wait(&'a Child),
}

/// Releases what stays, then deletes the rest last to first, each one's pods gone before the next.
pub(crate) fn next<'a>(chain: &'a RolloutChain, observed: &'a Observed) -> Teardown<'a> {
    let position =
        |child: &Child| chain.spec.steps.iter().position(|step| step.stateful_set(chain.name()) == child.id.name);
    // Once an orphan cascade has finished, the missing owner reference is its only trace.
    let goes = |child: &Child| {
        child.controller.is_some()
            && goes_with(chain, child.is_adopted())
            && (position(child).is_some() || chain.spec.prune)
            && !is_orphaning(chain)
    };
    let next = observed.ours(chain).max_by_key(|child| (!goes(child), position(child).unwrap_or(usize::MAX)));
    let Some(child) = next else {
        let others = chain.finalizers().iter().filter(|name| *name != keys::FINALIZER);
        return Teardown::Act(Action::SetFinalizers(others.cloned().collect(), Version::of_chain(chain)));
    };
    delete_or_release(child, goes(child)).map_or(Teardown::Wait(child), Teardown::Act)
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
