//! A hook's Job, as we see it.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use super::{
    identity::Identity,
    wire::{Metadata, State},
};
use crate::resource::{RolloutChain, elapsed, keys};

/// A hook's Job, cut down to what decisions need.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Wire")]
pub struct Job {
    pub id: Identity,
    /// The UID of its controller.
    pub owner: Option<String>,
    pub revision: i64,
    pub step: String,
    /// The pod that it ran for, if it is a pod's hook.
    pub pod: Option<String>,
    pub is_on_start: bool,
    pub created: Timestamp,
    /// It is going, with its pods.
    pub deleting: bool,
    pub state: JobState,
}

impl Job {
    /// Anyone can copy our label onto a Job, as a backup of one does.
    pub(crate) fn is_of(&self, chain: &RolloutChain) -> bool {
        self.owner.as_deref() == Some(chain.uid())
    }

    /// Whether a pod of it may be running.
    pub(crate) fn is_active(&self) -> bool {
        self.state == JobState::Running || self.deleting && self.state != JobState::Succeeded
    }

    /// How long it may still run, once no step waits for its result: until its own step's deadline.
    pub(crate) fn time_left(&self, chain: &RolloutChain, now: Timestamp) -> Duration {
        let step = chain.spec.steps.iter().find(|step| step.name == self.step);
        // The API server's clock may be ahead of ours.
        chain.deadline(step).saturating_sub(elapsed(self.created, now))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobState {
    Running,
    Succeeded,
    /// It gave up, and why.
    Failed(String),
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
    #[serde(default)]
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    conditions: Vec<State>,
}

impl From<Wire> for Job {
    fn from(Wire { metadata, status }: Wire) -> Self {
        let condition = |kind| status.conditions.iter().find(|condition| condition.is(kind, "True"));
        Self {
            owner: metadata.controller().map(|owner| owner.uid.clone()),
            revision: metadata.annotations.get(keys::REVISION).and_then(|text| text.parse().ok()).unwrap_or_default(),
            step: metadata.labels.get(keys::STEP).cloned().unwrap_or_default(),
            pod: metadata.annotations.get(keys::POD).cloned(),
            is_on_start: metadata.annotations.contains_key(keys::ON_START),
            created: metadata.creation_timestamp,
            deleting: metadata.deletion_timestamp.is_some(),
            state: match (condition("Failed"), condition("Complete")) {
                (Some(failed), _) => JobState::Failed(format!("{}: {}", failed.reason, failed.message)),
                (None, Some(_)) => JobState::Succeeded,
                (None, None) => JobState::Running,
            },
            id: metadata.identity(),
        }
    }
}
