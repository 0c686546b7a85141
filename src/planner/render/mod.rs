//! What we write: manifests, hooks and ControllerRevisions; and what is wrong with them.

mod controller_revision;
mod effect;
mod hook;
pub(crate) mod lint;
mod manifest;
mod partition_patch;
mod pod_probe;
pub(crate) mod query;
mod refusal;
mod regrowth;
mod target;

pub(crate) use self::regrowth::former_owners;
pub use self::{
    controller_revision::{ControllerRevision, Snapshot},
    effect::{after_handover, replaced_pods},
    hook::Hook,
    lint::{Mistake, check_name, check_size},
    manifest::{LiveState, Manifest},
    partition_patch::{PartitionPatch, Purpose},
    pod_probe::pod_probe,
    refusal::Refusal,
    target::Target,
};
