//! Archiving revisions, and dropping old ones.

use crate::{
    planner::{
        protocol::Action,
        render::ControllerRevision,
        step::{Context, Step, source},
    },
    resource::{Outcome, Revision, RolloutChainStatus},
};

/// The present revision gets its ControllerRevision before anything is written for it.
pub(crate) fn archive(cx: Context, steps: &[Step], status: &RolloutChainStatus) -> Option<Action> {
    let present = status.history.last().filter(|present| !is_archived(cx, present) && cx.settling_until.is_none())?;
    // Templates that the API server has not accepted cannot be gone back to, and may not even fit.
    let is_accepted = steps
        .iter()
        .all(|step| step.checked().is_some() || step.was_given_target() || !source::of(step.spec).owns_workload());
    let referenced =
        steps.iter().filter(|step| !source::of(step.spec).owns_workload()).filter_map(|step| step.workload);
    let images = referenced.map(|workload| (workload.id.name.clone(), workload.images.to_string())).collect();
    is_accepted.then(|| Action::CreateControllerRevision(Box::new(ControllerRevision::new(cx.chain, present, images))))
}

/// Deletes the ControllerRevision of a revision beyond the limit.
pub(crate) fn trim(cx: Context, status: &RolloutChainStatus) -> Option<Action> {
    let old = surplus(cx, status).find(|old| !is_gone(cx, old))?;
    Some(Action::DeleteControllerRevision(old.controller_revision.clone()))
}

/// Notes what those two have done. Both are safe to repeat, so this need not be stored before the next action.
pub(crate) fn note_controller_revisions(cx: Context, status: &mut RolloutChainStatus) {
    let gone: Vec<_> = surplus(cx, status).filter(|old| is_gone(cx, old)).map(|old| old.revision).collect();
    status.history.retain(|old| !gone.contains(&old.revision));
    if let Some(present) = status.history.last_mut() {
        present.archived = is_archived(cx, present);
    }
}

fn surplus<'s>(cx: Context, status: &'s RolloutChainStatus) -> impl Iterator<Item = &'s Revision> + use<'s> {
    let surplus = status.history.len().saturating_sub(1 + cx.chain.spec.revision_history_limit as usize);
    status.history.iter().take(surplus).filter(|old| Some(*old) != status.last_completed())
}

fn is_archived(cx: Context, revision: &Revision) -> bool {
    revision.archived || matches!(cx.observed.snapshot(&revision.controller_revision), Ok(Some(_)))
}

fn is_gone(cx: Context, revision: &Revision) -> bool {
    matches!(cx.observed.snapshot(&revision.controller_revision), Ok(None))
}

pub(crate) fn conclude(status: &mut RolloutChainStatus, outcome: Outcome) {
    status.reverting = false;
    if let Some(present) = status.history.last_mut() {
        present.outcome = Some(outcome);
    }
}
