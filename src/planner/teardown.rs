//! Letting StatefulSets go: those of dropped steps, and all of a deleted chain's (guarantee 9).

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    action::{Action, Asking},
    child::Child,
    context::Context,
    identity::Version,
    observed::Observed,
    plan::Plan,
    reason::{Halt, Wait},
    record, report,
    stamp::goes_with,
    step::StepState,
};
use crate::resource::{RolloutChain, keys};

/// The chain's StatefulSets that no step names.
pub(super) fn without_step<'a>(
    cx: Context<'a>,
    steps: &[StepState],
) -> impl DoubleEndedIterator<Item = &'a Arc<Child>> {
    cx.observed.ours(cx.chain).filter(|child| steps.iter().all(|step| step.target.name != child.id.name))
}

/// Deletes or releases the StatefulSet of a dropped step. Until now it stayed ours, so that a revert could find it.
pub(super) fn dropped(cx: Context, steps: &[StepState]) -> Option<Halt> {
    let child = without_step(cx, steps).next_back()?;
    if cx.chain.spec.suspend {
        return Some(Halt::chain(Wait::Suspended));
    }
    Some(Halt { action: farewell(child, cx.chain.spec.prune), ..Halt::chain(Wait::Dropped(child.id.name.clone())) })
}

/// Releases what stays, then deletes the rest last to first, each one's pods gone before the next.
pub(super) fn plan(chain: &RolloutChain, observed: &Observed, now: Timestamp) -> Plan {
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
        return Plan::Act(Action::SetFinalizers(others.cloned().collect(), Version::of(chain)));
    };
    if let Some(action) = farewell(child, goes(child)) {
        return Plan::Act(action);
    }
    let status = report::terminating(chain, observed, child, now);
    if chain.status.as_ref() == Some(&status) { Plan::Wait(None) } else { record::now(chain, status) }
}

/// Deletes the ControllerRevisions that an orphan cascade still has to release. The garbage collector cannot patch one
/// that 0.1.0 stored with an `&`, `<` or `>` in it (kubernetes/kubernetes#73655), and none is of use without its chain.
pub(super) fn unblock_orphaning(chain: &RolloutChain, observed: &Observed) -> Asking<Plan> {
    let archive = if is_orphaning(chain) { observed.archives()?.next() } else { None };
    Ok(archive.map_or(Plan::Wait(None), |name| Plan::Act(Action::DeleteArchive(name.clone()))))
}

fn is_orphaning(chain: &RolloutChain) -> bool {
    chain.finalizers().iter().any(|name| name == "orphan")
}

fn farewell(child: &Child, delete: bool) -> Option<Action> {
    match (delete, child.deleting) {
        (true, true) => None,
        (true, false) => Some(Action::Delete(child.id.clone())),
        (false, _) => Some(Action::Release(child.id.clone())),
    }
}
