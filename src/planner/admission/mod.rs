//! What the admission webhook makes of others' writes to a chain's StatefulSets.
//!
//! | Module | Knows |
//! |---|---|
//! | `registration`, `conditions` | Which writes the API server sends us, and which it refuses when we do not answer |
//! | `write` | Whether a write is held, and under which partition |
//! | `status` | What the StatefulSet controller's status has to keep |
//! | `mutation` | The object that comes of those decisions |
//! | `guards` | Whose evictions and scale-downs we are asked about |
//! | `eviction` | Whether a pod may be evicted now |
//! | `signing` | Who approves, skips or opens a window |
//!
//! A decision goes by the request and by what is stored in the cluster. So every replica gives the same answer.

mod conditions;
mod eviction;
mod guards;
mod mutation;
mod registration;
mod signing;
mod status;
mod write;

pub use self::{
    eviction::{EvictionAnswer, EvictionRequest},
    guards::Guards,
    mutation::{Admitted, Review},
    registration::{Endpoint, NoWebhook, Registered, Registration},
    signing::sign,
};
#[cfg(feature = "internals")]
pub use self::{
    status::StatusWrite,
    write::{Held, Write},
};
