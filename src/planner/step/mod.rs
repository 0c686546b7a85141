//! One step: what we remember of it, where it stands, its gates and clocks, and how its StatefulSet is written.

mod clocks;
mod context;
mod diagnose;
mod gates;
mod memory;
mod owned;
mod partition;
mod state;
mod survey;

pub(crate) use self::{
    context::{Context, Direction},
    memory::Memory,
    owned::Order,
    state::{Position, Role, StepState},
};
