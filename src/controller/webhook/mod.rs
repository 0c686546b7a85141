//! The admission webhook. Every replica serves it, and the leader keeps it registered.

mod certificates;
mod coverage;
mod eviction;
mod lookup;
mod registrar;
mod review;
mod server;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use tracing::info;

use self::{certificates::Certificates, server::Server};
pub(super) use self::{coverage::Coverage, registrar::Registrar};
use super::{Options, StartError, clock::Clock, connect::Connection, informer::LeaderCache, metrics::Metrics};
use crate::planner::{Endpoint, Registration};

/// The control plane of a private GKE cluster reaches only this port of a pod, and 443.
const PORT: u16 = 10250;

pub(super) struct Webhook {
    endpoint: Endpoint,
    /// The operator's own namespace.
    home: String,
    certificates: Arc<Certificates>,
    server: Arc<Server>,
    /// Other replicas share its endpoint.
    is_balanced: bool,
}

impl Webhook {
    /// Serves it from now on, if the flags ask for it.
    pub async fn start(
        options: &Options,
        connection: &Connection,
        metrics: Arc<Metrics>,
        clock: Arc<Clock>,
        cache: LeaderCache,
    ) -> Result<Option<Self>, StartError> {
        let (flags, home) = (&options.webhook, connection.home.clone());
        let address = match (flags.listen, &flags.url, &flags.service) {
            (_, None, None) => return Ok(None),
            (Some(address), ..) => address,
            (None, None, Some(_)) => SocketAddr::from((Ipv4Addr::UNSPECIFIED, PORT)),
            (None, Some(url), _) => {
                let address = url.socket_addrs(|| None).ok().and_then(|addresses| addresses.first().copied());
                address.ok_or_else(|| StartError::Webhook(format!("{url} has no address; pass --webhook-listen")))?
            }
        };
        let refused =
            |why| StartError::Webhook(format!("cannot listen on {address} ({why}); pass another --webhook-listen"));
        let listener = server::listen(address).map_err(refused)?;
        let address = listener.local_addr().map_err(refused)?;
        let (endpoint, host) = if let Some(mut url) = flags.url.clone() {
            if url.port() == Some(0) {
                url.set_port(Some(address.port())).ok();
            }
            (Endpoint::Url(url.to_string()), url.host_str().unwrap_or_default().trim_matches(['[', ']']).into())
        } else {
            let name = flags.service.clone().unwrap_or_default();
            (Endpoint::Service { namespace: home.clone(), name: name.clone() }, format!("{name}.{home}.svc"))
        };

        let secret = Registration::secret(options.namespace.as_deref());
        let certificates = Certificates::start(connection.cluster.within(Some(&home)), secret, host).await?;
        let server = Server::start(listener, certificates.clone(), connection.cluster.clone(), metrics, clock, cache)?;
        info!(%address, "serving the admission webhook");
        Ok(Some(Self {
            endpoint,
            home,
            certificates,
            server,
            is_balanced: flags.listen.is_some() || flags.service.is_some(),
        }))
    }

    /// Hands over to the other replicas, if there can be any.
    pub async fn drain(&self) {
        if self.is_balanced {
            self.server.drain().await;
        }
    }
}
