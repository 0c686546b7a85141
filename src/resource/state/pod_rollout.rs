//! A step's way through its pods, one by one.

use serde::{Deserialize, Serialize};

use crate::resource::{Gate, Ordinals, Scope, is_default};

/// It goes to one pod template. Which pods are updated is read from the pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodRollout {
    /// The StatefulSet's `updateRevision`.
    pub to: String,
    /// Running pods are being replaced, so its stops apply.
    #[serde(skip_serializing_if = "is_default")]
    pub replaces_pods: bool,
    /// No pod below the partition is updated, so its counters tell which pods are.
    #[serde(skip_serializing_if = "is_default")]
    pub is_contiguous: bool,
    /// The pods that ran `to` at the last look, if pods have gates to pass. Any other that does is new, and owes them.
    #[serde(skip_serializing_if = "is_default")]
    pub updated: Option<Ordinals>,
    /// The stops that it has reached, and the pods that are at their gates.
    #[serde(rename = "passages", skip_serializing_if = "is_default")]
    pub at_gates: Vec<GateProgress>,
}

/// The way of one stop or pod through its gates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateProgress {
    pub scope: Scope,
    pub stage: Stage,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Cause,
    /// The UID of the pod that `before` runs for, or that is evicted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prepared: Option<String>,
    /// The pod owes its `after` hook for an earlier turn, whatever becomes of this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_carried_over: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub passed: Vec<Gate>,
    /// The revision and count of retries that named its Job, if another revision has begun since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub earlier_run: Option<(i64, i32)>,
}

/// Why a pod goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// It is the next to get its step's template.
    #[default]
    Update,
    /// It is down, and blocks a fix.
    Stuck,
    /// It is broken, and below our partition would come back the same.
    Trapped,
    /// It is below a partition, on a template that the chain has gone back from.
    Abandoned,
    /// Someone has asked to evict it.
    Eviction,
    /// Its step's template has fewer pods.
    ScaleDown,
}

/// How far a stop or pod is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// Its turn has come.
    Reached,
    /// The pod's `before` or `decommission` hook has begun, and has to finish even if it makes the pod unready.
    Preparing,
    /// The pod's turn had come for an earlier template or eviction, which has left a hook to run.
    CarriedOver,
    /// The pod may not go now after all. Its `after` hook runs, and it has another turn later.
    PutOff,
    /// The stop is behind the step.
    Passed,
}

impl PodRollout {
    /// Other steps may go first in a new revision, and a pod must not stay drained meanwhile.
    pub(super) fn put_off_prepared_pods(&mut self) {
        for progress in self.at_gates.iter_mut().filter(|progress| progress.stage == Stage::Preparing) {
            progress.stage = Stage::PutOff;
        }
    }

    /// Checks hold throughout a soak, so the two start again together.
    pub(super) fn restart_soaks(&mut self) {
        for progress in &mut self.at_gates {
            progress.passed.retain(|gate| !matches!(gate, Gate::Soak | Gate::Checks));
        }
    }
}

impl GateProgress {
    pub(super) fn new(scope: Scope, cause: Cause, stage: Stage) -> Self {
        let is_carried_over = stage == Stage::CarriedOver;
        Self { scope, stage, cause, prepared: None, is_carried_over, passed: Vec::new(), earlier_run: None }
    }

    /// Whether the pod's `before` or `decommission` hook has begun, and has yet to pass.
    pub(crate) fn is_preparing(&self) -> bool {
        self.stage == Stage::Preparing && self.passed.is_empty()
    }
}
