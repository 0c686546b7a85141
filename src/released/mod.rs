//! The public paths of 0.1.0, for programs that were written against them. Nothing else in the crate imports this folder.
//!
//! A type that has not changed is re-exported. One that has grown has a frozen copy here, with conversions. So before
//! you add a variant or a public field to a type that is re-exported, give it a copy.

mod event;
mod pass;
mod protocol;

/// The `RolloutChain` resource, with the fields of 0.1.0.
pub mod api {
    pub use crate::resource::{
        Approval, Check, Checked, Condition, ConditionStatus, ConditionType, DeletionPolicy, Digest, Duration, Failure,
        Gate, GateLedger, Json, Ledger, OnFailure, Outage, Outcome, Phase, Revision, Rollback, RolloutChain,
        RolloutChainSpec, RolloutChainStatus, Soak, StallReason, Step, StepPhase, StepStatus, Stopwatch, StuckPods,
        Template, TemplateMetadata, crd, keys,
    };
}

/// The planner, with the actions and questions of 0.1.0.
#[deprecated(note = "the planner is internal to the operator, and this view of it gains nothing new")]
pub mod rollout {
    pub use super::{
        event::Event,
        pass::{Cached, Pass, Plan, plan},
        protocol::{Action, Fact, Job, Question},
    };
    pub use crate::planner::{
        Archive, CheckResult, Child, Claim, Controller, Counters, Handover, Hook, Identity, JobState, Manifest, Marks,
        Mistake, Observed, OwnedFields, Pod, Preview, REPORT_DELAY, Receipts, Refusal, Snapshot, Stamp, StepPreview,
        Strategy, Target, Trouble, Version, check_name, release_patch, settled_status,
    };
    pub use crate::resource::plain;

    /// The labels and annotations by which Helm, Argo CD and Flux claim an object, or spare it.
    pub mod foreign {
        pub use crate::planner::foreign::{Guard, is_claim};
    }

    /// When a StatefulSet is ready, and if not, why.
    pub mod readiness {
        pub use crate::planner::readiness::{Problem, Unready, by_counters, by_pods, needs_pods};
    }
}

#[deprecated(note = "these calls are internal to the operator, and gain nothing new")]
pub mod cluster;
#[deprecated(note = "run the program rolloutchain-operator, which has more flags than `Options`")]
pub mod operator;
