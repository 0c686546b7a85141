//! Reconciling one chain: plan, act, learn, until the plan is to wait.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::FutureExt;
use kube::runtime::reflector::Store;
use parking_lot::Mutex;
use thiserror::Error;
use tokio::sync::watch;
use tracing::debug;

use super::{
    act::Actor,
    calls::Calls,
    clock::Clock,
    events::Events,
    informer::{ByChain, ChainRef},
    metrics::Metrics,
    prometheus::Prometheus,
    slots::{Slot, Slots},
    throttle::Throttle,
};
use crate::{
    client::{self, Cluster, Tenure, backoff},
    planner::{
        Action, Cached, Event, Fact, Installation, Job, Plan, Question, Reconcile, Replies, Workload, events_of,
    },
    resource::{ConditionType, RolloutChain},
};

/// Far more than 64 steps need. Past it the plan is going round in circles, and gets a backoff.
const MOST_ACTIONS: usize = 1000;
/// A reconcile that has waited this long for answers starts again from the caches, once it has stored them.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// How often a reconcile reads the chain again after a conflict, before it gives up the answers that it has.
const MOST_CONFLICTS: u32 = 8;
/// When a chain comes back whose namespace has too many slow reconciles.
const CROWDED_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A failure is told in an Event once it has happened this often in a row.
const FAILURES_WORTH_TELLING: u32 = 3;

pub(super) struct Reconciler {
    pub cluster: Cluster,
    pub clock: Arc<Clock>,
    /// None until it is known whether the webhook is in force.
    pub installation: watch::Receiver<Option<Installation>>,
    pub chains: Store<RolloutChain>,
    pub stateful_sets: ByChain<Workload>,
    pub deployments: ByChain<Workload>,
    pub jobs: ByChain<Job>,
    pub prometheus: Option<Arc<Prometheus>>,
    pub calls: Calls,
    pub metrics: Arc<Metrics>,
    pub events: Events,
    pub slots: Slots,
    pub tenure: Tenure,
    pub carryovers: Mutex<HashMap<ChainRef, Box<Carryover>>>,
}

/// What one reconcile of a chain leaves for the next.
#[derive(Default)]
pub(super) struct Carryover {
    uid: String,
    replies: Replies,
    throttle: Throttle,
    failures: u32,
}

impl Carryover {
    fn is_worth_keeping(&self, now: Instant) -> bool {
        self.failures > 0 || !self.replies.is_empty() || !self.throttle.is_idle(now)
    }
}

/// How a reconcile ended, if it did not fail.
struct Ending {
    wake: Option<Duration>,
    /// It went on past a request that failed.
    is_set_back: bool,
}

#[derive(Debug, Error)]
enum Failure {
    #[error(transparent)]
    Cluster(#[from] client::Error),
    #[error("the chain is stalled ({stall}), and its status cannot say so: {error}")]
    Unreported { stall: String, error: client::Error },
    #[error("the chain keeps writing to one object, and is slowed down")]
    Throttled(Duration),
    #[error("the plan did not settle; this is a bug in the operator")]
    Unsettled,
    #[error("the reconcile panicked; this is a bug in the operator")]
    Panicked,
}

impl Failure {
    fn of(action: &Action, error: client::Error) -> Self {
        match action {
            Action::WriteStatus(status, _) if let Some(stalled) = status.true_condition(ConditionType::Stalled) => {
                Self::Unreported { stall: stalled.message.clone(), error }
            }
            _ => Self::Cluster(error),
        }
    }
}

impl Reconciler {
    pub async fn synced(&self) {
        self.stateful_sets.synced().await;
        self.deployments.synced().await;
        self.jobs.synced().await;
        self.installation.clone().wait_for(Option::is_some).await.ok();
    }

    pub fn forget_if_gone(&self, chain: &ChainRef) {
        if self.chains.get(chain).is_none() {
            self.carryovers.lock().remove(chain);
        }
    }

    /// Says when the chain needs another look, if no watch will tell.
    pub async fn reconcile(&self, reference: ChainRef) -> Option<Duration> {
        self.synced().await;
        let Some(slot) = self.slots.take(reference.namespace.as_deref().unwrap_or_default()).await else {
            return Some(backoff(CROWDED_PAUSE, CROWDED_PAUSE, 0));
        };
        let chain = self.chains.get(&reference)?;
        // Boxed only now, so that a chain waiting for a slot costs next to nothing.
        let wake = Box::pin(self.run_pass(&reference, chain, slot)).await;
        self.forget_if_gone(&reference);
        wake
    }

