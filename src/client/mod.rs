//! Calls to the API server, each with a deadline. The operator and the plugin share them.

mod ask;
mod error;
pub(crate) mod lean;
mod lean_chain;
mod watch;

use std::time::Duration;

pub use ask::Trial;
pub use error::{Error, root_cause};
use http::{Method, header::CONTENT_TYPE};
pub use lean_chain::LeanChain;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
pub(crate) use watch::{try_watch, watch};

use crate::resource::keys;

/// How long we wait for any reply.
pub const DEADLINE: Duration = Duration::from_secs(15);
/// When a connection counts as dead. A healthy watch gets a bookmark about once a minute.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(90);
/// The server gives up before we do, so that a write does not land after we have moved on.
const SERVER_TIMEOUT: (&str, &str) = ("timeout", "12s");

/// A kind of object: its API path and plural.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(&'static str, pub &'static str);

#[expect(missing_docs, reason = "they are what they say")]
impl Kind {
    pub const CHAIN: Self = Self("/apis/rolloutchain.dev/v1alpha1", "rolloutchains");
    pub const CONTROLLER_REVISION: Self = Self("/apis/apps/v1", "controllerrevisions");
    pub const EVENT: Self = Self("/api/v1", "events");
    pub const JOB: Self = Self("/apis/batch/v1", "jobs");
    pub const LEASE: Self = Self("/apis/coordination.k8s.io/v1", "leases");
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
}

impl Cluster {
    /// Calls as the operator's field manager.
    pub fn new(client: kube::Client, namespace: Option<String>) -> Self {
        Self { client, namespace, manager: keys::FIELD_MANAGER, dry_run: false }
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

    /// The objects that a query selects.
    pub async fn list<T: DeserializeOwned>(&self, kind: Kind, query: &[(&str, &str)]) -> Result<Vec<T>, Error> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Vec<T>,
        }
        let list: List<T> = decode(&self.call(Call { query, ..Call::new(Method::GET, "list", kind) }).await?)?;
        Ok(list.items)
    }

    /// Creates an object.
    pub async fn create<T: DeserializeOwned>(&self, kind: Kind, object: &Value) -> Result<T, Error> {
        decode(&self.call(Call { body: Some(object), ..Call::new(Method::POST, "create", kind) }).await?)
    }

    /// Changes an object.
    pub async fn patch<T: DeserializeOwned>(&self, kind: Kind, name: &str, patch: Patch<'_>) -> Result<T, Error> {
        let call = Call { name: Some(name), ..Call::new(Method::PATCH, "patch", kind) };
        let (content_type, body, call) = match patch {
            Patch::Apply(body) => ("application/apply-patch+yaml", body, Call { query: &[("force", "true")], ..call }),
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

    async fn call(&self, call: Call<'_>) -> Result<String, Error> {
        let what = || format!("{} {} {}", call.verb, call.kind.1, call.name.unwrap_or_default()).trim_end().to_owned();
        let request = http::Request::builder()
            .method(call.method.clone())
            .uri(self.uri(&call))
            .header(CONTENT_TYPE, call.content_type)
            .body(call.body.map(|body| encode(body).into_bytes()).unwrap_or_default())
            .map_err(|error| Error::new(what(), kube::Error::HttpError(error)))?;
        match tokio::time::timeout(DEADLINE, Box::pin(self.client.request_text(request))).await {
            Ok(reply) => reply.map_err(|error| Error::new(what(), error)),
            Err(_) => Err(Error::Unreachable { what: what(), why: format!("no answer in {DEADLINE:?}") }),
        }
    }

    fn uri(&self, call: &Call) -> String {
        let segment = |prefix, name: Option<&str>| {
            let escaped = name.map(|name| form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>());
            escaped.map(|name| format!("{prefix}/{name}")).unwrap_or_default()
        };
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(call.query).extend_pairs([SERVER_TIMEOUT]);
        if matches!(call.method, Method::POST | Method::PATCH) {
            query.extend_pairs([("fieldManager", self.manager), ("fieldValidation", "Strict")]);
        }
        query.extend_pairs(self.dry_run.then_some(("dryRun", "All")));
        let (Kind(api, plural), namespace) = (call.kind, segment("/namespaces", self.namespace.as_deref()));
        format!("{api}{namespace}/{plural}{}{}?{}", segment("", call.name), call.subresource, query.finish())
    }
}

struct Call<'a> {
    method: Method,
    verb: &'static str,
    kind: Kind,
    name: Option<&'a str>,
    subresource: &'static str,
    query: &'a [(&'a str, &'a str)],
    content_type: &'static str,
    body: Option<&'a Value>,
}

impl Call<'_> {
    fn new(method: Method, verb: &'static str, kind: Kind) -> Self {
        Self {
            method,
            verb,
            kind,
            name: None,
            subresource: "",
            query: &[],
            content_type: "application/json",
            body: None,
        }
    }
}

/// JSON that is also the same YAML, as which the server reads an apply: YAML forbids or folds these characters raw.
fn encode(body: &Value) -> String {
    let troubles_yaml =
        |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let text = body.to_string();
    if !text.contains(troubles_yaml) {
        return text;
    }
    text.chars().map(|c| if troubles_yaml(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

fn decode<T: DeserializeOwned>(reply: &str) -> Result<T, Error> {
    serde_json::from_str(reply).map_err(Error::Unreadable)
}
