//! Why a chain is not Ready. Status, Events and the plugin all print these.

use jiff::Timestamp;
use thiserror::Error;

use crate::{
    planner::{
        objects::{Edits, readiness::Unready},
        render::{Mistake, Refusal, lint::TooLarge},
    },
    resource::{Duration, Failure, Gate, RolloutChain, StallReason, keys},
};

#[derive(Debug, Error)]
pub(crate) enum Why {
    #[error(transparent)]
    Wait(#[from] Wait),
    #[error(transparent)]
    Stall(#[from] Stall),
}

impl Why {
    /// Whether its message has words from an admission webhook or Prometheus, which every pass asks anew.
    pub fn quotes_a_reply(&self) -> bool {
        matches!(
            self,
            Self::Wait(Wait::Prometheus { .. })
                | Self::Stall(Stall::Refused(_) | Stall::HookRefused(..) | Stall::Deadline(Wait::Prometheus { .. }))
        )
    }
}

/// What passes with time, or was asked for.
#[derive(Clone, Debug, Error)]
pub(crate) enum Wait {
    #[error("writing its template")]
    Writing,
    #[error(transparent)]
    Pods(Unready),
    #[error("{unready}; holdWhileDegraded keeps {held} waiting until it is ready, fixed or skipped")]
    Degraded { unready: Unready, held: String },
    #[error("waiting for approval: {0}")]
    Approval(String),
    #[error("the {gate} hook's Job {job} has not finished")]
    Hook { gate: Gate, job: String },
    #[error("waiting for Job {0}, an earlier hook, to finish")]
    EarlierHook(String),
    #[error("soaking for {length}, until {until:.0}")]
    Soak { length: Duration, until: Timestamp },
    #[error("check {check} has no answer from Prometheus ({why})")]
    Prometheus { check: String, why: String },
    #[error("{edits} was put back {rounds} times in a row, so the next time is at {until:.0}; {}", edits.advice())]
    Contested { edits: Edits, rounds: u32, until: Timestamp },
    #[error("{0}")]
    RollbackBegins(String),
    #[error("removing StatefulSet {0}, whose step was dropped")]
    Dropped(String),
    #[error("updating the labels, annotations or owner of StatefulSet {0}")]
    Marking(String),
    #[error("the chain is suspended; set spec.suspend to false to go on")]
    Suspended,
}

impl Wait {
    pub fn approval(chain: &RolloutChain, step: &str, revision: i64) -> Self {
        let (namespace, name, key) = (chain.namespace(), chain.name(), keys::APPROVE);
        Self::Approval(format!(
            "kubectl -n {namespace} annotate --overwrite rolloutchain {name} {key}={step}@{revision}"
        ))
    }

    /// Whether a gate may keep a step waiting like this only until its deadline.
    pub fn has_deadline(&self) -> bool {
        matches!(self, Self::Hook { .. } | Self::Prometheus { .. } | Self::EarlierHook(_))
    }

    /// The hook's own Job, if that is what is waited for.
    pub fn job(&self) -> Option<&String> {
        if let Self::Hook { job, .. } = self { Some(job) } else { None }
    }

    /// The reason in the Ready and Reconciling conditions.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Writing | Self::Pods(_) | Self::RollbackBegins(_) => "WaitingForPods",
            Self::Degraded { .. } => "HeldWhileDegraded",
            Self::Approval(_) => "WaitingForApproval",
            Self::Hook { .. } | Self::EarlierHook(_) => "WaitingForHook",
            Self::Soak { .. } => "Soaking",
            Self::Prometheus { .. } => "WaitingForPrometheus",
            Self::Contested { .. } => "FieldContested",
            Self::Dropped(_) => "RemovingDroppedStep",
            Self::Marking(_) => "UpdatingMetadata",
            Self::Suspended => "Suspended",
        }
    }
}

/// What needs someone's attention.
#[derive(Clone, Debug, Error)]
pub(crate) enum Stall {
    #[error(transparent)]
    Mistake(#[from] Mistake),
    #[error(transparent)]
    TooLarge(TooLarge),
    #[error(transparent)]
    Refused(Refusal),
    #[error("the {0} hook is refused: {1}")]
    HookRefused(Gate, Refusal),
    #[error(
        "StatefulSet {0} exists and is not this chain's; set spec.adopt to take it over, or another template.metadata.name"
    )]
    NotAdopted(String),
    #[error("StatefulSet {name} belongs to {owner}; have that release it, or set another template.metadata.name")]
    Taken { name: String, owner: String },
    #[error(transparent)]
    Deadline(Wait),
    #[error("{}. To go on, apply a new revision or set the annotation {} to a new value", .0.message, keys::RETRY)]
    Failed(Failure),
    #[error("rolled back to revision {to} because {cause}")]
    RolledBack { cause: String, to: i64 },
    #[error("went back to revision {to}, on which {step} is not ready: {unready}. The rollback began because {cause}")]
    NotRecovered { cause: String, to: i64, step: String, unready: Box<Unready> },
    #[error(
        "cannot roll back to revision {to}, whose ControllerRevision was deleted; apply a new revision. It failed because {cause}"
    )]
    HistoryLost { cause: String, to: i64 },
}

impl Stall {
    pub fn reason(&self) -> StallReason {
        match self {
            Self::Refused(Refusal::Immutable { .. }) => StallReason::ImmutableField,
            Self::Mistake(_) | Self::TooLarge(_) | Self::Refused(_) | Self::HookRefused(..) => {
                StallReason::InvalidTemplate
            }
            Self::NotAdopted(_) | Self::Taken { .. } => StallReason::NotOwned,
            Self::Deadline(_) => StallReason::ProgressDeadlineExceeded,
            Self::Failed(failure) => failure.reason,
            Self::RolledBack { .. } | Self::NotRecovered { .. } | Self::HistoryLost { .. } => StallReason::RolledBack,
        }
    }
}
