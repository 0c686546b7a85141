//! References that leave their chain. Lifting all their holds at once would restart them all at once.

use std::sync::Arc;

use crate::{
    planner::{
        objects::{Child, readiness},
        protocol::{Action, Asking, Observed, Wait},
        render::{Hold, Purpose},
    },
    resource::{RolloutChain, Step},
};

pub(crate) enum Leaving {
    Act(Action),
    Wait(Wait),
}

/// What to do next for the references among the children that `leave`, in the order of these steps. None once no
/// reference is left.
pub(super) fn next(
    chain: &RolloutChain,
    observed: &Observed,
    order: &[Step],
    leaves: impl Fn(&Child) -> bool,
) -> Asking<Option<Leaving>> {
    // One that has gained a controller is no longer the chain's, and is still held.
    let is_labelled = |child: &&Arc<Child>| child.chain.as_deref() == Some(chain.name()) && leaves(child);
    let mut staying: Vec<_> = observed.children.values().filter(is_labelled).collect();
    staying.retain(|child| child.controller.as_ref().is_none_or(|controller| controller.uid != chain.uid()));
    staying.sort_by_key(|child| {
        order.iter().position(|step| step.stateful_set(chain.name()) == child.id.name).unwrap_or(usize::MAX)
    });
    let mut references = Vec::new();
    for child in staying.iter().filter(|child| child.fields.digest.is_none()) {
        if observed.inspection(child)?.is_referenced {
            references.push(*child);
        }
    }
    if chain.status.as_ref().is_some_and(|status| status.reverting) {
        references.reverse();
    }
    let can_roll = |child: &&&Arc<Child>| !child.deleting && !child.is_on_delete();
    let Some(held) = references.iter().filter(can_roll).find(|child| child.partition() > 0) else {
        return Ok(references.first().map(|child| Leaving::Act(Action::Release(child.id.clone()))));
    };
    // Those that were lifted keep our label until the last is, so that the watch tells when they are ready.
    let is_unready = |child: &&&Arc<Child>| child.partition() == 0 && readiness::by_counters(child).is_err();
    let unready = staying.iter().filter(can_roll).find(is_unready);
    if let Some(unready) = unready.filter(|_| !held.is_observed() || held.may_have_outdated_pods()) {
        return Ok(Some(Leaving::Wait(Wait::Leaving { rolling: unready.id.name.clone(), next: held.id.name.clone() })));
    }
    let lift = Hold::new(held, chain.name(), held.step.as_deref().unwrap_or_default(), Purpose::Lift).at(0);
    Ok(Some(Leaving::Act(Action::Hold(Box::new(lift)))))
}
