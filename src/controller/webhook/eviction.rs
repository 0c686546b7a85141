//! One eviction: entering it in its chain's status, and waiting a moment for its turn.

use std::time::Duration;

use jiff::Timestamp;
use kube::{
    api::{DynamicObject, ListParams},
    core::admission::AdmissionRequest,
};
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep, timeout};

use super::lookup;
use crate::{
    client::{Cluster, Error, Kind, Patch, backoff},
    controller::clock::Clock,
    planner::{Admitted, EvictionAnswer, EvictionRequest, Pod},
};

/// How long a request waits for the leader, and for a quick `before` hook.
const PATIENCE: Duration = Duration::from_secs(3);
/// The API server gives up later than this.
pub(super) const LONGEST_ANSWER: Duration = Duration::from_secs(6);

/// A drain tries again after 429, and gives up on any other error.
pub(super) async fn decide(cluster: &Cluster, clock: &Clock, request: &AdmissionRequest<DynamicObject>) -> Admitted {
    let dry_run = request.object.as_ref().and_then(|eviction| eviction.data.pointer("/deleteOptions/dryRun/0"));
    let asking = ask(cluster, || clock.now(), &request.name, request.dry_run || dry_run.is_some());
    match timeout(LONGEST_ANSWER, asking).await {
        Ok(Ok(admitted)) => admitted,
        Ok(Err(error)) => Admitted::NotYet(format!("the eviction cannot be checked: {error}")),
        Err(_) => Admitted::NotYet("the eviction cannot be checked, because the API server is slow".into()),
    }
}

async fn ask(cluster: &Cluster, now: impl Fn() -> Timestamp, name: &str, is_dry_run: bool) -> Result<Admitted, Error> {
    // Anyone can send a request, and this name goes into a URL.
    let Some((workload, _)) = name.rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok()) else {
        return Ok(Admitted::AsItIs);
    };
    let (started, named) = (Instant::now(), ListParams::default().fields(&format!("metadata.name={name}")));
    let live = lookup::stateful_set(cluster, workload).await?;
    let is_its = |owner: &String| live.as_ref().is_some_and(|live| live.id.uid == *owner);
    for round in 0.. {
        let chain = match &live {
            Some(live) => lookup::chain_of(cluster, live).await?,
            None => lookup::guarding(cluster, workload).await?,
        };
        let Some(chain) = chain else { break };
        let pods: Vec<Pod> = cluster.list(Kind::Pod, &named).await?;
        let Some(pod) = pods.first().filter(|pod| pod.owner.as_ref().is_none_or(is_its)) else { break };
        let (request, has_time) = (EvictionRequest { chain: &chain, pod }, started.elapsed() < PATIENCE);
        let store =
            async |patch| cluster.patch::<IgnoredAny>(Kind::Chain, chain.name(), Patch::MergeStatus(&patch)).await;
        match if is_dry_run { request.dry_run() } else { request.answer(now()) } {
            EvictionAnswer::Allow => break,
            EvictionAnswer::Reserve(patch) => match store(patch).await {
                Err(error) if error.is_conflict() && has_time => continue,
                _ => break,
            },
            EvictionAnswer::Enter(patch) => drop(store(patch).await?),
            EvictionAnswer::Undecided(_) if has_time => {}
            EvictionAnswer::Undecided(why) | EvictionAnswer::Refuse(why) => return Ok(Admitted::NotYet(why)),
        }
        sleep(backoff(Duration::from_millis(50), Duration::from_millis(500), round)).await;
    }
    Ok(Admitted::AsItIs)
}
