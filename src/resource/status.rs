//! What the operator reports.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    ops::{Deref, DerefMut},
};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use super::{Digest, Eviction, Gate, Regrowth, Settle, SignedOverride, StepState, WorkloadKind, WorkloadName};

/// How many pods and stops to come a step names. The status must not grow with the step.
pub const MOST_UPCOMING: usize = 8;

/// Where the rollout stands.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutChainStatus {
    #[serde(flatten)]
    pub decisions: ChainDecisions,
    /// Progressing, Ready, Suspended, Stalled or Terminating.
    pub phase: Option<Phase>,
    /// The step that the chain waits for. Absent when Ready.
    pub current_step: Option<String>,
    /// In a group: all the steps that are at work, of which currentStep is the first, or one that has stalled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub active_steps: Vec<String>,
    /// Steps done out of all, such as 1/3.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: String,
    /// When the next window opens, while the chain has work and none is open.
    pub next_window: Option<Timestamp>,
    /// When it last found a window open that it had waited for.
    pub window_opened_at: Option<Timestamp>,
    /// Each step, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: Vec<StepStatus>,
    /// Ready, Reconciling and Stalled, as kstatus reads them.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

// Any change in here is stored before the next action. A doc comment would show in the CRD.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChainDecisions {
    /// The generation that this status describes; -1 until the operator has seen the chain.
    #[serde(default = "unseen")]
    pub observed_generation: i64,
    /// Rises with each new set of templates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: i64,
    /// The revisions that are kept, oldest first. The last is the present one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: Vec<Revision>,
    /// The spec went back to the last completed revision in mid-rollout, so steps are restored last to first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reverting: bool,
    /// Set when onFailure: Rollback has given up on the present revision.
    pub rollback: Option<Rollback>,
    /// The value of the retry annotation that was last acted on.
    pub observed_retry: Option<String>,
    /// Numbers that no revision gets, because an approval or a skip named them before their templates existed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unused_revisions: Vec<i64>,
    /// How many times the present revision was retried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: i32,
    /// With a workloadRef: whether the owner has finished writing.
    pub settle: Option<Settle>,
    /// Set while a StatefulSet is created anew, for growVolumes.
    pub regrowing: Option<Regrowth>,
    /// Under guardEvictions: the pods that are to be evicted, by their UID.
    #[serde(default, skip_serializing_if = "is_default")]
    pub evictions: BTreeMap<String, Eviction>,
    /// Under guardEvictions: the value of the skip annotation that was last acted on.
    pub observed_skip: Option<String>,
    /// That skip has let a drain go on, and passes no gate of the update.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_skip_for_drain: bool,
}

/// The fields read as they are stored: directly under `status`.
impl Deref for RolloutChainStatus {
    type Target = ChainDecisions;

    fn deref(&self) -> &ChainDecisions {
        &self.decisions
    }
}

impl DerefMut for RolloutChainStatus {
    fn deref_mut(&mut self) -> &mut ChainDecisions {
        &mut self.decisions
    }
}

/// Where one step stands.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepStatus {
    /// The step's name.
    pub name: String,
    /// The name of its StatefulSet, if it has one.
    pub stateful_set: Option<String>,
    /// The name of its Deployment, if it has one.
    pub deployment: Option<String>,
    /// Waiting, Progressing, Done, Skipped, Stalled, `RolledBack` or Terminating.
    pub phase: StepPhase,
    /// How many pods the StatefulSet should have, or last had.
    pub replicas: Option<i32>,
    /// How many pods are ready.
    pub ready_replicas: i32,
    /// How many pods run the step's present template.
    pub updated_replicas: i32,
    /// When the step began, or was last approved or written.
    pub started_at: Option<Timestamp>,
    /// When it was done.
    pub finished_at: Option<Timestamp>,
    /// The gate that it waits at.
    pub gate: Option<Gate>,
    /// The stop of its canary that it is at, from 1.
    #[schemars(extend("format" = "int32"))]
    pub stop: Option<usize>,
    /// The pod that it is replacing, or whose gates it is passing.
    pub pod: Option<String>,
    /// The next few pods and stops, in order, such as `db-1` and `stop 2`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upcoming: Vec<String>,
    /// With a workloadRef: since when pods have been held back from the owner's template.
    pub held_since: Option<Timestamp>,
    /// Why it waits, or what is worth knowing about it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// The operator's own bookkeeping, by which it resumes after a restart. Not for scripts.
    #[serde(default, rename = "ledger")]
    #[schemars(with = "super::Json")]
    pub state: StepState,
}

