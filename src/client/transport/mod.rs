//! HTTP to one server, with TLS and proxies as Go programs have them. The API server, an OIDC issuer and Prometheus use it.

mod proxy;
mod tls;

use base64::prelude::*;
use http::{HeaderValue, Request, Response, Uri, header::USER_AGENT};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::Client,
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::Body;
use tower::BoxError;

pub(crate) use self::{
    proxy::Proxy,
    tls::{Identity, Tls, Trust},
};

/// Each open connection may hold this much. hyper's default of 400 kB adds up over hundreds of checks.
const READ_BUFFER: usize = 32 << 10;

#[derive(Clone)]
pub(crate) struct Transport(Client<HttpsConnector<proxy::Dialer>, Body>);

impl Transport {
    pub fn new(server: &Uri, tls: Tls, proxy: Option<Proxy>) -> Result<Self, BoxError> {
        if !matches!(server.scheme_str(), Some("http" | "https")) {
            return Err("the URL must start with http:// or https://".into());
        }
        let name = tls.server_name.clone().map(TryInto::try_into).transpose()?;
        let config = tls.config()?;
        let dialer = proxy::dialer(proxy, &config)?;
        let mut connector = HttpsConnectorBuilder::new().with_tls_config(config).https_or_http();
        if let Some(name) = name {
            connector = connector.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let mut client = Client::builder(TokioExecutor::new());
        client.pool_timer(TokioTimer::new()).http1_max_buf_size(READ_BUFFER);
        Ok(Self(client.build(connector.enable_http1().wrap_connector(dialer))))
    }

    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let agent = HeaderValue::from_static(concat!("rolloutchain/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().entry(USER_AGENT).or_insert(agent);
        Ok(self.0.request(request).await?)
    }
}

/// The value of an `Authorization` header. Files often end in a newline that is no part of the token.
pub(crate) fn bearer(token: &str) -> Result<HeaderValue, BoxError> {
    secret(&format!("Bearer {}", token.trim()))
}

pub(crate) fn basic(user: &str, password: &str) -> Result<HeaderValue, BoxError> {
    secret(&format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
}

/// A header's value that no log shows.
pub(crate) fn secret(text: &str) -> Result<HeaderValue, BoxError> {
    let mut value =
        HeaderValue::try_from(text).map_err(|_| "a token or header has a line break or control character")?;
    value.set_sensitive(true);
    Ok(value)
}
