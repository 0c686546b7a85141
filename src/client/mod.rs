//! Calls to the API server, each with a deadline. The operator and the plugin share them.

mod ask;
mod authority;
mod backoff;
pub(crate) mod connect;
mod error;
mod exec;
mod growth;
mod lean;
mod lean_chain;
mod middleware;
mod request;
mod tenure;
mod trial;
mod watch;
mod webhook;
mod workload;

use std::{fmt, sync::Arc, time::Duration};

use http::{Request, StatusCode};
use k8s_openapi::api::{admissionregistration, apps, authorization, batch, coordination, core};
use kube::{Client, api::ApiResource};
use tokio::sync::OnceCell;

pub(crate) use self::{
    authority::Authority,
    backoff::backoff,
    error::{Error, root_cause},
    lean::{Key, Lean},
    lean_chain::{LeanChain, without_unreadable_status},
    middleware::{Retry, is_watch},
    request::Patch,
    tenure::{LEASE_MARGIN, Tenure},
    watch::Watched,
    webhook::Identified,
};
use crate::resource::{RolloutChain, keys};

/// The kinds that we read or write. Each prints as its plural.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    AccessReview,
    Chain,
    Claim,
    ControllerRevision,
    Deployment,
    Event,
    Job,
    Lease,
    Namespace,
    Pod,
    ReplicaSet,
    Secret,
    StatefulSet,
    Webhook,
}

impl Kind {
    fn resource(self) -> ApiResource {
        match self {
            Self::AccessReview => ApiResource::erase::<authorization::v1::SelfSubjectAccessReview>(&()),
            Self::Chain => ApiResource::erase::<RolloutChain>(&()),
            Self::Claim => ApiResource::erase::<core::v1::PersistentVolumeClaim>(&()),
            Self::ControllerRevision => ApiResource::erase::<apps::v1::ControllerRevision>(&()),
            Self::Deployment => ApiResource::erase::<apps::v1::Deployment>(&()),
            Self::ReplicaSet => ApiResource::erase::<apps::v1::ReplicaSet>(&()),
            Self::Event => ApiResource::erase::<core::v1::Event>(&()),
            Self::Job => ApiResource::erase::<batch::v1::Job>(&()),
            Self::Lease => ApiResource::erase::<coordination::v1::Lease>(&()),
            Self::Namespace => ApiResource::erase::<core::v1::Namespace>(&()),
            Self::Pod => ApiResource::erase::<core::v1::Pod>(&()),
            Self::StatefulSet => ApiResource::erase::<apps::v1::StatefulSet>(&()),
            Self::Secret => ApiResource::erase::<core::v1::Secret>(&()),
            Self::Webhook => ApiResource::erase::<admissionregistration::v1::MutatingWebhookConfiguration>(&()),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.resource().plural)
    }
}

/// The API server, for one namespace or for all.
#[derive(Clone)]
pub(crate) struct Cluster {
    client: Client,
    namespace: Option<String>,
    manager: &'static str,
    dry_run: bool,
    deadline: Duration,
    tenure: Tenure,
    /// The server's minor version, once asked for.
    version: Arc<OnceCell<u32>>,
}

impl Cluster {
    /// Calls as the operator's field manager, each of which fails after `deadline`.
    pub fn new(client: Client, namespace: Option<String>, deadline: Duration) -> Self {
        Self {
            client: middleware::with_deadline(client, deadline),
            namespace,
            manager: keys::FIELD_MANAGER,
            dry_run: false,
            deadline,
            tenure: Tenure::default(),
            version: Arc::default(),
        }
    }

    pub fn within(&self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(Into::into), ..self.clone() }
    }

    pub fn retrying(self, retry: Retry) -> Self {
        Self { client: middleware::retrying(self.client, retry), ..self }
    }

    pub fn managed_by(self, manager: &'static str) -> Self {
        Self { manager, ..self }
    }

    pub fn dry_run(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    /// Writes begin only within this tenure, and tell the server to give up before it ends.
    pub fn during(&self, tenure: Tenure) -> Self {
        Self { tenure, ..self.clone() }
    }

    pub fn observed(self, observe: impl Fn(&Request<()>, Option<StatusCode>) + Clone + Send + 'static) -> Self {
        Self { client: middleware::observed(self.client, observe), ..self }
    }
}