/// One set of templates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// Its number.
    pub revision: i64,
    /// A hash of its templates, whatever their order.
    pub digest: Digest,
    /// When the operator first saw it.
    pub started_at: Timestamp,
    /// How it ended. Absent while it rolls out, and if another took its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// The ControllerRevision that holds its templates, if the API server accepted them.
    pub controller_revision: String,
    /// That ControllerRevision is known to have been created.
    #[serde(default, skip_serializing_if = "is_default")]
    pub archived: bool,
    /// Who approved, skipped, opened a window or removed an approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overrides: Vec<SignedOverride>,
}

/// An automatic rollback.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rollback {
    /// The revision that the steps go back to.
    pub to: i64,
    /// The step that failed.
    pub step: String,
    /// How it failed.
    pub cause: String,
}

/// One aspect of the chain's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Ready, Reconciling or Stalled.
    pub r#type: ConditionType,
    /// True or False.
    pub status: ConditionStatus,
    /// The cause, in one word.
    pub reason: String,
    /// The cause, with its step and pod.
    pub message: String,
    /// The generation that this condition describes.
    pub observed_generation: i64,
    /// When the status last changed.
    pub last_transition_time: Timestamp,
}

/// The chain's state in one word.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, IntoStaticStr, VariantArray,
)]
pub enum Phase {
    /// Some step is not done.
    Progressing,
    /// Every step is done or skipped.
    Ready,
    /// `spec.suspend` is set.
    Suspended,
    /// It needs attention.
    Stalled,
    /// It is being deleted.
    Terminating,
}

/// A step's state in one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
pub enum StepPhase {
    /// Its turn has not come.
    #[default]
    Waiting,
    /// It is at a gate, or its pods are not ready.
    Progressing,
    /// It carries its template, is ready and has passed its gates.
    Done,
    /// The chain was told to go past it.
    Skipped,
    /// It needs attention.
    Stalled,
    /// It is back on the last completed revision.
    RolledBack,
    /// It is being deleted.
    Terminating,
}

/// Why a chain is Stalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantArray)]
pub enum StallReason {
    /// The API server refuses a template or hook, or it cannot work.
    InvalidTemplate,
    /// A template changes a field that a StatefulSet cannot change.
    ImmutableField,
    /// A StatefulSet of that name exists and is not the chain's.
    NotOwned,
    /// A step made no progress for its deadline.
    ProgressDeadlineExceeded,
    /// A hook's Job failed.
    HookFailed,
    /// A check did not hold.
    CheckFailed,
    /// The revision failed, and the steps are back on the last completed one.
    RolledBack,
    /// A revert has left pods on an abandoned template, and Kubernetes cannot give them their old one.
    NotRestored,
    /// The chain needs the webhook, which is not in force for it.
    CannotHold,
    /// A window cannot be read, or never opens.
    InvalidWindow,
    /// A claim cannot grow.
    CannotGrow,
}

/// How a revision ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
pub enum Outcome {
    /// The chain turned Ready with it.
    Completed,
    /// It failed and was unwound.
    RolledBack,
}

/// The conditions that kstatus reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionType {
    /// The spec has rolled out.
    Ready,
    /// The operator is working towards it.
    Reconciling,
    /// It cannot go on by itself.
    Stalled,
}

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    /// It does.
    True,
    /// It does not.
    False,
}

