//! The caches: one watch each for chains, StatefulSets, Deployments and Jobs, shared by all chains. Pods are not watched.

use std::{collections::BTreeMap, fmt::Debug, sync::Arc};

use futures::{Stream, StreamExt, future::ready, stream};
use kube::runtime::{
    reflector::{ObjectRef, Store, store::Writer},
    watcher::{Config, Event},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::{SetOnce, watch};
use tracing::{error, warn};

use crate::{
    client::{Cluster, Key, Kind, Lean, LeanChain, Watched},
    resource::{RolloutChain, keys},
};

pub(super) type ChainRef = ObjectRef<RolloutChain>;

/// The chains, for those who outlive a term. It is empty while this process stands by.
#[derive(Clone, Default)]
pub(super) struct LeaderCache(Arc<Mutex<Option<Store<RolloutChain>>>>);

impl LeaderCache {
    pub fn set(&self, store: Option<Store<RolloutChain>>) {
        *self.0.lock() = store;
    }

    pub fn contains(&self, chain: &ChainRef) -> bool {
        self.0.lock().as_ref().is_some_and(|store| store.get(chain).is_some())
    }

    pub fn chains(&self) -> Vec<Arc<RolloutChain>> {
        self.0.lock().as_ref().map(Store::state).unwrap_or_default()
    }
}

/// Opens the watches, and knows whether the server lets us have them.
pub(super) struct Watches {
    cluster: Cluster,
    /// By kind, whether its watch was last accepted or denied.
    allowed: watch::Sender<BTreeMap<Kind, bool>>,
}

impl Watches {
    /// Chains, StatefulSets, Deployments and Jobs.
    const COUNT: usize = 4;

    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, allowed: watch::Sender::default() }
    }

    /// Calls `report` with true whenever all are open, and with false whenever one is denied. It never returns.
    pub async fn follow(&self, report: impl Fn(bool)) {
        let mut allowed = self.allowed.subscribe();
        allowed.mark_changed();
        while allowed.changed().await.is_ok() {
            let allowed = allowed.borrow_and_update();
            let is_denied = allowed.values().any(|allowed| !allowed);
            if is_denied || allowed.len() == Self::COUNT {
                report(!is_denied);
            }
        }
    }

    fn open<T: DeserializeOwned + Clone + Debug + Send + 'static>(
        &self,
        kind: Kind,
        selection: Config,
    ) -> impl Stream<Item = Event<Lean<T>>> + use<'_, T> {
        let note = move |allowed| self.allowed.send_if_modified(|kinds| kinds.insert(kind, allowed) != Some(allowed));
        self.cluster.clone().watch(kind, selection).filter_map(move |watched| {
            match watched {
                Watched::Event(event) => return ready(Some(event)),
                Watched::Open => _ = note(true),
                Watched::Failed(error) if error.is_denial() => {
                    note(false);
                    error!(%error, "permission is missing, so changes go unseen; grant the rules in deploy/rbac.yaml");
                }
                Watched::Failed(error) => warn!(%error, "the watch failed; trying again"),
            }
            ready(None)
        })
    }
}

/// Fills the chain store, and yields each chain that has changed or gone.
pub(super) fn chains(watches: &Watches, mut writer: Writer<RolloutChain>) -> impl Stream<Item = ChainRef> {
    let store = writer.as_reader();
    watches.open::<LeanChain>(Kind::Chain, Config::default()).flat_map(move |event| {
        let mut changed = Vec::new();
        match event {
            Event::Init => writer.apply_watcher_event(&Event::Init),
            Event::InitApply(Lean { item: Some(chain), key, .. }) => {
                writer
                    .apply_watcher_event(&Event::InitApply(chain.sharing_with(store.get(&reference(&key)).as_deref())));
            }
            Event::InitApply(_) => {}
            Event::InitDone => {
                // A relist brings no event for what went in the gap, and the store changes only now.
                changed = everything(&store);
                writer.apply_watcher_event(&Event::InitDone);
                changed.extend(everything(&store));
            }
            Event::Apply(Lean { item: Some(chain), key, .. }) => {
                changed.push(reference(&key));
                writer.apply_watcher_event(&Event::Apply(chain.sharing_with(store.get(&reference(&key)).as_deref())));
            }
            // A chain that can no longer be read must not be acted on as it was.
            Event::Apply(gone) | Event::Delete(gone) => {
                let gone = reference(&gone.key);
                if let Some(chain) = store.get(&gone) {
                    writer.apply_watcher_event(&Event::Delete((*chain).clone()));
                }
                changed.push(gone);
            }
        }
        stream::iter(changed)
    })
}

