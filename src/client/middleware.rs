//! What every request gets, a watcher's included: a deadline, the pause that a busy server asks for, and an observer.

use std::time::Duration;

use http::{Method, Request, Response, StatusCode, Uri, header::RETRY_AFTER};
use http_body_util::BodyExt;
use kube::{Client, client::Body, core::Status};
use tokio::time::{sleep, timeout};
use tower::{BoxError, service_fn};

use super::error::login_failure;

const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(1);
/// As often as kubectl asks a busy server again.
const MOST_RETRIES: u32 = 10;
/// kube opens a watch again the moment that it ends, even if a proxy ends each at once.
const WATCH_PAUSE: Duration = Duration::from_millis(100);

/// Which requests are sent again when a busy server says when to come back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retry {
    /// In place of a write, the operator plans again, on what it sees by then.
    Reads,
    /// A person would only run the command again.
    All,
}

pub(crate) fn is_watch(uri: &Uri) -> bool {
    has_parameter(uri, "watch=true")
}

fn has_parameter(uri: &Uri, parameter: &str) -> bool {
    uri.query().is_some_and(|query| query.split('&').any(|pair| pair == parameter))
}

fn wrap<F>(client: Client, send: impl Fn(Client, Request<Body>) -> F + Send + 'static) -> Client
where
    F: Future<Output = Result<Response<Body>, BoxError>> + Send + 'static,
{
    let namespace = client.default_namespace().to_owned();
    Client::new(service_fn(move |request| send(client.clone(), request)), namespace)
}

/// The deadline is for the whole reply, or for a watch to begin.
pub(super) fn with_deadline(client: Client, deadline: Duration) -> Client {
    wrap(client, move |client, request| async move {
        if is_watch(request.uri()) {
            sleep(WATCH_PAUSE).await;
        }
        let reply =
            timeout(deadline, receive(client, request)).await.map_err(|_| format!("no answer in {deadline:?}"))??;
        if let Some(pause) = retry_after(&reply) {
            sleep(pause.min(LONGEST_RETRY_AFTER)).await;
        }
        Ok(reply)
    })
}

async fn receive(client: Client, request: Request<Body>) -> Result<Response<Body>, BoxError> {
    let is_watch = is_watch(request.uri());
    let reply = client.send(request).await?;
    let code = reply.status();
    if is_watch && code.is_success() || code == StatusCode::SWITCHING_PROTOCOLS {
        return Ok(reply);
    }
    let (head, body) = reply.into_parts();
    let mut body = body.collect().await?.to_bytes();
    // A gateway's error is no Status, and kube would lose its code.
    if !code.is_success() && !serde_json::from_slice(&body).is_ok_and(|status: Status| status.code == code.as_u16()) {
        let message = format!("HTTP {} {}", code.as_u16(), String::from_utf8_lossy(&body));
        body = serde_json::to_vec(&Status::failure(&message, "").with_code(code.as_u16()))?.into();
    }
    Ok(Response::from_parts(head, body.into()))
}

fn retry_after(reply: &Response<Body>) -> Option<Duration> {
    reply.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok().map(Duration::from_secs)
}

pub(super) fn retrying(client: Client, retry: Retry) -> Client {
    wrap(client, move |client, request| async move {
        let (head, body) = request.into_parts();
        let may_repeat = retry == Retry::All || head.method == Method::GET || has_parameter(&head.uri, "dryRun=All");
        let body = body.collect().await?.to_bytes();
        let send = || client.send(Request::from_parts(head.clone(), body.clone().into()));
        for _ in (0..MOST_RETRIES).filter(|_| may_repeat) {
            let reply = send().await?;
            if reply.status() != StatusCode::TOO_MANY_REQUESTS || retry_after(&reply).is_none() {
                return Ok(reply);
            }
        }
        Ok(send().await?)
    })
}

/// Tells `observe` of each request, with the status of its reply if it got one. A failed login counts as a 401.
pub(super) fn observed(
    client: Client,
    observe: impl Fn(&Request<()>, Option<StatusCode>) + Clone + Send + 'static,
) -> Client {
    wrap(client, move |client, request| {
        let (observe, (head, body)) = (observe.clone(), request.into_parts());
        async move {
            let reply = client.send(Request::from_parts(head.clone(), body)).await;
            let code = match &reply {
                Ok(reply) => Some(reply.status()),
                Err(error) => login_failure(error).map(|_| StatusCode::UNAUTHORIZED),
            };
            observe(&Request::from_parts(head, ()), code);
            Ok(reply?)
        }
    })
}
