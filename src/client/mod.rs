//! Calls to the API server, each with a deadline. The operator and the plugin share them.

mod ask;
mod backoff;
mod call;
pub(crate) mod connect;
mod error;
mod growth;
mod lean;
mod lean_chain;
mod list;
mod metadata;
mod splitter;
pub(crate) mod transport;
mod trial;
mod watch;

use std::{sync::Arc, time::Duration};

use http::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

use self::call::{APPLY, Call};
pub(crate) use self::{
    backoff::backoff,
    lean::{Key, Lean},
    lean_chain::without_unreadable_status,
    watch::Watched,
};
pub use self::{
    error::{Error, root_cause},
    lean_chain::LeanChain,
};
use crate::resource::keys;

/// How long we wait for any reply.
pub const DEADLINE: Duration = Duration::from_secs(15);

/// A kind of object: its API path and plural.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(&'static str, pub &'static str);

impl Kind {
    pub const CHAIN: Self = Self("/apis/rolloutchain.dev/v1alpha1", "rolloutchains");
    pub(crate) const CLAIM: Self = Self("/api/v1", "persistentvolumeclaims");
    pub const CONTROLLER_REVISION: Self = Self("/apis/apps/v1", "controllerrevisions");
    pub const EVENT: Self = Self("/api/v1", "events");
    pub const JOB: Self = Self("/apis/batch/v1", "jobs");
    pub const LEASE: Self = Self("/apis/coordination.k8s.io/v1", "leases");
    pub(crate) const NAMESPACE: Self = Self("/api/v1", "namespaces");
    pub const POD: Self = Self("/api/v1", "pods");
    pub const STATEFUL_SET: Self = Self("/apis/apps/v1", "statefulsets");
}

/// A change to an object.
#[derive(Clone, Copy)]
pub enum Patch<'a> {
    /// Server-side apply, forced.
    Apply(&'a Value),
    /// A JSON merge patch.
    Merge(&'a Value),
    /// A strategic merge patch.
    Strategic(&'a Value),
    /// A JSON patch.
    Json(&'a Value),
    /// A JSON patch of the status subresource.
    Status(&'a Value),
}

/// The API server, for one namespace or for all.
#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    namespace: Option<String>,
    manager: &'static str,
    dry_run: bool,
    deadline: Option<Duration>,
    /// A write that is told to come back later is sent again. The operator plans again instead, on what it sees by then.
    repeats_writes: bool,
    /// The server's minor version, once asked for.
    version: Arc<OnceCell<u32>>,
}

impl Cluster {
    /// Calls as the operator's field manager.
    pub fn new(client: kube::Client, namespace: Option<String>) -> Self {
        Self {
            client,
            namespace,
            manager: keys::FIELD_MANAGER,
            dry_run: false,
            deadline: Some(DEADLINE),
            repeats_writes: false,
            version: Arc::default(),
        }
    }

    /// The same calls, in another namespace or in all.
    pub(crate) fn within(&self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(Into::into), ..self.clone() }
    }

    /// The same calls, for a person who has said how long to wait for each.
    pub(crate) fn interactive(self, deadline: Option<Duration>) -> Self {
        Self { deadline, repeats_writes: true, ..self }
    }

    /// The same calls, under another field manager.
    #[must_use]
    pub fn managed_by(self, manager: &'static str) -> Self {
        Self { manager, ..self }
    }

    /// The same calls, judged but not stored.
    #[must_use]
    pub fn dry_run(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    /// One object, if it exists.
    pub async fn get<T: DeserializeOwned>(&self, kind: Kind, name: &str) -> Result<Option<T>, Error> {
        match self.call(Call { name: Some(name), ..Call::new(Method::GET, "get", kind) }).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => decode(&reply?).map(Some),
        }
    }

    /// What the server says of itself at this path.
    async fn get_path<T: DeserializeOwned>(&self, path: &'static str) -> Result<T, Error> {
        let call = Call::new(Method::GET, "get", Kind("", path));
        let request =
            http::Request::get(path).body(Vec::new()).map_err(|error| call.failed(kube::Error::HttpError(error)))?;
        self.in_time(&call, Box::pin(self.client.request(request))).await
    }

    /// Creates an object.
    pub async fn create<T: DeserializeOwned>(&self, kind: Kind, object: &Value) -> Result<T, Error> {
        decode(&self.call(Call { body: Some(object), ..Call::new(Method::POST, "create", kind) }).await?)
    }

    /// Creates an object with embedded JSON that must never change. Sent as YAML, that is stored as the server itself
    /// encodes it, so a later patch does not look like a change of it (kubernetes/kubernetes#73655).
    pub(crate) async fn create_canonical<T: DeserializeOwned>(&self, kind: Kind, object: &Value) -> Result<T, Error> {
        let call =
            Call { body: Some(object), content_type: "application/yaml", ..Call::new(Method::POST, "create", kind) };
        decode(&self.call(call).await?)
    }

    /// Changes an object.
    pub async fn patch<T: DeserializeOwned>(&self, kind: Kind, name: &str, patch: Patch<'_>) -> Result<T, Error> {
        let call = Call { name: Some(name), ..Call::new(Method::PATCH, "patch", kind) };
        let (content_type, body, call) = match patch {
            Patch::Apply(body) => (APPLY, body, Call { query: &[("force", "true")], ..call }),
            Patch::Merge(body) => ("application/merge-patch+json", body, call),
            Patch::Strategic(body) => ("application/strategic-merge-patch+json", body, call),
            Patch::Json(body) => ("application/json-patch+json", body, call),
            Patch::Status(body) => ("application/json-patch+json", body, Call { subresource: "/status", ..call }),
        };
        decode(&self.call(Call { content_type, body: Some(body), ..call }).await?)
    }

    /// Deletes an object, unless it is gone already.
    pub async fn delete(&self, kind: Kind, name: &str, options: &Value) -> Result<(), Error> {
        let call = Call { name: Some(name), body: Some(options), ..Call::new(Method::DELETE, "delete", kind) };
        match self.call(call).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }
}

fn decode<T: DeserializeOwned>(reply: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(reply).map_err(Error::Unreadable)
}
