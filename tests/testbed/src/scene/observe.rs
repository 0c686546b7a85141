//! Looking at a scene, and waiting for it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Scene;
use crate::{Change, Request, eventually, history::is_ready, stays};

impl Scene {
    /// A chain's status, or null until it describes the present spec.
    pub fn status_of(&self, chain: &str) -> Value {
        let mut chain = self.get(&format!("chain/{chain}"));
        if chain["status"]["observedGeneration"] == chain["metadata"]["generation"] {
            chain["status"].take()
        } else {
            Value::Null
        }
    }

    pub fn status(&self) -> Value {
        self.status_of("db")
    }

    /// Waits for a reason in the Ready condition, with all these words in its message.
    #[track_caller]
    pub fn await_reason_of(&self, chain: &str, reason: &str, words: &[&str]) {
        eventually(&format!("{chain} says {reason} with {words:?}"), || {
            let ready = &self.status_of(chain)["conditions"][0];
            ready["reason"] == reason
                && words.iter().all(|word| ready["message"].as_str().is_some_and(|text| text.contains(word)))
        });
    }

    #[track_caller]
    pub fn await_reason(&self, reason: &str, words: &[&str]) {
        self.await_reason_of("db", reason, words);
    }

    #[track_caller]
    pub fn await_ready(&self) {
        self.await_reason("RolledOut", &[]);
    }

    #[track_caller]
    pub fn roll_out(&self, chain: &Value) {
        self.apply(chain);
        self.await_reason_of(chain["metadata"]["name"].as_str().expect("a name"), "RolledOut", &[]);
    }

    /// The image in a StatefulSet's template, or nothing if there is no such StatefulSet.
    pub fn image(&self, set: &str) -> String {
        let set = self.get(&format!("statefulset/{set}"));
        set["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap_or_default().into()
    }

    #[track_caller]
    pub fn await_image(&self, set: &str, image: &str) {
        eventually(&format!("{set} has {image}"), || self.image(set) == image);
    }

    #[track_caller]
    pub fn keeps_image(&self, set: &str, image: &str) {
        stays(&format!("{set} has {image:?}"), || self.image(set) == image);
    }

    /// Waits until a pod runs this image, and is ready or not.
    #[track_caller]
    pub fn await_pod(&self, name: &str, image: &str, ready: bool) {
        eventually(&format!("pod {name} has {image}, ready: {ready}"), || {
            let pod = self.get(&format!("pod/{name}"));
            pod["spec"]["containers"][0]["image"] == image
                && pod["metadata"]["deletionTimestamp"].is_null()
                && is_ready(&pod) == ready
        });
    }

    #[track_caller]
    pub fn await_gone(&self, object: &str) {
        eventually(&format!("{object} is gone"), || !self.exists(object));
    }

    /// The UIDs of the objects of a kind that are not being deleted, by name.
    pub fn uids(&self, kind: &str) -> BTreeMap<String, String> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let staying = self.list(kind).into_iter().filter(|object| object["metadata"]["deletionTimestamp"].is_null());
        staying.map(|object| (text(&object["metadata"]["name"]), text(&object["metadata"]["uid"]))).collect()
    }

    #[track_caller]
    pub fn await_event(&self, reason: &str, words: &str) {
        eventually(&format!("there is an Event {reason} with {words:?}"), || {
            let events = self.list("event?fieldSelector=involvedObject.kind=RolloutChain");
            events.iter().any(|event| {
                event["reason"] == reason && event["message"].as_str().is_some_and(|text| text.contains(words))
            })
        });
    }

    /// The type and message of each Event with this reason.
    pub fn events(&self, reason: &str) -> Vec<String> {
        let events = self.list(&format!("event?fieldSelector=involvedObject.kind=RolloutChain,reason={reason}"));
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        events.iter().map(|event| format!("{}: {}", text(&event["type"]), text(&event["message"]))).collect()
    }

    /// A StatefulSet's pod spec.
    pub fn pod_spec(&self, set: &str) -> Value {
        self.get(&format!("statefulset/{set}"))["spec"]["template"]["spec"].take()
    }

