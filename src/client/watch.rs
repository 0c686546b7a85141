//! Watching one kind of object for ever.

use std::{future::ready, time::Duration};

use futures::{Stream, StreamExt, stream};
use kube::{
    Api,
    runtime::watcher::{self, Event},
};
use tracing::warn;

use super::{
    lean::{Item, Lean, Watchable},
    root_cause,
};

/// A page is held as text and as objects at once, so its size sets the peak of memory.
const PAGE_SIZE: u32 = 100;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

/// An endless watch, whose failures go to the log.
pub(crate) fn watch<K: Watchable, T: Item>(
    client: kube::Client,
    namespace: Option<&str>,
    config: watcher::Config,
) -> impl Stream<Item = Event<Lean<K, T>>> + use<K, T> {
    let log = |error: &watcher::Error| warn!(kind = %K::kind(&()), error = root_cause(error), "the watch failed; trying again");
    try_watch(client, namespace, config).filter_map(move |event| ready(event.inspect_err(log).ok()))
}

/// An endless watch, with its failures. It has a backoff of its own, since kube's starts over with each attempt to list.
pub(crate) fn try_watch<K: Watchable, T: Item>(
    client: kube::Client,
    namespace: Option<&str>,
    config: watcher::Config,
) -> impl Stream<Item = watcher::Result<Event<Lean<K, T>>>> + use<K, T> {
    let api = match namespace {
        Some(namespace) => Api::namespaced(client, namespace),
        None => Api::all(client),
    };
    let events = watcher::watcher(api, config.page_size(PAGE_SIZE)).boxed();
    stream::unfold((events, FIRST_BACKOFF, false), async |(mut events, mut backoff, has_failed)| {
        if has_failed {
            tokio::time::sleep(backoff).await;
            backoff = LONGEST_BACKOFF.min(backoff * 2);
        }
        let event = events.next().await?;
        if let Ok(Event::Apply(_) | Event::Delete(_)) = event {
            backoff = FIRST_BACKOFF;
        }
        let has_failed = event.is_err();
        Some((event, (events, backoff, has_failed)))
    })
}
