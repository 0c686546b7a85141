//! What goes into a plan and what comes out: observations in, actions and reasons out.

mod action;
mod fight;
mod observed;
mod reason;
mod schedule;
mod setback;

pub(crate) use self::{
    action::Asking,
    fight::Fight,
    reason::{Stall, Stranded, Wait, Why, plugin_command},
    schedule::{Schedule, Turn},
    setback::{Request, Setback},
};
pub use self::{
    action::{Action, CannotGrow, CheckResult, Fact, Plan, Question},
    observed::Observed,
};
