//! Counting every request to the API server.

use std::sync::Arc;

use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use kube::client::Body;
use tower::BoxError;

use super::metrics::Metrics;
use crate::client::connect::Connection;

pub(super) async fn send(
    connection: Arc<Connection>,
    metrics: Arc<Metrics>,
    request: Request<Body>,
) -> Result<Response<Incoming>, BoxError> {
    let mut tally = Tally { metrics, verb: verb(&request), code: None };
    let reply = connection.send(request).await?;
    tally.answered(reply.status());
    Ok(reply)
}

/// Counts when dropped, so that a request that is given up on counts too.
struct Tally {
    metrics: Arc<Metrics>,
    verb: &'static str,
    code: Option<StatusCode>,
}

impl Tally {
    fn answered(&mut self, code: StatusCode) {
        self.code = Some(code);
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.metrics.count_request(self.verb, self.code);
    }
}

fn verb(request: &Request<Body>) -> &'static str {
    let uri = request.uri();
    // After `/namespaces/` come the namespace, the plural and perhaps a name.
    let is_named = uri.path().split_once("/namespaces/").is_some_and(|(_, rest)| rest.split('/').count() > 2);
    match *request.method() {
        Method::GET if uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true")) => "watch",
        Method::GET if is_named || matches!(uri.path(), "/version" | "/apis/rolloutchain.dev/v1alpha1") => "get",
        Method::GET => "list",
        Method::POST => "create",
        Method::PATCH => "patch",
        Method::DELETE => "delete",
        _ => "other",
    }
}
