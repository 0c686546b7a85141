//! Telling what happened, in the log and in Kubernetes Events. A reconcile never waits for it.

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::Resource;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::mpsc;
use tracing::{info, warn};

use crate::{
    client::{Cluster, Kind},
    planner::Event,
    resource::{RolloutChain, keys, plain},
};

/// Events are a courtesy: past this many waiting, new ones reach only the log.
const BACKLOG: usize = 1024;
const AT_ONCE: usize = 8;
/// By then the hand-off that an Event tells of is over, and the next is as far away as it will be.
const DELAY: Duration = Duration::from_millis(25);

pub(super) struct Events(mpsc::Sender<Notice>);

struct Notice {
    namespace: Option<String>,
    chain: String,
    uid: String,
    kind: &'static str,
    reason: String,
    message: String,
    at: Timestamp,
}

/// The queue, and the future that empties it.
pub(super) fn queue(cluster: Cluster) -> (Events, impl Future<Output = ()>) {
    let (sender, mut receiver) = mpsc::channel(BACKLOG);
    let notices = stream::poll_fn(move |cx| receiver.poll_recv(cx));
    (Events(sender), notices.for_each_concurrent(AT_ONCE, move |notice| create(cluster.clone(), notice)))
}

impl Events {
    pub fn log(chain: &RolloutChain, event: &Event) {
        let (namespace, reason, message) = (chain.namespace(), event.reason(), plain(&event.to_string()));
        if event.is_warning() {
            warn!(namespace, chain = chain.name(), reason, "{message}");
        } else {
            info!(namespace, chain = chain.name(), reason, "{message}");
        }
    }

    pub fn publish(&self, chain: &RolloutChain, event: &Event) {
        let Ok(place) = self.0.try_reserve() else { return };
        place.send(Notice {
            namespace: chain.metadata.namespace.clone(),
            chain: chain.name().into(),
            uid: chain.uid().into(),
            kind: if event.is_warning() { "Warning" } else { "Normal" },
            reason: event.reason().into(),
            message: plain(&event.to_string()),
            at: Timestamp::now(),
        });
    }
}

/// Not through kube's recorder, which would merge the Events of different steps.
async fn create(cluster: Cluster, notice: Notice) {
    let Notice { namespace, chain, uid, kind, reason, message, at } = notice;
    tokio::time::sleep(DELAY.saturating_sub(Timestamp::now().duration_since(at).unsigned_abs())).await;
    let event = json!({
        "metadata": {"name": format!("{chain}.{:x}", at.as_nanosecond())},
        "involvedObject": {
            "apiVersion": RolloutChain::api_version(&()),
            "kind": RolloutChain::kind(&()),
            "namespace": namespace,
            "name": chain,
            "uid": uid,
        },
        "type": kind,
        "reason": reason,
        "message": message,
        "source": {"component": keys::FIELD_MANAGER},
        "firstTimestamp": at,
        "lastTimestamp": at,
        "count": 1,
    });
    match cluster.within(namespace.as_deref()).create::<IgnoredAny>(Kind::Event, &event).await {
        Err(error) if !error.to_string().contains("being terminated") => warn!(chain, %error, "an Event was lost"),
        _ => {}
    }
}