    async fn run_pass(&self, reference: &ChainRef, chain: Arc<RolloutChain>, slot: Slot<'_>) -> Option<Duration> {
        let started = Instant::now();
        let carryover = self.carryovers.lock().remove(reference).filter(|carryover| carryover.uid == chain.uid());
        let mut carryover =
            carryover.unwrap_or_else(|| Box::new(Carryover { uid: chain.uid().into(), ..Carryover::default() }));
        let workloads = [self.stateful_sets.of(&chain), self.deployments.of(&chain)].concat();
        let cached = Cached { workloads, jobs: self.jobs.of(&chain), chain: chain.clone() };
        let installation = self.installation.borrow().clone().unwrap_or_default();
        let mut reconcile = Reconcile::new(cached, std::mem::take(&mut carryover.replies), installation);

        let result = AssertUnwindSafe(self.drive(&mut reconcile, slot, &mut carryover))
            .catch_unwind()
            .await
            .unwrap_or(Err(Failure::Panicked));
        let failures = if result.is_ok() { 0 } else { carryover.failures.saturating_add(1) };
        (carryover.replies, carryover.failures) = (reconcile.finish(), failures);
        self.keep(reference, carryover);

        let (label, wake) = match result {
            Ok(Ending { wake, is_set_back }) => (if is_set_back { "error" } else { "success" }, wake),
            Err(Failure::Cluster(error)) if error.is_conflict() => {
                debug!(chain = chain.name(), %error, "looking again");
                ("conflict", Some(backoff(Duration::from_millis(2), LONGEST_BACKOFF, failures)))
            }
            Err(failure) => {
                self.tell(&chain, &failure, failures);
                let wait = match failure {
                    Failure::Throttled(wait) => wait,
                    Failure::Unsettled => LONGEST_BACKOFF,
                    _ => backoff(Duration::from_millis(100), LONGEST_BACKOFF, failures),
                };
                ("error", Some(wait))
            }
        };
        self.metrics.count_reconcile(label, started.elapsed());
        wake
    }

    fn keep(&self, reference: &ChainRef, carryover: Box<Carryover>) {
        let (now, mut carryovers) = (Instant::now(), self.carryovers.lock());
        // A chain at rest has no later reconcile to drop what its last write left, so that goes before the map would grow.
        if carryovers.len() == carryovers.capacity() {
            carryovers.retain(|_, carryover| carryover.is_worth_keeping(now));
        }
        if carryover.is_worth_keeping(now) {
            carryovers.insert(reference.clone(), carryover);
        }
    }

    fn tell(&self, chain: &RolloutChain, failure: &Failure, times_in_a_row: u32) {
        let event = Event::ReconcileFailed(failure.to_string());
        Events::log(chain, &event);
        if times_in_a_row == FAILURES_WORTH_TELLING {
            self.events.publish(chain, &event);
        }
    }

    async fn drive(
        &self,
        reconcile: &mut Reconcile,
        mut slot: Slot<'_>,
        carryover: &mut Carryover,
    ) -> Result<Ending, Failure> {
        let started = Instant::now();
        let cluster = self.cluster.within(reconcile.chain().metadata.namespace.as_deref());
        let (mut conflicts, mut is_set_back) = (0, false);
        for _ in 0..MOST_ACTIONS {
            let (now, end) = (self.clock.now(), move |wake| Ok(Ending { wake, is_set_back }));
            let action = match reconcile.next(now) {
                Plan::Act(action) if self.tenure.time_left().is_some() => action,
                Plan::Act(_) => return end(Some(LONGEST_BACKOFF)),
                Plan::Defer(delay) => return end(Some(delay)),
                Plan::Wait(wake) => return end(wake),
            };
            let chain = reconcile.chain().clone();
            carryover.throttle.admit(&action, &chain, Instant::now()).map_err(Failure::Throttled)?;
            // A Prometheus that hangs must not take the slots from other chains.
            if matches!(action, Action::Ask(Question::Checks(_))) {
                slot.step_aside();
            }
            let actor =
                Actor { cluster: &cluster, chain: &chain, prometheus: self.prometheus.as_deref(), calls: &self.calls };
            let fact = match slot.wait_for(actor.perform(&action)).await {
                Ok(fact) => fact,
                Err(error) => {
                    // Once a request keeps failing, the plan goes on without it, and says when to try it again.
                    let Some(failures) = reconcile.fail(error.to_string()) else {
                        return Err(Failure::of(&action, error));
                    };
                    self.tell(&chain, &error.into(), failures);
                    is_set_back = true;
                    continue;
                }
            };
            let Some(fact) = fact else { return end(None) };

            for event in events_of(&action, &fact, &chain, now) {
                Events::log(&chain, &event);
                self.metrics.count_event(&event);
                self.events.publish(&chain, &event);
            }
            conflicts += u32::from(matches!(fact, Fact::ChainChanged));
            if conflicts > MOST_CONFLICTS {
                return Err(client::Error::Outdated(format!("RolloutChain {}", chain.name())).into());
            }
            let is_recorded = matches!((&action, &fact), (Action::WriteStatus(..), Fact::Chain(_)));
            // Getting somewhere, however slowly, is no reason to slow down further.
            if is_recorded || matches!(fact, Fact::Applied(_) | Fact::PutBack(..)) {
                carryover.failures = 0;
            }
            reconcile.learn(fact);
            if (is_recorded && !is_set_back || matches!(action, Action::Call(_))) && started.elapsed() > FRESH_FOR {
                return end(Some(Duration::ZERO));
            }
        }
        Err(Failure::Unsettled)
    }
}
