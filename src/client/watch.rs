//! kube's watcher, for ever, and with word of when its watch is open.

use std::time::Duration;

use async_stream::stream;
use futures::{Stream, StreamExt, channel::mpsc};
use kube::{
    Api,
    runtime::watcher::{self, Event, watcher},
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use super::{Cluster, Error, Kind, Lean, backoff, is_watch, request::PAGE_SIZE};

/// A dead connection looks like a quiet cluster, so each watch is opened again after this many seconds.
const WATCH_SECONDS: u32 = 85;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

pub(crate) enum Watched<T> {
    Event(Event<Lean<T>>),
    /// The server has accepted the watch.
    Open,
    /// It is tried again, after a backoff.
    Failed(Error),
}

impl<T> Watched<T> {
    /// Whether an object may differ from when it was last read.
    pub(crate) fn is_news(&self) -> bool {
        matches!(self, Self::Event(Event::InitDone | Event::Apply(_) | Event::Delete(_)))
    }
}

impl Cluster {
    pub(crate) fn watch<T>(self, kind: Kind, selection: watcher::Config) -> impl Stream<Item = Watched<T>>
    where
        T: DeserializeOwned + Clone + std::fmt::Debug + Send + 'static,
    {
        let (opened, openings) = mpsc::unbounded();
        let Self { client, namespace, .. } = self.observed(move |request, code| {
            if is_watch(request.uri()) && code.is_some_and(|code| code.is_success()) {
                opened.unbounded_send(Watched::Open).ok();
            }
        });
        let api = match &namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &kind.resource()),
            None => Api::all_with(client, &kind.resource()),
        };
        let config = selection.timeout(WATCH_SECONDS).page_size(PAGE_SIZE);
        // kube's own backoff never grows while a list keeps failing.
        let (mut failures, mut last_failure) = (0, Instant::now());
        let events = stream! {
            loop {
                for await event in watcher(api.clone(), config.clone()) {
                    let error = match event {
                        Ok(event) => {
                            yield Watched::Event(event);
                            continue;
                        }
                        Err(error) => failure(kind, error),
                    };
                    let code = error.code();
                    if code != Some(410) {
                        yield Watched::Failed(error);
                    }
                    failures = if last_failure.elapsed() > 2 * LONGEST_BACKOFF { 0 } else { failures + 1 };
                    last_failure = Instant::now();
                    sleep(backoff(FIRST_BACKOFF, LONGEST_BACKOFF, failures)).await;
                    // Our version is too old for the server, or too new. kube would go on asking for the latter.
                    if matches!(code, Some(410 | 504)) {
                        break;
                    }
                }
            }
        };
        futures::stream::select(events.boxed(), openings)
    }
}

fn failure(kind: Kind, error: watcher::Error) -> Error {
    let what = format!("watch {kind}");
    match error {
        watcher::Error::InitialListFailed(error) => Error::new(format!("list {kind}"), error),
        watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => Error::new(what, error),
        watcher::Error::WatchError(status) => Error::new(what, kube::Error::Api(status)),
        watcher::Error::NoResourceVersion => Error::Unreachable { what, why: error.to_string() },
    }
}
