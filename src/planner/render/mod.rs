//! What we write: manifests, hooks and ControllerRevisions; and what is wrong with them.

mod call;
pub(crate) mod condition;
mod controller_revision;
mod effect;
mod hook;
pub(crate) mod lint;
mod manifest;
mod overlay;
mod partition_patch;
mod pod_probe;
pub(crate) mod query;
mod refusal;
mod regrowth;
mod target;

pub use self::{
    call::{Attempt, CallFlaw, PodRequest},
    controller_revision::{ControllerRevision, Snapshot},
    effect::{after_handover, replaced_pods},
    hook::Hook,
    lint::{Mistake, check_name, check_size},
    manifest::{LiveState, Manifest, OnHold},
    partition_patch::{PartitionPatch, Purpose},
    pod_probe::pod_probe,
    refusal::Refusal,
    target::Target,
};
pub(crate) use self::{
    overlay::overlay,
    partition_patch::{Setting, hold_patch},
    regrowth::former_owners,
};
