//! A StatefulSet's pod, cut down to what decisions need.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    containers::Containers,
    identity::Identity,
    wire::{Metadata, State},
};
use crate::resource::{Digest, GoodRevisions, abridged};

/// A pod, as one listing showed it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Wire")]
#[expect(clippy::struct_excessive_bools, reason = "Kubernetes reports each by itself")]
pub struct Pod {
    pub id: Identity,
    /// The UID of its controller.
    pub owner: Option<String>,
    /// The number that its name ends in.
    pub ordinal: i32,
    /// The StatefulSet's revision that it was made from.
    pub revision: String,
    pub ready: bool,
    /// When `ready` last changed.
    pub since: Option<Timestamp>,
    /// None of its containers has ever run, as when a volume cannot be mounted.
    pub is_unstarted: bool,
    /// Its containers have stopped for good.
    pub has_ended: bool,
    pub terminating: bool,
    /// From when to when it may take to stop, once it is deleted.
    pub grace: Option<(Timestamp, Timestamp)>,
    /// While all its containers run: a number that is another for each pod, and after each restart.
    pub start: Option<u32>,
    pub image: String,
    pub containers: Containers,
    pub labels: BTreeMap<String, String>,
    /// Its address, or nothing before it has one.
    pub ip: String,
    /// What the scheduler or kubelet says is wrong.
    pub trouble: Option<Trouble>,
}

/// Why a pod does not run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    /// Such as `ImagePullBackOff` or `Unschedulable`.
    pub reason: String,
    pub message: String,
}

impl Pod {
    pub(crate) fn is_healthy(&self) -> bool {
        self.ready && !self.terminating
    }

    /// Whether it is unready, on a template that its step was never done with.
    pub(crate) fn has_never_worked(&self, good: &GoodRevisions) -> bool {
        !self.ready && !good.contains(&self.revision)
    }

    /// Whether it is in a crash loop, or cannot be pulled or configured. Waiting will not help that.
    pub(crate) fn is_broken(&self) -> bool {
        const REASONS: [&str; 8] = [
            "CrashLoopBackOff",
            "CreateContainerConfigError",
            "CreateContainerError",
            "ErrImageNeverPull",
            "ErrImagePull",
            "ImagePullBackOff",
            "InvalidImageName",
            "RunContainerError",
        ];
        self.trouble.as_ref().is_some_and(|trouble| REASONS.contains(&trouble.reason.as_str()))
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
    #[serde(default)]
    spec: Containers,
    #[serde(default)]
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WireStatus {
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: String,
    conditions: Vec<State>,
    init_container_statuses: Vec<WireContainer>,
    container_statuses: Vec<WireContainer>,
}

/// The status of a container.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WireContainer {
    name: String,
    restart_count: i32,
    state: WireStates,
    last_state: WireStates,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStates {
    waiting: Option<State>,
    running: Option<IgnoredAny>,
    terminated: Option<State>,
}

impl WireStatus {
    fn start(&self, pod: &Identity) -> Option<u32> {
        let all = &self.container_statuses;
        // Sidecars are among the init containers.
        let restarts: i64 =
            all.iter().chain(&self.init_container_statuses).map(|container| i64::from(container.restart_count)).sum();
        let [a, b, c, d, ..] = Digest::of([pod.uid.as_bytes(), &restarts.to_be_bytes()]).bytes();
        let is_running = self.phase == "Running" && all.iter().all(|container| container.state.running.is_some());
        is_running.then(|| u32::from_be_bytes([a, b, c, d]))
    }
}

impl WireContainer {
    fn has_run(&self) -> bool {
        self.state.running.is_some() || self.state.terminated.is_some() || self.last_state.terminated.is_some()
    }

    /// A crash is told by its exit code and its log. The kubelet's own words are a UID and a time that keeps changing.
    fn trouble(&self, pod: &Metadata) -> Option<Trouble> {
        let waiting =
            self.state.waiting.as_ref().filter(|waiting| !matches!(waiting.reason.as_str(), "" | "PodInitializing"));
        let failed = self.state.terminated.as_ref().filter(|ended| ended.exit_code != 0);
        let (reason, ended, which) = match (waiting, failed) {
            (Some(waiting), _) if waiting.reason != "CrashLoopBackOff" => return Some(Trouble::from(waiting)),
            (Some(_), _) => ("CrashLoopBackOff", self.last_state.terminated.as_ref(), " --previous"),
            (None, Some(failed)) if self.restart_count > 0 => ("CrashLoopBackOff", Some(failed), " --previous"),
            (None, failed) => ("Error", Some(failed?), ""),
        };
        let how = ended.map(|ended| {
            let memory = if ended.reason == "OOMKilled" { ", out of memory" } else { "" };
            format!("exit code {}{memory}; ", ended.exit_code)
        });
        let logs = format!("kubectl -n {} logs {} -c {}{which}", pod.namespace, pod.identity().name, self.name);
        Some(Trouble { reason: reason.into(), message: format!("{}see {logs}", how.unwrap_or_default()) })
    }
}

impl From<&State> for Trouble {
    fn from(state: &State) -> Self {
        Self { reason: state.reason.clone(), message: abridged(&state.message) }
    }
}

impl From<Wire> for Pod {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let ready = status.conditions.iter().find(|condition| condition.is("Ready", "True"));
        let unscheduled = status.conditions.iter().find(|condition| condition.is("PodScheduled", "False"));
        let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses);
        let id = metadata.identity();
        let grace = SignedDuration::from_secs(metadata.deletion_grace_period_seconds);
        Self {
            owner: metadata.controller().map(|owner| owner.uid.clone()),
            ordinal: id.name.rsplit('-').next().and_then(|ordinal| ordinal.parse().ok()).unwrap_or(-1),
            ready: ready.is_some() && status.phase == "Running",
            since: ready.and_then(|ready| ready.last_transition_time),
            is_unstarted: status.phase == "Pending" && !containers.clone().any(WireContainer::has_run),
            has_ended: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            terminating: metadata.deletion_timestamp.is_some(),
            // The deletion timestamp is when the grace period ends.
            grace: metadata.deletion_timestamp.and_then(|end| Some((end.checked_sub(grace).ok()?, end))),
            start: status.start(&id),
            image: spec.images(),
            containers: spec,
            trouble: unscheduled
                .map(Trouble::from)
                .or_else(|| containers.find_map(|container| container.trouble(&metadata))),
            revision: metadata.labels.get("controller-revision-hash").cloned().unwrap_or_default(),
            labels: metadata.labels,
            ip: status.pod_ip,
            id,
        }
    }
}
