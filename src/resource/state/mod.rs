//! What the operator remembers about a step. It lives in the status, so a restart loses none of it.
//!
//! The names in the stored form are a format, and keep the words of the release that brought them.

mod cache;
mod decisions;
mod gates;
mod pod_rollout;
mod progress;
mod step;
mod stopwatch;

pub use self::{
    cache::{Checked, GoodRevisions, Outage, StepCache, Trust},
    decisions::{Baseline, BeforeHook, Partition, StepDecisions},
    gates::{Failure, Soak},
    pod_rollout::{Cause, GateProgress, PodRollout, Stage},
    progress::Progress,
    step::StepState,
    stopwatch::Stopwatch,
};
