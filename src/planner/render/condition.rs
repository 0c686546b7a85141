//! The condition `Reconciling` on a referenced StatefulSet, which Helm and Flux wait for.

use serde_json::{Value, json};

use crate::{planner::objects::Identity, resource::keys};

pub(crate) fn reconciling(message: &str) -> Value {
    json!({"type": keys::RECONCILING, "status": "True", "reason": keys::WAITING_FOR_CHAIN, "message": message})
}

/// What it says until the chain has something to tell.
pub(crate) fn first_message(chain: &str) -> String {
    format!("RolloutChain {chain} has not finished rolling this out")
}

/// The strategic merge patch that sets or removes it, refused if the StatefulSet has changed.
pub(crate) fn patch(workload: &Identity, message: Option<&str>) -> Value {
    let condition = message.map_or_else(|| json!({"type": keys::RECONCILING, "$patch": "delete"}), reconciling);
    json!({"metadata": {"resourceVersion": workload.version.0}, "status": {"conditions": [condition]}})
}
