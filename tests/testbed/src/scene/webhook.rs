//! An admission webhook for one scene's StatefulSets.

use std::time::Duration;

use axum::{Router, routing::post};
use http::{Method, header::CONTENT_TYPE};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::Scene;
use crate::{
    chains::{With, stateful_set, step},
    eventually, serve_tls,
};

impl Scene {
    /// From now on, every StatefulSet that is written gets the JSON patch that `patch` gives for it.
    pub fn mutate(&self, patch: fn(&Value) -> Value) {
        self.admit(Duration::ZERO, move |request| {
            let patch = ByteString(patch(&request["object"]).to_string().into());
            json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
        });
    }

    /// From now on, every write of a StatefulSet is refused if `objection` has one to its admission request.
    pub fn refuse(&self, objection: fn(&Value) -> Option<String>) {
        self.admit(Duration::ZERO, move |request| {
            objection(request)
                .map_or(json!({"allowed": true}), |why| json!({"allowed": false, "status": {"message": why}}))
        });
    }

    /// From now on, every write of a StatefulSet takes this long.
    pub fn slow_down(&self, delay: Duration) {
        self.admit(delay, |_| json!({"allowed": true}));
    }

    fn admit(&self, delay: Duration, respond: impl Fn(&Value) -> Value + Copy + Send + Sync + 'static) {
        let (asked, was_asked) = std::sync::mpsc::channel();
        let review = async move |body: String| {
            asked.send(()).ok();
            let mut review: Value = body.parse().expect("an AdmissionReview");
            let request = review["request"].take();
            if request["name"] != "db-probe" {
                tokio::time::sleep(delay).await;
            }
            review["response"] = respond(&request).with("uid", request["uid"].clone());
            ([(CONTENT_TYPE, "application/json")], review.to_string())
        };
        let (url, authority) = serve_tls(Router::new().route("/", post(review)));
        let webhook = json!({
            "name": "policy.example.com",
            "clientConfig": {"url": url, "caBundle": ByteString(authority.into())},
            "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["statefulsets"], "operations": ["*"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        });
        self.create(
            "mutatingwebhookconfiguration",
            &json!({"metadata": {"name": self.namespace}, "webhooks": [webhook]}),
        );
        eventually("the webhook is in force", || {
            self.request(Method::POST, "statefulset?dryRun=All", &stateful_set(&step("probe", "v1"))).ok();
            was_asked.try_recv().is_ok()
        });
    }
}
