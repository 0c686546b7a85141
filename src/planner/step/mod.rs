//! One step. `facts` has what is known of it, `observe` finds that out, and the rest decide by it.
//!
//! | Module | Knows |
//! |---|---|
//! | `source` | Who writes its template: how the target is found, staged and held |
//! | `gate` | Whether an approval, hook, soak, check or growth of volumes is open, at any scope |
//! | `update` | Its turn: entry gates, the write, exit gates |
//! | `pod_rollout` | Its way through its pods and stops, one by one |
//! | `disruption` | One pod going down, for an update, an eviction or a scale-down, and its way through the hooks |
//! | `eviction` | One request to evict a pod, and how long its turn lasts |
//! | `budget` | Whether a step or a disruption may begin, given the other steps |

mod abandoned;
mod budget;
mod claim_sizes;
mod claims;
pub(crate) mod clocks;
mod context;
mod deadline;
mod diagnose;
mod disruption;
pub(crate) mod eviction;
mod facts;
pub(crate) mod gate;
mod observe;
mod pod_gates;
pub(crate) mod pod_rollout;
mod position;
mod record;
pub(crate) mod source;
pub(crate) mod standing;
mod stops;
mod surplus;
pub(crate) mod unavailable;
pub(crate) mod update;

pub use self::pod_rollout::route::route;
pub(crate) use self::{
    budget::Budget,
    context::{Context, Direction},
    disruption::Disruption,
    facts::{Obstacle, Step},
    gate::owed::OwedGates,
    observe::observe,
    pod_rollout::route::Whereabouts,
    position::{Order, Position, Role},
    record::Record,
};
