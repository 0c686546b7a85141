//! One step. `facts` has what is known of it, `observe` finds that out, and the rest decide by it.
//!
//! | Module | Knows |
//! |---|---|
//! | `source` | Who writes its template: how the target is found, staged and held |
//! | `gate` | Whether an approval, hook, soak or check is open, at any scope |
//! | `update` | Its turn: entry gates, the write, exit gates |
//! | `pod_rollout` | Its way through its pods and stops, one by one |
//! | `disruption` | One pod going down, whatever the cause |
//! | `budget` | Whether a step or a disruption may begin, given the other steps |

mod claim_sizes;
mod claims;
pub(crate) mod clocks;
mod context;
mod deadline;
mod diagnose;
mod facts;
pub(crate) mod gate;
mod letting_go;
mod new_pods;
mod observe;
mod pacing;
mod partition;
mod position;
mod record;
mod route;
pub(crate) mod source;
mod stops;
pub(crate) mod update;

pub use self::route::route;
pub(crate) use self::{
    context::{Context, Direction},
    facts::{Obstacle, Step},
    gate::owed::OwedGates,
    letting_go::MayGo,
    observe::observe,
    position::{Order, Position, Role},
    record::Record,
};
