//! What the operator remembers about a step. It lives in the status, so a restart loses none of it.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Digest, Gate, Ordinals, Reference, Scope, StallReason, Volumes, elapsed, status::is_default};

/// One step's bookkeeping. What few steps have is boxed, since every cached step pays for this struct's size.
#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// The UID of the StatefulSet, while one exists.
    pub uid: Option<String>,
    /// Its count of our writes. When either changes, a new flight has begun.
    pub writes: i64,
    /// The template that it last carried. This outlives it, so that it can be created again.
    pub written: Option<Digest>,
    /// It existed before the chain took it.
    pub adopted: bool,
    /// It has not been ready since our last write.
    pub in_flight: bool,
    /// The template with which the step was last done.
    pub done_with: Option<Digest>,
    /// The StatefulSet's own revisions with which the step was done. Their pods are never deleted.
    pub good_revisions: Vec<String>,
    /// `ordinals.start` when it was last ready, or -1 if it has moved since.
    pub first_ordinal: i32,
    /// The size that it had, if it has been given more pods and no template since it was last ready.
    pub grown_from: Option<i32>,
    /// The last template that the API server accepted.
    pub checked: Option<Checked>,
    /// The hooks that the API server accepted.
    pub checked_hooks: Vec<Digest>,
    /// The highest progress score since the step was last written or done.
    pub best_score: Option<i64>,
    /// The same by its pods, which are listed only where the counters may not tell.
    pub best_pods: Option<i64>,
    /// Time spent unready since the last of those highs.
    pub idle: Stopwatch,
    /// It is unready through no write of the rollout under way, and has not been ready since.
    pub outage: Option<Outage>,
    /// What its pods ran in the last completed revision, if that had a partition.
    pub baseline: Option<Box<Baseline>>,
    /// We have set its partition against its template's.
    pub partition: Option<Partition>,
    /// A `before` hook that no `after` hook has followed.
    pub unfinished: Option<Box<Unfinished>>,
    /// Its StatefulSet, if someone else writes that.
    pub reference: Option<Box<Reference>>,
    /// Its StatefulSet's claim templates, under `growVolumes`.
    pub volumes: Option<Box<Volumes>>,
    /// Its way through its pods, while it goes one by one.
    pub pace: Option<Box<PodRollout>>,
    /// How many times a pod has come to its gates.
    pub visits: u32,
    /// What holds for the present revision only.
    pub gates: GateLedger,
}

impl Ledger {
    /// Whether it is a reference that we last left under our hold.
    pub(crate) fn is_held(&self) -> bool {
        self.reference.as_ref().is_some_and(|known| known.is_held)
    }
}

/// A template that the API server accepted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub template: Digest,
    /// The revision that brought it.
    pub revision: i64,
    /// The digest of the fields that we own once it is applied. Whoever changes one takes it from us.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: Option<Digest>,
}

/// The StatefulSet's own revisions that the pods below its partition ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    /// Its `currentRevision`, on which such a pod would have come back.
    pub current: String,
    /// Each revision, with the first ordinal of a run of pods on it.
    pub runs: Vec<(i32, String)>,
}

/// A partition that is ours for the moment.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Partition {
    /// So that the pods from this index up go back.
    Lowered(i32),
    /// The template's has yet to be written again.
    Raising,
}

/// A step's way through its pods, to one pod template. Which pods are updated is read from the pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodRollout {
    /// The StatefulSet's `updateRevision`.
    pub to: String,
    /// Running pods are being replaced, so its stops apply.
    #[serde(skip_serializing_if = "is_default")]
    pub replaces_pods: bool,
    /// No pod below the partition is updated, so its counters tell which pods are.
    #[serde(skip_serializing_if = "is_default")]
    pub is_contiguous: bool,
    /// The pods that ran `to` at the last look, if pods have gates to pass. Any other that does is new, and owes them.
    #[serde(skip_serializing_if = "is_default")]
    pub updated: Option<Ordinals>,
    /// The stops that it has reached, and the pods that are at their gates.
    #[serde(skip_serializing_if = "is_default")]
    pub passages: Vec<GateProgress>,
}

/// The way of one stop or pod through its gates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateProgress {
    pub scope: Scope,
    pub stage: Stage,
    /// The UID of the pod that `before` runs for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prepared: Option<String>,
    /// The pod owes its `after` hook for an earlier turn, whatever becomes of this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_carried_over: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub passed: Vec<Gate>,
}

