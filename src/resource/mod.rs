//! The `RolloutChain` resource: its types, defaults and schema.
//!
//! Doc comments on fields become the descriptions that `kubectl explain` prints.

mod call;
#[cfg(feature = "internals")]
mod crd;
mod digest;
mod duration;
mod eviction;
mod gates;
mod json;
pub mod keys;
mod ordinals;
mod pod_by_pod;
mod policies;
mod reference;
pub(crate) mod schema;
mod scope;
mod signature;
pub(crate) mod spec;
mod state;
pub(crate) mod status;
mod step;
mod text;
mod volumes;
mod window;
mod workload_name;

pub use call::{Call, Exec, Http};
#[cfg(feature = "internals")]
pub use crd::crd;
pub use digest::Digest;
pub use duration::Duration;
pub(crate) use duration::elapsed;
pub use eviction::{Eviction, EvictionPhase};
pub(crate) use gates::Gates;
pub use gates::{Approval, Check, Gate};
pub use json::Json;
pub use ordinals::Ordinals;
pub use pod_by_pod::{PodCount, PodsSpec, Stop};
pub use policies::{Creation, DeletionPolicy, GatesOn, OnFailure, ScaleUp, StuckPods};
pub use reference::{ReferenceState, Settle, WorkloadRef};
pub use scope::Scope;
pub use signature::{Override, Signature, Signatures, SignedOverride};
pub use spec::{MOST_STEPS, RolloutChain, RolloutChainSpec};
pub use state::{
    Baseline, BeforeHook, Cause, Checked, Failure, GateProgress, GoodRevisions, Outage, Partition, PodRollout,
    Progress, Soak, Stage, StepCache, StepDecisions, StepState, Stopwatch, Trust,
};
pub(crate) use status::is_default;
pub use status::{
    ChainDecisions, Condition, ConditionStatus, ConditionType, MOST_UPCOMING, Outcome, Phase, Revision, Rollback,
    RolloutChainStatus, StallReason, StepPhase, StepStatus,
};
pub use step::{StepSpec, Template, TemplateMetadata};
pub use text::{abridged, is_invisible, plain};
pub use volumes::{Regrowth, Sizes, Volumes};
pub use window::Window;
pub use workload_name::{WorkloadKind, WorkloadName};
