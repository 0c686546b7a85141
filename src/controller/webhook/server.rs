//! Answering the API server over HTTPS.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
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
use tokio::net::{TcpListener, TcpSocket};
use tokio_rustls::TlsAcceptor;
use tracing::warn;

use super::{certificates::Certificates, review};
use crate::{
    client::Cluster,
    controller::{StartError, clock::Clock, crypto::provider, metrics::Metrics},
    resource::plain,
};

/// A request has the object twice, and the API server takes none above 3 MiB.
const LARGEST_REQUEST: usize = 7 << 20;

pub(super) struct Server {
    cluster: Cluster,
    metrics: Arc<Metrics>,
    clock: Arc<Clock>,
    is_going: AtomicBool,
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
    ) -> Result<Arc<Self>, StartError> {
        let tls = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let tls = tls
            .map_err(|why| StartError::Webhook(why.to_string()))?
            .with_no_client_auth()
            .with_cert_resolver(certificates);
        let server = Arc::new(Self { cluster, metrics, clock, is_going: AtomicBool::default() });
        let routes = Router::new().fallback(post(answer)).layer(DefaultBodyLimit::max(LARGEST_REQUEST));
        let listener = TlsListener::new(TlsAcceptor::from(Arc::new(tls)), listener);
        tokio::spawn(axum::serve(listener, routes.with_state(server.clone())).into_future());
        Ok(server)
    }

    /// Each after its next answer. The API server does not repeat a request on one that ends under it.
    pub fn close_connections(&self) {
        self.is_going.store(true, Ordering::Relaxed);
    }
}

/// On an error, the API server does what it would without an answer.
async fn answer(
    State(server): State<Arc<Server>>,
    uri: Uri,
    body: Bytes,
) -> Result<impl IntoResponse, (StatusCode, String)> {
    let started = Instant::now();
    let answer = review::answer(&server.cluster, &server.clock, uri.path(), &body).await;
    server.metrics.count_admission(answer.as_ref().map_or("error", |answer| answer.result), started.elapsed());
    let answer = answer.map_err(|error| {
        warn!(error = plain(&error.to_string()), "an admission request has failed");
        (StatusCode::INTERNAL_SERVER_ERROR, "see the operator's log".into())
    })?;
    let connection = if server.is_going.load(Ordering::Relaxed) { "close" } else { "keep-alive" };
    Ok(([(CONTENT_TYPE, "application/json"), (CONNECTION, connection)], answer.body))
}
