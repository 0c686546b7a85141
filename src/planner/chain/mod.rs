//! The chain as a whole: its revisions, whose turn it is, the way back, and letting StatefulSets go.

pub(crate) mod creation;
mod flight;
pub(crate) mod history;
pub(crate) mod housekeeping;
mod leaving;
mod observe;
mod order;
mod overrides;
pub(crate) mod preflight;
mod recreate;
pub(crate) mod regrow;
mod revision;
mod rollback;
mod schedule;
pub(crate) mod settle;
pub(crate) mod teardown;
mod unwind;

pub use self::overrides::settled_status;
pub(crate) use self::{observe::observe, schedule::schedule};
