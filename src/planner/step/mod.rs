//! One step: what we remember of it, where it stands, its gates and clocks, and how its StatefulSet is written.

mod clocks;
mod context;
mod diagnose;
mod gates;
mod memory;
mod owned;
mod pacing;
mod partition;
mod route;
mod state;
mod survey;

pub use self::route::route;
pub(crate) use self::{
    context::{Context, Direction},
    memory::Memory,
    owned::Order,
    pacing::Leave,
    state::{Position, Role, StepState},
};
