//! A StatefulSet's pod, cut down to what decisions need.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::{
    identity::Identity,
    wire::{Metadata, State},
};

/// A pod, as one listing showed it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Wire")]
pub struct Pod {
    /// Which copy this is.
    pub id: Identity,
    /// The UID of its controller.
    pub owner: Option<String>,
    /// The number that its name ends in.
    pub ordinal: i32,
    /// The StatefulSet's revision that it was made from.
    pub revision: String,
    /// It is ready.
    pub ready: bool,
    /// When `ready` last changed.
    pub since: Option<Timestamp>,
    /// It has a deletion timestamp.
    pub terminating: bool,
    /// What the scheduler or kubelet says is wrong.
    pub trouble: Option<Trouble>,
}

/// Why a pod does not run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    /// Such as `ImagePullBackOff` or `Unschedulable`.
    pub reason: String,
    /// The details.
    pub message: String,
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
    #[serde(default)]
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WireStatus {
    phase: String,
    conditions: Vec<State>,
    init_container_statuses: Vec<WireContainer>,
    container_statuses: Vec<WireContainer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireContainer {
    state: BTreeMap<String, State>,
}

impl From<Wire> for Pod {
    fn from(Wire { mut metadata, status }: Wire) -> Self {
        let ready = status.conditions.iter().find(|condition| condition.is("Ready", "True"));
        let unscheduled = status.conditions.iter().find(|condition| condition.is("PodScheduled", "False"));
        let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
        let waiting = containers
            .filter_map(|container| container.state.get("waiting"))
            .find(|waiting| !matches!(waiting.reason.as_str(), "" | "PodInitializing"));
        let id = metadata.identity();
        Self {
            owner: metadata.controller().map(|owner| owner.uid.clone()),
            ordinal: id.name.rsplit('-').next().and_then(|ordinal| ordinal.parse().ok()).unwrap_or(-1),
            revision: metadata.labels.remove("controller-revision-hash").unwrap_or_default(),
            ready: ready.is_some() && status.phase == "Running",
            since: ready.and_then(|ready| ready.last_transition_time),
            terminating: metadata.deletion_timestamp.is_some(),
            trouble: unscheduled
                .or(waiting)
                .map(|state| Trouble { reason: state.reason.clone(), message: state.message.clone() }),
            id,
        }
    }
}