/// Every chain, whenever something changes that concerns them all.
pub(super) fn all_chains_on<T>(
    mut changes: watch::Receiver<T>,
    store: Store<RolloutChain>,
) -> impl Stream<Item = ChainRef> {
    async_stream::stream! {
        while changes.changed().await.is_ok() {
            for chain in everything(&store) {
                yield chain;
            }
        }
    }
}

fn reference((namespace, name): &Key) -> ChainRef {
    ChainRef::new(name).within(namespace)
}

fn everything(store: &Store<RolloutChain>) -> Vec<ChainRef> {
    store.state().iter().map(|chain| ChainRef::from_obj(&**chain)).collect()
}

/// The objects that have our chain label, by chain. kube's store would have to be scanned whole in every reconcile.
pub(super) struct ByChain<T> {
    index: Mutex<Index<T>>,
    synced: SetOnce<()>,
}

struct Index<T> {
    members: BTreeMap<Key, Vec<(String, Arc<T>)>>,
    /// Each object's chain, since its label can change.
    chain_of: BTreeMap<Key, String>,
}

impl<T> Index<T> {
    fn new() -> Self {
        Self { members: BTreeMap::new(), chain_of: BTreeMap::new() }
    }

    /// Both return the chains concerned.
    fn remove(&mut self, object: &Key) -> Option<Key> {
        let chain = (object.0.clone(), self.chain_of.remove(object)?);
        let members = self.members.get_mut(&chain)?;
        members.retain(|(name, _)| *name != object.1);
        if members.is_empty() {
            self.members.remove(&chain);
        }
        Some(chain)
    }

    fn insert(&mut self, object: Lean<T>) -> Vec<Key> {
        let key = object.key;
        let mut chains = Vec::from_iter(self.remove(&key));
        if let (Some(item), Some(chain)) = (object.item, object.chain) {
            self.chain_of.insert(key.clone(), chain.clone());
            self.members.entry((key.0.clone(), chain.clone())).or_default().push((key.1, Arc::new(item)));
            chains.push((key.0, chain));
        }
        chains.dedup();
        chains
    }
}

impl<T: DeserializeOwned + Clone + Debug + Send + 'static> ByChain<T> {
    pub fn new() -> Self {
        Self { index: Mutex::new(Index::new()), synced: SetOnce::new() }
    }

    /// Returns once the first list is in. Until then every object would look missing.
    pub async fn synced(&self) {
        self.synced.wait().await;
    }

    pub fn of(&self, chain: &RolloutChain) -> Vec<Arc<T>> {
        let key = (chain.namespace().to_owned(), chain.name().to_owned());
        self.index.lock().members.get(&key).into_iter().flatten().map(|(_, item)| item.clone()).collect()
    }

    /// Fills this cache, and yields the chain of each object that changes.
    pub fn watch(&self, watches: &Watches, kind: Kind) -> impl Stream<Item = ChainRef> {
        let mut listing = Index::new();
        watches.open(kind, Config::default().labels(keys::CHAIN)).flat_map(move |event| {
            let mut index = self.index.lock();
            let changed = match event {
                Event::Init => {
                    listing = Index::new();
                    Vec::new()
                }
                Event::InitApply(object) => {
                    listing.insert(object);
                    Vec::new()
                }
                Event::InitDone => {
                    let before = std::mem::replace(&mut *index, std::mem::replace(&mut listing, Index::new()));
                    self.synced.set(()).ok();
                    before.members.into_keys().chain(index.members.keys().cloned()).collect()
                }
                Event::Apply(object) => index.insert(object),
                Event::Delete(object) => Vec::from_iter(index.remove(&object.key)),
            };
            stream::iter(changed).map(|chain| reference(&chain))
        })
    }
}
