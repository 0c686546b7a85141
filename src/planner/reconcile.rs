//! One reconcile, and the guard against caches that are behind our own writes (guarantee 2).
//!
//! A stale copy of a StatefulSet passes every test of readiness, and after A→B→A its template matches too. So the
//! version in each reply is kept, and a cached copy that is older is read again before anything is decided.
//! Those versions need not survive a restart, which begins with a fresh list.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::{
    objects::{Job, Version, Workload},
    plan::plan,
    preview::{Preview, preview},
    protocol::{Action, Attempts, EditConflict, Fact, FailingRequest, Installation, Observed, Plan, Question, Request},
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
pub struct Replies {
    chain: Option<ChainReply>,
    workloads: BTreeMap<String, Reply>,
    /// Since when a routine status has been waiting.
    unreported_since: Option<Timestamp>,
    /// What the last reconcile knew of ControllerRevisions, so that none is created or deleted again while that status waits.
    unreported_snapshots: BTreeMap<String, Option<Snapshot>>,
    edit_conflicts: BTreeMap<String, EditConflict>,
    failing_requests: BTreeMap<Request, FailingRequest>,
    attempts: BTreeMap<String, Attempts>,
}

impl Replies {
    pub fn is_empty(&self) -> bool {
        self.chain.is_none()
            && self.workloads.is_empty()
            && self.unreported_since.is_none()
            && self.edit_conflicts.is_empty()
            && self.failing_requests.is_empty()
            && self.attempts.is_empty()
    }
}

#[derive(Clone, Debug)]
enum ChainReply {
    Copy(Arc<RolloutChain>),
    /// A write got no clear answer.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
enum Reply {
    AtLeast(Version),
    /// It is gone or not labelled for this chain, so any cached copy is suspect.
    Unlisted,
    /// A write got no clear answer.
    Unknown,
}

/// One reconcile of one chain: call [`Reconcile::next`], do what it says, [`Reconcile::learn`] the result, and repeat.
#[derive(Clone, Debug)]
pub struct Reconcile {
    chain: Arc<RolloutChain>,
    observed: Observed,
    replies: Replies,
    planned_at: Timestamp,
    /// The request that the last plan asked for, with the StatefulSet that it writes to.
    request: Option<(Request, Option<String>)>,
}

impl Reconcile {
    /// Starts from the caches, as far as the replies to earlier reconciles allow.
    pub fn new(cached: Cached, mut replies: Replies, installation: Installation) -> Self {
        let mut observed = Observed::default();
        observed.installation = installation;
        observed.unreported_since = replies.unreported_since;
        observed.snapshots = std::mem::take(&mut replies.unreported_snapshots);
        observed.workloads =
            cached.workloads.into_iter().map(|workload| (workload.id.name.clone(), workload)).collect();
        observed.edit_conflicts = std::mem::take(&mut replies.edit_conflicts);
        observed.failing_requests = std::mem::take(&mut replies.failing_requests);
        observed.failing_requests.values_mut().for_each(|failing| failing.is_fresh = false);
        observed.attempts = std::mem::take(&mut replies.attempts);
        observed.jobs = cached
            .jobs
            .into_iter()
            .filter(|job| job.is_of(&cached.chain))
            .map(|job| (job.id.name.clone(), job))
            .collect();

        let mut chain = cached.chain;
        match &replies.chain {
            Some(ChainReply::Copy(newer)) if Version::of_chain(newer) > Version::of_chain(&chain) => {
                chain = newer.clone();
            }
            Some(ChainReply::Unknown) => observed.chain_in_doubt = true,
            _ => replies.chain = None,
        }
        replies.workloads.retain(|name, reply| {
            let caught_up = match (&*reply, observed.workloads.get(name)) {
                (Reply::AtLeast(version), Some(cached)) => cached.id.version >= *version,
                (Reply::Unlisted, None) => true,
                _ => false,
            };
            if !caught_up {
                observed.workloads_in_doubt.insert(name.clone());
            }
            // A lagging watch may yet replay an unlisted StatefulSet's past.
            !caught_up || *reply == Reply::Unlisted
        });
        Self { chain, observed, replies, planned_at: Timestamp::default(), request: None }
    }

    pub fn chain(&self) -> &Arc<RolloutChain> {
        &self.chain
    }

