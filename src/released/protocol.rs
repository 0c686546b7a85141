//! The actions, questions and facts of 0.1.0. To thaw one is to make its living twin, and to freeze is the way back.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    planner::{
        self as living, Archive, CheckResult, Child, Hook, Identity, JobState, Manifest, Marks, Pod, Refusal, Snapshot,
        Version,
    },
    resource::{Digest, RolloutChain, RolloutChainStatus},
};

/// One thing to do. Each is safe to repeat, and to lose halfway.
#[derive(Clone, Debug)]
pub enum Action {
    /// Find something out. Changes nothing.
    Ask(Question),
    /// Write the chain's status, unless the chain has changed since that version.
    Record(Box<RolloutChainStatus>, Version),
    /// Set the chain's finalizers, unless it has changed since that version.
    SetFinalizers(Vec<String>, Version),
    /// Write a template to a StatefulSet.
    Apply(Box<Manifest>),
    /// Correct a child's labels, annotations or owner reference.
    Mark(Identity, Marks),
    /// Let a child go, running.
    Release(Identity),
    /// Delete a child, in the foreground so that it outlasts its pods.
    Delete(Identity),
    /// Delete a pod that blocks a fix.
    DeletePod {
        /// The StatefulSet's name.
        child: String,
        /// The pod.
        pod: Identity,
    },
    /// Create a hook's Job, unless it exists.
    CreateJob(Box<Hook>),
    /// Delete a Job, in the foreground so that it outlasts its pods.
    DeleteJob(Arc<Job>),
    /// Create a ControllerRevision, unless it exists.
    Archive(Box<Archive>),
    /// Delete the ControllerRevision of this name.
    Forget(String),
}

/// Something that a decision needs and the caches do not hold.
#[derive(Clone, Debug)]
pub enum Question {
    /// The chain, straight from the API server.
    Chain,
    /// The StatefulSet of this name, straight from the API server, whoever's it is.
    Child(String),
    /// A StatefulSet's pods.
    Pods(Arc<Child>),
    /// The chain's Jobs, straight from the API server.
    Jobs,
    /// The last Event that says why a StatefulSet could not create a pod.
    CreateFailure(Identity),
    /// Whether the API server would take this template.
    DryRun(Box<Manifest>),
    /// Whether it would take this Job.
    DryRunJob(Box<Hook>),
    /// The templates in the ControllerRevision of this name.
    Snapshot(String),
    /// The results of these Prometheus queries.
    Checks(Vec<String>),
}

/// What came of an action. Children and pods go by the StatefulSet's name.
#[derive(Clone, Debug)]
pub enum Fact {
    /// The chain as it is now.
    Chain(Arc<RolloutChain>),
    /// A StatefulSet as it is now, or that there is none.
    Child(String, Option<Child>),
    /// A StatefulSet as an apply left it.
    Applied(Child),
    /// A StatefulSet was written to, and has to be read again.
    Changed(String),
    /// Whether a template with this digest was accepted, and if so the digest of the fields that we would own.
    Verdict(String, Digest, Result<Option<Digest>, Refusal>),
    /// Whether the Job spec with this digest was accepted.
    HookVerdict(Digest, Result<(), Refusal>),
    /// The pods that match a StatefulSet's selector.
    Pods(String, Vec<Pod>),
    /// The pod with this UID was deleted.
    PodDeleted(String, String),
    /// Why a StatefulSet could not create a pod, if it said.
    CreateFailure(String, Option<String>),
    /// The Job of this name as it is now, or that it is gone.
    Job(String, Option<Job>),
    /// All the chain's Jobs as they are now.
    Jobs(Vec<Arc<Job>>),
    /// What the ControllerRevision of this name holds, or that it is gone.
    Snapshot(String, Option<Snapshot>),
    /// Each query with its result.
    Checks(Vec<(String, CheckResult)>),
}

/// A hook's Job, cut down to what decisions need.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "living::Job")]
pub struct Job {
    /// Which copy this is.
    pub id: Identity,
    /// The revision that it ran for.
    pub revision: i64,
    /// The step that it ran for.
    pub step: String,
    /// When it was created.
    pub created: Timestamp,
    /// It is going, with its pods.
    pub deleting: bool,
    /// How it went.
    pub state: JobState,
}

impl Action {
    /// The StatefulSet that this action writes to.
    pub fn written_child(&self) -> Option<&str> {
        match self {
            Self::Apply(manifest) => Some(&manifest.target.name),
            Self::Mark(child, _) | Self::Release(child) | Self::Delete(child) => Some(&child.name),
            _ => None,
        }
    }
}

impl Fact {
    /// Whether the API server turned the action down.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Verdict(.., Err(_)) | Self::HookVerdict(_, Err(_)))
    }
}

