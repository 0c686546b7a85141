//! Revisions: keeping their templates in ControllerRevisions.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{action::Action, context::Context, stamp::owner_reference, step::StepState, target::Target};
use crate::resource::{Digest, Outcome, RolloutChain, RolloutChainStatus, Step, keys};

/// What a ControllerRevision holds: the part of a spec that makes a revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// The steps, as they were when the revision began.
    pub steps: Vec<Step>,
    /// The chain's `restartAt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart_at: Option<String>,
}

impl Snapshot {
    /// What the StatefulSet of this name was to carry, if it was a step's.
    pub(super) fn target(&self, chain: &RolloutChain, name: &str) -> Option<Target> {
        let step = self.steps.iter().find(|step| step.stateful_set(chain.name()) == name)?;
        Some(Target::new(chain.name(), step, self.restart_at.as_deref()))
    }
}

/// A ControllerRevision to create.
#[derive(Clone, Debug)]
pub struct Archive {
    /// Its name.
    pub name: String,
    /// Its content.
    pub snapshot: Snapshot,
    revision: i64,
    chain: String,
    chain_uid: String,
}

impl Archive {
    /// The object.
    pub fn object(&self) -> Value {
        json!({
            "apiVersion": "apps/v1",
            "kind": "ControllerRevision",
            "metadata": {
                "name": self.name,
                "labels": {keys::CHAIN: self.chain},
                "ownerReferences": [owner_reference(&self.chain, &self.chain_uid)],
            },
            "revision": self.revision,
            "data": self.snapshot,
        })
    }
}

/// The name goes into the status before the object exists, so that no crash can leave one that nothing refers to.
pub(super) fn archive_name(chain: &RolloutChain, revision: i64, digest: Digest) -> String {
    format!("{}-r{revision}-{}", chain.name(), Digest::of([chain.uid().as_bytes(), &digest.bytes()]).suffix())
}

/// Archives the present revision before anything is written for it.
pub(super) fn keep(cx: Context, steps: &[StepState], status: &mut RolloutChainStatus) -> Option<Action> {
    let present = status.history.last_mut().filter(|present| !present.archived)?;
    // Templates that the API server has not accepted cannot be gone back to, and may not even fit.
    if !steps.iter().all(|step| step.is_checked() || step.was_given_target()) {
        return None;
    }
    let (chain, revision, name) = (cx.chain, present.revision, present.controller_revision.clone());
    if let Ok(Some(_)) = cx.observed.snapshot(&name) {
        present.archived = true;
        return None;
    }
    let snapshot = Snapshot { steps: chain.spec.steps.clone(), restart_at: chain.spec.restart_at.clone() };
    Some(Action::CreateArchive(Box::new(Archive {
        name,
        snapshot,
        revision,
        chain: chain.name().into(),
        chain_uid: chain.uid().into(),
    })))
}

/// Drops revisions beyond the limit from the status, each once its ControllerRevision is gone.
pub(super) fn trim(cx: Context, status: &mut RolloutChainStatus) -> Option<Action> {
    let completed = status.last_completed().map(|completed| completed.revision);
    let surplus = status.history.len().saturating_sub(1 + cx.chain.spec.revision_history_limit as usize);
    let (mut position, mut forget) = (0, None);
    status.history.retain(|old| {
        position += 1;
        if position > surplus || Some(old.revision) == completed {
            return true;
        }
        let is_gone = matches!(cx.observed.snapshot(&old.controller_revision), Ok(None));
        if !is_gone {
            forget.get_or_insert_with(|| Action::DeleteArchive(old.controller_revision.clone()));
        }
        !is_gone
    });
    forget
}

pub(super) fn conclude(status: &mut RolloutChainStatus, outcome: Outcome) {
    status.reverting = false;
    if let Some(present) = status.history.last_mut() {
        present.outcome = Some(outcome);
    }
}
