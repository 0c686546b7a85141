//! What a plan can ask for, and what can come back.

use std::{sync::Arc, time::Duration};

use thiserror::Error;

use super::attempts::CallFailure;
use crate::{
    planner::{
        objects::{ChainMetadata, Edits, Identity, Job, Pod, PodTemplates, Version, VolumeClaim, Workload},
        render::{Attempt, ControllerRevision, Hook, Manifest, PartitionPatch, Refusal, Snapshot},
    },
    resource::{Cause, Digest, Regrowth, RolloutChain, RolloutChainStatus, Sizes},
};

#[derive(Clone, Debug)]
pub enum Plan {
    /// Do this, then plan again.
    Act(Action),
    /// Nothing but a status that can wait this long. The reconcile keeps the time.
    Defer(Duration),
    /// Nothing, until something changes or this much time has passed.
    Wait(Option<Duration>),
}

/// One thing to do. Each is safe to repeat, and to lose halfway.
#[derive(Clone, Debug)]
pub enum Action {
    /// Find something out. Changes nothing.
    Ask(Question),
    /// Write the chain's status, unless the chain has changed since that version.
    WriteStatus(Box<RolloutChainStatus>, Version),
    /// Set the chain's finalizers, unless it has changed since that version.
    SetFinalizers(Vec<String>, Version),
    Apply(Box<Manifest>),
    /// Write the template that a StatefulSet has, with another partition. That lets the named pod go, if any.
    SetPartition(Box<Manifest>, Option<String>),
    /// Set a workload's partition, and leave its template alone.
    Patch(Box<PartitionPatch>),
    /// Give a referenced StatefulSet the condition `Reconciling` with this message, or take that away.
    SetCondition(Identity, Option<String>),
    /// Give a StatefulSet more pods, or take the named one away, and change nothing else.
    Scale {
        step: String,
        workload: Identity,
        replicas: i32,
        removes: Option<String>,
    },
    /// Set a claim's request to this.
    GrowClaim(Box<VolumeClaim>, String),
    /// Keep a copy of a StatefulSet, and delete it without its pods. The named claims finish growing when their pods restart.
    Orphan(Identity, Regrowth, Vec<String>),
    /// Create it from that copy, unless it exists, and then delete the copy.
    Restore(Regrowth),
    /// Correct a workload's labels, annotations or owner reference.
    SetMetadata(Identity, ChainMetadata),
    /// Take everything of ours off a workload, which keeps running.
    Release(Identity),
    /// Delete a workload, in the foreground so that it outlasts its pods.
    Delete(Identity),
    DeletePod {
        step: String,
        workload: String,
        pod: Identity,
        cause: Cause,
    },
    /// Make one attempt at an `exec` or `http` hook.
    Call(Box<Attempt>),
    /// Create a hook's Job, unless it exists.
    CreateJob(Box<Hook>),
    /// Delete a Job, in the foreground so that it outlasts its pods.
    DeleteJob(Arc<Job>),
    /// Create a ControllerRevision, unless it exists.
    CreateControllerRevision(Box<ControllerRevision>),
    /// Delete the ControllerRevision of this name.
    DeleteControllerRevision(String),
}

/// Something that a decision needs and the caches do not hold.
#[derive(Clone, Debug)]
pub enum Question {
    /// The chain, straight from the API server.
    Chain,
    /// The StatefulSet of this name, straight from the API server, whoever's it is.
    Workload(String),
    /// What the claim templates of the StatefulSet of this name request.
    ClaimSizes(String),
    Pods(Arc<Workload>),
    /// The pod templates that a StatefulSet has had.
    PodTemplates(Arc<Workload>),
    /// The chain's Jobs, straight from the API server.
    Jobs,
    /// The last Event that says why a StatefulSet could not create, update or delete a pod.
    PodFailure(Identity),
    HookPods(Identity),
    /// Whether this write would replace running pods.
    ReplacesPods(Box<Manifest>),
    /// Whether the API server would take this template.
    DryRun(Box<Manifest>),
    /// Whether it would take this Job.
    DryRunJob(Box<Hook>),
    /// Whether we may run commands in pods.
    MayExec,
    Claims,
    /// Whether the claims of these StatefulSets can all grow to these sizes.
    DryRunGrowth(Vec<(String, Sizes)>),
    /// The templates in the ControllerRevision of this name.
    Snapshot(String),
    /// The names of the ControllerRevisions that the chain owns.
    ControllerRevisions,
    /// Whether the RolloutChain CRD is being deleted.
    Crd,
    /// The results of these Prometheus queries.
    Checks(Vec<String>),
}

