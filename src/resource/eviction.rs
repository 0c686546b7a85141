//! Under `guardEvictions`: a pod that someone has asked to evict, and its way through the budget and the hooks.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::Gate;

/// One pod that is to be evicted. The webhook enters it, and the leader takes it through its phases.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Eviction {
    /// The pod's name.
    pub pod: String,
    /// The pod's step.
    pub step: Option<String>,
    /// Waiting, Preparing, Allowed, Expiring or Restoring.
    #[serde(default)]
    pub phase: EvictionPhase,
    /// What it waits for.
    pub message: Option<String>,
    /// The step that is in its way.
    pub waits_for: Option<String>,
    /// When it was first asked for.
    pub since: Option<Timestamp>,
    /// When it was last asked for, within a few seconds.
    pub asked_at: Option<Timestamp>,
    /// When it last got further.
    pub progressed_at: Option<Timestamp>,
    /// The hook that it is at.
    pub gate: Option<Gate>,
    /// Its present hook has failed, or has not passed by the deadline.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed: bool,
}

/// How far an eviction is. In all but Waiting, the pod has its turn and counts as down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
pub enum EvictionPhase {
    /// Its turn has not come.
    #[default]
    Waiting,
    /// Its `before` hook runs.
    Preparing,
    /// The webhook lets it through.
    Allowed,
    /// Its turn was not used, or it is down and needs none. A request that was let through may still be on its way.
    Expiring,
    /// The pod, or the one in its place, has yet to be ready and pass `after`.
    Restoring,
}

impl Eviction {
    /// The pod's StatefulSet and ordinal.
    pub(crate) fn place(&self) -> Option<(&str, i32)> {
        let (workload, ordinal) = self.pod.rsplit_once('-')?;
        Some((workload, ordinal.parse().ok()?))
    }

    pub(crate) fn has_turn(&self) -> bool {
        self.phase != EvictionPhase::Waiting
    }

    /// Whether the pod is still there, and whoever asked is being refused.
    pub(crate) fn is_held_up(&self) -> bool {
        let is_asked_again =
            self.asked_at.zip(self.progressed_at).is_some_and(|(asked, progressed)| asked > progressed);
        self.phase != EvictionPhase::Restoring || is_asked_again
    }

    pub(crate) fn enter(&mut self, phase: EvictionPhase) {
        self.phase = phase;
        self.begin_anew();
    }

    /// Gives its hook another run and a whole deadline.
    pub(crate) fn begin_anew(&mut self) {
        (self.progressed_at, self.gate, self.has_failed) = (None, None, false);
    }
}
