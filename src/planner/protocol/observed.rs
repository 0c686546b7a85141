//! What is known about the cluster in one reconcile.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    action::{Action, Asking, CannotGrow, CheckResult, Fact, Question},
    attempts::Attempts,
    edit_conflict::EditConflict,
    failing_request::{FailingRequest, Request},
};
use crate::{
    planner::{
        admission::{Guards, NoWebhook},
        objects::{Job, Ownership, Pod, PodTemplates, VolumeClaim, Workload, replica_set},
        render::{Manifest, Refusal, Snapshot},
    },
    resource::{Digest, RolloutChain, Sizes},
};

/// What the operator has to work with.
#[derive(Clone, Debug, Default)]
pub struct Installation {
    pub has_prometheus: bool,
    /// Why the webhook is not in force, if it is not.
    pub no_webhook: Option<NoWebhook>,
    /// The guards that are in force. None if the registration is not ours to change.
    pub guards: Option<Arc<Guards>>,
}

/// The caches' view of one chain's objects, and the answers to this reconcile's questions.
#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is about another thing")]
pub struct Observed {
    pub(crate) installation: Installation,
    /// Since when a routine status has been waiting to be written.
    pub(crate) unreported_since: Option<Timestamp>,
    /// StatefulSets by name. Those not labelled for the chain are here only once asked for.
    pub(crate) workloads: BTreeMap<String, Arc<Workload>>,
    /// The hand edits that were put back of late, by StatefulSet.
    pub(crate) edit_conflicts: BTreeMap<String, EditConflict>,
    pub(crate) failing_requests: BTreeMap<Request, FailingRequest>,
    /// By their id.
    pub(crate) attempts: BTreeMap<String, Attempts>,
    may_exec: Option<bool>,
    /// Jobs by name.
    pub(crate) jobs: BTreeMap<String, Arc<Job>>,
    /// Our copy of the chain may be older than our own write.
    pub(crate) chain_in_doubt: bool,
    /// The same, for StatefulSets.
    pub(crate) workloads_in_doubt: BTreeSet<String>,
    /// The chain came from the API server after every StatefulSet here.
    pub(crate) chain_is_newest: bool,
    /// StatefulSets that came from the API server, and not before their pods.
    read_live: BTreeSet<String>,
    /// The Jobs came from the API server.
    jobs_are_live: bool,
    verdicts: BTreeMap<(Digest, String), Result<Option<Digest>, Refusal>>,
    replacements: BTreeMap<String, bool>,
    claim_sizes: BTreeMap<String, Sizes>,
    claims: Option<Vec<VolumeClaim>>,
    pub(crate) growth_verdict: Option<Result<(), (String, CannotGrow)>>,
    /// No copy of a StatefulSet is left to restore.
    pub(crate) is_restored: bool,
    hook_pods: BTreeMap<String, Vec<Pod>>,
    hook_verdicts: BTreeMap<Digest, Result<(), Refusal>>,
    pods: BTreeMap<String, Vec<Pod>>,
    pod_templates: BTreeMap<String, PodTemplates>,
    pod_failures: BTreeMap<String, Option<String>>,
    /// What the ControllerRevisions of these names hold, or that they are gone.
    pub(crate) snapshots: BTreeMap<String, Option<Snapshot>>,
    controller_revisions: Option<Vec<String>>,
    is_crd_terminating: Option<bool>,
    checks: BTreeMap<String, CheckResult>,
}

