//! The actions, questions and facts of 0.1.0.

use std::sync::Arc;

use super::objects::{Archive, Hook, Job, Pod, Snapshot};
use crate::{
    planner::{
        Action as LivingAction, CheckResult, Child, Fact as LivingFact, Identity, Manifest, Marks,
        Question as LivingQuestion, Refusal, Version,
    },
    released::{
        api::{RolloutChain, RolloutChainStatus},
        twin::{Twin, convert},
    },
    resource::Digest,
};

#[derive(Clone, Debug)]
pub enum Action {
    Ask(Question),
    Record(Box<RolloutChainStatus>, Version),
    SetFinalizers(Vec<String>, Version),
    Apply(Box<Manifest>),
    Mark(Identity, Marks),
    Release(Identity),
    Delete(Identity),
    DeletePod { child: String, pod: Identity },
    CreateJob(Box<Hook>),
    DeleteJob(Arc<Job>),
    Archive(Box<Archive>),
    Forget(String),
}

#[derive(Clone, Debug)]
pub enum Question {
    Chain,
    Child(String),
    Pods(Arc<Child>),
    Jobs,
    CreateFailure(Identity),
    DryRun(Box<Manifest>),
    DryRunJob(Box<Hook>),
    Snapshot(String),
    Checks(Vec<String>),
}

#[derive(Clone, Debug)]
pub enum Fact {
    Chain(Arc<RolloutChain>),
    Child(String, Option<Child>),
    Applied(Child),
    Changed(String),
    Verdict(String, Digest, Result<Option<Digest>, Refusal>),
    HookVerdict(Digest, Result<(), Refusal>),
    Pods(String, Vec<Pod>),
    PodDeleted(String, String),
    CreateFailure(String, Option<String>),
    Job(String, Option<Job>),
    Jobs(Vec<Arc<Job>>),
    Snapshot(String, Option<Snapshot>),
    Checks(Vec<(String, CheckResult)>),
}

impl Action {
    pub fn written_child(&self) -> Option<&str> {
        match self {
            Self::Apply(manifest) => Some(&manifest.target.name),
            Self::Mark(child, _) | Self::Release(child) | Self::Delete(child) => Some(&child.name),
            _ => None,
        }
    }
}

impl Fact {
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Verdict(.., Err(_)) | Self::HookVerdict(_, Err(_)))
    }
}

/// In place of a question that 0.1.0 cannot be asked: the answer with which the planner does what 0.1.0 did.
pub(super) type StandIn = Box<LivingFact>;

/// For what only a field that 0.1.0 lacks can call for.
fn unknown() -> StandIn {
    LivingFact::Failed("this needs a newer operator".into()).into()
}

impl Action {
    pub(super) fn thaw(self) -> LivingAction {
        convert!(self, Self => LivingAction, [
            SetFinalizers(names, version), Apply(manifest), Mark(child, marks), Release(child), Delete(child), DeletePod { child, pod }
        ],
            Self::Ask(question) => LivingAction::Ask(question.thaw()),
            Self::Record(status, version) => LivingAction::WriteStatus(Box::new(status.thaw()), version),
            Self::CreateJob(hook) => LivingAction::CreateJob(hook.thaw()),
            Self::DeleteJob(job) => LivingAction::DeleteJob(job.thaw()),
            Self::Archive(archive) => LivingAction::CreateArchive(archive.thaw()),
            Self::Forget(name) => LivingAction::DeleteArchive(name),
        )
    }

    pub(super) fn freeze(action: LivingAction) -> Result<Self, StandIn> {
        Ok(convert!(action, LivingAction => Self, [
            SetFinalizers(names, version), Apply(manifest), Mark(child, marks), Release(child), Delete(child), DeletePod { child, pod }
        ],
            LivingAction::Ask(question) => Self::Ask(Question::freeze(question)?),
            LivingAction::WriteStatus(status, version) => Self::Record(Box::new(Twin::freeze(*status)), version),
            LivingAction::CreateJob(hook) => Self::CreateJob(Twin::freeze(hook)),
            LivingAction::DeleteJob(job) => Self::DeleteJob(Twin::freeze(job)),
            LivingAction::CreateArchive(archive) => Self::Archive(Twin::freeze(archive)),
            LivingAction::DeleteArchive(name) => Self::Forget(name),
            _ => return Err(unknown()),
        ))
    }
}

impl Question {
    pub(in crate::released) fn thaw(self) -> LivingQuestion {
        convert!(self, Self => LivingQuestion, [Chain {}, Child(name), Pods(child), Jobs {}, DryRun(manifest), Snapshot(name), Checks(queries)],
            Self::CreateFailure(child) => LivingQuestion::PodFailure(child),
            Self::DryRunJob(hook) => LivingQuestion::DryRunJob(hook.thaw()),
        )
    }

    pub(super) fn freeze(question: LivingQuestion) -> Result<Self, StandIn> {
        Ok(
            convert!(question, LivingQuestion => Self, [Chain {}, Child(name), Pods(child), Jobs {}, DryRun(manifest), Snapshot(name), Checks(queries)],
                LivingQuestion::PodFailure(child) => Self::CreateFailure(child),
                LivingQuestion::DryRunJob(hook) => Self::DryRunJob(Twin::freeze(hook)),
                LivingQuestion::Archives => return Err(LivingFact::Archives(Vec::new()).into()),
                LivingQuestion::HookPods(job) => return Err(LivingFact::HookPods(job.name, Vec::new()).into()),
                LivingQuestion::ReplacesPods(manifest) => return Err(LivingFact::ReplacesPods(manifest.target.name, true).into()),
                _ => return Err(unknown()),
            ),
        )
    }
}

impl Fact {
    pub(super) fn thaw(self, chain_uid: &str) -> LivingFact {
        convert!(self, Self => LivingFact, [
            Child(name, child), Applied(child), Changed(name), Verdict(name, template, verdict), HookVerdict(hook, verdict),
            PodDeleted(name, uid), Checks(results)
        ],
            Self::Chain(chain) => LivingFact::Chain(chain.thaw()),
            Self::Pods(name, pods) => LivingFact::Pods(name, pods.thaw()),
            Self::CreateFailure(name, why) => LivingFact::PodFailure(name, why),
            Self::Snapshot(name, snapshot) => LivingFact::Snapshot(name, snapshot.thaw()),
            Self::Job(name, job) => LivingFact::Job(name, job.map(|job| job.thaw_for(chain_uid))),
            Self::Jobs(jobs) => LivingFact::Jobs(jobs.iter().map(|job| Arc::new(job.thaw_for(chain_uid))).collect()),
        )
    }

    pub(in crate::released) fn freeze(fact: LivingFact) -> Option<Self> {
        Some(convert!(fact, LivingFact => Self, [
            Child(name, child), Applied(child), Changed(name), Verdict(name, template, verdict), HookVerdict(hook, verdict),
            PodDeleted(name, uid), Checks(results)
        ],
            LivingFact::Chain(chain) => Self::Chain(Twin::freeze(chain)),
            LivingFact::Pods(name, pods) => Self::Pods(name, Twin::freeze(pods)),
            LivingFact::PodFailure(name, why) => Self::CreateFailure(name, why),
            LivingFact::Snapshot(name, snapshot) => Self::Snapshot(name, Twin::freeze(snapshot)),
            LivingFact::Job(name, job) => Self::Job(name, Twin::freeze(job)),
            LivingFact::Jobs(jobs) => Self::Jobs(Twin::freeze(jobs)),
            _ => return None,
        ))
    }
}
