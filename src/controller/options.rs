//! The operator's flags.

use std::{net::SocketAddr, num::NonZeroU16, path::PathBuf};

use clap::{Args, Parser, ValueEnum};

/// Rolls out the StatefulSets of each RolloutChain in order.
///
/// Connects with the usual kubeconfig, or with its pod's service account.
#[derive(Clone, Debug, Parser)]
#[command(name = "rolloutchain-operator", version)]
pub struct Options {
    /// Watch only this namespace [default: all]
    #[arg(long, env = "ROLLOUTCHAIN_NAMESPACE", value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub namespace: Option<String>,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, env = "ROLLOUTCHAIN_LISTEN", value_name = "ADDR", default_value = "0.0.0.0:8080")]
    pub listen: SocketAddr,
    /// Act only while holding a Lease, so that another replica can stand by
    #[arg(long, env = "ROLLOUTCHAIN_LEADER_ELECT")]
    pub leader_elect: bool,
    /// How many chains to reconcile at once
    #[arg(long, env = "ROLLOUTCHAIN_CONCURRENCY", value_name = "N", default_value = "16")]
    pub concurrency: NonZeroU16,
    /// The form of the log. `RUST_LOG` sets its level
    #[arg(long, env = "ROLLOUTCHAIN_LOG_FORMAT", value_enum, default_value_t = LogFormat::Text)]
    pub log_format: LogFormat,
    #[command(flatten)]
    pub webhook: WebhookOptions,
    #[command(flatten)]
    pub prometheus: PrometheusOptions,
}

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Admission")]
pub struct WebhookOptions {
    /// Serve the admission webhook behind this Service, in the operator's own namespace
    #[arg(long = "webhook-service", id = "webhook_service", env = "ROLLOUTCHAIN_WEBHOOK_SERVICE", value_name = "NAME")]
    #[arg(group = "endpoint")]
    pub service: Option<String>,
    /// Serve it at this URL, such as `https://127.0.0.1:8443`
    #[arg(long = "webhook-url", id = "webhook_url", env = "ROLLOUTCHAIN_WEBHOOK_URL", value_name = "URL")]
    #[arg(group = "endpoint", value_parser = https_url)]
    pub url: Option<reqwest::Url>,
    /// Where to listen, behind a Service or a load balancer [default: 0.0.0.0:10250, or the URL's address]
    #[arg(long = "webhook-listen", id = "webhook_listen", env = "ROLLOUTCHAIN_WEBHOOK_LISTEN", value_name = "ADDR")]
    #[arg(requires = "endpoint")]
    pub listen: Option<SocketAddr>,
}

fn https_url(text: &str) -> Result<reqwest::Url, &'static str> {
    let is_plain = |url: &reqwest::Url| url.scheme() == "https" && url.query().is_none() && url.username().is_empty();
    text.parse().ok().filter(is_plain).ok_or("the API server takes only https://HOST:PORT, with no user or query")
}

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Checks")]
pub struct PrometheusOptions {
    /// The Prometheus that answers checks
    #[arg(long = "prometheus-url", env = "ROLLOUTCHAIN_PROMETHEUS_URL", value_name = "URL", hide_env_values = true)]
    pub url: Option<http::Uri>,
    /// A file with a bearer token for Prometheus
    #[arg(
        long = "prometheus-token-file",
        env = "ROLLOUTCHAIN_PROMETHEUS_TOKEN_FILE",
        value_name = "FILE",
        requires = "url"
    )]
    pub token_file: Option<PathBuf>,
    /// A file with a user name for basic authentication
    #[arg(long = "prometheus-username-file", env = "ROLLOUTCHAIN_PROMETHEUS_USERNAME_FILE", value_name = "FILE")]
    #[arg(requires_all = ["url", "password_file"], conflicts_with = "token_file")]
    pub username_file: Option<PathBuf>,
    /// A file with that user's password
    #[arg(
        long = "prometheus-password-file",
        env = "ROLLOUTCHAIN_PROMETHEUS_PASSWORD_FILE",
        value_name = "FILE",
        requires = "username_file"
    )]
    pub password_file: Option<PathBuf>,
    /// A directory with a file for each header to send, such as X-Scope-OrgID
    #[arg(
        long = "prometheus-headers-dir",
        env = "ROLLOUTCHAIN_PROMETHEUS_HEADERS_DIR",
        value_name = "DIR",
        requires = "url"
    )]
    pub headers_dir: Option<PathBuf>,
    /// A PEM file with Prometheus's certificate, or the authorities that it may come from [default: the system's]
    #[arg(long = "prometheus-ca-file", env = "ROLLOUTCHAIN_PROMETHEUS_CA_FILE", value_name = "FILE", requires = "url")]
    pub ca_file: Option<PathBuf>,
}

/// The form of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    /// For people
    Text,
    /// One object a line
    Json,
}
