//! Running a command in a pod, and asking whether we may.

use k8s_openapi::api::{authorization::v1::SelfSubjectAccessReview, core::v1::Pod};
use kube::{Api, api::AttachParams};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{Cluster, Error, Kind};
use crate::{planner::CallFailure, resource::abridged};

/// How much of the end of standard error is kept.
const TAIL: usize = 4096;

impl Cluster {
    /// A WebSocket needs `get`, and from Kubernetes 1.35 `create` too.
    pub(super) async fn may_exec(&self) -> Result<bool, Error> {
        for verb in ["get", "create"] {
            let right = json!({"namespace": self.namespace, "verb": verb, "resource": "pods", "subresource": "exec"});
            let review = json!({"spec": {"resourceAttributes": right}});
            let review: SelfSubjectAccessReview = self.within(None).create(Kind::AccessReview, &review).await?;
            if !review.status.is_some_and(|status| status.allowed) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Standard output is not even asked for.
    pub async fn exec(&self, pod: &str, container: &str, command: &[String]) -> Result<(), CallFailure> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), self.namespace.as_deref().unwrap_or_default());
        let params = AttachParams::default().container(container).stdout(false).max_stderr_buf_size(16 * TAIL);
        let mut process = pods
            .exec(pod, command, &params)
            .await
            .map_err(|error| CallFailure::Undelivered(Error::new(format!("exec in {pod}"), error).to_string()))?;
        let (stderr, status) = (process.stderr(), process.take_status());
        let (Some(stderr), Some(status)) = (stderr, status) else { return Err(cut_off()) };
        let last_error = last_line(stderr).await;
        let status = status.await.ok_or_else(cut_off)?;
        if status.status.as_deref() == Some("Success") {
            return Ok(());
        }
        let mut causes = status.details.and_then(|details| details.causes).into_iter().flatten();
        Err(match causes.find(|cause| cause.reason.as_deref() == Some("ExitCode")).and_then(|cause| cause.message) {
            Some(code) => CallFailure::Exit { code, last_error },
            None => CallFailure::Undelivered(abridged(&status.message.unwrap_or_default())),
        })
    }
}

fn cut_off() -> CallFailure {
    CallFailure::Undelivered("the connection to the pod ended before the command did".into())
}

async fn last_line(mut stream: impl AsyncRead + Unpin) -> String {
    let mut tail = Vec::with_capacity(16 * TAIL);
    while stream.read_buf(&mut tail).await.is_ok_and(|read| read > 0) {
        tail.drain(..tail.len().saturating_sub(TAIL));
    }
    abridged(String::from_utf8_lossy(&tail).trim_end().lines().last().unwrap_or_default().trim())
}
