//! A step's way through its pods, one by one, for `pods` and `canary`.
//!
//! Which pods are updated is read from the pods, so it survives anything. The stored state has only what the gates need.

mod advance;
pub(super) mod new_pods;
mod observe;
pub(crate) mod route;

pub(crate) use self::advance::advance;
pub(super) use self::observe::observe;
