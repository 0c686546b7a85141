//! Reading and writing objects, as whichever type the caller has for the parts that it needs.
//!
//! These are the requests that `kube::Api` makes. `Api` itself cannot ask for a server-side timeout, or for strict
//! validation of a create.

use std::time::Duration;

use http::{HeaderValue, Method, header::CONTENT_TYPE};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::{
    api::{DeleteParams, GetParams, ListParams, PatchParams, PostParams},
    core::{Request, request},
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;

use super::{Cluster, Error, Kind};

/// kube holds a page in memory three times over, and a chain can take over a megabyte.
pub(super) const PAGE_SIZE: u32 = 25;
const APPLY: &str = "application/apply-patch+yaml";
/// The API server waits no longer for any request.
const LONGEST_WRITE: Duration = Duration::from_secs(75);

type Built = Result<http::Request<Vec<u8>>, request::Error>;

#[derive(Clone, Copy)]
pub(crate) enum Patch<'a> {
    /// Server-side apply, forced.
    Apply(&'a Value),
    Merge(&'a Value),
    Strategic(&'a Value),
    Json(&'a Value),
    /// A JSON patch of the status subresource.
    Status(&'a Value),
    /// A strategic merge patch of it.
    StrategicStatus(&'a Value),
    /// A merge patch of it.
    MergeStatus(&'a Value),
}

#[derive(Deserialize)]
struct List<T> {
    items: Option<Vec<T>>,
    #[serde(default)]
    metadata: ListMeta,
}

impl Cluster {
    pub async fn get<T: DeserializeOwned>(&self, kind: Kind, name: &str) -> Result<Option<T>, Error> {
        match self.send(format!("get {kind} {name}"), self.of(kind).get(name, &GetParams::default())).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => reply.map(Some),
        }
    }

    pub async fn list<T: DeserializeOwned>(&self, kind: Kind, params: &ListParams) -> Result<Vec<T>, Error> {
        let list: List<T> = self.send(format!("list {kind}"), self.of(kind).list(params)).await?;
        Ok(list.items.unwrap_or_default())
    }

    /// Goes through all the objects a page at a time, and keeps what `pick` makes of them.
    pub async fn search<T: DeserializeOwned, U>(
        &self,
        kind: Kind,
        pick: impl Fn(T) -> Option<U>,
    ) -> Result<Vec<U>, Error> {
        let (mut picked, mut params) = (Vec::new(), ListParams::default().limit(PAGE_SIZE));
        loop {
            let page: List<T> = self.send(format!("list {kind}"), self.of(kind).list(&params)).await?;
            picked.extend(page.items.into_iter().flatten().filter_map(&pick));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(picked);
            }
        }
    }

    pub async fn list_metadata<T: DeserializeOwned>(&self, kind: Kind, params: &ListParams) -> Result<Vec<T>, Error> {
        let list: List<T> = self.send(format!("list {kind}"), self.of(kind).list_metadata(params)).await?;
        Ok(list.items.unwrap_or_default())
    }

    pub async fn create<T: DeserializeOwned>(&self, kind: Kind, object: &Value) -> Result<T, Error> {
        self.create_as(kind, object, "application/json").await
    }

    /// Creates an object with embedded JSON that must never change. Sent as YAML, that is stored as the server itself
    /// encodes it, so a later patch does not look like a change of it (kubernetes/kubernetes#73655).
    pub async fn create_canonical<T: DeserializeOwned>(&self, kind: Kind, object: &Value) -> Result<T, Error> {
        self.create_as(kind, object, "application/yaml").await
    }

    async fn create_as<T: DeserializeOwned>(
        &self,
        kind: Kind,
        object: &Value,
        format: &'static str,
    ) -> Result<T, Error> {
        let params = PostParams { dry_run: self.dry_run, field_manager: Some(self.manager.into()) };
        self.send(format!("create {kind}"), with_body(self.of(kind).create(&params, Vec::new()), format, object)).await
    }

    pub async fn patch<T: DeserializeOwned>(&self, kind: Kind, name: &str, patch: Patch<'_>) -> Result<T, Error> {
        let (format, body) = match patch {
            Patch::Apply(body) => (APPLY, body),
            Patch::Merge(body) | Patch::MergeStatus(body) => ("application/merge-patch+json", body),
            Patch::Strategic(body) | Patch::StrategicStatus(body) => ("application/strategic-merge-patch+json", body),
            Patch::Json(body) | Patch::Status(body) => ("application/json-patch+json", body),
        };
        let params = PatchParams { dry_run: self.dry_run, force: format == APPLY, ..PatchParams::apply(self.manager) };
        let request = match patch {
            Patch::Status(_) | Patch::StrategicStatus(_) | Patch::MergeStatus(_) => {
                self.of(kind).patch_subresource("status", name, &params, &kube::api::Patch::Apply(()))
            }
            _ => self.of(kind).patch(name, &params, &kube::api::Patch::Apply(())),
        };
        self.send(format!("patch {kind} {name}"), with_body(request, format, body)).await
    }

    /// Deletes an object, unless it is gone already.
    pub async fn delete(&self, kind: Kind, name: &str, params: &DeleteParams) -> Result<(), Error> {
        match self.send::<IgnoredAny>(format!("delete {kind} {name}"), self.of(kind).delete(name, params)).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    fn of(&self, kind: Kind) -> Request {
        Request::new(<kube::api::DynamicObject as kube::Resource>::url_path(
            &kind.resource(),
            self.namespace.as_deref(),
        ))
    }

    async fn send<T: DeserializeOwned>(&self, what: String, request: Built) -> Result<T, Error> {
        let mut request = request.map_err(|error| Error::new(what.clone(), kube::Error::BuildRequest(error)))?;
        let is_write = request.method() != Method::GET && !self.dry_run;
        let mut uri = request.uri().to_string();
        // An apply refuses unknown fields anyway, and asking for that makes the server parse it twice.
        let is_apply = request.headers().get(CONTENT_TYPE).is_some_and(|format| format == APPLY);
        if matches!(*request.method(), Method::POST | Method::PATCH) && (self.dry_run || !is_apply) {
            uri += "&fieldValidation=Strict";
        }
        if is_write {
            // The server gives up before we do, and before our Lease ends, so that no write lands after we have moved on.
            let left = self.tenure.time_left().ok_or_else(|| Error::NotLeading(what.clone()))?.min(self.deadline);
            uri = format!("{uri}&timeout={}ms", (left.min(LONGEST_WRITE) / 5 * 4).as_millis());
        }
        *request.uri_mut() = uri.parse().unwrap_or_default();
        self.client.request(request).await.map_err(|error| Error::new(what, error))
    }
}

/// The body is JSON that is also the same YAML, as which the server reads an apply: YAML forbids or folds some characters.
fn with_body(request: Built, format: &'static str, body: &Value) -> Built {
    let troubles_yaml =
        |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let mut text = body.to_string();
    if text.contains(troubles_yaml) {
        text = text
            .chars()
            .map(|c| if troubles_yaml(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() })
            .collect();
    }
    let mut request = request?.map(|_| text.into_bytes());
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(format));
    Ok(request)
}
