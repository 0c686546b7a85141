//! One reconcile, and the guard against caches that are behind our own writes (guarantee 2).
//!
//! A stale copy of a StatefulSet passes every test of readiness, and after A→B→A its template matches too. So each
//! reply leaves a receipt, and a cached copy older than its receipt is read again before anything is decided.
//! Receipts need not survive a restart, which begins with a fresh list.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::{
    objects::{Job, Version, Workload},
    plan::plan,
    preview::{Preview, preview},
    protocol::{Action, EditConflict, Fact, FailingRequest, Observed, Plan, Question, Request},
    render::Snapshot,
};
use crate::resource::RolloutChain;

/// What the informers hold for one chain.
#[derive(Clone, Debug)]
pub struct Cached {
    pub chain: Arc<RolloutChain>,
    /// The StatefulSets with its label.
    pub workloads: Vec<Arc<Workload>>,
    /// The Jobs with its label.
    pub jobs: Vec<Arc<Job>>,
}

/// What the API server has told us that the caches may not show yet. Kept from one reconcile to the next.
#[derive(Clone, Debug, Default)]
pub struct Receipts {
    chain: Option<ChainReceipt>,
    workloads: BTreeMap<String, Receipt>,
    /// Since when a routine status has been waiting.
    unreported_since: Option<Timestamp>,
    /// What the last pass knew of archives, so that none is created or deleted again while that status waits.
    unreported_archives: BTreeMap<String, Option<Snapshot>>,
    edit_conflicts: BTreeMap<String, EditConflict>,
    failing_requests: BTreeMap<Request, FailingRequest>,
}

impl Receipts {
    pub fn is_empty(&self) -> bool {
        self.chain.is_none()
            && self.workloads.is_empty()
            && self.unreported_since.is_none()
            && self.edit_conflicts.is_empty()
            && self.failing_requests.is_empty()
    }
}

#[derive(Clone, Debug)]
enum ChainReceipt {
    Copy(Arc<RolloutChain>),
    /// A write got no clear answer.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
enum Receipt {
    AtLeast(Version),
    /// It is gone or not labelled for this chain, so any cached copy is suspect.
    Unlisted,
    /// A write got no clear answer.
    Unknown,
}

/// One reconcile of one chain: call [`Pass::next`], do what it says, [`Pass::learn`] the result, and repeat.
#[derive(Clone, Debug)]
pub struct Pass {
    chain: Arc<RolloutChain>,
    observed: Observed,
    receipts: Receipts,
    planned_at: Timestamp,
    /// The request that the last plan asked for, with the StatefulSet that it writes to.
    request: Option<(Request, Option<String>)>,
}

impl Pass {
    /// Starts from the caches, as far as the receipts of earlier passes allow.
    pub fn new(cached: Cached, mut receipts: Receipts, has_prometheus: bool) -> Self {
        let mut observed = Observed::default();
        observed.has_prometheus = has_prometheus;
        observed.unreported_since = receipts.unreported_since;
        observed.snapshots = std::mem::take(&mut receipts.unreported_archives);
        observed.workloads =
            cached.workloads.into_iter().map(|workload| (workload.id.name.clone(), workload)).collect();
        observed.edit_conflicts = std::mem::take(&mut receipts.edit_conflicts);
        observed.failing_requests = std::mem::take(&mut receipts.failing_requests);
        observed.failing_requests.values_mut().for_each(|failing| failing.is_fresh = false);
        observed.jobs = cached
            .jobs
            .into_iter()
            .filter(|job| job.is_of(&cached.chain))
            .map(|job| (job.id.name.clone(), job))
            .collect();

        let mut chain = cached.chain;
        match &receipts.chain {
            Some(ChainReceipt::Copy(newer)) if Version::of_chain(newer) > Version::of_chain(&chain) => {
                chain = newer.clone();
            }
            Some(ChainReceipt::Unknown) => observed.chain_in_doubt = true,
            _ => receipts.chain = None,
        }
        receipts.workloads.retain(|name, receipt| {
            let caught_up = match (&*receipt, observed.workloads.get(name)) {
                (Receipt::AtLeast(version), Some(cached)) => cached.id.version >= *version,
                (Receipt::Unlisted, None) => true,
                _ => false,
            };
            if !caught_up {
                observed.workloads_in_doubt.insert(name.clone());
            }
            // A lagging watch may yet replay an unlisted StatefulSet's past.
            !caught_up || *receipt == Receipt::Unlisted
        });
        Self { chain, observed, receipts, planned_at: Timestamp::default(), request: None }
    }

    pub fn chain(&self) -> &Arc<RolloutChain> {
        &self.chain
    }

