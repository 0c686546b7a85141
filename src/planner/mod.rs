//! Every decision, and no I/O: no client, no async, no clock.
//!
//! ```text
//!   caches ──▶ Pass ──▶ plan(chain, observed, now) ──▶ Action ──▶ the operator does it
//!               ▲                                                        │
//!               └──────────────────────── Fact ◀─────────────────────────┘
//! ```
//!
//! [`plan`] gives one action at a time. Reading is an action too: where a decision needs something that is not in
//! [`Observed`], `?` returns the [`Question`], and the plan is made again with the answer. Start reading at `plan.rs`.
//!
//! The folders are layers, and each uses only those before it: `objects`, `render`, `protocol`, `step`, `chain`, `status`.

mod chain;
mod objects;
mod pass;
mod plan;
mod preview;
mod protocol;
mod render;
mod status;
mod step;

pub(crate) use self::render::former_owners;
pub use self::{
    chain::settled_status,
    objects::{
        Child, Claim, Controller, Counters, Edits, Eviction, Handover, Identity, Inspection, Job, JobState, Marks,
        OwnedFields, Pod, Stamp, Strategy, Trouble, Version, VolumeClaim, bytes, foreign, orphaned_template, readiness,
        release_patch, without_manager,
    },
    pass::{Cached, Pass, Receipts},
    plan::plan,
    preview::{Preview, StepPreview},
    protocol::{Action, CannotGrow, CheckResult, Fact, Observed, Plan, Question},
    render::{
        Archive, Ground, Hold, Hook, Manifest, Mistake, Purpose, Refusal, Snapshot, Target, after_handover, check_name,
        check_size, pod_probe, replaced_pods,
    },
    status::{Event, REPORT_DELAY, warnings},
    step::route,
};
