//! Making the client, and finding out at once whether it is of any use.

use std::sync::Arc;

use kube::client::ClientBuilder;
use serde::de::IgnoredAny;
use tower::layer::layer_fn;

use super::{Options, StartError, metered::Metered, metrics::Metrics};
use crate::client::{Cluster, Error, Kind, LONGEST_SILENCE, root_cause};

pub(super) async fn connect(options: &Options, metrics: Arc<Metrics>) -> Result<kube::Client, StartError> {
    let mut config = kube::Config::infer().await.map_err(|error| StartError::NoConfig(error.to_string()))?;
    // A retry belongs to the planner, which looks again first.
    config.default_retry = false;
    config.read_timeout = Some(LONGEST_SILENCE);
    let server = config.cluster_url.to_string();
    let builder = ClientBuilder::try_from(config).map_err(|error| StartError::NoConfig(root_cause(&error)))?;
    let client = builder.with_layer(&layer_fn(|inner| Metered { inner, metrics: metrics.clone() })).build();

    let cluster = Cluster::new(client.clone(), options.namespace.clone());
    for kind in [Kind::CHAIN, Kind::STATEFUL_SET, Kind::JOB, Kind::POD, Kind::EVENT] {
        match cluster.list::<IgnoredAny>(kind, &[("limit", "1")]).await {
            Ok(_) => {}
            Err(Error::Answered { code: 404, .. }) if kind == Kind::CHAIN => return Err(StartError::NoCrd),
            Err(Error::Answered { code: 401, .. }) => return Err(StartError::Unauthorized { server }),
            Err(Error::Answered { code: 403, message, .. }) => return Err(StartError::Forbidden(message)),
            Err(Error::Unreachable { why, .. }) => return Err(StartError::NoCluster { server, why }),
            Err(error) => return Err(StartError::NoCluster { server, why: error.to_string() }),
        }
    }
    Ok(client)
}