    /// The next thing to do. From here on a write counts as possibly done, until [`Pass::learn`] says more.
    pub fn next(&mut self, now: Timestamp) -> Plan {
        self.planned_at = now;
        self.observed.edit_conflicts.retain(|_, conflict| !conflict.is_over(now));
        let plan = plan(&self.chain, &self.observed, now);
        if let Plan::Act(action) = &plan {
            self.request = Request::of(action).map(|request| (request, action.written_workload().map(Into::into)));
        } else {
            // A request that was due and that the plan has not asked for is no longer needed.
            self.observed.failing_requests.retain(|_, failing| failing.pause_left(now).is_some());
        }
        match &plan {
            Plan::Act(Action::WriteStatus(..) | Action::SetFinalizers(..)) => {
                self.receipts.chain = Some(ChainReceipt::Unknown);
                self.observed.unreported_since = None;
            }
            Plan::Act(action) => {
                if let Some(name) = action.written_workload() {
                    self.receipts.workloads.insert(name.to_owned(), Receipt::Unknown);
                }
            }
            Plan::Defer(_) => _ = self.observed.unreported_since.get_or_insert(now),
            Plan::Wait(_) => self.observed.unreported_since = None,
        }
        plan
    }

    /// What rolling out the chain would do, or what has to be found out first.
    pub fn preview(&self, now: Timestamp) -> Result<Preview, Question> {
        preview(&self.chain, &self.observed, now)
    }

    /// Takes in what came of the last action.
    pub fn learn(&mut self, mut fact: Fact) {
        if let Some((request, written)) = self.request.take() {
            let before = self.observed.failing_requests.remove(&request);
            if let Fact::Failed(message) = &fact {
                self.observed
                    .failing_requests
                    .insert(request, FailingRequest::after_failure(before, message.clone(), self.planned_at));
                self.observed.workloads_in_doubt.extend(written);
            }
        }
        match &mut fact {
            Fact::Chain(chain) => {
                if chain.generation() != self.chain.generation() {
                    self.observed.forget_answers_about_the_spec();
                }
                if chain.status != self.chain.status && !self.awaits_reply_to_chain_write() {
                    // Whoever wrote that status may have seen newer StatefulSets than ours (guarantee 11).
                    self.observed.workloads_in_doubt.extend(self.observed.workloads.keys().cloned());
                }
                self.chain = chain.clone();
                self.receipts.chain = Some(ChainReceipt::Copy(chain.clone()));
            }
            Fact::Workload(name, workload) | Fact::Restored(name, workload) => {
                self.keep_receipt(name, workload.as_ref())
            }
            Fact::Applied(workload) => self.keep_receipt(&workload.id.name, Some(workload)),
            Fact::PutBack(workload, edits) | Fact::ScaledBack(workload, edits) => {
                let name = &workload.id.name;
                self.keep_receipt(name, Some(workload));
                if let Some(annotations) = &workload.annotations {
                    let conflict = EditConflict::after_round(
                        self.observed.edit_conflicts.remove(name),
                        edits.clone(),
                        annotations.template,
                        self.planned_at,
                    );
                    self.observed.edit_conflicts.insert(name.clone(), conflict);
                }
            }
            Fact::Jobs(jobs) => jobs.retain(|job| job.is_of(&self.chain)),
            _ => {}
        }
        self.observed.learn(fact);
    }

    /// Takes in that the last action has failed. Says how often it has in a row, if the pass is to go on without it.
    pub fn fail(&mut self, message: String) -> Option<u32> {
        let (request, _) = self.request.clone()?;
        self.learn(Fact::Failed(message));
        self.observed
            .failing_requests
            .get(&request)
            .filter(|failing| failing.is_lasting())
            .map(|failing| failing.failures)
    }

    /// Ends the pass, at any point.
    pub fn finish(self) -> Receipts {
        Receipts {
            unreported_since: self.observed.unreported_since,
            unreported_archives: self.observed.unreported_since.map(|_| self.observed.snapshots).unwrap_or_default(),
            edit_conflicts: self.observed.edit_conflicts,
            failing_requests: self.observed.failing_requests,
            ..self.receipts
        }
    }

    fn awaits_reply_to_chain_write(&self) -> bool {
        matches!(self.receipts.chain, Some(ChainReceipt::Unknown)) && !self.observed.chain_in_doubt
    }

    fn keep_receipt(&mut self, name: &str, workload: Option<&Workload>) {
        let listed = workload.filter(|workload| workload.chain.as_deref() == Some(self.chain.name()));
        let receipt = listed.map_or(Receipt::Unlisted, |workload| Receipt::AtLeast(workload.id.version.clone()));
        self.receipts.workloads.insert(name.to_owned(), receipt);
    }
}
