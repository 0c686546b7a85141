//! The layer under the client: it counts every request, and gives the informers' too a deadline for their headers.

use std::{sync::Arc, time::Duration};

use http::{Method, Request, Response};
use kube::client::{Body, DynBody};
use tower::{BoxError, Service};

use super::metrics::Metrics;
use crate::client::DEADLINE;

pub(super) struct Metered<S> {
    pub inner: S,
    pub metrics: Arc<Metrics>,
}

impl<S> Service<Request<Body>> for Metered<S>
where
    S: Service<Request<Body>, Response = Response<Box<DynBody>>, Error = BoxError, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = futures::future::BoxFuture<'static, Result<S::Response, BoxError>>;

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> std::task::Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let (verb, metrics) = (verb(&request), self.metrics.clone());
        // Just short of the caller's deadline, so that a request that hangs is counted too.
        let reply = tokio::time::timeout(DEADLINE.saturating_sub(Duration::from_secs(1)), self.inner.call(request));
        Box::pin(async move {
            let reply = reply.await.unwrap_or_else(|elapsed| Err(elapsed.into()));
            metrics.count_request(verb, reply.as_ref().ok().map(Response::status));
            reply
        })
    }
}

fn verb(request: &Request<Body>) -> &'static str {
    let uri = request.uri();
    // After `/namespaces/` come the namespace, the plural and perhaps a name.
    let is_named = uri.path().split_once("/namespaces/").is_some_and(|(_, rest)| rest.split('/').count() > 2);
    match *request.method() {
        Method::GET if uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true")) => "watch",
        Method::GET if is_named => "get",
        Method::GET => "list",
        Method::POST => "create",
        Method::PATCH => "patch",
        Method::DELETE => "delete",
        _ => "other",
    }
}
