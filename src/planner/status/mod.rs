//! Telling of it all: the status, Events, and when they are written.

mod event;
mod outcome;
pub(crate) mod report;
pub(crate) mod timing;
mod transition;
pub(crate) mod waiters;

pub use self::{
    event::Event,
    outcome::{events_of, warnings},
};
