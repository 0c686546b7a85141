//! The operator's shell around the real [`Pass`]: caches that lag, requests that fail, and crashes.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use rolloutchain::internals::{
    Action, Cached, CheckResult, Child, Fact, Identity, Inspection, Job, JobState, Pass, Plan, Pod, Question, Receipts,
    Refusal, RolloutChain,
};

use crate::{
    cluster::{Cluster, untouched_fields},
    moves::{Answer, Fault, Refused},
    rule::{Rule, Verdict, require},
    stateful_set::{Set, identity},
    template::Template,
    trace,
    world::World,
};

/// The words of a server that refuses a request.
pub const REFUSAL: &str = "no";

/// Far more than four steps need.
const LONGEST_BURST: usize = 200;

#[derive(Clone, Default)]
pub struct Operator {
    chain: Option<Arc<RolloutChain>>,
    children: BTreeMap<String, Arc<Child>>,
    jobs: Vec<Arc<Job>>,
    receipts: Receipts,
    pass: Option<Pass>,
    /// It reconciles only when a watch event or its own timer says so: a missing one shows as a chain that hangs.
    queued: bool,
    wake: Option<Timestamp>,
}

impl Operator {
    /// A new process, which lists everything.
    pub fn start(cluster: &mut Cluster) -> Self {
        cluster.chain_events.clear();
        cluster.child_events.clear();
        let listed = cluster.sets.iter().filter(|(_, set)| set.child.chain.is_some());
        let children = listed.map(|(name, set)| (name.clone(), Arc::new(set.child.clone()))).collect();
        Self {
            chain: cluster.chain.clone(),
            children,
            jobs: cluster.jobs.values().cloned().collect(),
            queued: true,
            ..Self::default()
        }
    }

    pub fn hear_of_chain(&mut self, cluster: &mut Cluster) {
        if let Some(chain) = cluster.chain_events.drain(..).next_back() {
            (self.chain, self.queued) = (chain, true);
        }
    }

    /// Takes in at most this many events of StatefulSets.
    pub fn hear_of_children(&mut self, cluster: &mut Cluster, most: usize) {
        for (name, child) in cluster.child_events.drain(..most.min(cluster.child_events.len())) {
            self.children.remove(&name);
            self.children.extend(child.map(|child| (name, child)));
            self.queued = true;
        }
        if most > 0 && std::mem::take(&mut cluster.jobs_changed) {
            (self.jobs, self.queued) = (cluster.jobs.values().cloned().collect(), true);
        }
    }

    /// Ends a pass that had nothing more to do.
    fn rest(&mut self, wake: Option<Timestamp>) -> bool {
        self.wake = wake;
        self.end_pass(false);
        false
    }

    /// As in the real shell, a pass ends at a failure unless that request has kept failing.
    fn fail(&mut self) {
        if self.pass.as_mut().unwrap().fail(REFUSAL.into()).is_none() {
            self.end_pass(true);
        }
    }

    fn end_pass(&mut self, again: bool) {
        self.receipts = self.pass.take().unwrap().finish();
        self.queued |= again;
    }
}

impl World {
    /// Makes requests until there is none to make, or until `fault` has struck.
    pub fn operate_until(&mut self, mut fault: Fault) -> Verdict {
        let is_waiting = fault != Fault::None;
        for _ in 0..LONGEST_BURST {
            if !self.operate(&mut fault)? || is_waiting && fault == Fault::None {
                return Ok(());
            }
        }
        require!(Rule::Quiet, false, "a hot loop");
        Ok(())
    }

    /// Makes one request, and says whether there was one to make.
    pub fn operate(&mut self, fault: &mut Fault) -> Verdict<bool> {
        let (operator, now) = (&mut self.operator, self.cluster.now);
        if operator.pass.is_none() {
            let is_due = std::mem::take(&mut operator.queued) | operator.wake.take_if(|wake| *wake <= now).is_some();
            let Some(chain) = operator.chain.clone().filter(|_| is_due) else { return Ok(false) };
            let cached =
                Cached { chain, children: operator.children.values().cloned().collect(), jobs: operator.jobs.clone() };
            self.judge.note_pass(&cached.children, &self.cluster);
            operator.pass = Some(Pass::new(cached, std::mem::take(&mut operator.receipts), true));
        }
        let pass = operator.pass.as_mut().unwrap();
        let (plan, chain) = (pass.next(now), pass.chain().clone());
        trace::note(&plan);
        let action = match plan {
            Plan::Act(action) => action,
            Plan::Defer(delay) => return Ok(operator.rest(Some(now + delay))),
            Plan::Wait(wake) => return Ok(operator.rest(wake.map(|wake| now + wake))),
        };

        if self.cluster.refused.is_some_and(|refused| is_of_kind(&action, refused)) {
            self.tell(|| format!("  the operator {}, which is refused", describe(&action)));
            self.operator.fail();
            return Ok(true);
        }

        let strikes = matches!(action, Action::Ask(_)) == (*fault == Fault::ReadFails);
        let fault = if strikes { std::mem::replace(fault, Fault::None) } else { Fault::None };
        let fact = match fault {
            Fault::ReadFails | Fault::WriteFails | Fault::CrashDuring => None,
            _ => self.send(&action, &chain)?,
        };
        match (fault, fact) {
            (Fault::CrashAfter | Fault::CrashDuring, _) => {
                self.tell(|| "  the operator crashes".into());
                self.operator = Operator::start(&mut self.cluster);
                if fault == Fault::CrashDuring && matches!(action, Action::WriteStatus(..)) {
                    self.late_status = Some((action, chain));
                }
            }
            (Fault::None, Some(fact)) => self.operator.pass.as_mut().unwrap().learn(fact),
            _ if self.cluster.chain.is_none() => self.operator.end_pass(false),
            _ => self.operator.fail(),
        }
        Ok(true)
    }

