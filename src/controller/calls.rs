//! Making one attempt at an `exec` or `http` hook, within bounds of time and memory.

use reqwest::{Client, redirect::Policy};
use tokio::{sync::Semaphore, time::timeout};

use super::crypto::install_provider;
use crate::{
    client::{Cluster, root_cause},
    planner::{Attempt, CallFailure, PodRequest},
};

/// Past this many at once, an attempt fails without being made.
pub(super) const MOST_CALLS: u16 = 128;

pub(super) struct Calls(Semaphore);

impl Calls {
    pub fn new() -> Self {
        install_provider();
        Self(Semaphore::new(MOST_CALLS.into()))
    }

    pub async fn make(&self, cluster: &Cluster, attempt: &Attempt) -> Result<(), CallFailure> {
        let _place = self.0.try_acquire().map_err(|_| CallFailure::Crowded(MOST_CALLS))?;
        let call = async {
            match &attempt.request {
                PodRequest::Exec { container, command } => cluster.exec(&attempt.pod, container, command).await,
                PodRequest::Http(request) => match send(http::Request::clone(request)).await {
                    Ok(status) if status.is_success() => Ok(()),
                    Ok(status) => Err(CallFailure::Status(status)),
                    Err(error) => Err(CallFailure::Undelivered(root_cause(&error))),
                },
            }
        };
        timeout(attempt.timeout, call).await.unwrap_or(Err(CallFailure::TimedOut(attempt.timeout)))
    }
}

/// On a connection of its own, since an address outlives its pod. The body is never read, and as with a probe no
/// certificate is verified: it would have to name the pod's IP.
async fn send(request: http::Request<String>) -> reqwest::Result<http::StatusCode> {
    let client = Client::builder().no_proxy().redirect(Policy::none()).tls_danger_accept_invalid_certs(true);
    Ok(client.build()?.execute(request.try_into()?).await?.status())
}