impl Observed {
    pub(crate) fn learn(&mut self, fact: Fact) {
        match fact {
            Fact::Chain(_) => {
                self.chain_in_doubt = false;
                self.chain_is_newest = true;
            }
            Fact::Workload(name, workload) => self.learn_workload(name, workload),
            // The reconcile knows which request it was.
            Fact::Failed(_) => {}
            Fact::ClaimSizes(name, sizes) => _ = self.claim_sizes.insert(name, sizes),
            Fact::Claims(claims) => self.claims = Some(claims),
            Fact::Claim(new) => {
                self.claims
                    .iter_mut()
                    .flatten()
                    .filter(|claim| claim.id.name == new.id.name)
                    .for_each(|claim| claim.clone_from(&new));
            }
            Fact::GrowthVerdict(verdict) => self.growth_verdict = Some(verdict),
            Fact::Restored(name, workload) => {
                self.is_restored = true;
                self.claim_sizes.remove(&name);
                self.learn_workload(name, workload);
            }
            Fact::HookPods(job, pods) => _ = self.hook_pods.insert(job, pods),
            Fact::ReplacesPods(name, replaces) => _ = self.replacements.insert(name, replaces),
            Fact::ChainChanged => self.chain_in_doubt = true,
            Fact::Applied(workload) | Fact::PutBack(workload, _) => self.learn_applied(workload),
            Fact::ScaledBack(workload, _) => self.learn_workload(workload.id.name.clone(), Some(workload)),
            Fact::Changed(name) => _ = self.workloads_in_doubt.insert(name),
            Fact::Verdict(name, template, verdict) => _ = self.verdicts.insert((template, name), verdict),
            Fact::HookVerdict(hook, verdict) => _ = self.hook_verdicts.insert(hook, verdict),
            Fact::MayExec(may) => self.may_exec = Some(may),
            // A hook changes pods, and its own may have been replaced meanwhile.
            Fact::Called(..) => self.pods.clear(),
            Fact::Pods(name, pods) => self.learn_pods(name, pods),
            Fact::PodTemplates(name, templates) => _ = self.pod_templates.insert(name, templates),
            Fact::PodDeleted(name, uid) => {
                let pods = self.pods.get_mut(&name).into_iter().flatten();
                pods.filter(|pod| pod.id.uid == uid).for_each(|pod| pod.terminating = true);
            }
            Fact::PodFailure(name, failure) => _ = self.pod_failures.insert(name, failure),
            Fact::Job(name, Some(job)) => _ = self.jobs.insert(name, Arc::new(job)),
            Fact::Job(name, None) => _ = self.jobs.remove(&name),
            Fact::Jobs(jobs) => {
                self.jobs = jobs.into_iter().map(|job| (job.id.name.clone(), job)).collect();
                self.jobs_are_live = true;
            }
            Fact::Snapshot(name, snapshot) => _ = self.snapshots.insert(name, snapshot),
            Fact::ControllerRevisions(names) => self.controller_revisions = Some(names),
            Fact::CrdTerminating(is_terminating) => self.is_crd_terminating = Some(is_terminating),
            Fact::Checks(results) => self.checks.extend(results),
        }
    }

    /// These answers do not say which template they are about, so they must not vouch for a newer one.
    pub(crate) fn forget_answers_about_the_spec(&mut self) {
        self.replacements.clear();
        self.growth_verdict = None;
    }

    /// A write is its own verdict, and outdates the pods that were listed before it.
    fn learn_applied(&mut self, workload: Workload) {
        let name = workload.id.name.clone();
        if let Some(annotations) = &workload.annotations {
            self.verdicts.insert((annotations.template, name.clone()), Ok(workload.fields.digest));
        }
        self.pods.remove(&name);
        self.claim_sizes.remove(&name);
        self.learn_workload(name, Some(workload));
    }

    /// A selector can match the pods of others too.
    fn learn_pods(&mut self, name: String, mut pods: Vec<Pod>) {
        let workload = self.workloads.get(&name);
        pods.retain(|pod| pod.owner.as_ref() == workload.map(|workload| &workload.id.uid));
        match workload.filter(|workload| workload.is_deployment()) {
            Some(deployment) => replica_set::rank(deployment, &mut pods),
            None => pods.sort_by_key(|pod| pod.ordinal),
        }
        self.read_live.remove(&name);
        self.pods.insert(name, pods);
    }

    fn learn_workload(&mut self, name: String, workload: Option<Workload>) {
        self.chain_is_newest = false;
        self.workloads_in_doubt.remove(&name);
        self.read_live.insert(name.clone());
        // A newer copy may name a revision that came after the listing.
        if self.workloads.get(&name).map(|old| &old.status.update_revision)
            != workload.as_ref().map(|new| &new.status.update_revision)
        {
            self.pod_templates.remove(&name);
        }
        match workload {
            Some(workload) => self.workloads.insert(name, Arc::new(workload)),
            None => self.workloads.remove(&name),
        };
    }

    /// Puts another reading of a workload and its pods in the place of the API server's.
    pub(crate) fn correct(&mut self, workload: Workload, pods: Vec<Pod>) {
        self.pods.insert(workload.id.name.clone(), pods);
        self.workloads.insert(workload.id.name.clone(), Arc::new(workload));
    }

    /// The StatefulSets that are this chain's, whether or not a step names them.
    pub(crate) fn ours<'a>(&'a self, chain: &'a RolloutChain) -> impl DoubleEndedIterator<Item = &'a Arc<Workload>> {
        self.workloads.values().filter(|workload| workload.ownership_by(chain) == Ownership::Ours)
    }

