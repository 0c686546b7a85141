//! What goes into a plan and what comes out: observations in, actions and reasons out.

mod action;
mod attempts;
mod edit_conflict;
mod evicting;
mod failing_request;
mod observed;
mod reason;
mod schedule;

pub(crate) use self::{
    action::Asking,
    attempts::Attempts,
    edit_conflict::EditConflict,
    evicting::{Evicting, NoRoom},
    failing_request::{FailingRequest, Request},
    reason::{Stall, Stranded, Wait, Why, delete_command, plugin_command},
    schedule::{Decision, Schedule},
};
pub use self::{
    action::{Action, CannotGrow, CheckResult, Fact, Plan, Question},
    attempts::CallFailure,
    observed::{Installation, Observed},
};
