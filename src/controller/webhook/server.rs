//! Answering the API server over HTTPS.

use std::{
    io,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    response::IntoResponse,
    routing::post,
};
use http::{
    StatusCode, Uri,
    header::{CONNECTION, CONTENT_TYPE},
};
use rustls::ServerConfig;
use tls_listener::TlsListener;
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::watch,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tracing::warn;

use super::{certificates::Certificates, eviction::LONGEST_ANSWER, review};
use crate::{
    client::Cluster,
    controller::{StartError, clock::Clock, crypto::provider, informer::LeaderCache, metrics::Metrics},
    resource::plain,
};

/// A request has the object twice, and the API server takes none above 3 MiB.
const LARGEST_REQUEST: usize = 7 << 20;
/// Long enough for a Service to stop sending requests to a pod that is going.
const LINGER: Duration = Duration::from_secs(5);

pub(super) struct Server {
    cluster: Cluster,
    metrics: Arc<Metrics>,
    clock: Arc<Clock>,
    cache: LeaderCache,
    phase: watch::Sender<Phase>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Serving,
    /// Each connection is closed after its next answer. The API server does not repeat a request on one that ends under it.
    Lingering,
    Stopping,
    Stopped,
}

pub(super) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Connections inherit it. Without it, the first answer on each waits for an acknowledgement of the handshake.
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    socket.listen(1024)
}

impl Server {
    pub fn start(
        listener: TcpListener,
        certificates: Arc<Certificates>,
        cluster: Cluster,
        metrics: Arc<Metrics>,
        clock: Arc<Clock>,
        cache: LeaderCache,
    ) -> Result<Arc<Self>, StartError> {
        let tls = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let tls = tls
            .map_err(|why| StartError::Webhook(why.to_string()))?
            .with_no_client_auth()
            .with_cert_resolver(certificates);
        let server = Arc::new(Self { cluster, metrics, clock, cache, phase: watch::Sender::new(Phase::Serving) });
        let routes = Router::new().fallback(post(answer)).layer(DefaultBodyLimit::max(LARGEST_REQUEST));
        let listener = TlsListener::new(TlsAcceptor::from(Arc::new(tls)), listener);
        let (routes, own) = (routes.with_state(server.clone()), server.clone());
        let serving = axum::serve(listener, routes).with_graceful_shutdown(server.reach(Phase::Stopping));
        tokio::spawn(async move { (serving.await, own.phase.send_replace(Phase::Stopped)) });
        Ok(server)
    }

    /// Goes on answering until the API server has moved to the other replicas, and finishes the requests that it has taken.
    pub async fn drain(&self) {
        self.phase.send_replace(Phase::Lingering);
        sleep(LINGER).await;
        self.phase.send_replace(Phase::Stopping);
        timeout(LONGEST_ANSWER, self.reach(Phase::Stopped)).await.ok();
    }

    fn reach(&self, phase: Phase) -> impl Future<Output = ()> + use<> {
        let mut present = self.phase.subscribe();
        async move { drop(present.wait_for(|present| *present == phase).await) }
    }
}

/// On an error, the API server does what it would without an answer.
async fn answer(
    State(server): State<Arc<Server>>,
    uri: Uri,
    body: Bytes,
) -> Result<impl IntoResponse, (StatusCode, String)> {
    let started = Instant::now();
    let answer = review::answer(&server.cluster, &server.clock, &server.cache, uri.path(), &body).await;
    server.metrics.count_admission(answer.as_ref().map_or("error", |answer| answer.result), started.elapsed());
    let answer = answer.map_err(|error| {
        warn!(error = plain(&error.to_string()), "an admission request has failed");
        (StatusCode::INTERNAL_SERVER_ERROR, "see the operator's log".into())
    })?;
    let connection = if *server.phase.borrow() == Phase::Serving { "keep-alive" } else { "close" };
    Ok(([(CONTENT_TYPE, "application/json"), (CONNECTION, connection)], answer.body))
}
