//! Workloads, pods and Jobs as we see them; who owns their fields; and when they are ready.

mod containers;
mod disturbed;
mod fields;
pub mod foreign;
mod hold;
mod identity;
mod job;
mod metadata;
mod pod;
mod pod_templates;
mod pods;
pub mod readiness;
pub(crate) mod replica_set;
pub(crate) mod strategy;
pub(crate) mod stuck;
pub(crate) mod volume_claim;
mod windows;
mod wire;
mod workload;
mod workload_wire;

pub use self::{
    containers::Containers,
    fields::{Edits, FieldRemoval, Handover, release_patch, without_manager},
    hold::Hold,
    identity::{Identity, Version},
    job::{Job, JobState},
    metadata::{Annotations, ChainMetadata},
    pod::{Pod, Trouble},
    pod_templates::{PodTemplates, orphaned_template, pod_templates},
    replica_set::ReplicaSet,
    volume_claim::{VolumeClaim, bytes, claim_sizes},
    windows::{BadWindow, Windows},
    workload::{Counters, Ownership, UpdateStrategy, Workload},
};
pub(crate) use self::{
    disturbed::step_in_the_way,
    fields::{fields_of_others, is_part_of, keep_pull_policies},
    hold::HOLD,
    metadata::{goes_with, owner_reference},
    pods::Pods,
};
#[cfg(any(test, feature = "internals"))]
pub use self::{fields::OwnedFields, workload::Controller};
