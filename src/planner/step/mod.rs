//! One step: what we remember of it, where it stands, its gates and clocks, and how its StatefulSet is written.

mod claim_sizes;
pub(crate) mod clocks;
mod context;
mod deadline;
mod diagnose;
mod driver;
mod gates;
mod letting_go;
mod new_pods;
mod observe;
mod owned;
mod pacing;
mod partition;
mod record;
mod referenced;
mod route;
mod state;
mod stops;
mod volumes;

pub use self::route::route;
pub(crate) use self::{
    context::{Context, Direction},
    driver::Order,
    letting_go::MayGo,
    record::Record,
    state::{Position, Role, Step},
};
