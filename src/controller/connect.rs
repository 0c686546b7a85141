//! Making the client, and finding out whether it is of any use: at once, and for as long as the operator runs.

use std::{sync::Arc, time::Duration};

use http::{Method, Request, StatusCode};
use kube::api::ListParams;
use serde::de::IgnoredAny;
use tokio::{sync::watch, time::timeout};
use tracing::warn;

use super::{Options, StartError, metrics::Metrics};
use crate::client::{
    Cluster, Error, Kind, Retry,
    connect::{self, KubeconfigFlags},
    is_watch,
};

const DEADLINE: Duration = Duration::from_secs(15);
/// An API server that has just started may refuse good credentials for a moment.
const LONGEST_REFUSAL: Duration = Duration::from_secs(10);

pub(super) struct Connection {
    /// As far as the operator watches it.
    pub cluster: Cluster,
    /// The operator's own namespace.
    pub home: String,
    server: String,
    is_refused: watch::Receiver<bool>,
}

impl Connection {
    pub async fn open(options: &Options, metrics: Arc<Metrics>) -> Result<Self, StartError> {
        let connected = connect::connect(&KubeconfigFlags::default()).await;
        let (client, server) = connected.map_err(|why| StartError::NoConfig(why.to_string()))?;
        let (home, (refused, is_refused)) = (client.default_namespace().into(), watch::channel(false));
        let cluster = Cluster::new(client, options.namespace.clone(), DEADLINE).observed(move |request, code| {
            metrics.count_request(verb(request), code);
            if let Some(code) = code {
                refused.send_replace(code == StatusCode::UNAUTHORIZED);
            }
        });
        let cluster = cluster.retrying(Retry::Reads);
        for kind in [Kind::Chain, Kind::StatefulSet, Kind::Deployment, Kind::Job, Kind::Pod, Kind::Event] {
            while let Err(error) = cluster.list::<IgnoredAny>(kind, &ListParams::default().limit(1)).await {
                match error {
                    // Exiting would only bring a busy server another start.
                    Error::Answered { code: 429, .. } => warn!(%error, "the API server is busy; trying again"),
                    Error::Answered { code: 404, .. } if kind == Kind::Chain => return Err(StartError::NoCrd),
                    Error::Answered { code: 401, .. } => return Err(StartError::Unauthorized { server }),
                    Error::Answered { code: 403, message, .. } => return Err(StartError::Forbidden(message)),
                    Error::Unreachable { why, .. } => return Err(StartError::NoCluster { server, why }),
                    error => return Err(StartError::NoCluster { server, why: error.to_string() }),
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
        Ok(Self { cluster, home, server, is_refused })
    }

    /// Returns once the credentials have expired. kube renews only some kinds, and a new process reads any kind afresh.
    pub async fn expiry(&self) -> StartError {
        let mut is_refused = self.is_refused.clone();
        while is_refused.wait_for(|is_refused| *is_refused).await.is_ok()
            && timeout(LONGEST_REFUSAL, is_refused.wait_for(|is_refused| !is_refused)).await.is_ok()
        {}
        StartError::Unauthorized { server: self.server.clone() }
    }
}

fn verb(request: &Request<()>) -> &'static str {
    let uri = request.uri();
    match *request.method() {
        Method::GET if is_watch(uri) => "watch",
        // But for an exec, only a list has a query.
        Method::GET if uri.query().is_some() && !uri.path().ends_with("/exec") => "list",
        Method::GET => "get",
        Method::POST => "create",
        Method::PATCH => "patch",
        Method::DELETE => "delete",
        _ => "other",
    }
}