/// How far a stop or pod is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// Its turn has come.
    Reached,
    /// The pod's `before` hook has begun, and has to finish even if it makes the pod unready.
    Preparing,
    /// The pod's turn had come for an earlier template, which has left its `after` hook to run.
    CarriedOver,
    /// The pod may not go now after all. Its `after` hook runs, and it has another turn later.
    PutOff,
    /// The stop is behind the step.
    Passed,
}

/// A run of a `before` hook.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unfinished {
    pub revision: i64,
    /// The count of retries, which with the revision names the Job of `onAbort`.
    pub retries: i32,
    /// Its Job, until that has been seen to exist.
    #[serde(skip_serializing_if = "is_default")]
    pub unconfirmed: Option<String>,
    /// The template with which the step had last been done.
    #[serde(skip_serializing_if = "is_default")]
    pub from: Option<Digest>,
    /// An `after` hook was to follow.
    pub has_after: bool,
}

/// How things stood when a step lost its readiness.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    /// The template that it carried, if that was ours.
    #[serde(skip_serializing_if = "is_default")]
    pub template: Option<Digest>,
    /// The chain's revision.
    pub revision: i64,
}

/// A step's way through its gates, in one revision.
#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GateLedger {
    /// The chain was told to go past this step.
    pub skipped: bool,
    /// It was told so once a rollback had begun.
    pub skipped_back: bool,
    /// The `skip` annotation when the rollback began, if the step had been skipped by then.
    pub spent_skip: Option<String>,
    /// Under `gatesOn: PodChange`, whether its write replaces running pods.
    pub replaces_pods: Option<bool>,
    /// The step's own gates that are behind it.
    pub passed: Vec<Gate>,
    /// The numbers of the stops that are approved.
    pub approved_stops: Vec<usize>,
    /// The count of retries that names its hooks' Jobs, if the later retries were for another member of its group.
    pub retries: Option<i32>,
    /// Whose gate the fields below are about.
    pub scope: Scope,
    /// The gate that failed. It stays failed until a retry.
    pub failure: Option<Failure>,
    /// Time spent at a gate that has a deadline.
    pub waited: Stopwatch,
    /// The hook's Job that this time was spent on.
    pub job: Option<String>,
    pub soak: Option<Soak>,
}

/// A failed hook or check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub gate: Gate,
    pub reason: StallReason,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Soak {
    /// How many pods it began with. Those added later may come and go.
    pub replicas: i32,
    /// When the last of them turned ready, by the kubelets' clocks. A later time means that one was unready.
    #[serde(skip_serializing_if = "is_default")]
    pub ready_since: Option<Timestamp>,
    pub clock: Stopwatch,
}

/// A clock that can be stopped. Its stored form changes only when it starts or stops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stopwatch {
    #[serde(skip_serializing_if = "is_default")]
    counted_millis: u64,
    #[serde(skip_serializing_if = "is_default")]
    running_since: Option<Timestamp>,
}

impl Stopwatch {
    pub fn elapsed(&self, now: Timestamp) -> Duration {
        let running = self.running_since.map(|since| elapsed(since, now));
        Duration::from_millis(self.counted_millis).saturating_add(running.unwrap_or_default())
    }

    pub fn is_running(&self) -> bool {
        self.running_since.is_some()
    }

    /// Takes back what it has counted since `from`, and counts again from `until`.
    pub(crate) fn excuse(&mut self, from: Timestamp, until: Timestamp, now: Timestamp) {
        if self.running_since.is_none_or(|since| since <= now) {
            self.counted_millis = self.elapsed(from.min(now)).as_millis().try_into().unwrap_or(u64::MAX);
        }
        self.running_since = Some(until);
    }

    /// Until when it does not count, if that is still ahead.
    pub(crate) fn excused_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.running_since.filter(|since| *since > now)
    }

    /// Starts or stops it, unless it is so already.
    pub fn set_running(&mut self, running: bool, now: Timestamp) {
        if running != self.is_running() {
            self.counted_millis = self.elapsed(now).as_millis().try_into().unwrap_or(u64::MAX);
            self.running_since = running.then_some(now);
        }
    }
}
