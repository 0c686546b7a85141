//! The operator: it watches, asks the planner what to do, and does it.
//!
//! `informer` fills the caches, `reconcile` runs the loop for one chain, and `act` is the one place that writes for it.
//! `webhook` answers the API server about others' writes.

mod act;
mod calls;
mod clock;
mod connect;
mod crypto;
mod events;
mod http;
mod informer;
mod lease;
mod logging;
mod metrics;
mod options;
mod prometheus;
mod reconcile;
mod slots;
mod term;
mod throttle;
mod webhook;

use std::{net::SocketAddr, process::ExitCode, sync::Arc};

use clap::Parser;
use futures::FutureExt;
pub use options::{LogFormat, Options, PrometheusOptions};
use thiserror::Error;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing::{error, info, warn};

use self::{
    clock::Clock, connect::Connection, informer::LeaderCache, lease::Election, metrics::Metrics,
    prometheus::Prometheus, term::Term, webhook::Webhook,
};
use crate::client::Tenure;

/// Why the operator cannot start, or go on.
#[derive(Debug, Error)]
pub enum StartError {
    #[error(
        "no cluster is configured: set KUBECONFIG to a kubeconfig file, or run in a pod with a service account ({0})"
    )]
    NoConfig(String),
    #[error("the cluster at {server} cannot be reached: check that it is up and that the kubeconfig names it ({why})")]
    NoCluster { server: String, why: String },
    #[error("the cluster at {server} does not accept the credentials: renew those in the kubeconfig")]
    Unauthorized { server: String },
    #[error("the RolloutChain CRD is not installed: install the Helm chart, or run `kubectl apply -f crds/`")]
    NoCrd,
    #[error(
        "permission is missing: grant the rules in deploy/rbac.yaml, and pass --namespace if they are bound in one namespace only ({0})"
    )]
    Forbidden(String),
    #[error("cannot listen on {address}: choose another address with --listen ({why})")]
    Listen { address: SocketAddr, why: std::io::Error },
    #[error("cannot use Prometheus: check --prometheus-url and the other --prometheus flags ({0})")]
    Prometheus(String),
    #[error("cannot serve the admission webhook: {0}")]
    Webhook(String),
    #[error("cannot register the metrics: {0}")]
    Metrics(#[from] ::prometheus::Error),
    #[error("cannot handle signals: {0}")]
    Signals(std::io::Error),
}

/// The whole program: reads its flags, and runs.
pub async fn main() -> ExitCode {
    let options = Options::parse();
    logging::start(options.log_format);
    run(options).await.inspect_err(|error| error!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Runs until SIGTERM or SIGINT.
pub async fn run(options: Options) -> Result<(), StartError> {
    let stop = stop_signal()?.boxed().shared();
    let cache = LeaderCache::default();
    let metrics = Arc::new(Metrics::new(cache.clone())?);
    let prometheus = Prometheus::new(&options.prometheus).map_err(|why| StartError::Prometheus(why.to_string()))?;
    let address = options.listen;
    let listener = TcpListener::bind(address).await.map_err(|why| StartError::Listen { address, why })?;
    info!(address = %listener.local_addr().unwrap_or(address), version = env!("CARGO_PKG_VERSION"), "listening");
    let serves_webhook = options.webhook.url.is_some() || options.webhook.service.is_some();
    tokio::spawn(http::serve(listener, metrics.clone(), serves_webhook));

    let clock = Arc::<Clock>::default();
    let start = async {
        let connection = Connection::open(&options, metrics.clone()).await?;
        let webhook = Webhook::start(&options, &connection, metrics.clone(), clock.clone(), cache.clone()).await?;
        Ok::<_, StartError>((webhook, connection))
    };
    let (webhook, connection) = tokio::select! {
        started = start => started?,
        () = stop.clone() => return Ok(()),
    };
    let (cluster, webhook) = (connection.cluster.clone(), webhook.as_ref());
    let term = Term { cluster, options: &options, metrics: &metrics, prometheus, webhook, clock, cache };
    tokio::select! {
        result = lead(&term, &connection.home, stop) => result?,
        error = connection.expiry() => return Err(error),
    }
    if let Some(webhook) = webhook {
        webhook.drain().await;
    }
    Ok(())
}

/// Runs a term whenever this process holds the Lease, or one long term if there is no election.
async fn lead(term: &Term<'_>, home: &str, stop: impl Future<Output = ()> + Clone) -> Result<(), StartError> {
    let Term { cluster, options, metrics, .. } = term;
    if !options.leader_elect {
        term.run(Tenure::default(), stop).await;
        return Ok(());
    }
    let mut election = Election::new(cluster.within(Some(home)), options.namespace.as_deref());
    election.check_permission().await?;
    loop {
        let tenure = tokio::select! {
            tenure = election.acquire(|| metrics.set_ready(true)) => tenure,
            () = stop.clone() => return Ok(()),
        };
        let drained = tokio::select! {
            biased;
            () = election.keep(&tenure) => None,
            drained = term.run(tenure.clone(), stop.clone()) => Some(drained),
        };
        term.cache.set(None);
        metrics.set_leader(false);
        match drained {
            None => warn!("lost the lease; standing by"),
            // A write that is still on its way must not meet a new leader, so that lease is left to expire.
            Some(false) => return Ok(()),
            Some(true) => {
                election.release().await;
                return Ok(());
            }
        }
    }
}

fn stop_signal() -> Result<impl Future<Output = ()>, StartError> {
    let mut terminate = signal(SignalKind::terminate()).map_err(StartError::Signals)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(StartError::Signals)?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        info!("stopping");
    })
}
