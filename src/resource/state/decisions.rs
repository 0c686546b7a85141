//! The half of a step's state that could not be worked out again after a crash.

use serde::{Deserialize, Serialize};

use super::{
    gates::GateState,
    pod_rollout::{Cause, GateProgress, PodRollout, Stage},
};
use crate::resource::{Digest, Gate, Scope, is_default};

/// Any change in here is stored before the next action.
#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StepDecisions {
    /// Its way through its gates in the present revision.
    pub gates: GateState,
    /// Its way through its pods, while it goes one by one.
    #[serde(rename = "pace")]
    pub pod_rollout: Option<Box<PodRollout>>,
    /// How many times a pod has come to its gates.
    #[serde(rename = "visits")]
    pub turns: u32,
    /// A `before` hook that no `after` hook has followed.
    #[serde(rename = "unfinished")]
    pub before_hook: Option<Box<BeforeHook>>,
    /// Its workload was deleted. Storing that proves that the chain is not being deleted too, before it is created again.
    pub is_deleted: bool,
    /// We have set its partition against its template's.
    pub partition: Option<Partition>,
    /// What its pods ran in the last completed revision, if that had a partition.
    pub baseline: Option<Box<Baseline>>,
    /// The pods that have their turn to be evicted or removed. Unlike those of `pod_rollout`, they go whatever the template.
    pub departures: Vec<GateProgress>,
    /// The ordinals of the pods that were down when the step was skipped. Evictions do not wait for those.
    pub excused: Vec<i32>,
}

/// A run of a `before` hook.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BeforeHook {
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

/// A partition that is ours for the moment.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Partition {
    /// So that the pods from this index up go back.
    Lowered(i32),
    /// The template's has yet to be written again.
    Raising,
}

/// The StatefulSet's own revisions that the pods below its partition ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    /// Its `currentRevision`, on which such a pod would have come back.
    pub current: String,
    /// Each revision, with the first ordinal of a run of pods on it.
    pub runs: Vec<(i32, String)>,
}

impl StepDecisions {
    /// The stops that the step has reached, and the pods that are at their gates.
    pub(crate) fn at_gates(&self) -> impl Iterator<Item = &GateProgress> {
        self.pod_rollout.iter().flat_map(|rollout| &rollout.at_gates).chain(&self.departures)
    }

    /// Only the pods, each with its ordinal.
    pub(crate) fn disruptions(&self) -> impl Iterator<Item = (i32, &GateProgress)> {
        self.at_gates().filter_map(|progress| Some((progress.scope.ordinal()?, progress)))
    }

    pub(crate) fn disruptions_for(&self, cause: Cause) -> impl Iterator<Item = (i32, &GateProgress)> {
        self.disruptions().filter(move |(_, progress)| progress.cause == cause)
    }

    pub(crate) fn disruption(&self, cause: Cause, ordinal: i32) -> Option<&GateProgress> {
        self.disruptions_for(cause).find(|(other, _)| *other == ordinal).map(|(_, progress)| progress)
    }

    /// The pod that a scale-down is taking away, until it has gone.
    pub(crate) fn leaving(&self) -> Option<(i32, &GateProgress)> {
        self.disruptions_for(Cause::ScaleDown).next()
    }

    pub(crate) fn progress(&self, scope: Scope) -> Option<&GateProgress> {
        self.at_gates().find(|progress| progress.scope == scope)
    }

    pub(crate) fn progress_mut(&mut self, scope: Scope) -> Option<&mut GateProgress> {
        let of_rollout = self.pod_rollout.iter_mut().flat_map(|rollout| &mut rollout.at_gates);
        of_rollout.chain(&mut self.departures).find(|progress| progress.scope == scope)
    }

    /// A scope that no earlier run of a pod's hooks has had.
    pub(crate) fn new_scope(&mut self, ordinal: i32) -> Scope {
        self.turns = self.turns.wrapping_add(1);
        Scope::Pod { ordinal, disruption: self.turns }
    }

    /// A pod comes to its gates.
    pub(crate) fn begin_disruption(&mut self, cause: Cause, ordinal: i32, stage: Stage) -> Scope {
        let scope = self.new_scope(ordinal);
        self.add(GateProgress::new(scope, cause, stage));
        scope
    }

