//! What every kind of gate answers.

use crate::{
    planner::protocol::{Action, Wait},
    resource::StallReason,
};

#[expect(clippy::large_enum_variant, reason = "it is never stored")]
pub(super) enum Verdict {
    Open,
    /// With the action that will help open it, if there is one.
    Closed(Wait, Option<Action>),
    Failed(StallReason, String),
}
