//! What is worth telling: each becomes a Kubernetes Event and a log line, and some are counted in metrics.

use std::{fmt, time::Duration};

use strum::IntoStaticStr;
use thiserror::Error;

use crate::{
    planner::objects::Edits,
    resource::{Gate, WorkloadName, keys},
};

/// Who did it. Without the webhook nobody knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct By(pub(super) Option<String>);

impl fmt::Display for By {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|user| write!(out, " by {user}"))
    }
}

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
    #[error("no more pods are updated until spec.suspend is false")]
    Suspended,
    #[error("the chain is no longer suspended")]
    Resumed,
    #[error("{step}: wrote revision {revision} to StatefulSet {name}")]
    StepStarted { step: String, name: String, revision: i64 },
    #[error("{step}: {} has its turn in revision {revision}", WorkloadName::of(name))]
    #[strum(serialize = "StepStarted")]
    ReferenceStarted { step: String, name: String, revision: i64 },
    #[error("{step}: the pods of {} now change only in its turn", WorkloadName::of(name))]
    Held { step: String, name: String },
    #[error(
        "{step}: {} was already rolling when the chain found it, so some pods have changed out of turn, and the rest are held. Next time, apply the chain before the upgrade",
        WorkloadName::of(name)
    )]
    TooLate { step: String, name: String },
    #[error(
        "{step}: {} has the annotation {}, so writes to it restart its pods out of turn",
        WorkloadName::of(name),
        keys::BYPASS
    )]
    Bypassed { step: String, name: String },
    #[error("{step}: scaled StatefulSet {name} to {replicas} pods, ahead of its turn")]
    ScaledUp { step: String, name: String, replicas: i32 },
    #[error("growing claim {claim} from {from} to {to}")]
    GrowingClaim { claim: String, from: String, to: String },
    #[error("claim {claim} has not grown to {from}, which is no longer wanted, so it now requests {to}")]
    RequestLowered { claim: String, from: String, to: String },
    #[error(
        "the claims of StatefulSet {name} have grown, so it is created anew around its running pods{}",
        awaiting_restart(pending)
    )]
    VolumesGrown { name: String, pending: Vec<String> },
    #[error("{step}: replacing pod {pod}")]
    ReplacingPod { step: String, pod: String },
    #[error("{step}: scaling down by pod {pod}")]
    RemovingPod { step: String, pod: String },
    #[error("pod {pod} cannot be evicted yet: {why}")]
    EvictionWaiting { pod: String, why: String },
    #[error("pod {0} may be evicted")]
    EvictionAllowed(String),
    #[error(
        "pod {0} was not evicted in its turn: the drain was given up, a PodDisruptionBudget refuses, or another pod is down"
    )]
    EvictionExpired(String),
    #[error("{step}: skipped for the drain{by}; evictions no longer wait for the hooks and the pods that held them up")]
    SkippedForDrain { step: String, by: By },
    #[error("{step}: at the {gate} gate: {message}")]
    GateReached { step: String, gate: Gate, message: String },
    #[error("{step}: approved for revision {revision}{by}")]
    StepApproved { step: String, revision: i64, by: By },
    #[error("the approval of {steps} was removed from the spec{by}, while revision {revision} still needed it")]
    ApprovalRemoved { steps: String, revision: i64, by: By },
    #[error("the window was opened for revision {revision}{by}")]
    WindowOpened { revision: i64, by: By },
    #[error("{step}: done")]
    StepDone { step: String, took: Option<Duration> },
    #[error("{step}: skipped for revision {revision}{by}, ready or not")]
    StepSkipped { step: String, revision: i64, by: By },
    #[error("deleted pod {0}, which was left on a superseded template")]
    StuckPodDeleted(String),
    #[error("deleting Job {0}, a hook that nothing waits for and that has not finished by its deadline")]
    HookStopped(String),
    #[error("released {}, which keeps running", WorkloadName::of(.0))]
    Released(String),
    #[error("{step}: StatefulSet {name} was deleted, and is back with the pod template that it had")]
    Recreated { step: String, name: String },
    #[error("deleting StatefulSet {0}")]
    Deleted(String),
    #[error("{step}: put back {edits}; {}", edits.advice())]
    EditReverted { step: String, edits: Edits },
    #[error(
        "{step}: check {check} compares with `bool`, which returns 0 in place of nothing, so it can never fail; remove `bool`"
    )]
    CheckCannotFail { step: String, check: String },
    #[error(
        "the status could not be read, and is built anew from the StatefulSets; there is no earlier revision to go back to"
    )]
    StatusLost,
    #[error("{0}; trying again")]
    ReconcileFailed(String),
}

impl Event {
    /// The Event's reason. That of a stall is the Stalled condition's.
    pub fn reason(&self) -> &str {
        match self {
            Self::Stalled { reason, .. } => reason,
            _ => <&'static str>::from(self),
        }
    }

    pub fn is_warning(&self) -> bool {
        matches!(
            self,
            Self::Stalled { .. }
                | Self::RollingBack { .. }
                | Self::StepSkipped { .. }
                | Self::SkippedForDrain { .. }
                | Self::ApprovalRemoved { .. }
                | Self::EvictionExpired(_)
                | Self::StuckPodDeleted(_)
                | Self::HookStopped(_)
                | Self::EditReverted { .. }
                | Self::TooLate { .. }
                | Self::Bypassed { .. }
                | Self::CheckCannotFail { .. }
                | Self::StatusLost
                | Self::ReconcileFailed(_)
        )
    }
}

fn awaiting_restart(claims: &[String]) -> String {
    if claims.is_empty() {
        return String::new();
    }
    format!(". These finish growing when their pods next start: {}", claims.join(", "))
}
