//! The chain as a whole: its revisions, whose turn it is, the way back, and deleting or releasing StatefulSets.

pub(crate) mod creation;
pub(crate) mod drain;
mod failing;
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
mod signatures;
pub(crate) mod teardown;
mod unwind;

pub use self::overrides::settled_status;
pub(crate) use self::{observe::observe, schedule::schedule};
