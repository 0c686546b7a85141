//! HTTPS on loopback.

use std::{io, net::SocketAddr, sync::Arc};

use axum::{Router, serve::Listener};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::ring, pki_types::PrivatePkcs8KeyDer},
    server::TlsStream,
};

use crate::{RUNTIME, block_on};

/// Returns the URL, and the certificate to trust. As from `openssl req -x509`, that is self-signed and an authority.
#[expect(deprecated, reason = "ring is the provider that kube is built with")]
pub fn serve_tls(routes: Router) -> (String, String) {
    let mut request = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).expect("an address");
    request.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let pair = rcgen::KeyPair::generate().expect("a key");
    let certificate = request.self_signed(&pair).expect("a certificate");
    let key = PrivatePkcs8KeyDer::from(pair.serialize_der());
    let config = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| {
            builder.with_no_client_auth().with_single_cert(vec![certificate.der().clone()], key.into())
        });
    let sockets = block_on(TcpListener::bind("127.0.0.1:0")).expect("a free port");
    let url = format!("https://{}/", sockets.local_addr().expect("its address"));
    let acceptor = Arc::new(config.expect("a matching key")).into();
    RUNTIME.spawn(axum::serve(Tls { sockets, acceptor }, routes).into_future());
    (url, certificate.pem())
}

struct Tls {
    sockets: TcpListener,
    acceptor: TlsAcceptor,
}

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (socket, peer) = Listener::accept(&mut self.sockets).await;
            if let Ok(stream) = self.acceptor.accept(socket).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.sockets.local_addr()
    }
}
