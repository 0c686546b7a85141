//! StatefulSets, pods and Jobs as we see them; who owns their fields; and when they are ready.

mod child;
mod fields;
pub mod foreign;
mod identity;
mod job;
mod pod;
pub mod readiness;
mod stamp;
pub(crate) mod stuck;
mod wire;

pub use self::{
    child::{Child, Claim, Controller, Counters, Strategy},
    fields::{Edits, Eviction, Handover, OwnedFields, keep_pull_policies, release_patch},
    identity::{Identity, Version},
    job::{Job, JobState},
    pod::{Pod, Trouble},
    stamp::{Marks, Stamp},
};
pub(crate) use self::{
    fields::is_part_of,
    stamp::{goes_with, owner_reference},
};
