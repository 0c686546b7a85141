//! The `RolloutChain` resource: its types, defaults and schema.
//!
//! Doc comments on fields become the descriptions that `kubectl explain` prints.

mod crd;
mod digest;
mod duration;
mod json;
pub mod keys;
mod ledger;
pub(crate) mod spec;
pub(crate) mod status;
mod text;

pub use crd::crd;
pub use digest::Digest;
pub use duration::Duration;
pub use json::Json;
pub use ledger::{Baseline, Checked, Failure, GateLedger, Ledger, Outage, Partition, Soak, Stopwatch, Unfinished};
pub use spec::{
    Approval, Check, DeletionPolicy, GatesOn, MOST_STEPS, OnFailure, RolloutChain, RolloutChainSpec, Step, StuckPods,
    Template, TemplateMetadata,
};
pub use status::{
    Condition, ConditionStatus, ConditionType, Gate, Outcome, Phase, Revision, Rollback, RolloutChainStatus,
    StallReason, StepPhase, StepStatus,
};
pub use text::{abridged, is_invisible, plain};
