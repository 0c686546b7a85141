//! Making the client from a kubeconfig, or from a pod's service account.

use std::{env, path::PathBuf};

use clap::Args;
use http::{HeaderValue, header::USER_AGENT, uri::Scheme};
use kube::{
    Client, Config,
    config::{AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use secrecy::ExposeSecret;
use thiserror::Error;
use tokio::task::spawn_blocking;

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

impl From<KubeconfigError> for ConnectError {
    fn from(error: KubeconfigError) -> Self {
        Self::BadConfig(match error {
            KubeconfigError::ParseNoProxy(why) => format!("NO_PROXY: {why}; remove empty and invalid entries from it"),
            KubeconfigError::LoadContext(name) if name.is_empty() => "it has no current-context".into(),
            KubeconfigError::LoadContext(name) => format!("it has no context {name}"),
            // The lines after the first quote the file, which holds secrets.
            error => error.to_string().lines().next().unwrap_or_default().into(),
        })
    }
}

impl From<kube::Error> for ConnectError {
    fn from(error: kube::Error) -> Self {
        Self::BadConfig(super::error::cause(&error))
    }
}

/// The client, with the URL of its server. It logs in, which may take as long as a person does, and sends no request.
pub(crate) async fn connect(flags: &KubeconfigFlags) -> Result<(Client, String), ConnectError> {
    let kubeconfig = read(flags)?;
    let context = flags.context.clone().filter(|name| !name.is_empty());
    let mut config = if kubeconfig.clusters.is_empty() && flags.kubeconfig.is_none() && context.is_none() {
        Config::incluster().map_err(|_| ConnectError::NoConfig)?
    } else {
        Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions { context, ..Default::default() }).await?
    };
    // As in kubectl, no credentials go out without TLS.
    if config.cluster_url.scheme() != Some(&Scheme::HTTPS) {
        config.auth_info = AuthInfo::default();
    }
    let user = &mut config.auth_info;
    // kube panics on the line break that `token: |` leaves.
    user.token =
        user.token.as_ref().map(|token| token.expose_secret().trim()).filter(|token| !token.is_empty()).map(Into::into);
    user.impersonate = flags.as_user.clone().or(user.impersonate.take());
    user.impersonate_uid = flags.as_uid.clone().or(user.impersonate_uid.take());
    user.impersonate_groups =
        Some(flags.as_group.clone()).filter(|groups| !groups.is_empty()).or(user.impersonate_groups.take());
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("rolloutchain/", env!("CARGO_PKG_VERSION")))));
    // It would repeat a write for minutes, long after the plan that asked for it.
    config.default_retry = false;
    let server = config.cluster_url.to_string();
    // This runs the credential plugin, which must not keep timeouts and signals waiting.
    let client = spawn_blocking(|| Client::try_from(config).map_err(ConnectError::from)).await;
    Ok((client.map_err(|_| ConnectError::BadConfig("the token has a line break in it; remove that".into()))??, server))
}

/// Unlike kube, kubectl passes over a missing file and an empty `current-context`.
fn read(flags: &KubeconfigFlags) -> Result<Kubeconfig, KubeconfigError> {
    let mut files: Vec<_> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    };
    files.retain(|file| file.try_exists().unwrap_or(true));
    flags.kubeconfig.clone().map_or(files, |file| vec![file]).iter().try_fold(
        Kubeconfig::default(),
        |mut merged, file| {
            merged.current_context.take_if(|name| name.is_empty());
            merged.merge(Kubeconfig::read_from(file)?)
        },
    )
}
