//! Choosing a proxy, and connecting through it.

use std::{net::IpAddr, time::Duration};

use http::Uri;
use hyper_rustls::{HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, util::BoxCloneSyncService};

/// Opens a connection to a server. The stream is TLS only on its way to an `https://` proxy.
pub(super) type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

pub(crate) struct Proxy(Intercept);

impl Proxy {
    /// A kubeconfig's `proxy-url`, to which `NO_PROXY` does not apply.
    pub fn named(url: &str) -> Result<Option<Self>, BoxError> {
        let proxy = Matcher::builder().all(url).build().intercept(&Uri::from_static("https://server"));
        Ok(Some(Self(proxy.ok_or("proxy-url must be an http://, https:// or socks5:// URL")?)))
    }

    pub fn from_env(server: &Uri) -> Option<Self> {
        Self::choose(server, |name| std::env::var(name).ok())
    }

    fn choose(server: &Uri, env: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let variable = |name: &str| {
            [name.to_uppercase(), name.into()].iter().filter_map(|name| env(name)).find(|value| !value.is_empty())
        };
        let host = server.host()?.trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let (scheme, exempt) = (server.scheme_str()?, variable("no_proxy").unwrap_or_default());
        if is_local || exempt.split(',').any(|entry| entry.trim() == "*") {
            return None;
        }
        // Go also knows `host:port` and `*.domain`.
        let port = format!(":{}", server.port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 }));
        let exempt = exempt
            .split(',')
            .map(str::trim)
            .map(|entry| entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches('*').trim_matches(['[', ']']));
        let matcher = Matcher::builder().all(variable(&format!("{scheme}_proxy"))?);
        matcher.no(exempt.collect::<Vec<_>>().join(",")).build().intercept(server).map(Self)
    }
}

pub(super) fn dialer(proxy: Option<Proxy>, tls: &ClientConfig) -> Result<Dialer, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(Duration::from_secs(30)));
    let Some(Proxy(proxy)) = proxy else {
        return Ok(Dialer::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)));
    };
    let (url, name) = (proxy.uri().clone(), proxy.uri().to_string());
    // As text, so that the innermost cause still says that it was the proxy.
    let blame =
        move |error: BoxError| format!("through the proxy {name}: {}", crate::client::root_cause(&*error)).into();
    match url.scheme_str() {
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(url, tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            Ok(Dialer::new(socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from).map_err(blame)))
        }
        Some("http" | "https") => {
            let secured = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1();
            let mut tunnel = Tunnel::new(url, secured.wrap_connector(tcp));
            if let Some(authorization) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(authorization.clone());
            }
            Ok(Dialer::new(tunnel.map_err(BoxError::from).map_err(blame)))
        }
        _ => Err(format!("the proxy {url} must be http://, https:// or socks5://").into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_is_read_as_kubectl_reads_it() {
        for (server, no_proxy, is_proxied) in [
            ("https://api.example.com:6443", "", true),
            ("https://api.example.com:6443", "other.com,,", true),
            ("https://api.example.com:6443", "other.com, example.com", false),
            ("https://api.example.com:6443", "*.example.com", false),
            ("https://api.example.com:6443", "api.example.com:6443", false),
            ("https://api.example.com:6443", "api.example.com:443", true),
            ("https://api.example.com", "api.example.com:443", false),
            ("https://192.0.2.7:6443", "192.0.2.0/24", false),
            ("https://192.0.2.7:6443", "*", false),
            ("https://127.0.0.1:6443", "", false),
            ("https://[::1]:6443", "", false),
            ("http://api.example.com", "", false),
        ] {
            let env = |name: &str| match name {
                "https_proxy" => Some("proxy.example.com:3128".into()),
                "NO_PROXY" => Some(no_proxy.into()),
                _ => None,
            };
            let proxy = Proxy::choose(&server.parse().unwrap(), env).map(|proxy| proxy.0.uri().to_string());
            assert_eq!(proxy.as_deref(), is_proxied.then_some("http://proxy.example.com:3128/"), "{server} {no_proxy}");
        }
    }
}