/// A decision, or the question that it depends on.
pub(crate) type Asking<T> = Result<T, Question>;

/// What came of an action. Workloads and pods go by the StatefulSet's name.
#[derive(Clone, Debug)]
pub enum Fact {
    /// The request failed, with these words.
    Failed(String),
    Chain(Arc<RolloutChain>),
    /// The chain has changed since our copy, so a write of it was turned down.
    ChainChanged,
    /// A StatefulSet as it is now, or that there is none.
    Workload(String, Option<Workload>),
    /// A StatefulSet as an apply left it.
    Applied(Workload),
    /// The same, after an apply that undid these edits.
    PutBack(Workload, Edits),
    /// A StatefulSet after a scale-up that undid these edits.
    ScaledBack(Workload, Edits),
    ClaimSizes(String, Sizes),
    /// A StatefulSet was written to, and has to be read again.
    Changed(String),
    /// Whether a template with this digest was accepted, and if so the digest of the fields that we would own.
    Verdict(String, Digest, Result<Option<Digest>, Refusal>),
    /// Whether the Job spec with this digest was accepted.
    HookVerdict(Digest, Result<(), Refusal>),
    MayExec(bool),
    /// What came of the attempt with this id.
    Called(String, Result<(), CallFailure>),
    /// The pods that match a StatefulSet's selector.
    Pods(String, Vec<Pod>),
    PodTemplates(String, PodTemplates),
    /// The pod with this UID was deleted.
    PodDeleted(String, String),
    /// Why a StatefulSet could not create, update or delete a pod, if it said.
    PodFailure(String, Option<String>),
    /// The pods of the Job of this name.
    HookPods(String, Vec<Pod>),
    /// Whether the write to this StatefulSet would replace running pods.
    ReplacesPods(String, bool),
    /// The Job of this name as it is now, or that it is gone.
    Job(String, Option<Job>),
    /// All the chain's Jobs as they are now.
    Jobs(Vec<Arc<Job>>),
    Claims(Vec<VolumeClaim>),
    /// A claim as a write left it.
    Claim(VolumeClaim),
    /// Whether the claims can grow, or else the StatefulSet of one that cannot.
    GrowthVerdict(Result<(), (String, CannotGrow)>),
    /// A StatefulSet as it is now, and that no copy of it is left.
    Restored(String, Option<Workload>),
    /// What the ControllerRevision of this name holds, or that it is gone.
    Snapshot(String, Option<Snapshot>),
    /// The names of the ControllerRevisions that the chain owns.
    ControllerRevisions(Vec<String>),
    /// Whether the RolloutChain CRD is being deleted.
    CrdTerminating(bool),
    /// Each query with its result.
    Checks(Vec<(String, CheckResult)>),
}

#[derive(Clone, Debug, Error)]
pub enum CannotGrow {
    #[error("the operator may not list and patch PersistentVolumeClaims; set the chart's value rbac.growVolumes")]
    NoRights,
    /// The API server says so, of this claim.
    #[error("claim {0} cannot grow: {1}; mend that, or put the size back")]
    Refused(String, Refusal),
}

/// What Prometheus made of a query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckResult {
    /// A vector with something in it.
    Holds,
    Empty,
    /// The query is wrong, and why.
    Invalid(String),
    /// There was no answer, and why.
    Unavailable(String),
}

impl Action {
    /// The StatefulSet that this action writes to.
    pub fn written_workload(&self) -> Option<&str> {
        match self {
            Self::Apply(manifest) | Self::SetPartition(manifest, _) => Some(&manifest.target.name),
            Self::Patch(patch) => Some(&patch.workload.name),
            Self::Restore(regrowth) => Some(&regrowth.stateful_set),
            Self::Scale { workload, .. }
            | Self::Orphan(workload, ..)
            | Self::SetMetadata(workload, _)
            | Self::SetCondition(workload, _)
            | Self::Release(workload)
            | Self::Delete(workload) => Some(&workload.name),
            _ => None,
        }
    }
}
