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
//! The folders are layers, and each uses only those before it: `objects`, `render`, `admission`, `protocol`, `step`, `chain`,
//! `status`.

mod admission;
mod chain;
mod objects;
mod plan;
mod preview;
mod protocol;
mod reconcile;
mod render;
mod status;
mod step;

pub(crate) use self::render::{condition, former_owners};
pub use self::{
    admission::{
        Admitted, Endpoint, EvictionAnswer, EvictionRequest, Guards, NoWebhook, Registered, Registration, Review, sign,
    },
    chain::settled_status,
    objects::{
        Edits, FieldRemoval, Identity, Job, Ownership, Pod, ReplicaSet, UpdateStrategy, VolumeClaim, Windows, Workload,
        bytes, claim_sizes, foreign, orphaned_template, pod_templates, release_patch, without_manager,
    },
    preview::Preview,
    protocol::{Action, CallFailure, CannotGrow, CheckResult, Fact, Installation, Plan, Question},
    reconcile::{Cached, Reconcile, Replies},
    render::{
        Attempt, Hook, LiveState, Manifest, Mistake, PartitionPatch, PodRequest, Purpose, Refusal, Snapshot, Target,
        after_handover, check_name, check_size, pod_probe, replaced_pods,
    },
    status::{Event, events_of, warnings},
    step::route,
};
#[cfg(feature = "internals")]
pub use self::{
    admission::{Held, StatusWrite, Write},
    objects::{
        Annotations, ChainMetadata, Controller, Counters, Handover, Hold, JobState, OwnedFields, Trouble, Version,
        readiness,
    },
    plan::plan,
    preview::StepPreview,
    protocol::Observed,
    render::{ControllerRevision, OnHold},
};
