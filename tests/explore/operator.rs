//! The operator's shell around the real [`Reconcile`]: caches that lag, requests that fail, and crashes.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use rolloutchain::internals::{
    Action, Cached, Fact, Guards, Installation, Job, NoWebhook, Plan, Reconcile, Replies, RolloutChain, Workload,
};

use crate::{
    cluster::Cluster,
    moves::Fault,
    rule::{Rule, Verdict, require},
    server::{answer, is_of_kind, precondition_holds, write},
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
    workloads: BTreeMap<String, Arc<Workload>>,
    jobs: Vec<Arc<Job>>,
    replies: Replies,
    reconcile: Option<Reconcile>,
    /// It reconciles only when a watch event or its own timer says so: a missing one shows as a chain that hangs.
    pub queued: bool,
    wake: Option<Timestamp>,
}

impl Operator {
    /// A new process, which lists everything.
    pub fn start(cluster: &mut Cluster) -> Self {
        cluster.chain_events.clear();
        cluster.workload_events.clear();
        let listed = cluster.sets.iter().filter(|(_, set)| set.workload.chain.is_some());
        let workloads = listed.map(|(name, set)| (name.clone(), Arc::new(set.workload.clone()))).collect();
        Self {
            chain: cluster.chain.clone(),
            workloads,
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
    pub fn hear_of_workloads(&mut self, cluster: &mut Cluster, most: usize) {
        for (name, workload) in cluster.workload_events.drain(..most.min(cluster.workload_events.len())) {
            self.workloads.remove(&name);
            self.workloads.extend(workload.map(|workload| (name, workload)));
            self.queued = true;
        }
        if most > 0 && std::mem::take(&mut cluster.jobs_changed) {
            (self.jobs, self.queued) = (cluster.jobs.values().cloned().collect(), true);
        }
    }

    /// Ends a reconcile that had nothing more to do.
    fn rest(&mut self, wake: Option<Timestamp>) -> bool {
        self.wake = wake;
        self.end_reconcile(false);
        false
    }

    /// As in the real shell, a reconcile ends at a failure unless that request has kept failing.
    fn fail(&mut self) {
        if self.reconcile.as_mut().unwrap().fail(REFUSAL.into()).is_none() {
            self.end_reconcile(true);
        }
    }

    fn end_reconcile(&mut self, again: bool) {
        self.replies = self.reconcile.take().unwrap().finish();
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
        if operator.reconcile.is_none() {
            let is_due = std::mem::take(&mut operator.queued) | operator.wake.take_if(|wake| *wake <= now).is_some();
            let Some(chain) = operator.chain.clone().filter(|_| is_due) else { return Ok(false) };
            let cached = Cached {
                chain,
                workloads: operator.workloads.values().cloned().collect(),
                jobs: operator.jobs.clone(),
            };
            self.judge.note_reconcile(&cached.workloads, &self.cluster);
            let no_webhook = self.setup.lacks_webhook.then_some(NoWebhook::NotServed);
            let guards = Some(Guards::of(&cached.chain).into());
            let installation = Installation { has_prometheus: true, no_webhook, guards };
            operator.reconcile = Some(Reconcile::new(cached, std::mem::take(&mut operator.replies), installation));
        }
        let reconcile = operator.reconcile.as_mut().unwrap();
        let (plan, chain) = (reconcile.next(now), reconcile.chain().clone());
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
            (Fault::None, Some(fact)) => self.operator.reconcile.as_mut().unwrap().learn(fact),
            _ if self.cluster.chain.is_none() => self.operator.end_reconcile(false),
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
        self.writes += usize::from(
            !matches!(action, Action::Restore(regrowth) if !self.cluster.copies.contains_key(&regrowth.stateful_set)),
        );
        self.tell(|| format!("  the operator {}", describe(action)));
        self.judge.before(action, chain, &self.cluster)?;
        let fact = write(&mut self.cluster, action);
        self.watch()?;
        Ok(fact)
    }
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
        Action::Scale { removes: Some(pod), .. } => format!("removes pod {pod}"),
        Action::Patch(hold) => {
            let purpose = format!("{:?}", hold.purpose);
            format!("sets the partition of {} to {:?}: {purpose:.24}", hold.workload.name, hold.strategy)
        }
        Action::CreateJob(hook) => format!("creates Job {}", hook.name),
        Action::Call(attempt) => format!("calls the {} hook of {}", attempt.hook.gate, attempt.pod),
        Action::DeletePod { pod, cause, .. } => format!("deletes pod {}: {cause:?}", pod.name),
        other => format!("does {other:?}").chars().take(60).collect(),
    }
}
