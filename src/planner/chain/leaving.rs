//! References that leave their chain. Lifting all their holds at once would restart them all at once.

use std::sync::Arc;

use crate::{
    planner::{
        objects::{Child, readiness},
        protocol::{Action, Asking, Observed, Wait},
        render::{Hold, Purpose},
    },
    resource::RolloutChain,
};

pub(crate) enum Leaving {
    Act(Action),
    Wait(Wait),
}

/// What to do next for the references among these children, which come in order. None once no reference is left.
pub(super) fn next<'a>(
    chain: &RolloutChain,
    observed: &Observed,
    children: impl Iterator<Item = &'a Arc<Child>>,
) -> Asking<Option<Leaving>> {
    let mut references = Vec::new();
    for child in children.filter(|child| child.is_written_by_others()) {
        if observed.inspection(child)?.is_referenced {
            references.push(child);
        }
    }
    if chain.status.as_ref().is_some_and(|status| status.reverting) {
        references.reverse();
    }
    let rolling = || references.iter().filter(|child| !child.deleting && !child.is_on_delete());
    let Some(held) = rolling().find(|child| child.partition() > 0) else {
        return Ok(references.first().map(|child| Leaving::Act(Action::Release(child.id.clone()))));
    };
    // Those that were lifted keep our label until the last is, so that the watch tells when they are ready.
    let is_unready = |child: &&&Arc<Child>| child.partition() == 0 && readiness::by_counters(child).is_err();
    if let Some(unready) = rolling().find(is_unready).filter(|_| !held.is_observed() || held.may_have_outdated_pods()) {
        return Ok(Some(Leaving::Wait(Wait::Leaving { rolling: unready.id.name.clone(), next: held.id.name.clone() })));
    }
    let lift = Hold::new(held, chain.name(), held.step.as_deref().unwrap_or_default(), Purpose::Lift).at(0);
    Ok(Some(Leaving::Act(Action::Hold(Box::new(lift)))))
}
