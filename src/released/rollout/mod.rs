//! The planner, with the actions and questions of 0.1.0.

mod event;
mod objects;
mod pass;
mod protocol;
pub mod readiness;

pub use self::{
    event::Event,
    objects::{Archive, Hook, Job, Pod, Snapshot},
    pass::{Cached, Pass, Plan, Preview, Receipts, StepPreview, plan, settled_status},
    protocol::{Action, Fact, Question},
};
pub use crate::{
    planner::{
        CheckResult, Child, Claim, Controller, Counters, Handover, Identity, JobState, Manifest, Marks, Mistake,
        Observed, OwnedFields, REPORT_DELAY, Refusal, Stamp, Strategy, Target, Trouble, Version, check_name,
        release_patch,
    },
    resource::plain,
};

/// The labels and annotations by which Helm, Argo CD and Flux claim an object, or spare it.
pub mod foreign {
    pub use crate::planner::foreign::{Guard, is_claim};
}
