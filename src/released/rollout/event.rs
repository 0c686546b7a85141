//! The Events of 0.1.0.

use std::time::Duration;

use jiff::Timestamp;
use strum::IntoStaticStr;
use thiserror::Error;

use super::protocol::Action;
use crate::{
    planner::Event as Living,
    released::{
        api::{Gate, RolloutChain},
        twin::{Twin, convert},
    },
};

/// Something that happened to a chain.
#[derive(Clone, Debug, PartialEq, Eq, Error, IntoStaticStr)]
pub enum Event {
    #[error("rolling out revision {0}")]
    RolloutStarted(i64),
    #[error("revision {revision} is rolled out")]
    RolloutCompleted { revision: i64, took: Duration },
    #[error("revision {0} gave way to a newer one")]
    RolloutSuperseded(i64),
    #[error("running revision {0} again")]
    Retrying(i64),
    #[error("{step} failed, so the steps go back to revision {to}: {cause}")]
    RollingBack { step: String, to: i64, cause: String },
    #[error("{message}")]
    Stalled { reason: String, message: String },
    #[error("nothing more is written until spec.suspend is false")]
    Suspended,
    #[error("the chain is no longer suspended")]
    Resumed,
    #[error("{step}: wrote revision {revision} to StatefulSet {name}")]
    StepStarted { step: String, name: String, revision: i64 },
    #[error("{step}: at the {gate} gate: {message}")]
    GateReached { step: String, gate: Gate, message: String },
    #[error("{step}: approved for revision {revision}")]
    StepApproved { step: String, revision: i64 },
    #[error("{step}: done")]
    StepDone { step: String, took: Option<Duration> },
    #[error("{step}: skipped for revision {revision}, ready or not")]
    StepSkipped { step: String, revision: i64 },
    #[error("deleted pod {0}, which was stuck on a superseded template")]
    StuckPodDeleted(String),
    #[error("deleting Job {0}, an earlier hook that has not finished by its deadline")]
    HookStopped(String),
    #[error("released StatefulSet {0}, which keeps running")]
    Released(String),
    #[error("deleting StatefulSet {0}")]
    Deleted(String),
    #[error("{0}; trying again")]
    ReconcileFailed(String),
}

impl Event {
    /// What happened, given that this action succeeded on this copy of the chain.
    pub fn of(action: &Action, chain: &RolloutChain, now: Timestamp) -> Vec<Self> {
        Living::of(&action.clone().thaw(), &chain.clone().thaw(), now).into_iter().filter_map(Self::freeze).collect()
    }

    /// The Event's reason. That of a stall is the Stalled condition's.
    pub fn reason(&self) -> &str {
        match self {
            Self::Stalled { reason, .. } => reason,
            _ => <&'static str>::from(self),
        }
    }

    /// Whether its type is Warning.
    pub fn is_warning(&self) -> bool {
        matches!(
            self,
            Self::Stalled { .. }
                | Self::RollingBack { .. }
                | Self::StepSkipped { .. }
                | Self::StuckPodDeleted(_)
                | Self::HookStopped(_)
                | Self::ReconcileFailed(_)
        )
    }

    fn freeze(event: Living) -> Option<Self> {
        Some(convert!(event, Living => Self, [
            RolloutStarted(revision), RolloutCompleted { revision, took }, RolloutSuperseded(revision), Retrying(revision),
            RollingBack { step, to, cause }, Stalled { reason, message }, Suspended {}, Resumed {},
            StepStarted { step, name, revision }, StepApproved { step, revision }, StepDone { step, took },
            StepSkipped { step, revision }, StuckPodDeleted(pod), HookStopped(job), Released(name), Deleted(name)
        ],
            Living::GateReached { step, gate, message } => Self::GateReached { step, gate: Gate::freeze(gate), message },
            _ => return None,
        ))
    }
}
