//! A step's way through its pods, one by one, for `pods`, `canary` and `windows`.
//!
//! Which pods are updated is read from the pods or their counters, so it survives a lost status.

mod advance;
pub(super) mod new_pods;
mod next_pod;
mod observe;
mod replaced;
pub(crate) mod route;
mod scale_down;
pub(crate) mod stop;
pub(crate) mod unfinished;

pub(crate) use self::advance::advance;
pub(super) use self::observe::observe;