    /// Asks for a StatefulSet unless the API server itself has told us of it.
    pub(crate) fn confirm_workload(&self, name: &str) -> Asking<()> {
        if self.read_live.contains(name) { Ok(()) } else { Err(Question::Workload(name.into())) }
    }

    /// Asks for the chain unless our copy is newer than all that we know of its workloads.
    pub(crate) fn confirm_chain(&self) -> Asking<()> {
        if self.chain_is_newest { Ok(()) } else { Err(Question::Chain) }
    }

    /// Asks for the Jobs unless the API server itself has listed them. The cache may lack the last that we created.
    pub(crate) fn confirm_jobs(&self) -> Asking<()> {
        if self.jobs_are_live { Ok(()) } else { Err(Question::Jobs) }
    }

    pub(crate) fn verdict(&self, name: &str, template: Digest) -> Option<&Result<Option<Digest>, Refusal>> {
        self.verdicts.get(&(template, name.into()))
    }

    pub(crate) fn hook_verdict(&self, hook: Digest) -> Option<&Result<(), Refusal>> {
        self.hook_verdicts.get(&hook)
    }

    pub(crate) fn may_exec(&self) -> Asking<bool> {
        self.may_exec.ok_or(Question::MayExec)
    }

    pub(crate) fn pods(&self, workload: &Arc<Workload>) -> Asking<&[Pod]> {
        self.pods.get(&workload.id.name).map(Vec::as_slice).ok_or_else(|| Question::Pods(workload.clone()))
    }

    pub(crate) fn pod_templates(&self, workload: &Arc<Workload>) -> Asking<&PodTemplates> {
        self.pod_templates.get(&workload.id.name).ok_or_else(|| Question::PodTemplates(workload.clone()))
    }

    pub(crate) fn claims(&self) -> Asking<&[VolumeClaim]> {
        self.claims.as_deref().ok_or(Question::Claims)
    }

    pub(crate) fn claim_sizes(&self, workload: &Workload) -> Asking<&Sizes> {
        self.claim_sizes.get(&workload.id.name).ok_or_else(|| Question::ClaimSizes(workload.id.name.clone()))
    }

    pub(crate) fn hook_pods(&self, job: &Job) -> Asking<&[Pod]> {
        self.hook_pods.get(&job.id.name).map(Vec::as_slice).ok_or_else(|| Question::HookPods(job.id.clone()))
    }

    pub(crate) fn replaces_pods(&self, manifest: Box<Manifest>) -> Asking<bool> {
        self.replacements.get(&manifest.target.name).copied().ok_or(Question::ReplacesPods(manifest))
    }

    /// Why this action is not to be tried again yet.
    pub(crate) fn failing_request(&self, action: &Action, now: Timestamp) -> Option<&FailingRequest> {
        if self.failing_requests.is_empty() {
            return None;
        }
        self.failing_requests.get(&Request::of(action)?).filter(|failing| failing.pause_left(now).is_some())
    }

    /// Goes on without an answer that cannot be had. A deadline or a rollback must not wait for a nicety.
    pub(crate) fn if_available<T>(&self, answer: Asking<T>, now: Timestamp) -> Asking<Option<T>> {
        match answer {
            Err(question) if self.failing_request(&Action::Ask(question.clone()), now).is_some() => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub(crate) fn pod_failure(&self, workload: &Workload) -> Asking<Option<&str>> {
        let failure = self.pod_failures.get(&workload.id.name);
        failure.map(Option::as_deref).ok_or_else(|| Question::PodFailure(workload.id.clone()))
    }

    pub(crate) fn snapshot(&self, name: &str) -> Asking<Option<&Snapshot>> {
        self.snapshots.get(name).map(Option::as_ref).ok_or_else(|| Question::Snapshot(name.into()))
    }

    /// The names of the chain's ControllerRevisions, less those that this reconcile has deleted.
    pub(crate) fn controller_revisions(&self) -> Asking<impl Iterator<Item = &String>> {
        let listed = self.controller_revisions.as_ref().ok_or(Question::ControllerRevisions)?;
        Ok(listed.iter().filter(|name| !matches!(self.snapshot(name), Ok(None))))
    }

    pub(crate) fn is_crd_terminating(&self) -> Asking<bool> {
        self.is_crd_terminating.ok_or(Question::Crd)
    }

    pub(crate) fn checks<'a>(&self, queries: impl Iterator<Item = &'a String> + Clone) -> Asking<Vec<&CheckResult>> {
        let results = queries.clone().map(|query| self.checks.get(query)).collect::<Option<_>>();
        results.ok_or_else(|| Question::Checks(queries.cloned().collect()))
    }
}
