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

mod action;
mod catch_up;
mod child;
mod context;
mod event;
mod fields;
mod fight;
pub mod foreign;
mod gates;
mod history;
mod hook;
mod identity;
mod ledger;
mod lint;
mod manifest;
mod observed;
mod order;
mod pass;
mod plan;
mod pod;
mod pod_probe;
mod preflight;
mod preview;
mod query;
pub mod readiness;
mod reason;
mod record;
mod refusal;
mod report;
mod rollback;
mod stamp;
mod step;
mod stuck;
mod target;
mod teardown;
mod upkeep;
mod wire;

pub use action::{Action, CheckResult, Fact, Question};
pub use catch_up::settled_status;
pub use child::{Child, Claim, Controller, Counters, Strategy};
pub use event::{Event, warnings};
pub use fields::{Edits, Eviction, Handover, OwnedFields, keep_pull_policies, release_patch};
pub use history::{Archive, Snapshot};
pub use hook::{Hook, Job, JobState};
pub use identity::{Identity, Version};
pub use lint::{Mistake, check_name, check_size};
pub use manifest::{Ground, Manifest};
pub use observed::Observed;
pub use pass::{Cached, Pass, Receipts};
pub use plan::{Plan, plan};
pub use pod::{Pod, Trouble};
pub use pod_probe::pod_probe;
pub use preview::{Preview, StepPreview};
pub use reason::plain;
pub use record::REPORT_DELAY;
pub use refusal::Refusal;
pub use stamp::{Marks, Stamp};
pub use target::Target;
