//! What goes into a plan and what comes out: observations in, actions and reasons out.

mod action;
mod fight;
mod observed;
mod reason;
mod schedule;

pub(crate) use self::{
    action::Asking,
    fight::Fight,
    reason::{Stall, Wait, Why},
    schedule::{Schedule, Turn},
};
pub use self::{
    action::{Action, CheckResult, Fact, Plan, Question},
    observed::Observed,
};
