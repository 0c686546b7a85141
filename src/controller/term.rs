//! One term as the leader: the informers, feeding kube's applier with chains to reconcile.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future, stream};
use kube::runtime::{Config, applier, controller::Action, reflector};
use tracing::info;

use super::{
    Options,
    clock::Clock,
    events,
    informer::{self, ByChain, ChainRef, Watches},
    metrics::Metrics,
    prometheus::{MOST_CHAINS_WAITING, Prometheus},
    reconcile::Reconciler,
    slots::{MOST_SLOW_IN_A_NAMESPACE, Slots},
};
use crate::client::{Cluster, Kind, Tenure};

/// How long a stop waits for the requests under way.
const DRAIN: Duration = Duration::from_secs(2);

pub(super) struct Term<'a> {
    pub cluster: Cluster,
    pub clock: Arc<Clock>,
    pub options: &'a Options,
    pub metrics: &'a Arc<Metrics>,
    pub prometheus: Option<Arc<Prometheus>>,
}

impl Term<'_> {
    /// Reconciles until `stop`, and says whether every request was answered by then.
    ///
    /// Nothing is spawned, so dropping this future ends all writing. Each term lists afresh, which is why it may
    /// trust its caches.
    pub async fn run(&self, tenure: Tenure, stop: impl Future<Output = ()>) -> bool {
        let (chains, writer) = reflector::store();
        let (events, publishing) = events::queue(self.cluster.clone());
        let reconciler = Reconciler {
            cluster: self.cluster.during(tenure.clone()),
            clock: self.clock.clone(),
            chains: chains.clone(),
            workloads: ByChain::new(),
            jobs: ByChain::new(),
            prometheus: self.prometheus.clone(),
            metrics: self.metrics.clone(),
            slots: Slots::new(self.options.concurrency),
            tenure,
            events,
            carryovers: parking_lot::Mutex::default(),
        };
        self.metrics.lead(Some(chains.clone()));

        let watches = Watches::new(self.cluster.clone());
        let changed = stream::select_all([
            informer::chains(&watches, writer).inspect(|chain| reconciler.forget_if_gone(chain)).boxed(),
            reconciler.workloads.watch(&watches, Kind::StatefulSet).boxed(),
            reconciler.jobs.watch(&watches, Kind::Job).boxed(),
        ]);
        // More than there are slots, since a reconcile that waits steps aside.
        let most_started =
            self.options.concurrency.get().saturating_add(MOST_CHAINS_WAITING + 2 * MOST_SLOW_IN_A_NAMESPACE);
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
        let reporting = watches.follow(|is_watching| self.metrics.set_ready(is_watching));
        let stopping = async {
            stop.await;
            reconciler.tenure.end();
            tokio::time::timeout(DRAIN, reconciler.slots.drain()).await.is_ok()
        };
        tokio::select! {
            drained = stopping => drained,
            _ = future::join4(reconciling, publishing, announcing, reporting) => false,
        }
    }
}

fn next_look(wake: Option<Duration>) -> Action {
    wake.map_or_else(Action::await_change, Action::requeue)
}
