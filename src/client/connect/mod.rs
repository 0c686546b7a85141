//! Reaching the cluster that kubectl would reach, as the user that kubectl would be.
//!
//! kube's own client differs from kubectl where it matters to us. It fails on a missing file in `KUBECONFIG`, runs a
//! credential plugin three times, and spends an OIDC refresh token without saving the new one.

mod credentials;
mod exec;
mod kubeconfig;
mod oidc;

use std::{path::PathBuf, sync::Arc};

use clap::Args;
use http::{HeaderMap, HeaderName, Request, Response, StatusCode, Uri, header::AUTHORIZATION};
use hyper::body::Incoming;
use kube::client::Body;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use thiserror::Error;
use tower::BoxError;

use self::{
    credentials::Credentials,
    kubeconfig::{Context, User},
};
use super::{
    root_cause,
    transport::{Proxy, Tls, Transport, Trust},
};

/// kubectl's flags for choosing a cluster and a user.
#[derive(Clone, Debug, Default, Args)]
pub(crate) struct KubeconfigFlags {
    /// The kubeconfig context
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig file
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// A group to impersonate. May be repeated
    #[arg(long, global = true, value_name = "GROUP", requires = "as_user")]
    pub as_group: Vec<String>,
    /// The UID to impersonate
    #[arg(long, global = true, value_name = "UID", requires = "as_user")]
    pub as_uid: Option<String>,
}

#[derive(Debug, Error)]
pub(crate) enum ConnectError {
    #[error("there is no kubeconfig, and this is not a pod")]
    NoConfig,
    #[error("{0}")]
    BadConfig(String),
}

/// An API server and the credentials for it.
pub(crate) struct Connection {
    /// Its URL, without a trailing slash.
    pub server: String,
    pub namespace: String,
    headers: HeaderMap,
    credentials: Credentials,
    transport: Transport,
}

impl Connection {
    /// Logs in, which may take as long as a person does, and sends no request.
    pub async fn open(flags: &KubeconfigFlags) -> Result<Arc<Self>, ConnectError> {
        let bad = |error: BoxError| ConnectError::BadConfig(error.to_string());
        let context = kubeconfig::load(flags).map_err(bad)?.ok_or(ConnectError::NoConfig)?;
        let connection = Self::new(context, flags).map_err(bad)?;
        connection.credentials.authorization().await.map_err(bad)?;
        Ok(Arc::new(connection))
    }

    fn new(context: Context, flags: &KubeconfigFlags) -> Result<Self, BoxError> {
        let (cluster, credentials) = (&context.cluster, Credentials::new(&context)?);
        let trust = match (cluster.authorities()?, &cluster.certificate_authority) {
            _ if cluster.insecure_skip_tls_verify => Trust::Anyone,
            // In a pod the file is replaced when the cluster's authority is.
            (_, Some(file)) if cluster.certificate_authority_data.is_none() => Trust::File(file.clone()),
            (Some(pem), _) => Trust::Pem(pem),
            (None, _) => Trust::System,
        };
        let server = cluster.server.trim_end_matches('/').to_owned();
        let url: Uri = server.parse().map_err(|error| format!("the server {server:?} is no URL: {error}"))?;
        let proxy = cluster.proxy_url.as_deref().map_or_else(|| Ok(Proxy::from_env(&url)), Proxy::named)?;
        let tls = Tls { trust, server_name: cluster.tls_server_name.clone(), identity: Some(credentials.identity()) };
        Ok(Self {
            transport: Transport::new(&url, tls, proxy).map_err(|error| root_cause(&*error))?,
            headers: impersonation(&context.user, flags)?,
            namespace: context.namespace,
            server,
            credentials,
        })
    }

    /// Sends a request whose URI is a path.
    pub async fn send(self: Arc<Self>, mut request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        *request.uri_mut() = format!("{}{}", self.server, request.uri()).parse()?;
        request.headers_mut().extend(self.headers.clone());
        request.headers_mut().extend(self.credentials.authorization().await?.map(|value| (AUTHORIZATION, value)));
        let reply = self.transport.send(request).await?;
        if reply.status() == StatusCode::UNAUTHORIZED {
            self.credentials.expire().await;
        }
        Ok(reply)
    }
}

/// The flags win over the kubeconfig, each by itself.
fn impersonation(user: &User, flags: &KubeconfigFlags) -> Result<HeaderMap, BoxError> {
    let groups = if flags.as_group.is_empty() { &user.as_groups } else { &flags.as_group };
    let names = flags.as_user.as_ref().or(user.r#as.as_ref()).map(|name| ("user".to_owned(), name));
    let uid = flags.as_uid.as_ref().or(user.as_uid.as_ref()).map(|uid| ("uid".to_owned(), uid));
    let extras = user.as_user_extra.iter().flat_map(|(key, values)| {
        values.iter().map(move |value| (format!("extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC)), value))
    });
    let mut headers = HeaderMap::new();
    for (what, value) in
        names.into_iter().chain(uid).chain(groups.iter().map(|group| ("group".into(), group))).chain(extras)
    {
        let value = value.parse().map_err(|_| format!("cannot impersonate the {what} {value:?}"))?;
        headers.append(HeaderName::try_from(format!("impersonate-{what}"))?, value);
    }
    Ok(headers)
}
