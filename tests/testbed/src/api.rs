//! A blocking client for untyped objects.

use std::path::Path;

use anyhow::Result;
use http::Method;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use crate::block_on;

/// A failed request. The code is 0 if there was no answer.
#[derive(Debug)]
pub struct Refused {
    pub code: u16,
    pub message: String,
}

/// The API server, as seen from one namespace. Objects are named as in kubectl: `statefulset/db`.
#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
    pub namespace: String,
}

impl Api {
    pub fn connect(kubeconfig: &Path) -> Result<Self> {
        block_on(async {
            let mut config =
                kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &KubeConfigOptions::default())
                    .await?;
            config.default_retry = false;
            Ok(Self { namespace: config.default_namespace.clone(), client: config.try_into()? })
        })
    }

    #[must_use]
    pub fn within(&self, namespace: &str) -> Self {
        Self { client: self.client.clone(), namespace: namespace.into() }
    }

    /// The path of a kind (`pod`), an object (`pod/db-0`) or a subresource (`pod/db-0/status`).
    pub fn path(&self, object: &str) -> String {
        let (kind, rest) = object.split_at(object.find(['/', '?']).unwrap_or(object.len()));
        let kind = if kind == "chain" { "rolloutchain" } else { kind };
        let (group, namespaced) = match kind {
            "rolloutchain" => ("apis/rolloutchain.dev/v1alpha1", true),
            "statefulset" | "controllerrevision" | "deployment" => ("apis/apps/v1", true),
            "job" => ("apis/batch/v1", true),
            "lease" => ("apis/coordination.k8s.io/v1", true),
            "role" | "rolebinding" => ("apis/rbac.authorization.k8s.io/v1", true),
            "clusterrole" | "clusterrolebinding" => ("apis/rbac.authorization.k8s.io/v1", false),
            "customresourcedefinition" => ("apis/apiextensions.k8s.io/v1", false),
            "mutatingwebhookconfiguration" => ("apis/admissionregistration.k8s.io/v1", false),
            "namespace" => ("api/v1", false),
            _ => ("api/v1", true),
        };
        let scope = if namespaced { format!("/namespaces/{}", self.namespace) } else { String::new() };
        format!("/{group}{scope}/{kind}s{rest}")
    }

    pub async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Value, Refused> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        match self.client.request_text(request.body(body).expect("a valid request")).await {
            Ok(text) => Ok(serde_json::from_str(&text).unwrap_or(Value::String(text))),
            Err(kube::Error::Api(status)) => Err(Refused { code: status.code, message: status.message }),
            Err(error) => Err(Refused { code: 0, message: error.to_string() }),
        }
    }

    pub fn request(&self, method: Method, object: &str, body: &Value) -> Result<Value, Refused> {
        block_on(self.request_async(method, object, body))
    }

    pub async fn request_async(&self, method: Method, object: &str, body: &Value) -> Result<Value, Refused> {
        let path = if object.starts_with('/') { object.into() } else { self.path(object) };
        let content_type = match body {
            _ if method != Method::PATCH => "application/json",
            Value::Array(_) => "application/json-patch+json",
            _ if object.contains("force=true") => "application/apply-patch+yaml",
            _ => "application/merge-patch+json",
        };
        self.send(method, &path, content_type, body).await
    }

    /// The object, or null if there is none.
    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        match self.request(Method::GET, object, &Value::Null) {
            Err(Refused { code: 404, .. }) => Value::Null,
            reply => reply.expect(object),
        }
    }

    pub fn exists(&self, object: &str) -> bool {
        !self.get(object).is_null()
    }

    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.get(kind)["items"].as_array().cloned().unwrap_or_default()
    }

    /// Server-side apply, with strict validation as in kubectl.
    pub fn try_apply(&self, object: &Value) -> Result<Value, Refused> {
        let [kind, name] =
            [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().expect("a kind and name"));
        let target = format!("{}/{name}?fieldManager=test&force=true&fieldValidation=Strict", kind.to_lowercase());
        self.request(Method::PATCH, &target, object)
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) {
        self.try_apply(object).expect("the apply succeeds");
    }

    #[track_caller]
    pub fn create(&self, object: &str, body: &Value) -> Value {
        self.request(Method::POST, object, body).expect(object)
    }

    /// A merge patch, or a JSON patch if it is a list.
    #[track_caller]
    pub fn patch(&self, object: &str, patch: &Value) {
        self.request(Method::PATCH, object, patch).expect(object);
    }

    #[track_caller]
    pub fn delete(&self, object: &str) {
        self.delete_with(object, "Background");
    }

    #[track_caller]
    pub fn delete_with(&self, object: &str, propagation: &str) {
        self.request(Method::DELETE, object, &json!({"propagationPolicy": propagation})).expect(object);
    }
}
