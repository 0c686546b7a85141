//! A step's way through its gates, in one revision.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::stopwatch::Stopwatch;
use crate::resource::{Gate, Scope, StallReason, is_default};

#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GateState {
    /// The chain was told to go past this step.
    pub skipped: bool,
    /// It was told so once a rollback had begun.
    pub skipped_back: bool,
    /// The `skip` annotation when the rollback began, if the step had been skipped by then.
    pub spent_skip: Option<String>,
    /// Under `gatesOn: PodChange`, whether its write replaces running pods.
    pub replaces_pods: Option<bool>,
    /// The step's own gates that are behind it.
    pub passed: Vec<Gate>,
    /// The numbers of the stops that are approved.
    pub approved_stops: Vec<usize>,
    /// The count of retries that names its hooks' Jobs, if the later retries were for another member of its group.
    pub retries: Option<i32>,
    /// Whose gate the fields below are about.
    pub scope: Scope,
    /// The gate that failed. It stays failed until a retry.
    pub failure: Option<Failure>,
    /// Time spent at a gate that has a deadline.
    pub waited: Stopwatch,
    /// The run of a hook that this time was spent on.
    pub job: Option<String>,
    pub soak: Option<Soak>,
}

/// A failed hook or check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub gate: Gate,
    pub reason: StallReason,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Soak {
    /// How many pods it began with. Those added later may come and go.
    pub replicas: i32,
    /// When the last of them turned ready, by the kubelets' clocks. A later time means that one was unready.
    #[serde(skip_serializing_if = "is_default")]
    pub ready_since: Option<Timestamp>,
    pub clock: Stopwatch,
}

impl GateState {
    /// A step stands at one gate at a time, and its clocks and failure belong to that gate's scope.
    pub(crate) fn enter(&mut self, scope: Scope) {
        if self.scope != scope {
            self.scope = scope;
            self.failure = None;
            self.soak = None;
            self.wait_for(None);
        }
    }

    /// Starts the wait at a gate anew. Each Job gets a whole deadline, however long the one before it took.
    pub(crate) fn wait_for(&mut self, job: Option<String>) {
        self.job = job;
        self.waited = Stopwatch::default();
    }

    pub(super) fn retry(&mut self, was_rolled_back: bool) {
        let Self { skipped, mut passed, approved_stops, .. } = std::mem::take(self);
        // Checks hold throughout a soak, so the two start again together. After a rollback only an approval stands.
        passed.retain(|gate| *gate == Gate::Approval || !was_rolled_back && *gate != Gate::Soak);
        *self = Self { skipped, passed, approved_stops, ..Self::default() };
    }

    /// The retry is for another step, so a hook that has begun keeps its Job and does not run twice.
    pub(crate) fn sit_out_retry(&mut self, earlier_retries: i32) {
        if self.job.is_some() {
            self.retries.get_or_insert(earlier_retries);
        }
    }

    /// A soak starts again when the last of its pods goes, and when the first comes.
    pub(crate) fn note_size(&mut self, replicas: i32) {
        self.soak.take_if(|soak| (soak.replicas == 0) != (replicas == 0));
        if let Some(soak) = &mut self.soak {
            soak.replicas = soak.replicas.min(replicas);
        }
    }
}
