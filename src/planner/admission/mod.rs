//! What the admission webhook makes of others' writes to a chain's StatefulSets.
//!
//! | Module | Knows |
//! |---|---|
//! | `registration` | Which writes the API server sends us, and which it refuses when we do not answer |
//! | `write` | Whether a write is held, and under which partition |
//! | `status` | What the StatefulSet controller's status has to keep |
//! | `mutation` | The object that comes of those decisions |
//!
//! A decision goes by the StatefulSet as the request has it, and by no cache. So every replica gives the same answer.

mod mutation;
mod registration;
mod status;
mod write;

pub use self::{
    mutation::{Admitted, Review},
    registration::{Endpoint, NoWebhook, Registered, Registration},
};
#[cfg(feature = "internals")]
pub use self::{
    status::StatusWrite,
    write::{Held, Write},
};
