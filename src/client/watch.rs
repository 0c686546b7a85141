//! Watching one kind of object for ever.
//!
//! kube's watcher holds each page of a list three times over, and does not tell whether a watch is open.

use std::{pin::pin, time::Duration};

use async_stream::{stream, try_stream};
use futures::{Stream, StreamExt};
use http::Method;
use http_body_util::BodyExt;
use kube::{core::Status, runtime::watcher::Event};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Cluster, Error, Kind, Lean, backoff, call::Call, decode, list::Listed, splitter::Splitter};

/// A dead connection looks like a quiet cluster, which sends no bookmarks. Opening the watch again tells them apart.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);
/// A server that ends each watch at once must not make us spin.
const SHORTEST_WATCH: Duration = Duration::from_millis(100);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

pub(crate) enum Watched<T> {
    Event(Event<Lean<T>>),
    /// The server has accepted the watch.
    Open,
    /// It is tried again, after a backoff.
    Failed(Error),
}

#[derive(Deserialize)]
struct WireEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Cluster {
    /// Lists and then watches what `selector` picks: a `labelSelector` or `fieldSelector`, with its value.
    pub(crate) fn watch<T: DeserializeOwned>(
        self,
        kind: Kind,
        selector: Option<(&'static str, String)>,
    ) -> impl Stream<Item = Watched<T>> {
        stream! {
            let selector = Vec::from_iter(selector.as_ref().map(|(key, value)| (*key, value.as_str())));
            let (mut version, mut failures) = (None, 0);
            loop {
                let started = Instant::now();
                let mut failure = None;
                for await item in self.attempt(kind, &selector, &mut version) {
                    match item {
                        Ok(item) => {
                            if matches!(item, Watched::Event(Event::Apply(_) | Event::Delete(_))) {
                                failures = 0;
                            }
                            yield item;
                        }
                        Err(error) => failure = Some(error),
                    }
                }
                let Some(error) = failure else {
                    failures = 0;
                    sleep_until(started + SHORTEST_WATCH).await;
                    continue;
                };
                // Our version is too old for the server, or too new.
                if matches!(error.code(), Some(410 | 504)) {
                    version = None;
                }
                if error.code() != Some(410) {
                    yield Watched::Failed(error);
                }
                sleep(backoff(FIRST_BACKOFF, LONGEST_BACKOFF, failures)).await;
                failures = failures.saturating_add(1);
            }
        }
    }

    /// One watch from `version`, which it keeps up to date. Without a version, a list comes first.
    fn attempt<T: DeserializeOwned>(
        &self,
        kind: Kind,
        selector: &[(&str, &str)],
        version: &mut Option<String>,
    ) -> impl Stream<Item = Result<Watched<T>, Error>> {
        try_stream! {
            if version.is_none() {
                yield Watched::Event(Event::Init);
                let mut pages = pin!(self.pages(Call { query: selector, ..Call::new(Method::GET, "list", kind) }));
                while let Some(listed) = pages.next().await {
                    match listed? {
                        Listed::Item(object) => yield Watched::Event(Event::InitApply(object)),
                        Listed::End(listed) => *version = Some(listed),
                    }
                }
                yield Watched::Event(Event::InitDone);
            }

            let from = version.clone().unwrap_or_default();
            let options = [("watch", "true"), ("allowWatchBookmarks", "true"), ("resourceVersion", &from)];
            let call = Call { query: &[selector, &options].concat(), ..Call::new(Method::GET, "watch", kind) };
            let (mut body, mut splitter) = (self.open(&call).await?, Splitter::stream());
            yield Watched::Open;
            while let Ok(Some(frame)) = timeout(LONGEST_SILENCE, body.frame()).await {
                let chunk = frame.map_err(|error| call.failed(error))?.into_data().unwrap_or_default();
                for text in splitter.feed(&chunk) {
                    if let Some(event) = read(&call, &text, version)? {
                        yield Watched::Event(event);
                    }
                }
            }
        }
    }
}

/// What a watch event says, unless it is a bookmark. `version` moves on to it.
fn read<T: DeserializeOwned>(
    call: &Call,
    text: &[u8],
    version: &mut Option<String>,
) -> Result<Option<Event<Lean<T>>>, Error> {
    let WireEvent { r#type, object } = serde_json::from_slice(text).map_err(Error::Unreadable)?;
    if r#type == "ERROR" {
        return Err(call.failed(kube::Error::Api(decode::<Status>(object.get().as_bytes())?.boxed())));
    }
    let object = Lean::read(object.get()).map_err(Error::Unreadable)?;
    *version = Some(object.version.clone());
    Ok(match r#type {
        "BOOKMARK" => None,
        "DELETED" => Some(Event::Delete(object)),
        _ => Some(Event::Apply(object)),
    })
}