    /// The next thing to do. From here on a write counts as possibly done, until [`Reconcile::learn`] says more.
    pub fn next(&mut self, now: Timestamp) -> Plan {
        self.planned_at = now;
        self.observed.edit_conflicts.retain(|_, conflict| !conflict.is_over(now));
        let plan = plan(&self.chain, &self.observed, now);
        if let Plan::Act(action) = &plan {
            self.request = Request::of(action).map(|request| (request, action.written_workload().map(Into::into)));
        } else {
            // A request that was due and that the plan has not asked for is no longer needed.
            self.observed.failing_requests.retain(|_, failing| failing.pause_left(now).is_some());
            // So is an attempt.
            self.observed.attempts.retain(|_, attempts| {
                let is_needed = attempts.is_needed(now);
                attempts.is_fresh = false;
                is_needed && !matches!(plan, Plan::Wait(None))
            });
        }
        match &plan {
            Plan::Act(Action::WriteStatus(..) | Action::SetFinalizers(..)) => {
                self.replies.chain = Some(ChainReply::Unknown);
                self.observed.unreported_since = None;
            }
            Plan::Act(action) => {
                if let Some(name) = action.written_workload() {
                    self.replies.workloads.insert(name.to_owned(), Reply::Unknown);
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
                if !has_same_steps(chain, &self.chain) && !self.awaits_reply_to_chain_write() {
                    // Whoever wrote that status may have seen newer StatefulSets than ours (guarantee 11).
                    self.observed.workloads_in_doubt.extend(self.observed.workloads.keys().cloned());
                }
                self.chain = chain.clone();
                self.replies.chain = Some(ChainReply::Copy(chain.clone()));
            }
            Fact::Workload(name, workload) | Fact::Restored(name, workload) => self.keep_reply(name, workload.as_ref()),
            Fact::Applied(workload) => self.keep_reply(&workload.id.name, Some(workload)),
            Fact::PutBack(workload, edits) | Fact::ScaledBack(workload, edits) => {
                let name = &workload.id.name;
                self.keep_reply(name, Some(workload));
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
            Fact::Called(id, outcome) => {
                let all = Attempts::with_another(self.observed.attempts.get(id), outcome.clone(), self.planned_at);
                self.observed.attempts.insert(id.clone(), all);
            }
            Fact::Jobs(jobs) => jobs.retain(|job| job.is_of(&self.chain)),
            _ => {}
        }
        self.observed.learn(fact);
    }

    /// Takes in that the last action has failed. Says how often it has in a row, if the reconcile is to go on without it.
    pub fn fail(&mut self, message: String) -> Option<u32> {
        let (request, _) = self.request.clone()?;
        self.learn(Fact::Failed(message));
        self.observed
            .failing_requests
            .get(&request)
            .filter(|failing| failing.is_lasting())
            .map(|failing| failing.failures)
    }

    /// Ends the reconcile, at any point.
    pub fn finish(self) -> Replies {
        Replies {
            unreported_since: self.observed.unreported_since,
            unreported_snapshots: self.observed.unreported_since.map(|_| self.observed.snapshots).unwrap_or_default(),
            edit_conflicts: self.observed.edit_conflicts,
            failing_requests: self.observed.failing_requests,
            attempts: self.observed.attempts,
            ..self.replies
        }
    }

    fn awaits_reply_to_chain_write(&self) -> bool {
        matches!(self.replies.chain, Some(ChainReply::Unknown)) && !self.observed.chain_in_doubt
    }

    fn keep_reply(&mut self, name: &str, workload: Option<&Workload>) {
        let listed = workload.filter(|workload| workload.chain.as_deref() == Some(self.chain.name()));
        let reply = listed.map_or(Reply::Unlisted, |workload| Reply::AtLeast(workload.id.version.clone()));
        self.replies.workloads.insert(name.to_owned(), reply);
    }
}

/// Whether two copies have the same status, but for the evictions that the webhook has entered.
fn has_same_steps(one: &RolloutChain, other: &RolloutChain) -> bool {
    let without_evictions = |chain: &RolloutChain| {
        let mut status = chain.status.clone()?;
        status.evictions.clear();
        Some(status)
    };
    without_evictions(one) == without_evictions(other)
}