impl StepStatus {
    /// What its workload goes by.
    pub fn workload(&self) -> Cow<'_, str> {
        match &self.deployment {
            Some(name) => WorkloadName { kind: WorkloadKind::Deployment, name }.key().into(),
            None => self.stateful_set.as_deref().unwrap_or_default().into(),
        }
    }

    pub(crate) fn set_workload(&mut self, key: &str) {
        let WorkloadName { kind, name } = WorkloadName::of(key);
        let named = |wanted| (kind == wanted).then(|| name.into());
        (self.stateful_set, self.deployment) = (named(WorkloadKind::StatefulSet), named(WorkloadKind::Deployment));
    }

    /// The hook of the way back that has failed or timed out, if any: `onAbort`, or in a rollback a pod's.
    pub(crate) fn failed_going_back(&self, is_rolling_back: bool) -> Option<Gate> {
        let gates = &self.state.decisions.gates;
        let failed = gates.failure.as_ref().map(|failure| failure.gate);
        let timed_out = self.gate.filter(|_| self.phase == StepPhase::Stalled);
        let is_pods = |gate: Gate| is_rolling_back && (gates.scope.ordinal().is_some() || gate == Gate::OnStart);
        failed.into_iter().chain(timed_out).find(|gate| *gate == Gate::Abort || is_pods(*gate))
    }

    /// Whether one of its gates has failed or timed out.
    pub(crate) fn has_failed_at_gate(&self) -> bool {
        self.state.decisions.gates.failure.is_some() || self.phase == StepPhase::Stalled && self.gate.is_some()
    }
}

impl RolloutChainStatus {
    pub fn condition(&self, kind: ConditionType) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == kind)
    }

    /// One of the conditions, if it is True.
    pub fn true_condition(&self, kind: ConditionType) -> Option<&Condition> {
        self.condition(kind).filter(|condition| condition.status == ConditionStatus::True)
    }

    /// The step that the chain waits for.
    pub fn current(&self) -> Option<&StepStatus> {
        self.steps.iter().find(|step| Some(&step.name) == self.current_step.as_ref())
    }

    /// The steps that are at work.
    pub fn active(&self) -> impl Iterator<Item = &StepStatus> {
        self.steps
            .iter()
            .filter(|step| self.active_steps.contains(&step.name) || Some(&step.name) == self.current_step.as_ref())
    }

    /// How many steps the chain has got past.
    pub fn steps_done(&self) -> usize {
        self.steps.iter().filter(|step| matches!(step.phase, StepPhase::Done | StepPhase::Skipped)).count()
    }

    /// Whether a retry has something to run again: a gate that failed or timed out, or a revision that was rolled back.
    pub fn can_retry(&self) -> bool {
        self.rollback.is_some()
            || self.steps.iter().any(StepStatus::has_failed_at_gate)
            || self.evictions.values().any(|eviction| eviction.has_failed)
    }

    /// Whether an eviction waits for this step, or for a hook or a pod of it.
    pub fn is_in_the_way_of_a_drain(&self, step: &str) -> bool {
        self.evictions.values().any(|eviction| {
            let own = eviction.step.as_ref().filter(|_| eviction.has_turn());
            own.or(eviction.waits_for.as_ref()).is_some_and(|name| name == step)
        })
    }

    /// Until when the chain waits for an owner to finish writing, if it does.
    pub fn settling_until(&self) -> Option<Timestamp> {
        self.settle.as_ref()?.until
    }

    /// How the present revision ended, if it has.
    pub fn outcome(&self) -> Option<Outcome> {
        self.history.last()?.outcome
    }

    /// The newest revision with which the chain turned Ready.
    pub fn last_completed(&self) -> Option<&Revision> {
        self.history.iter().rfind(|revision| revision.outcome == Some(Outcome::Completed))
    }
}

pub(crate) fn unseen() -> i64 {
    -1
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
