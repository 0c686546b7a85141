//! The `RolloutChain` resource, with the fields of 0.1.0. A chain that is read with these types loses any newer field.

mod spec;
mod status;

pub use self::{
    spec::{RolloutChain, RolloutChainSpec, Step},
    status::{Failure, Gate, GateLedger, Ledger, RolloutChainStatus, StallReason, StepStatus},
};
pub use crate::resource::{
    Approval, Check, Checked, Condition, ConditionStatus, ConditionType, DeletionPolicy, Digest, Duration, Json,
    OnFailure, Outage, Outcome, Phase, Revision, Rollback, Soak, StepPhase, Stopwatch, StuckPods, Template,
    TemplateMetadata, crd, keys,
};