impl From<living::Job> for Job {
    fn from(living::Job { id, revision, step, created, deleting, state, .. }: living::Job) -> Self {
        Self { id, revision, step, created, deleting, state }
    }
}

impl Job {
    /// 0.1.0 took every Job that it was shown for the chain's.
    pub(super) fn thaw(&self, chain: &RolloutChain) -> living::Job {
        let Self { id, revision, step, created, deleting, state } = self.clone();
        living::Job { id, owner: Some(chain.uid().into()), revision, step, created, deleting, state }
    }

    fn freeze(job: Arc<living::Job>) -> Arc<Self> {
        Arc::new(Arc::unwrap_or_clone(job).into())
    }
}

/// A `match` that turns each listed variant of one enum into its namesake in another, followed by any other arms.
macro_rules! convert {
    ($value:expr, $from:ident => $to:ident, [$($name:ident $fields:tt),+], $($others:tt)*) => {
        match $value {
            $($from::$name $fields => $to::$name $fields,)+
            $($others)*
        }
    };
}

macro_rules! convert_action {
    ($value:expr, $from:ident => $to:ident, $($others:tt)*) => {
        convert!($value, $from => $to, [
            SetFinalizers(names, version), Apply(manifest), Mark(child, marks), Release(child),
            Delete(child), DeletePod { child, pod }, CreateJob(hook)
        ], $($others)*)
    };
}

macro_rules! convert_question {
    ($value:expr, $from:ident => $to:ident, $($others:tt)*) => {
        convert!($value, $from => $to, [
            Chain {}, Child(name), Pods(child), Jobs {}, CreateFailure(child), DryRun(manifest), DryRunJob(hook),
            Snapshot(name), Checks(queries)
        ], $($others)*)
    };
}

macro_rules! convert_fact {
    ($value:expr, $from:ident => $to:ident, $($others:tt)*) => {
        convert!($value, $from => $to, [
            Chain(chain), Child(name, child), Applied(child), Changed(name), Verdict(name, template, verdict),
            HookVerdict(hook, verdict), Pods(name, pods), PodDeleted(name, uid), CreateFailure(name, why),
            Snapshot(name, snapshot), Checks(results)
        ], $($others)*)
    };
}

use living::{Action as LivingAction, Fact as LivingFact, Question as LivingQuestion};

impl Action {
    pub(super) fn thaw(self, chain: &RolloutChain) -> LivingAction {
        convert_action!(self, Self => LivingAction,
            Self::Ask(question) => LivingAction::Ask(question.into()),
            Self::Record(status, version) => LivingAction::WriteStatus(status, version),
            Self::Archive(archive) => LivingAction::CreateArchive(archive),
            Self::Forget(name) => LivingAction::DeleteArchive(name),
            Self::DeleteJob(job) => LivingAction::DeleteJob(Arc::new(job.thaw(chain))),
        )
    }

    pub(super) fn freeze(action: LivingAction) -> Result<Self, Box<LivingFact>> {
        Ok(convert_action!(action, LivingAction => Self,
            LivingAction::Ask(question) => Self::Ask(Question::freeze(question)?),
            LivingAction::WriteStatus(status, version) => Self::Record(status, version),
            LivingAction::CreateArchive(archive) => Self::Archive(archive),
            LivingAction::DeleteArchive(name) => Self::Forget(name),
            LivingAction::DeleteJob(job) => Self::DeleteJob(Job::freeze(job)),
        ))
    }
}

impl From<Question> for LivingQuestion {
    fn from(question: Question) -> Self {
        convert_question!(question, Question => Self,)
    }
}

impl Question {
    /// The question, or if 0.1.0 cannot be asked it, the answer with which the planner does what 0.1.0 did.
    pub(super) fn freeze(question: LivingQuestion) -> Result<Self, Box<LivingFact>> {
        Ok(convert_question!(question, LivingQuestion => Self,
            LivingQuestion::Archives => return Err(LivingFact::Archives(Vec::new()).into()),
        ))
    }
}

impl Fact {
    pub(super) fn thaw(self, chain: &RolloutChain) -> LivingFact {
        convert_fact!(self, Self => LivingFact,
            Self::Job(name, job) => LivingFact::Job(name, job.map(|job| job.thaw(chain))),
            Self::Jobs(jobs) => LivingFact::Jobs(jobs.iter().map(|job| Arc::new(job.thaw(chain))).collect()),
        )
    }

    pub(super) fn freeze(fact: LivingFact) -> Option<Self> {
        Some(convert_fact!(fact, LivingFact => Self,
            LivingFact::Job(name, job) => Self::Job(name, job.map(Job::from)),
            LivingFact::Jobs(jobs) => Self::Jobs(jobs.into_iter().map(Job::freeze).collect()),
            _ => return None,
        ))
    }
}
