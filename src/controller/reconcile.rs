//! Reconciling one chain: plan, act, learn, until the plan is to wait.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::FutureExt;
use jiff::Timestamp;
use kube::runtime::{controller, reflector::Store};
use parking_lot::Mutex;
use thiserror::Error;
use tracing::debug;

use super::{
    act::Actor,
    events::Events,
    informer::{ByChain, ChainRef},
    metrics::Metrics,
    prometheus::Prometheus,
    slots::{Slot, Slots},
    tenure::Tenure,
};
use crate::{
    client::{self, Cluster},
    planner::{Action, Cached, Child, Event, Fact, Job, Pass, Plan, Question, Receipts},
    resource::RolloutChain,
};

/// Far more than 64 steps need. Past it the plan is going round in circles, and gets a backoff.
const MOST_ACTIONS: usize = 1000;
/// A pass that has waited this long for answers starts again from the caches, once it has stored them.
const FRESH_FOR: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A failure is told in an Event once it has happened this often in a row.
const FAILURES_WORTH_TELLING: u32 = 3;

pub(super) struct Reconciler {
    pub client: kube::Client,
    pub chains: Store<RolloutChain>,
    pub children: ByChain<Child>,
    pub jobs: ByChain<Job>,
    pub prometheus: Option<Prometheus>,
    pub metrics: Arc<Metrics>,
    pub events: Events,
    pub slots: Slots,
    pub tenure: Tenure,
    pub memories: Mutex<HashMap<ChainRef, Box<Memory>>>,
}

/// What one reconcile of a chain leaves for the next.
#[derive(Default)]
pub(super) struct Memory {
    uid: String,
    receipts: Receipts,
    failures: u32,
}

#[derive(Debug, Error)]
enum Failure {
    #[error(transparent)]
    Cluster(#[from] client::Error),
    #[error("the plan did not settle; this is a bug in the operator")]
    Unsettled,
    #[error("the reconcile panicked; this is a bug in the operator")]
    Panicked,
}

impl Reconciler {
    pub async fn synced(&self) {
        self.children.synced().await;
        self.jobs.synced().await;
    }

    pub fn forget_if_gone(&self, chain: &ChainRef) {
        if self.chains.get(chain).is_none() {
            self.memories.lock().remove(chain);
        }
    }

    pub async fn reconcile(self: Arc<Self>, reference: ChainRef) -> controller::Action {
        self.synced().await;
        let slot = self.slots.take().await;
        let Some(chain) = self.chains.get(&reference) else { return controller::Action::await_change() };
        // Boxed only now, so that a chain waiting for a slot costs next to nothing.
        let wake = Box::pin(self.run_pass(&reference, chain, slot)).await;
        self.forget_if_gone(&reference);
        wake.map_or_else(controller::Action::await_change, controller::Action::requeue)
    }

    async fn run_pass(&self, reference: &ChainRef, chain: Arc<RolloutChain>, slot: Slot<'_>) -> Option<Duration> {
        let started = Instant::now();
        let memory = self.memories.lock().remove(reference).filter(|memory| memory.uid == chain.uid());
        let Memory { receipts, mut failures, .. } = *memory.unwrap_or_default();
        let cached = Cached { children: self.children.of(&chain), jobs: self.jobs.of(&chain), chain: chain.clone() };
        let mut pass = Pass::new(cached, receipts, self.prometheus.is_some());

        let result = AssertUnwindSafe(self.drive(&mut pass, slot, &mut failures))
            .catch_unwind()
            .await
            .unwrap_or(Err(Failure::Panicked));
        let failures = if result.is_ok() { 0 } else { failures.saturating_add(1) };
        let memory = Memory { uid: chain.uid().into(), receipts: pass.finish(), failures };
        if failures > 0 || !memory.receipts.is_empty() {
            self.memories.lock().insert(reference.clone(), Box::new(memory));
        }

        let (label, wake) = match result {
            Ok(wake) => ("success", wake),
            Err(Failure::Cluster(error)) if error.is_conflict() => {
                debug!(chain = chain.name(), %error, "looking again");
                ("conflict", Some(backoff(Duration::from_millis(2), failures)))
            }
            Err(failure) => {
                let event = Event::ReconcileFailed(failure.to_string());
                Events::log(&chain, &event);
                if failures == FAILURES_WORTH_TELLING {
                    self.events.publish(&chain, &event);
                }
                ("error", Some(backoff(Duration::from_millis(100), failures)))
            }
        };
        self.metrics.count_reconcile(label, started.elapsed());
        wake
    }

    async fn drive<'a>(
        &'a self,
        pass: &mut Pass,
        mut slot: Slot<'a>,
        failures: &mut u32,
    ) -> Result<Option<Duration>, Failure> {
        let started = Instant::now();
        let cluster = Cluster::new(self.client.clone(), pass.chain().metadata.namespace.clone());
        for _ in 0..MOST_ACTIONS {
            let now = now();
            let action = match pass.next(now) {
                Plan::Act(action) if self.tenure.holds() => action,
                Plan::Act(_) => return Ok(Some(LONGEST_BACKOFF)),
                Plan::Defer(delay) => return Ok(Some(delay)),
                Plan::Wait(wake) => return Ok(wake),
            };
            let chain = pass.chain().clone();
            let actor = Actor { cluster: &cluster, chain: &chain, prometheus: self.prometheus.as_ref() };
            // A Prometheus that hangs must not take the slots from other chains.
            let is_query = matches!(action, Action::Ask(Question::Checks(_)));
            slot.take_if(|_| is_query);
            let fact = actor.perform(&action).await?;
            if is_query {
                slot = self.slots.take().await;
            }
            let Some(fact) = fact else { return Ok(None) };

            if !fact.is_refusal() {
                for event in Event::of(&action, &chain, now) {
                    Events::log(&chain, &event);
                    self.metrics.count_event(&event);
                    self.events.publish(&chain, &event);
                }
            }
            // Getting somewhere, however slowly, is no reason to slow down further.
            if matches!(fact, Fact::Applied(_)) || matches!(action, Action::Record(..)) {
                *failures = 0;
            }
            pass.learn(fact);
            if matches!(action, Action::Record(..)) && started.elapsed() > FRESH_FOR {
                return Ok(Some(Duration::ZERO));
            }
        }
        Err(Failure::Unsettled)
    }
}

/// Doubles with each failure. Up to half is taken off at random, so that chains do not all come back together.
fn backoff(first: Duration, failures: u32) -> Duration {
    let full = LONGEST_BACKOFF.min(first * 2_u32.pow(failures.min(16)));
    full.mul_f64(1.0 - fastrand::f64() / 2.0)
}

/// To the millisecond, which keeps the times in a status readable.
fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}
