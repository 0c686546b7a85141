//! Leader election on a Lease.
//!
//! No clock is compared with another's. A standby waits until it has itself seen the Lease unchanged for its whole
//! duration. The leader counts from before it sent its last renewal, and stops well short of that duration, whether
//! the API server refuses, hangs, or the process was frozen.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

use super::StartError;
use crate::{
    client::{Cluster, Error, Kind, LEASE_MARGIN, Patch, Tenure},
    planner::Identity,
};

const DURATION: Duration = Duration::from_secs(15);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_secs(1);
/// Short enough that a connection that hangs leaves time to try others.
const ATTEMPT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Lease {
    metadata: Identity,
    spec: LeaseSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct LeaseSpec {
    holder_identity: String,
    lease_duration_seconds: u32,
    lease_transitions: i32,
}

pub(super) struct Election {
    cluster: Cluster,
    name: String,
    identity: String,
    /// The Lease as last seen, and since when it has been so.
    seen: Option<(Lease, Instant)>,
    held_until: Instant,
}

impl Election {
    /// Operators that watch different namespaces hold different Leases.
    pub fn new(cluster: Cluster, watched: Option<&str>) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "rolloutchain".into());
        Self {
            cluster,
            name: watched.map_or_else(|| "rolloutchain".into(), |watched| format!("rolloutchain-{watched}")),
            identity: format!("{host}_{}-{:x}", std::process::id(), Timestamp::now().as_nanosecond()),
            seen: None,
            held_until: Instant::now(),
        }
    }

    pub async fn check_permission(&self) -> Result<(), StartError> {
        match self.cluster.get::<Lease>(Kind::Lease, &self.name).await {
            Err(Error::Answered { code: 403, message, .. }) => Err(StartError::Forbidden(message)),
            _ => Ok(()),
        }
    }

    /// Returns once this process leads, and calls `standing_by` if that is not at once.
    pub async fn acquire(&mut self, standing_by: impl Fn()) -> Tenure {
        while self.attempt().await != Some(true) {
            standing_by();
            sleep(POLL_EVERY).await;
        }
        info!(lease = self.name, identity = self.identity, "leading");
        Tenure::until(self.held_until)
    }

    /// Renews the Lease, and returns once this process must stop writing.
    pub async fn keep(&mut self, tenure: &Tenure) {
        let mut pause = RENEW_EVERY;
        loop {
            let expiry = sleep_until(self.held_until - LEASE_MARGIN);
            let renewal = async {
                sleep(pause).await;
                self.attempt().await
            };
            let renewed = tokio::select! {
                biased;
                () = expiry => Some(false),
                renewed = renewal => renewed,
            };
            match renewed {
                Some(false) => return tenure.end(),
                Some(true) => tenure.extend(self.held_until),
                None => {}
            }
            pause = if renewed.is_some() { RENEW_EVERY } else { RENEW_EVERY / 8 };
        }
    }

    /// Hands over at once, in place of after the Lease's duration.
    pub async fn release(&self) {
        let release = async {
            let lease = self.cluster.get::<Lease>(Kind::Lease, &self.name).await?;
            let Some(lease) = lease.filter(|lease| lease.spec.holder_identity == self.identity) else { return Ok(()) };
            self.write(&lease, json!({"holderIdentity": null})).await.map(drop)
        };
        if let Ok(Err(error)) = timeout(ATTEMPT, release).await {
            warn!(%error, "the lease is left to expire");
        }
    }

    /// Whether we hold the Lease, if that could be found out.
    async fn attempt(&mut self) -> Option<bool> {
        match timeout(ATTEMPT, self.claim()).await {
            Ok(Ok(held)) => return Some(held),
            Ok(Err(error)) if error.is_conflict() => {}
            Ok(Err(error)) => warn!(%error, "leader election failed; trying again"),
            Err(_) => warn!("leader election got no answer; trying again"),
        }
        None
    }

    async fn claim(&mut self) -> Result<bool, Error> {
        let current = self.cluster.get::<Lease>(Kind::Lease, &self.name).await?;
        let now = Instant::now();
        // A Lease that was deleted under its holder has to run out like any other.
        if let Some(current) =
            current.as_ref().filter(|current| self.seen.as_ref().is_none_or(|(seen, _)| seen != *current))
        {
            self.seen = Some((current.clone(), now));
        }
        if let Some((Lease { spec, .. }, since)) = &self.seen
            && !spec.holder_identity.is_empty()
            && spec.holder_identity != self.identity
            && now.duration_since(*since) < Duration::from_secs(spec.lease_duration_seconds.into())
        {
            return Ok(false);
        }

        let time = format!("{:.6}", Timestamp::now());
        let spec = |transitions: i32| {
            json!({
                "holderIdentity": self.identity,
                "leaseDurationSeconds": DURATION.as_secs(),
                "leaseTransitions": transitions,
                "acquireTime": time,
                "renewTime": time,
            })
        };
        let written = match current {
            None => {
                self.cluster.create(Kind::Lease, &json!({"metadata": {"name": self.name}, "spec": spec(0)})).await?
            }
            Some(lease) if lease.spec.holder_identity == self.identity => {
                self.write(&lease, json!({"renewTime": time})).await?
            }
            Some(lease) => self.write(&lease, spec(lease.spec.lease_transitions.saturating_add(1))).await?,
        };
        (self.seen, self.held_until) = (Some((written, now)), now + DURATION);
        Ok(true)
    }

    async fn write(&self, over: &Lease, spec: Value) -> Result<Lease, Error> {
        let patch = json!({"metadata": {"resourceVersion": over.metadata.version.0}, "spec": spec});
        self.cluster.patch(Kind::Lease, &self.name, Patch::Merge(&patch)).await
    }
}
