//! The public paths of 0.1.0, for programs that were written against them. Nothing else in the crate imports this folder.
//!
//! A type that has not changed is re-exported. One that has grown has a frozen copy here, with conversions. So before
//! you add a variant or a public field to a type that is re-exported, give it a copy.

#![expect(missing_docs, reason = "a frozen copy's fields are documented on its living twin")]

pub mod api;
#[deprecated(note = "these calls are internal to the operator, and gain nothing new")]
pub mod cluster;
#[deprecated(note = "run the program rolloutchain-operator, which has more flags than `Options`")]
pub mod operator;
#[deprecated(note = "the planner is internal to the operator, and this view of it gains nothing new")]
pub mod rollout;
mod twin;
