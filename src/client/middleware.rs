//! What every request gets, a watcher's included: a deadline, the pause that a busy server asks for, and an observer.

use std::time::Duration;

use http::{Request, Response, StatusCode, Uri, header::RETRY_AFTER};
use http_body_util::BodyExt;
use kube::{Client, client::Body};
use tokio::time::{sleep, timeout};
use tower::{BoxError, service_fn};

const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(1);

pub(crate) fn is_watch(uri: &Uri) -> bool {
    uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"))
}

/// The deadline is for the whole reply, or for a watch to begin.
pub(super) fn with_deadline(client: Client, deadline: Duration) -> Client {
    let namespace = client.default_namespace().to_owned();
    let send = move |client: Client, request: Request<Body>| async move {
        let is_watch = is_watch(request.uri());
        let reply = async {
            let (head, body) = client.send(request).await?.into_parts();
            let body = if is_watch { body } else { body.collect().await?.to_bytes().into() };
            Ok::<_, BoxError>(Response::from_parts(head, body))
        };
        let reply = timeout(deadline, reply).await.map_err(|_| format!("no answer in {deadline:?}"))??;
        if let Some(seconds) = reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok()) {
            sleep(Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER)).await;
        }
        Ok::<_, BoxError>(reply)
    };
    Client::new(service_fn(move |request| send(client.clone(), request)), namespace)
}

/// Tells `observe` of each request, with the status of its reply if it got one.
pub(super) fn observed(
    client: Client,
    observe: impl Fn(&Request<()>, Option<StatusCode>) + Clone + Send + 'static,
) -> Client {
    let namespace = client.default_namespace().to_owned();
    let service = service_fn(move |request: Request<Body>| {
        let (client, observe, (head, body)) = (client.clone(), observe.clone(), request.into_parts());
        async move {
            let reply = client.send(Request::from_parts(head.clone(), body)).await;
            observe(&Request::from_parts(head, ()), reply.as_ref().ok().map(Response::status));
            reply
        }
    });
    Client::new(service, namespace)
}
