//! What the user asks for.

use std::ops::Range;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Creation, DeletionPolicy, Duration, OnFailure, ReferenceState, RolloutChainStatus, ScaleUp, StepSpec, StuckPods,
    Window, WorkloadRef,
    schema::{named_list, not_zero},
};

/// How many steps a chain may have.
pub const MOST_STEPS: usize = 64;

/// The StatefulSets to roll out, their order, and what to do when that goes wrong.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rolloutchain.dev",
    version = "v1alpha1",
    kind = "RolloutChain",
    shortname = "chain",
    namespaced,
    status = "RolloutChainStatus",
    doc = "A RolloutChain orders several StatefulSets: each gets its new pods only when those before it are ready.",
    printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
    printcolumn = r#"{"name": "Step", "type": "string", "jsonPath": ".status.currentStep"}"#,
    printcolumn = r#"{"name": "Done", "type": "string", "jsonPath": ".status.progress"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Revision", "type": "integer", "priority": 1, "jsonPath": ".status.revision"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "priority": 1, "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.onFailure != 'Rollback' || self.steps.all(step, !has(step.workloadRef))",
    "message": "onFailure: Rollback cannot restore a template that someone else writes; with a workloadRef, use helm rollback or Flux's remediation, which unwind in order",
}]))]
#[expect(clippy::struct_excessive_bools, reason = "they are independent switches of the resource")]
pub struct RolloutChainSpec {
    /// One workload each, in the order they are created and updated. They are deleted in reverse.
    #[schemars(length(min = 1, max = MOST_STEPS), transform = named_list)]
    pub steps: Vec<StepSpec>,
    /// While true, no step starts, one that is rolling stops between two pods, and deadlines and soaks stand still.
    #[serde(default)]
    pub suspend: bool,
    /// Outside these times no step starts, and no ready pod is updated. Creation, the way back and the repair of a broken step go on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub windows: Vec<Window>,
    /// How long a step may go without progress before the chain is Stalled. Progress is a new high in updated, ready pods, or a pod removed by a scale-down.
    #[serde(default = "default_progress_deadline")]
    #[schemars(transform = not_zero)]
    pub progress_deadline: Duration,
    /// What to do with a pod that blocks a new template, because it cannot start or is unready on a template that never worked. Replace deletes it. Keep names it in the status.
    #[serde(default)]
    pub stuck_pods: StuckPods,
    /// Take over existing StatefulSets that have no controller and belong to no other chain.
    #[serde(default)]
    pub adopt: bool,
    /// Which StatefulSets are deleted with the chain: those it created (`DeleteCreated`), all (`Delete`) or none (`Orphan`). The others keep running.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// Delete the StatefulSet of a dropped step, once the other steps are done. If false it is released and keeps running.
    #[serde(default)]
    pub prune: bool,
    /// Unset, a ready step is not disturbed while another is down, and the order never changes. With true it waits for any unready step, and one that is down may go first. With false it does not wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold_while_degraded: Option<bool>,
    /// Give evictions their turn as updates get theirs, with the hooks under pods around each. One that has to wait is answered with 429. Needs the admission webhook.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guard_evictions: bool,
    /// After a missed deadline, a failed hook or a failed check: Halt where it is, or Rollback to the last completed revision. The spec is never changed.
    #[serde(default)]
    pub on_failure: OnFailure,
    /// How many earlier revisions to keep. The last completed one is always kept.
    #[serde(default = "default_revision_history_limit")]
    #[schemars(range(min = 0, max = 100), extend("format" = "int32"))]
    pub revision_history_limit: u32,
    /// An RFC 3339 time. A new value restarts every step, in order. Removing it restarts nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), extend("format" = "date-time"))]
    pub restart_at: Option<String>,
    /// Whether new steps are created `InOrder`, which is the default, or `Together`, without waiting for each other's readiness, as a quorum needs. Updates stay in order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creation: Option<Creation>,
    /// How many steps of a group may be in flight at once. By default all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 64), extend("format" = "int32"))]
    pub max_parallel: Option<u32>,
    /// Whether a larger replicas is written `InTurn`, which is the default, or is `Immediate`: at once and alone, past turns, gates and stalls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_up: Option<ScaleUp>,
    /// Let a larger request in volumeClaimTemplates grow the claims, and create the StatefulSet anew around its running pods. Needs the chart's value rbac.growVolumes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub grow_volumes: bool,
    /// What others write to the StatefulSets opens a revision only once no pod template has changed for this long, since they write one by one. By default 10s, or 1s once every template has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settle: Option<Duration>,
    /// Any text, shown in the history. If the chain is part of a Helm release, set it to that release's revision: a rollout then waits for the chain's own update.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub release: Option<String>,
}

impl RolloutChainSpec {
    /// The indices of the steps that roll together with this one. A step without a group is one by itself.
    pub fn group_of(&self, index: usize) -> Range<usize> {
        let group = |index: usize| self.steps.get(index)?.group.as_ref();
        let is_member = |other: &usize| group(index).is_some() && group(*other) == group(index);
        index - (0..index).rev().take_while(is_member).count()
            ..index + 1 + (index + 1..self.steps.len()).take_while(is_member).count()
    }

    /// How many steps of a group may be in flight at once.
    pub fn places(&self) -> usize {
        self.max_parallel.map_or(MOST_STEPS, |most| most as usize)
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = &WorkloadRef> {
        self.steps.iter().filter_map(|step| step.workload_ref.as_deref())
    }
}

impl RolloutChain {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }

    pub fn finalizers(&self) -> &[String] {
        self.metadata.finalizers.as_deref().unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// The progress deadline of a step, or the chain's own.
    pub fn deadline(&self, step: Option<&StepSpec>) -> std::time::Duration {
        step.and_then(|step| step.progress_deadline).unwrap_or(self.spec.progress_deadline).0
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// What the status last saw of a referenced StatefulSet.
    pub fn reference(&self, name: &str) -> Option<&ReferenceState> {
        let step = self.status.as_ref()?.steps.iter().find(|step| step.workload() == name)?;
        step.state.cache.reference.as_deref()
    }

    /// The revision name by which the chain knows that one's pod template.
    pub fn referenced_revision(&self, name: &str) -> &str {
        self.reference(name).map_or("", ReferenceState::template)
    }

    /// The status, if it describes the present spec.
    pub fn current_status(&self) -> Option<&RolloutChainStatus> {
        self.status.as_ref().filter(|status| status.observed_generation == self.generation())
    }
}

pub(crate) fn default_progress_deadline() -> Duration {
    Duration(std::time::Duration::from_mins(10))
}

pub(crate) fn default_revision_history_limit() -> u32 {
    10
}