    /// Has the API server take one request. Nothing comes back from one that fails.
    pub fn send(&mut self, action: &Action, chain: &Arc<RolloutChain>) -> Verdict<Option<Fact>> {
        if let Action::Ask(question) = action {
            self.judge.note_question(question, &self.cluster);
            return Ok(answer(&self.cluster, question));
        }
        if !precondition_holds(&self.cluster, action) {
            return Ok(None);
        }
        self.writes += 1;
        self.tell(|| format!("  the operator {}", describe(action)));
        self.judge.before(action, chain, &self.cluster)?;
        let fact = write(&mut self.cluster, action);
        self.judge.watch(&self.cluster);
        Ok(fact)
    }
}

fn is_of_kind(action: &Action, refused: Refused) -> bool {
    match refused {
        Refused::Apply => matches!(action, Action::Apply(_) | Action::SetPartition(..) | Action::Hold(_)),
        Refused::DryRun => matches!(action, Action::Ask(Question::DryRun(_))),
        Refused::ListPods => matches!(action, Action::Ask(Question::Pods(_) | Question::PodMetadata(_))),
        Refused::DeletePod => matches!(action, Action::DeletePod { .. } | Action::ReplacePod { .. }),
        Refused::DeleteJob => matches!(action, Action::DeleteJob(_)),
        Refused::CreateArchive => matches!(action, Action::CreateArchive(_)),
        Refused::DeleteArchive => matches!(action, Action::DeleteArchive(_)),
    }
}

fn answer(cluster: &Cluster, question: &Question) -> Option<Fact> {
    Some(match question {
        Question::Chain => Fact::Chain(cluster.chain.clone()?),
        Question::Child(name) => Fact::Child(name.clone(), cluster.sets.get(name).map(|set| set.child.clone())),
        Question::Pods(child) => {
            let pods = cluster.sets.get(&child.id.name).into_iter().flat_map(|set| set.pods.values().cloned());
            Fact::Pods(child.id.name.clone(), pods.collect())
        }
        Question::PodMetadata(child) => {
            let pods = cluster.sets.get(&child.id.name).into_iter().flat_map(|set| set.pods.values().cloned());
            Fact::PodMetadata(
                child.id.name.clone(),
                pods.map(|pod| Pod { ready: false, trouble: None, ..pod }).collect(),
            )
        }
        Question::Inspect(name) => {
            let inspect = |set: &Set| Inspection::plain(set.is_referenced, set.spec.parallel);
            Fact::Inspection(name.clone(), cluster.sets.get(name).map(inspect).unwrap_or_default())
        }
        Question::Jobs => Fact::Jobs(cluster.jobs.values().cloned().collect()),
        Question::PodFailure(child) => Fact::PodFailure(child.name.clone(), None),
        Question::DryRun(manifest) => {
            let target = &manifest.target;
            let is_valid = Template::of(&target.template.spec).image != "invalid";
            let verdict = is_valid.then(|| untouched_fields().digest).ok_or_else(|| Refusal::Invalid("invalid".into()));
            Fact::Verdict(target.name.clone(), target.digest, verdict)
        }
        Question::DryRunJob(hook) => Fact::HookVerdict(hook.spec.digest(), Ok(())),
        Question::Snapshot(name) => Fact::Snapshot(name.clone(), cluster.snapshots.get(name).cloned()),
        Question::HookPods(job) => Fact::HookPods(job.name.clone(), Vec::new()),
        Question::ReplacesPods(manifest) => Fact::ReplacesPods(manifest.target.name.clone(), true),
        Question::Archives => Fact::Archives(cluster.snapshots.keys().cloned().collect()),
        Question::Checks(queries) => {
            let result = match cluster.prometheus {
                Answer::Holds => CheckResult::Holds,
                Answer::Empty => CheckResult::Empty,
                Answer::None => CheckResult::Unavailable("down".into()),
            };
            Fact::Checks(queries.iter().map(|query| (query.clone(), result.clone())).collect())
        }
    })
}

