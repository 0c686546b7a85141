//! Telling of it all: the status, Events, and when they are written.

mod event;
pub(crate) mod report;
pub(crate) mod timing;
pub(crate) mod waiters;

pub use self::{
    event::{Event, warnings},
    timing::REPORT_DELAY,
};
