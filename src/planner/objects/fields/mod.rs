//! Field ownership: reading `managedFields`, and editing it where server-side apply alone would do harm.
//!
//! A template cannot be compared with the live object, whose defaults and quantities differ. But whoever changes
//! a field takes it from us, so a change in the set of fields that we own is exactly a hand edit.

mod edits;
mod handover;
mod managed;
mod path;
mod removal;
mod set;

pub use self::{
    edits::Edits,
    handover::{Handover, keep_pull_policies},
    managed::{OwnedFields, release_patch, without_manager},
    removal::FieldRemoval,
};
pub(crate) use self::{
    managed::{ManagedFields, fields_of_others, owner_has_rolling_update},
    path::is_part_of,
};