fn precondition_holds(cluster: &Cluster, action: &Action) -> bool {
    let live = |name: &str| cluster.sets.get(name).map(|set| &set.child.id);
    let is_live = |id: &Identity| live(&id.name) == Some(id);
    match action {
        // As in Kubernetes, an empty version is no precondition.
        Action::WriteStatus(_, version) | Action::SetFinalizers(_, version) => cluster
            .chain
            .as_ref()
            .is_some_and(|chain| version.0.is_empty() || chain.metadata.resource_version.as_ref() == Some(&version.0)),
        Action::Apply(manifest) | Action::SetPartition(manifest, _) => {
            live(&manifest.target.name) == manifest.base.as_ref()
        }
        Action::Hold(hold) => is_live(&hold.child),
        Action::Mark(child, _) | Action::Release(child) | Action::Delete(child) => is_live(child),
        Action::DeletePod { child, pod } | Action::ReplacePod { child, pod, .. } => {
            cluster.sets.get(child).is_some_and(|set| set.pods.values().any(|live| live.id == *pod))
        }
        _ => true,
    }
}

fn write(cluster: &mut Cluster, action: &Action) -> Option<Fact> {
    let live_chain = |cluster: &Cluster| RolloutChain::clone(cluster.chain.as_ref().unwrap());
    Some(match action {
        Action::Ask(_) => unreachable!(),
        Action::WriteStatus(status, _) => {
            Fact::Chain(cluster.store_chain(RolloutChain { status: Some((**status).clone()), ..live_chain(cluster) })?)
        }
        Action::SetFinalizers(finalizers, _) => {
            let mut chain = live_chain(cluster);
            chain.metadata.finalizers = Some(finalizers.clone());
            Fact::Chain(cluster.store_chain(chain)?)
        }
        Action::Apply(manifest) | Action::SetPartition(manifest, _) => {
            let spec = Template::of(&manifest.target.template.spec);
            let floor = spec.partition;
            let spec =
                Template { replicas: manifest.replicas?, partition: manifest.partition().or(spec.partition), ..spec };
            if manifest.base.is_none() {
                cluster.create_set(&manifest.target.name, spec);
            }
            Fact::Applied(cluster.change_set(&manifest.target.name, |set| {
                set.set_spec(spec);
                set.floor = floor;
                set.child.fields = untouched_fields();
                set.mark(Some(&manifest.marks));
            })?)
        }
        Action::Hold(hold) => Fact::Applied(cluster.change_set(&hold.child.name, |set| set.hold(hold))?),
        Action::Mark(child, marks) => {
            Fact::Child(child.name.clone(), cluster.change_set(&child.name, |set| set.mark(Some(marks))))
        }
        Action::Release(child) => {
            Fact::Child(child.name.clone(), cluster.change_set(&child.name, |set| set.mark(None)))
        }
        Action::Delete(child) => {
            Fact::Changed(cluster.change_set(&child.name, |set| set.child.deleting = true)?.id.name)
        }
        Action::DeletePod { child, pod } | Action::ReplacePod { child, pod, .. } => {
            cluster.sets.get_mut(child)?.pods.values_mut().find(|live| live.id == *pod)?.terminating = true;
            Fact::PodDeleted(child.clone(), pod.uid.clone())
        }
        Action::CreateJob(hook) => {
            let job = Job {
                id: identity(&hook.name, cluster.next_version()),
                owner: Some(cluster.chain.as_ref()?.uid().into()),
                revision: hook.revision,
                step: hook.step.clone(),
                pod: hook.scope.ordinal().map(|ordinal| format!("db-{}-{ordinal}", hook.step)),
                created: cluster.now,
                deleting: false,
                state: JobState::Running,
            };
            cluster.jobs_changed = true;
            Fact::Job(
                hook.name.clone(),
                Some(Job::clone(cluster.jobs.entry(hook.name.clone()).or_insert(Arc::new(job)))),
            )
        }
        Action::DeleteJob(job) => {
            cluster.jobs_changed |= cluster.jobs.remove(&job.id.name).is_some();
            Fact::Job(job.id.name.clone(), None)
        }
        Action::CreateArchive(archive) => {
            cluster.snapshots.entry(archive.name.clone()).or_insert_with(|| archive.snapshot.clone());
            Fact::Snapshot(archive.name.clone(), Some(archive.snapshot.clone()))
        }
        Action::DeleteArchive(name) => {
            cluster.snapshots.remove(name);
            Fact::Snapshot(name.clone(), None)
        }
    })
}

fn describe(action: &Action) -> String {
    match action {
        Action::Apply(manifest) => {
            format!("writes {:?} to {}", Template::of(&manifest.target.template.spec), manifest.target.name)
        }
        Action::WriteStatus(status, _) => {
            let ready = &status.conditions[0];
            format!(
                "records generation {}, revision {}: {} ({})",
                status.observed_generation, status.revision, ready.reason, ready.message
            )
        }
        Action::SetPartition(manifest, _) => {
            format!("lowers the partition of {} to {:?}", manifest.target.name, manifest.partition())
        }
        Action::Hold(hold) => {
            let purpose = format!("{:?}", hold.purpose);
            format!("sets the partition of {} to {:?}: {purpose:.24}", hold.child.name, hold.partition)
        }
        Action::ReplacePod { pod, .. } => format!("replaces pod {}", pod.name),
        Action::CreateJob(hook) => format!("creates Job {}", hook.name),
        Action::DeletePod { pod, .. } => format!("deletes pod {}", pod.name),
        other => format!("does {other:?}").chars().take(60).collect(),
    }
}