    pub(crate) fn reach(&mut self, stop: Scope) {
        if self.progress(stop).is_none() {
            self.add(GateProgress::new(stop, Cause::Update, Stage::Reached));
        }
    }

    fn add(&mut self, progress: GateProgress) {
        if progress.cause != Cause::Update {
            self.departures.push(progress);
        } else if let Some(rollout) = &mut self.pod_rollout {
            rollout.at_gates.push(progress);
        }
    }

    pub(crate) fn note_passed(&mut self, scope: Scope, gate: Gate) {
        if let Some(progress) = self.progress_mut(scope) {
            progress.passed.push(gate);
        }
    }

    pub(crate) fn move_on(&mut self, scope: Scope, stage: Stage) {
        if let Some(progress) = self.progress_mut(scope) {
            progress.stage = stage;
        }
    }

    pub(crate) fn leave(&mut self, scope: Scope) {
        if let Some(rollout) = &mut self.pod_rollout {
            rollout.at_gates.retain(|progress| progress.scope != scope);
        }
        self.departures.retain(|progress| progress.scope != scope);
        if self.gates.scope == scope {
            self.gates.enter(Scope::Step);
        }
    }

    /// A pod whose `before` or `decommission` hook has failed was not touched, and owes nothing for this turn.
    pub(super) fn leave_failed_pod(&mut self) {
        if self.gates.failure.as_ref().is_some_and(|failure| matches!(failure.gate, Gate::Before | Gate::Decommission))
        {
            let scope = self.gates.scope;
            if self.progress(scope).is_some_and(|progress| progress.is_carried_over) {
                self.move_on(scope, Stage::PutOff);
            } else {
                self.leave(scope);
            }
        }
    }

    /// Leaves the hook that a pod is stuck at until its step's next template has been written.
    pub(crate) fn carry_over(&mut self) {
        let scope = self.gates.scope;
        self.leave_failed_pod();
        let updated = self.disruptions_for(Cause::Update).find(|(_, turn)| turn.scope == scope);
        if let Some(ordinal) = updated.map(|(ordinal, _)| ordinal) {
            // The Job that has run for the old pod must not count for the new one.
            self.leave(scope);
            self.begin_disruption(Cause::Update, ordinal, Stage::CarriedOver);
        }
        self.move_on(scope, Stage::CarriedOver);
        self.gates.enter(Scope::Step);
    }

    /// A `decommission` keeps its Job when this revision ends. A second run could fail, and keep a pod that has left its cluster.
    pub(crate) fn keep_decommission(&mut self, revision: i64, retries: i32) {
        let retries = self.gates.retries.unwrap_or(retries);
        for leaving in self.departures.iter_mut().filter(|progress| progress.cause == Cause::ScaleDown) {
            leaving.earlier_run = leaving.earlier_run.filter(|_| retries == 0).or(Some((revision, retries)));
        }
    }

    /// Whether running pods are being replaced one by one.
    pub(crate) fn replaces_pods(&self) -> bool {
        self.pod_rollout.as_ref().is_some_and(|rollout| rollout.replaces_pods)
    }

    pub(crate) fn end_pod_rollout(&mut self) {
        if self.pod_rollout.take().is_some() {
            self.gates.enter(Scope::Step);
        }
    }

    pub(crate) fn raise_partition(&mut self) {
        self.partition = self.partition.and(Some(Partition::Raising));
    }

    /// `skip` is the annotation as it is now. What it says was meant for the way forward.
    pub(crate) fn begin_rollback(&mut self, skip: Option<&str>) {
        self.leave_failed_pod();
        self.gates.enter(Scope::Step);
        self.gates.spent_skip = self.gates.skipped.then(|| skip.unwrap_or_default().into());
    }

    /// Runs a hook of the way back again, and changes nothing else.
    pub(crate) fn retry_going_back(&mut self) {
        let is_abort = self.gates.scope == Scope::Step;
        self.gates.failure.take_if(|failure| !is_abort || failure.gate == Gate::Abort);
        if let Some(before) = self.before_hook.as_mut().filter(|_| is_abort) {
            before.retries = before.retries.saturating_add(1);
        }
    }
}
