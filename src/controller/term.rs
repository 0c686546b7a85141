//! One term as the leader: the informers, feeding kube's applier with chains to reconcile.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future, stream};
use kube::runtime::{Config, applier, controller::Action, reflector};
use tokio::sync::watch;
use tracing::info;

use super::{
    Options,
    calls::{Calls, MOST_CALLS},
    clock::Clock,
    events,
    informer::{self, ByChain, ChainRef, LeaderCache, Watches},
    metrics::Metrics,
    prometheus::{MOST_CHAINS_WAITING, Prometheus},
    reconcile::Reconciler,
    slots::{MOST_SLOW_IN_A_NAMESPACE, Slots},
    webhook::{Coverage, Registrar, Webhook},
};
use crate::{
    client::{Cluster, Kind, Tenure},
    planner::{Installation, NoWebhook},
};

/// How long a stop waits for the requests under way.
const DRAIN: Duration = Duration::from_secs(2);

pub(super) struct Term<'a> {
    pub cluster: Cluster,
    pub clock: Arc<Clock>,
    pub cache: LeaderCache,
    pub options: &'a Options,
    pub metrics: &'a Arc<Metrics>,
    pub prometheus: Option<Arc<Prometheus>>,
    pub webhook: Option<&'a Webhook>,
}

impl Term<'_> {
    /// Reconciles until `stop`, and says whether every request was answered by then.
    ///
    /// Nothing is spawned, so dropping this future ends all writing. Each term lists afresh, which is why it may
    /// trust its caches.
    pub async fn run(&self, tenure: Tenure, stop: impl Future<Output = ()>) -> bool {
        let (chains, writer) = reflector::store();
        let (events, publishing) = events::queue(self.cluster.clone());
        let (installation, coverage) = (watch::Sender::new(None), watch::Sender::new(Coverage::default()));
        let reconciler = Reconciler {
            installation: installation.subscribe(),
            cluster: self.cluster.during(tenure.clone()),
            clock: self.clock.clone(),
            chains: chains.clone(),
            stateful_sets: ByChain::new(),
            deployments: ByChain::new(),
            jobs: ByChain::new(),
            prometheus: self.prometheus.clone(),
            calls: Calls::new(),
            metrics: self.metrics.clone(),
            slots: Slots::new(self.options.concurrency),
            tenure,
            events,
            carryovers: parking_lot::Mutex::default(),
        };
        self.cache.set(Some(chains.clone()));
        self.metrics.set_leader(true);

        let watches = Watches::new(self.cluster.clone());
        let note_chain = |chain: &ChainRef| {
            reconciler.forget_if_gone(chain);
            coverage.send_if_modified(|coverage| coverage.note(chain, chains.get(chain).as_deref()));
        };
        let changed = stream::select_all([
            informer::chains(&watches, writer).inspect(note_chain).boxed(),
            informer::all_chains_on(installation.subscribe(), chains.clone()).boxed(),
            reconciler.stateful_sets.watch(&watches, Kind::StatefulSet).boxed(),
            reconciler.deployments.watch(&watches, Kind::Deployment).boxed(),
            reconciler.jobs.watch(&watches, Kind::Job).boxed(),
        ]);
        // More than there are slots, since a reconcile that waits steps aside.
        let most_started = self
            .options
            .concurrency
            .get()
            .saturating_add(MOST_CHAINS_WAITING + MOST_CALLS + 2 * MOST_SLOW_IN_A_NAMESPACE);
        let reconciling = applier(
            |chain, _| reconciler.reconcile(ChainRef::from_obj(&*chain)).map(next_look).never_error().boxed(),
            |_, never, _| match *never {},
            Arc::new(()),
            chains.clone(),
            changed.map(Ok::<_, Infallible>),
            Config::default().concurrency(most_started),
        )
        .for_each(|_| future::ready(()));
        let announcing = async {
            chains.wait_until_ready().await.ok();
            reconciler.synced().await;
            info!(chains = chains.len(), "reconciling");
        };
        let registering = async {
            // Or the registration would leave out the chains that are yet to be listed, or heard of.
            chains.wait_until_ready().await.ok();
            chains.state().iter().for_each(|chain| note_chain(&ChainRef::from_obj(&**chain)));
            self.register(&reconciler.cluster, coverage.subscribe(), &installation).await;
        };
        let reporting = watches.follow(|is_watching| self.metrics.set_ready(is_watching));
        let stopping = async {
            stop.await;
            reconciler.tenure.end();
            tokio::time::timeout(DRAIN, reconciler.slots.drain()).await.is_ok()
        };
        tokio::select! {
            drained = stopping => drained,
            _ = future::join5(reconciling, publishing, announcing, registering, reporting) => false,
        }
    }

    /// Keeps the webhook registered, and `installation` true.
    async fn register(
        &self,
        cluster: &Cluster,
        coverage: watch::Receiver<Coverage>,
        installation: &watch::Sender<Option<Installation>>,
    ) {
        let report = |no_webhook: Option<NoWebhook>, guards| {
            self.metrics.set_webhook_in_force(no_webhook.is_none());
            installation.send_replace(Some(Installation {
                has_prometheus: self.prometheus.is_some(),
                no_webhook,
                guards,
            }));
        };
        let Some(webhook) = self.webhook else { return report(Some(NoWebhook::NotServed), None) };
        let watched = self.options.namespace.as_deref();
        Registrar { webhook, cluster: cluster.clone(), watched, coverage }.run(report).await;
    }
}

fn next_look(wake: Option<Duration>) -> Action {
    wake.map_or_else(Action::await_change, Action::requeue)
}
