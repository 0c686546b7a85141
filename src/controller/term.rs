//! One term as the leader: the informers, feeding a queue of chains to reconcile.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future, stream};
use k8s_openapi::api::{apps::v1::StatefulSet, batch::v1::Job};
use kube::runtime::{
    applier,
    controller::{Action, Config},
    reflector,
};
use tracing::info;

use super::{
    Options, events,
    informer::{self, ByChain, ChainRef},
    metrics::Metrics,
    prometheus::{MOST_CHAINS_WAITING, Prometheus},
    reconcile::Reconciler,
    slots::Slots,
    tenure::Tenure,
};

/// How long a stop waits for the requests under way.
const DRAIN: Duration = Duration::from_secs(2);

pub(super) struct Term<'a> {
    pub client: kube::Client,
    pub options: &'a Options,
    pub metrics: &'a Arc<Metrics>,
    pub prometheus: Option<Prometheus>,
}

impl Term<'_> {
    /// Reconciles until `stop`, and says whether every request was answered by then.
    ///
    /// Nothing is spawned, so dropping this future ends all writing. Each term lists afresh, which is why it may
    /// trust its caches.
    pub async fn run(&self, tenure: Tenure, stop: impl Future<Output = ()>) -> bool {
        let (client, namespace) = (&self.client, self.options.namespace.as_deref());
        let (chains, writer) = reflector::store();
        let (events, publishing) = events::queue(client.clone());
        let reconciler = Arc::new(Reconciler {
            client: client.clone(),
            chains: chains.clone(),
            children: ByChain::new(),
            jobs: ByChain::new(),
            prometheus: self.prometheus.clone(),
            metrics: self.metrics.clone(),
            slots: Slots::new(self.options.concurrency),
            tenure,
            events,
            memories: parking_lot::Mutex::default(),
        });
        self.metrics.lead(Some(chains.clone()));

        let changed = stream::select_all([
            informer::chains(client.clone(), namespace, writer)
                .inspect(|chain| reconciler.forget_if_gone(chain))
                .boxed(),
            reconciler.children.watch::<StatefulSet>(client.clone(), namespace).boxed(),
            reconciler.jobs.watch::<Job>(client.clone(), namespace).boxed(),
        ]);
        // The runner polls every reconcile that it has started whenever one wakes. Without a limit, a backlog would take
        // time by its square.
        let most_started = self.options.concurrency.get().saturating_add(MOST_CHAINS_WAITING);
        let reconciling = applier(
            |chain, reconciler: Arc<Reconciler>| {
                reconciler.reconcile(ChainRef::from_obj(&*chain)).map(Ok::<_, Infallible>).boxed()
            },
            |_, _, _| Action::await_change(),
            reconciler.clone(),
            chains.clone(),
            changed.map(Ok::<_, Infallible>),
            Config::default().concurrency(most_started),
        );
        let announcing = async {
            chains.wait_until_ready().await.ok();
            reconciler.synced().await;
            info!(chains = chains.len(), "reconciling");
            self.metrics.set_ready();
        };
        let stopping = async {
            stop.await;
            reconciler.tenure.end();
            tokio::time::timeout(DRAIN, reconciler.slots.drain()).await.is_ok()
        };
        tokio::select! {
            drained = stopping => drained,
            _ = future::join3(reconciling.for_each(async |_| ()), publishing, announcing) => false,
        }
    }
}
