//! The webhook's certificate, and the authorities that the API server has to trust. Both follow the key in a Secret.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::runtime::watcher::Config;
use parking_lot::Mutex;
use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use serde::de::IgnoredAny;
use serde_json::json;
use thiserror::Error;
use tokio::{sync::watch, time::sleep};
use tracing::{info, warn};

use crate::{
    client::{self, Authority, Cluster, Kind, Patch},
    controller::{StartError, crypto::provider},
};

/// How long the API server gets to trust a new key before we use it, and the other replicas to use it before the old one goes.
const OVERLAP: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Certificates {
    served: Mutex<Arc<CertifiedKey>>,
    /// PEM.
    pub authorities: watch::Sender<String>,
}

#[derive(Debug, Error)]
enum Error {
    #[error(transparent)]
    Cluster(#[from] client::Error),
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot use a certificate: {0}")]
    Tls(#[from] rustls::Error),
}

struct Source {
    cluster: Cluster,
    secret: String,
    host: String,
}

impl Certificates {
    pub async fn start(cluster: Cluster, secret: String, host: String) -> Result<Arc<Self>, StartError> {
        let source = Source { cluster, secret, host };
        let (authority, served) = source.load().await.map_err(|why| {
            let secret = &source.secret;
            StartError::Webhook(format!(
                "{why}; apply the chart again, which has the Secret {secret} and the rules for it"
            ))
        })?;
        let certificates =
            Arc::new(Self { served: Mutex::new(served), authorities: watch::Sender::new(authority.pem()) });
        tokio::spawn(certificates.clone().follow(source, authority));
        Ok(certificates)
    }

    async fn follow(self: Arc<Self>, source: Source, mut present: Authority) {
        let only_ours = Config::default().fields(&format!("metadata.name={}", source.secret));
        let mut changes = pin!(source.cluster.clone().watch::<IgnoredAny>(Kind::Secret, only_ours));
        while let Some(change) = changes.next().await {
            if !change.is_news() {
                continue;
            }
            let (new, served) = loop {
                match source.load().await {
                    Ok(loaded) => break loaded,
                    Err(error) => warn!(%error, "the webhook keeps its key for now"),
                }
                sleep(RETRY).await;
            };
            if new.data() != present.data() {
                self.authorities.send_replace(present.pem() + &new.pem());
                sleep(OVERLAP).await;
                *self.served.lock() = served;
                sleep(OVERLAP).await;
                self.authorities.send_replace(new.pem());
                present = new;
                info!("the webhook has a new key");
            }
        }
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.served.lock().clone())
    }
}

impl Source {
    async fn load(&self) -> Result<(Authority, Arc<CertifiedKey>), Error> {
        let authority = self.authority().await?;
        let (certificate, key) = authority.issue(&self.host)?;
        Ok((authority, Arc::new(CertifiedKey::from_der(vec![certificate], key, &provider())?)))
    }

    /// The first replica that finds no key stores one.
    async fn authority(&self) -> Result<Authority, Error> {
        loop {
            let stored: Option<Secret> = self.cluster.get(Kind::Secret, &self.secret).await?;
            if let Some(authority) = stored.as_ref().and_then(Authority::read) {
                return Ok(authority);
            }
            let (authority, version) =
                (Authority::generate()?, stored.and_then(|stored| stored.metadata.resource_version));
            let secret =
                json!({"metadata": {"name": self.secret, "resourceVersion": version}, "data": authority.data()});
            let written = match version {
                Some(_) => self.cluster.patch::<IgnoredAny>(Kind::Secret, &self.secret, Patch::Merge(&secret)).await,
                None => self.cluster.create(Kind::Secret, &secret).await,
            };
            match written {
                Err(error) if error.is_conflict() => {}
                written => return Ok(written.map(|_| authority)?),
            }
        }
    }
}
