//! The connection to the user's cluster.

use std::io::ErrorKind;

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Error, arguments::Connection};
use crate::{
    client::{Cluster, Kind, LONGEST_SILENCE, Patch, root_cause},
    resource::RolloutChain,
};

/// Not the operator's name, or releasing a StatefulSet would take what `protect` wrote with it. Nor the
/// program's, since Flux undoes the writes of every manager whose name starts with `kubectl`.
pub(super) const FIELD_MANAGER: &str = "rolloutchain-plugin";

pub(super) struct Session {
    pub client: kube::Client,
    pub namespace: String,
    pub cluster: Cluster,
}

impl Session {
    pub async fn open(connection: &Connection) -> Result<Self, Error> {
        let mut config = configuration(connection).await?;
        config.default_retry = false;
        config.read_timeout = Some(LONGEST_SILENCE);
        let namespace = connection.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let client = kube::Client::try_from(config).map_err(|error| Error::BadConfig(root_cause(&error)))?;
        Ok(Self::within(client, namespace))
    }

    pub fn within(client: kube::Client, namespace: String) -> Self {
        let cluster = Cluster::new(client.clone(), Some(namespace.clone())).managed_by(FIELD_MANAGER);
        Self { client, namespace, cluster }
    }

    pub async fn chain(&self, name: &str) -> Result<RolloutChain, Error> {
        if let Some(chain) = self.cluster.get(Kind::CHAIN, name).await? {
            return Ok(chain);
        }
        self.require_crd().await?;
        let namespace = &self.namespace;
        Err(Error::Refused(format!(
            "there is no chain {name} in namespace {namespace}; `kubectl get chain -A` lists them all"
        )))
    }

    pub async fn require_crd(&self) -> Result<(), Error> {
        match self.cluster.list::<IgnoredAny>(Kind::CHAIN, &[("limit", "1")]).await {
            Err(error) if error.is_not_found() => Err(Error::NoCrd),
            _ => Ok(()),
        }
    }

    /// A merge patch for this very chain, and not a later one of the same name.
    pub async fn patch(&self, chain: &RolloutChain, annotations: Value, spec: Value) -> Result<(), Error> {
        let patch = json!({"metadata": {"uid": chain.uid(), "annotations": annotations}, "spec": spec});
        self.cluster.patch::<IgnoredAny>(Kind::CHAIN, chain.name(), Patch::Merge(&patch)).await?;
        Ok(())
    }
}

async fn configuration(Connection { kubeconfig, context, .. }: &Connection) -> Result<kube::Config, Error> {
    let bad = |error: KubeconfigError| Error::BadConfig(error.to_string());
    let file = kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    let names_no_cluster = match &file {
        Ok(file) => file.current_context.as_ref().is_none_or(String::is_empty),
        Err(KubeconfigError::ReadConfig(error, _)) => error.kind() == ErrorKind::NotFound,
        Err(error) => matches!(error, KubeconfigError::FindPath),
    };
    if names_no_cluster && kubeconfig.is_none() && context.is_none() {
        return kube::Config::incluster().map_err(|_| Error::NoConfig);
    }
    let options = KubeConfigOptions { context: context.clone(), ..KubeConfigOptions::default() };
    kube::Config::from_custom_kubeconfig(file.map_err(bad)?, &options).await.map_err(bad)
}
