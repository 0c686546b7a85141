//! Every version of every pod and StatefulSet, by which order is judged.
//!
//! With one etcd, resource versions order all writes, so we can ask what the pods were when a step was written.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{Stream, StreamExt};
use kube::{
    api::{ApiResource, DynamicObject},
    runtime::watcher::{self, Event},
};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Api, RUNTIME, eventually};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Pod,
    StatefulSet,
}

/// One version of one object.
#[derive(Clone, Debug)]
pub struct Change {
    pub subject: Subject,
    pub version: u64,
    pub seen: Instant,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    /// That of the first container.
    pub image: String,
    pub replicas: u64,
    pub available: u64,
    pub ready: bool,
    pub terminating: bool,
    pub gone: bool,
}

impl Change {
    pub fn is_pod_of(&self, set: &str) -> bool {
        self.subject == Subject::Pod && self.name.rsplit_once('-').is_some_and(|(owner, _)| owner == set)
    }

    pub fn is_set(&self, set: &str) -> bool {
        self.subject == Subject::StatefulSet && self.name == set
    }
}

#[derive(Clone, Default)]
pub struct History(Arc<Mutex<BTreeMap<String, Vec<Change>>>>);

/// Every version of the objects of a kind, each with whether it was the last.
pub(crate) fn follow(api: &Api, kind: &ApiResource) -> impl Stream<Item = (DynamicObject, bool)> + use<> {
    let events = watcher::watcher(kube::Api::all_with(api.client.clone(), kind), watcher::Config::default());
    events.filter_map(async |event| match event {
        Ok(Event::Apply(object) | Event::InitApply(object)) => Some((object, false)),
        Ok(Event::Delete(object)) => Some((object, true)),
        Ok(Event::Init | Event::InitDone) => None,
        Err(_) => {
            tokio::time::sleep(Duration::from_millis(100)).await;
            None
        }
    })
}

pub(crate) fn pods() -> ApiResource {
    ApiResource::erase::<k8s_openapi::api::core::v1::Pod>(&())
}

impl History {
    pub fn record(api: &Api) -> Self {
        let history = Self::default();
        let sets = ApiResource::erase::<k8s_openapi::api::apps::v1::StatefulSet>(&());
        for (subject, kind) in [(Subject::Pod, pods()), (Subject::StatefulSet, sets)] {
            let log = history.0.clone();
            RUNTIME.spawn(follow(api, &kind).for_each(move |(object, gone)| {
                let namespace = object.metadata.namespace.clone().unwrap_or_default();
                log.lock().entry(namespace).or_default().push(change(subject, object, gone));
                async {}
            }));
        }
        history
    }

    /// What has been seen in a namespace so far, in order.
    fn so_far(&self, namespace: &str) -> Vec<Change> {
        let mut changes = self.0.lock().get(namespace).cloned().unwrap_or_default();
        changes.sort_by_key(|change| change.version);
        changes
    }

    /// What has been seen in a namespace since a moment, in the order of arrival.
    pub fn since(&self, namespace: &str, moment: Instant) -> Vec<Change> {
        let log = self.0.lock();
        let changes = log.get(namespace).map_or(&[][..], Vec::as_slice);
        changes[changes.partition_point(|change| change.seen < moment)..].to_vec()
    }

    /// Whether such a change has been seen since a moment. It copies nothing, so a benchmark can poll it.
    pub fn has_seen(&self, namespace: &str, moment: Instant, is_it: impl Fn(&Change) -> bool) -> bool {
        let log = self.0.lock();
        log.get(namespace).into_iter().flatten().rev().take_while(|change| change.seen >= moment).any(is_it)
    }

    /// What has been seen in a namespace, up to the present at least.
    pub fn of(&self, api: &Api) -> Vec<Change> {
        for (subject, kind) in [(Subject::Pod, "pod"), (Subject::StatefulSet, "statefulset")] {
            let versions = api
                .list(kind)
                .into_iter()
                .filter_map(|object| object["metadata"]["resourceVersion"].as_str()?.parse().ok());
            let newest: Option<u64> = versions.max();
            eventually("the history has caught up", || {
                self.so_far(&api.namespace)
                    .iter()
                    .filter(|change| change.subject == subject)
                    .map(|change| change.version)
                    .max()
                    >= newest
            });
        }
        self.so_far(&api.namespace)
    }

    /// The pods of a StatefulSet in the order in which they went, since the history had this length.
    pub fn replaced(&self, api: &Api, set: &str, since: usize) -> Vec<String> {
        let mut seen = std::collections::BTreeSet::new();
        let going =
            self.of(api).into_iter().skip(since).filter(|pod| pod.is_pod_of(set) && (pod.terminating || pod.gone));
        going.filter(|pod| seen.insert(pod.uid.clone())).map(|pod| pod.name).collect()
    }

    /// Checks that each StatefulSet got `image` only once every pod of those before it was ready on that image.
    #[track_caller]
    pub fn assert_order(&self, api: &Api, sets: &[impl AsRef<str>], image: &str) {
        let changes = self.of(api);
        for (position, set) in sets.iter().map(AsRef::as_ref).enumerate() {
            let before = &changes[..last_write(&changes, set, image)];
            for earlier in sets[..position].iter().map(AsRef::as_ref) {
                let wanted = before.iter().rfind(|change| change.is_set(earlier));
                let pods: BTreeMap<_, _> =
                    before.iter().filter(|change| change.is_pod_of(earlier)).map(|pod| (&pod.name, pod)).collect();
                let pods: Vec<_> = pods.into_values().filter(|pod| !pod.gone).collect();
                let settled = wanted
                    .is_some_and(|wanted| wanted.image == image && wanted.replicas == pods.len() as u64)
                    && pods.iter().all(|pod| pod.ready && !pod.terminating && pod.image == image);
                assert!(settled, "out of order: {set} got {image} while {earlier} was {wanted:#?} with pods {pods:#?}");
            }
        }
    }
}

/// Where a StatefulSet last changed to this image.
#[track_caller]
fn last_write(changes: &[Change], set: &str, image: &str) -> usize {
    let versions = changes.iter().enumerate().rev().filter(|(_, change)| change.is_set(set));
    let run = versions.skip_while(|(_, change)| change.image != image).take_while(|(_, change)| change.image == image);
    run.last().unwrap_or_else(|| panic!("{set} never got {image}")).0
}

pub(crate) fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

fn change(subject: Subject, DynamicObject { metadata, data, .. }: DynamicObject, gone: bool) -> Change {
    let pod = if subject == Subject::Pod { &data } else { &data["spec"]["template"] };
    Change {
        subject,
        version: metadata.resource_version.and_then(|version| version.parse().ok()).expect("a numeric version"),
        seen: Instant::now(),
        name: metadata.name.unwrap_or_default(),
        uid: metadata.uid.unwrap_or_default(),
        generation: metadata.generation.unwrap_or_default(),
        image: pod["spec"]["containers"][0]["image"].as_str().unwrap_or_default().into(),
        replicas: data["spec"]["replicas"].as_u64().unwrap_or_default(),
        available: data["status"]["availableReplicas"].as_u64().unwrap_or_default(),
        ready: is_ready(&data),
        terminating: metadata.deletion_timestamp.is_some(),
        gone,
    }
}
