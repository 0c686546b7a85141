//! The connection to the user's cluster.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::ListParams;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};

use super::{Error, arguments::ConnectionFlags};
use crate::{
    client::{Cluster, Kind, Patch, Retry, connect::connect, without_unreadable_status},
    resource::{RolloutChain, RolloutChainSpec, RolloutChainStatus},
};

/// Not the operator's name, or releasing a StatefulSet would take what `protect` wrote with it. Nor the
/// program's, since Flux undoes the writes of every manager whose name starts with `kubectl`.
pub(super) const FIELD_MANAGER: &str = "rolloutchain-plugin";

pub(super) struct Session {
    pub namespace: String,
    pub cluster: Cluster,
}

/// A chain with all of its metadata, and its status if that can be read.
#[derive(Deserialize)]
pub(super) struct WholeChain {
    metadata: ObjectMeta,
    spec: RolloutChainSpec,
    #[serde(default, deserialize_with = "without_unreadable_status")]
    status: Option<RolloutChainStatus>,
}

impl From<WholeChain> for RolloutChain {
    fn from(WholeChain { metadata, spec, status }: WholeChain) -> Self {
        Self { metadata, spec, status }
    }
}

impl Session {
    pub async fn open(flags: &ConnectionFlags) -> Result<Self, Error> {
        let (client, _) = connect(&flags.kubeconfig).await?;
        let namespace = flags.namespace.clone().unwrap_or_else(|| client.default_namespace().into());
        let deadline = Some(flags.request_timeout.0).filter(|timeout| !timeout.is_zero()).unwrap_or(Duration::MAX);
        let cluster = Cluster::new(client, Some(namespace.clone()), deadline);
        Ok(Self { namespace, cluster: cluster.managed_by(FIELD_MANAGER).retrying(Retry::All) })
    }

    pub async fn chain(&self, name: &str) -> Result<RolloutChain, Error> {
        self.read_chain::<WholeChain>(name).await.map(Into::into)
    }

    pub async fn read_chain<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        if let Some(chain) = self.cluster.get(Kind::Chain, name).await? {
            return Ok(chain);
        }
        self.require_crd().await?;
        let namespace = &self.namespace;
        Err(Error::Refused(format!(
            "there is no chain {name} in namespace {namespace}; `kubectl get chain -A` lists them all"
        )))
    }

    pub async fn require_crd(&self) -> Result<(), Error> {
        match self.cluster.list::<IgnoredAny>(Kind::Chain, &ListParams::default().limit(1)).await {
            Err(error) if error.is_not_found() => Err(Error::NoCrd),
            _ => Ok(()),
        }
    }

    /// A merge patch for this very chain, and not a later one of the same name.
    pub async fn patch(&self, chain: &RolloutChain, annotations: Value, spec: Value) -> Result<(), Error> {
        let patch = json!({"metadata": {"uid": chain.uid(), "annotations": annotations}, "spec": spec});
        self.cluster.patch::<IgnoredAny>(Kind::Chain, chain.name(), Patch::Merge(&patch)).await?;
        Ok(())
    }
}
