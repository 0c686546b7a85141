//! Finding the chain that a request is about. Only the leader has a cache, so as a rule the API server is asked.

use std::time::Duration;

use kube::api::ListParams;
use serde::de::IgnoredAny;
use tokio::{sync::Semaphore, time::timeout};

use crate::{
    client::{Cluster, Error, Kind, Lean, LeanChain},
    controller::informer::{ChainRef, LeaderCache},
    planner::{Ownership, Workload, check_name},
    resource::RolloutChain,
};

/// The API server is waiting, so after this long we take it that the chain is there.
const LONGEST_LOOKUP: Duration = Duration::from_millis(500);

/// A sync creates many StatefulSets at once, and a page of chains can take tens of megabytes.
static SEARCHES: Semaphore = Semaphore::const_new(1);

pub(super) async fn stateful_set(cluster: &Cluster, name: &str) -> Result<Option<Workload>, Error> {
    // Anyone can send a request, and this goes into a URL.
    if check_name(name).is_err() { Ok(None) } else { cluster.get(Kind::StatefulSet, name).await }
}

pub(super) async fn chain_of(cluster: &Cluster, workload: &Workload) -> Result<Option<RolloutChain>, Error> {
    let Some(chain) = &workload.chain else { return Ok(None) };
    let chain = cluster.get(Kind::Chain, chain).await?.map(|LeanChain(chain)| chain);
    Ok(chain.filter(|chain| workload.ownership_by(chain) == Ownership::Ours))
}

/// The chains that have a `workloadRef` to a workload, which is too new to have their label.
pub(super) async fn referring_to(cluster: &Cluster, workload: &str) -> Result<Vec<RolloutChain>, Error> {
    search(cluster, |chain| chain.spec.references().any(|reference| reference.key() == workload)).await
}

/// The chain that guards the pods which a deleted StatefulSet has left behind.
pub(super) async fn guarding(cluster: &Cluster, workload: &str) -> Result<Option<RolloutChain>, Error> {
    let names_it = |chain: &RolloutChain| chain.spec.steps.iter().any(|step| step.workload(chain.name()) == workload);
    Ok(search(cluster, |chain| chain.spec.guard_evictions && names_it(chain)).await?.pop())
}

async fn search(cluster: &Cluster, is_wanted: impl Fn(&RolloutChain) -> bool) -> Result<Vec<RolloutChain>, Error> {
    let _search = SEARCHES.acquire().await;
    cluster.search(Kind::Chain, |chain: Lean<LeanChain>| Some(chain.item?.0).filter(&is_wanted)).await
}

pub(super) async fn has_gone(cluster: &Cluster, cache: &LeaderCache, chain: &ChainRef) -> bool {
    if cache.contains(chain) {
        return false;
    }
    let named = ListParams::default().fields(&format!("metadata.name={}", chain.name));
    match timeout(LONGEST_LOOKUP, cluster.list_metadata::<IgnoredAny>(Kind::Chain, &named)).await {
        Ok(Ok(chains)) => chains.is_empty(),
        Ok(Err(error)) => error.is_not_found(),
        Err(_) => false,
    }
}
