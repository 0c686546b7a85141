//! Making the client, and finding out at once whether it is of any use.

use std::{sync::Arc, time::Duration};

use serde::de::IgnoredAny;
use tracing::warn;

use super::{Options, StartError, metered, metrics::Metrics};
use crate::client::{
    Cluster, Error, Kind,
    connect::{Connection, KubeconfigFlags},
};

/// The cluster as far as the operator watches it, and the operator's own namespace.
pub(super) async fn connect(options: &Options, metrics: Arc<Metrics>) -> Result<(Cluster, String), StartError> {
    let connection =
        Connection::open(&KubeconfigFlags::default()).await.map_err(|why| StartError::NoConfig(why.to_string()))?;
    let (server, home) = (connection.server.clone(), connection.namespace.clone());
    let service = tower::service_fn(move |request| metered::send(connection.clone(), metrics.clone(), request));
    let cluster = Cluster::new(kube::Client::new(service, &home), options.namespace.clone());

    for kind in [Kind::CHAIN, Kind::STATEFUL_SET, Kind::JOB, Kind::POD, Kind::EVENT] {
        while let Err(error) = cluster.list::<IgnoredAny>(kind, &[("limit", "1")]).await {
            match error {
                // Exiting would only bring a busy server another start.
                Error::Answered { code: 429, .. } => warn!(%error, "the API server is busy; trying again"),
                Error::Answered { code: 404, .. } if kind == Kind::CHAIN => return Err(StartError::NoCrd),
                Error::Answered { code: 401, .. } => return Err(StartError::Unauthorized { server }),
                Error::Answered { code: 403, message, .. } => return Err(StartError::Forbidden(message)),
                Error::Unreachable { why, .. } => return Err(StartError::NoCluster { server, why }),
                error => return Err(StartError::NoCluster { server, why: error.to_string() }),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
    Ok((cluster, home))
}
