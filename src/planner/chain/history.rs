//! Archiving revisions, and dropping old ones.

use crate::{
    planner::{
        protocol::Action,
        render::ControllerRevision,
        step::{Context, Step},
    },
    resource::{Outcome, RolloutChainStatus},
};

/// Archives the present revision before anything is written for it.
pub(crate) fn archive(cx: Context, steps: &[Step], status: &mut RolloutChainStatus) -> Option<Action> {
    let present = status.history.last_mut().filter(|present| !present.archived && cx.settling_until.is_none())?;
    // Templates that the API server has not accepted cannot be gone back to, and may not even fit.
    if !steps.iter().all(|step| step.checked().is_some() || step.was_given_target() || step.spec.is_referenced()) {
        return None;
    }
    present.archived = matches!(cx.observed.snapshot(&present.controller_revision), Ok(Some(_)));
    (!present.archived).then(|| Action::CreateControllerRevision(Box::new(ControllerRevision::new(cx.chain, present))))
}

/// Drops revisions beyond the limit from the status, each once its ControllerRevision is gone.
pub(crate) fn trim(cx: Context, status: &mut RolloutChainStatus) -> Option<Action> {
    let completed = status.last_completed().map(|completed| completed.revision);
    let surplus = status.history.len().saturating_sub(1 + cx.chain.spec.revision_history_limit as usize);
    let (mut position, mut deletion) = (0, None);
    status.history.retain(|old| {
        position += 1;
        if position > surplus || Some(old.revision) == completed {
            return true;
        }
        let is_gone = matches!(cx.observed.snapshot(&old.controller_revision), Ok(None));
        if !is_gone {
            deletion.get_or_insert_with(|| Action::DeleteControllerRevision(old.controller_revision.clone()));
        }
        !is_gone
    });
    deletion
}

pub(crate) fn conclude(status: &mut RolloutChainStatus, outcome: Outcome) {
    status.reverting = false;
    if let Some(present) = status.history.last_mut() {
        present.outcome = Some(outcome);
    }
}