    pub fn history(&self) -> Vec<Change> {
        self.cluster.history.of(self)
    }

    #[track_caller]
    pub fn assert_order(&self, sets: &[impl AsRef<str>], image: &str) {
        self.cluster.history.assert_order(self, sets, image);
    }

    /// The pods of a StatefulSet that were deleted since the history had this length, in order, and the most that were down at once.
    pub fn replacements(&self, set: &str, since: usize) -> (Vec<String>, usize) {
        (self.cluster.history.replaced(self, set, since), self.most_down(&[set], since))
    }

    /// The most pods of these StatefulSets that were down at once, since the history had this length.
    pub fn most_down(&self, sets: &[impl AsRef<str>], since: usize) -> usize {
        let (mut down, mut most) = (BTreeSet::new(), 0);
        for pod in
            self.history().into_iter().skip(since).filter(|pod| sets.iter().any(|set| pod.is_pod_of(set.as_ref())))
        {
            if pod.ready && !pod.terminating && !pod.gone {
                down.remove(&pod.name);
            } else {
                down.insert(pod.name);
            }
            most = most.max(down.len());
        }
        most
    }

    /// Checks that each StatefulSet's first pod went only once those before it had all their pods ready on this image.
    #[track_caller]
    pub fn assert_pods_in_order(&self, sets: &[impl AsRef<str>], image: &str, since: usize) {
        let history = self.history();
        for (position, set) in sets.iter().map(AsRef::as_ref).enumerate() {
            let first = history.iter().skip(since).position(|pod| pod.is_pod_of(set) && (pod.terminating || pod.gone));
            let before = &history[..since + first.unwrap_or_else(|| panic!("no pod of {set} was replaced"))];
            for earlier in sets[..position].iter().map(AsRef::as_ref) {
                let pods: BTreeMap<_, _> =
                    before.iter().filter(|pod| pod.is_pod_of(earlier)).map(|pod| (&pod.name, pod)).collect();
                let is_done = |pod: &&Change| {
                    pod.ready && !pod.terminating && pod.image == image && pod.version > history[since - 1].version
                };
                assert!(
                    pods.values().filter(|pod| !pod.gone || pod.version > history[since - 1].version).all(is_done),
                    "out of order: a pod of {set} went while {earlier} had {pods:#?}"
                );
            }
        }
    }

    /// The images of a StatefulSet's pods, by ordinal.
    pub fn pod_images(&self, set: &str) -> Vec<String> {
        let is_its = |pod: &Value| pod["metadata"]["ownerReferences"][0]["name"] == set;
        let pods = self.list("pod").into_iter().filter(is_its);
        pods.map(|pod| pod["spec"]["containers"][0]["image"].as_str().unwrap_or_default().into()).collect()
    }

    #[track_caller]
    pub fn keeps_pod_images(&self, set: &str, images: &[&str]) {
        stays(&format!("the pods of {set} run {images:?}"), || self.pod_images(set) == images);
    }

    /// The operator's requests so far.
    pub fn requests(&self) -> Vec<Request> {
        self.cluster.requests(&self.namespace)
    }

    /// The names of the Jobs that the operator has created, in order. The cluster's own list lacks those it has deleted since.
    pub fn hook_runs(&self) -> Vec<String> {
        let is_run = |job: &Request| job.resource == "jobs" && job.code == 201 && !job.uri.contains("dryRun");
        self.requests().into_iter().filter(is_run).map(|job| job.name).collect()
    }

    /// How many of those have names that start so.
    pub fn runs_of(&self, hook: &str) -> usize {
        self.hook_runs().iter().filter(|job| job.starts_with(hook)).count()
    }

    /// Waits for a second without a request by the operator, and returns how many it has made. Reads count, since it
    /// makes them for as long as a watch is behind.
    pub fn settle(&self) -> usize {
        let count = || self.requests().iter().filter(|request| request.resource != "leases").count();
        eventually("the operator is quiet", || {
            let before = count();
            std::thread::sleep(std::time::Duration::from_secs(1));
            count() == before
        });
        self.requests().len()
    }
}
