//! The operator, with the flags of 0.1.0.

use std::{net::SocketAddr, num::NonZeroU16, path::PathBuf};

use clap::Parser;

use crate::controller;
pub use crate::controller::{LogFormat, StartError};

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
    /// The Prometheus that answers checks
    #[arg(long, env = "ROLLOUTCHAIN_PROMETHEUS_URL", value_name = "URL")]
    pub prometheus_url: Option<http::Uri>,
    /// A file with a bearer token for Prometheus
    #[arg(long, env = "ROLLOUTCHAIN_PROMETHEUS_TOKEN_FILE", value_name = "FILE", requires = "prometheus_url")]
    pub prometheus_token_file: Option<PathBuf>,
    /// A PEM file with the authorities that Prometheus's certificate may come from [default: the system's]
    #[arg(long, env = "ROLLOUTCHAIN_PROMETHEUS_CA_FILE", value_name = "FILE", requires = "prometheus_url")]
    pub prometheus_ca_file: Option<PathBuf>,
}

/// Runs until SIGTERM or SIGINT.
pub async fn run(options: Options) -> Result<(), StartError> {
    let Options { namespace, listen, leader_elect, concurrency, log_format, .. } = options;
    let prometheus = controller::PrometheusOptions {
        url: options.prometheus_url,
        token_file: options.prometheus_token_file,
        ca_file: options.prometheus_ca_file,
        ..controller::PrometheusOptions::default()
    };
    controller::run(controller::Options { namespace, listen, leader_elect, concurrency, log_format, prometheus }).await
}
