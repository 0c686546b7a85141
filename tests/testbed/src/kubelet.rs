//! A stand-in for the scheduler and the kubelet. No container runs; a pod's image says how it behaves.
//!
//! | if the image has | the pod |
//! |---|---|
//! | `missing` | is in `ImagePullBackOff` |
//! | `crash` | is in `CrashLoopBackOff`, or fails if it is a Job's |
//! | `unready` | runs, and never turns ready |
//! | `fragile` | turns ready, and crashes two seconds later |
//!
//! A node selector or storage class named `missing` makes it unschedulable. [`Rules`] steer the rest.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use http::Method;
use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    Api, RUNTIME, Refused,
    history::{follow, pods},
};

const FRAGILE_LIFE: Duration = Duration::from_secs(2);

/// How the pods of one namespace behave. Each set holds prefixes of pod names.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// How long a pod takes to start, and to stop.
    pub pace: Duration,
    /// These do not finish starting. Those that have stay ready.
    pub held: BTreeSet<String>,
    /// These are not ready, now or when created again.
    pub down: BTreeSet<String>,
    /// Not names but images: these are in a crash loop, even where they have worked.
    pub crashing: BTreeSet<String>,
    /// These find no node, and stay so until they are deleted.
    pub unschedulable: BTreeSet<String>,
    /// These do not finish terminating.
    pub lingering: BTreeSet<String>,
    /// All have the address of loopback, where a test can answer for them.
    pub is_on_loopback: bool,
}

#[derive(Clone)]
pub struct Kubelet(watch::Sender<BTreeMap<String, Rules>>);

impl Kubelet {
    pub(crate) fn start(api: &Api) -> Self {
        let rules = watch::Sender::new(BTreeMap::new());
        let (api, for_pods) = (api.clone(), rules.clone());
        let mut running = HashMap::<_, watch::Sender<_>>::new();
        RUNTIME.spawn(follow(&api, &pods()).for_each(move |(pod, gone)| {
            let uid = pod.metadata.uid.clone();
            if gone {
                running.remove(&uid);
            } else if let Some(updates) = running.get(&uid) {
                updates.send_replace(Arc::new(pod));
            } else {
                let api = api.within(pod.metadata.namespace.as_deref().unwrap_or_default());
                let (updates, pod) = watch::channel(Arc::new(pod));
                running.insert(uid, updates);
                tokio::spawn(tend(api, pod, for_pods.subscribe()));
            }
            async {}
        }));
        Self(rules)
    }

    pub fn steer(&self, namespace: &str, change: impl FnOnce(&mut Rules)) {
        self.0.send_modify(|rules| change(rules.entry(namespace.into()).or_default()));
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Unschedulable(&'static str),
    Waiting(&'static str),
    Running { ready: bool },
    Ended { succeeded: bool },
    Gone,
}

/// Looks after one pod until it is gone.
async fn tend(
    api: Api,
    mut updates: watch::Receiver<Arc<DynamicObject>>,
    mut all_rules: watch::Receiver<BTreeMap<String, Rules>>,
) {
    let (born, mut dying, mut reported) = (Instant::now(), None, None);
    loop {
        let pod = updates.borrow_and_update().clone();
        let rules = all_rules.borrow_and_update().get(&api.namespace).cloned().unwrap_or_default();
        let name = pod.metadata.name.as_deref().unwrap_or_default();
        let is_among = |prefixes: &BTreeSet<String>| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let image = pod.data["spec"]["containers"][0]["image"].as_str().unwrap_or_default();
        let started = matches!(reported, Some(State::Running { .. } | State::Ended { .. }));

        let mut wake = None;
        let mut is_past = |moment: Instant| {
            wake = wake.or(Some(moment).filter(|moment| *moment > Instant::now()));
            wake.is_none()
        };
        let state = if pod.metadata.deletion_timestamp.is_some() {
            (is_past(*dying.get_or_insert_with(Instant::now) + rules.pace) && !is_among(&rules.lingering))
                .then_some(State::Gone)
        } else if let Some(why) = obstacle(&api, &pod.data, reported).await {
            Some(State::Unschedulable(why))
        } else if !started && is_among(&rules.unschedulable) {
            Some(State::Unschedulable("0/1 nodes are available: 1 node(s) were unschedulable."))
        } else if image.contains("missing") {
            Some(State::Waiting("ImagePullBackOff"))
        } else if !started && (is_among(&rules.held) || !is_past(born + rules.pace)) {
            Some(State::Waiting("ContainerCreating"))
        } else if pod.data["spec"]["restartPolicy"] != "Always" {
            Some(State::Ended { succeeded: !image.contains("crash") })
        } else if image.contains("crash")
            || rules.crashing.contains(image)
            || image.contains("fragile") && is_past(born + rules.pace + FRAGILE_LIFE)
        {
            Some(State::Waiting("CrashLoopBackOff"))
        } else {
            Some(State::Running { ready: !is_among(&rules.down) && !image.contains("unready") })
        };

        if let Some(state) = state.filter(|state| Some(*state) != reported) {
            match report(&api, &pod, state, &rules).await {
                Ok(()) => reported = Some(state),
                Err(Refused { code: 404 | 422, .. }) => return,
                Err(_) => {
                    sleep(Duration::from_millis(100)).await;
                    wake = Some(Instant::now());
                }
            }
        }
        tokio::select! {
            changed = updates.changed() => if changed.is_err() { return },
            _ = all_rules.changed() => {}
            () = sleep_until(wake.unwrap_or(born)), if wake.is_some() => {}
        }
    }
}

/// Why the pod cannot be scheduled, in the scheduler's words.
async fn obstacle(api: &Api, pod: &Value, reported: Option<State>) -> Option<&'static str> {
    if let Some(reported) = reported {
        return if let State::Unschedulable(why) = reported { Some(why) } else { None };
    }
    if !pod["spec"]["nodeSelector"]["missing"].is_null() {
        return Some("0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.");
    }
    let volumes = pod["spec"]["volumes"].as_array().into_iter().flatten();
    for name in volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str()) {
        let claim = api.send(Method::GET, &api.path(&format!("persistentvolumeclaim/{name}")), "", &Value::Null).await;
        if claim.is_ok_and(|claim| claim["spec"]["storageClassName"] == "missing") {
            return Some("0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims.");
        }
    }
    None
}

async fn report(api: &Api, pod: &DynamicObject, state: State, rules: &Rules) -> Result<(), Refused> {
    let (name, uid) = (pod.metadata.name.as_deref().unwrap_or_default(), &pod.metadata.uid);
    let url = |subresource| api.path(&format!("pod/{name}{subresource}"));
    let spec = &pod.data["spec"];
    let now = format!("{:.0}", Timestamp::now());
    let image = spec["containers"][0]["image"].as_str().unwrap_or_default();
    let (phase, ready, container) = match state {
        State::Gone => {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
            return api.send(Method::DELETE, &url(""), "application/json", &options).await.map(drop);
        }
        State::Unschedulable(why) => {
            let condition =
                json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": why});
            let patch = json!({"metadata": {"uid": uid}, "status": {"conditions": [condition]}});
            return api.send(Method::PATCH, &url("/status"), "application/merge-patch+json", &patch).await.map(drop);
        }
        State::Waiting(reason @ "ImagePullBackOff") => {
            ("Pending", false, json!({"waiting": {"reason": reason, "message": format!("{image} not found")}}))
        }
        State::Waiting(reason @ "CrashLoopBackOff") => ("Running", false, json!({"waiting": {"reason": reason}})),
        State::Waiting(reason) => ("Pending", false, json!({"waiting": {"reason": reason}})),
        State::Running { ready } => ("Running", ready, json!({"running": {"startedAt": now}})),
        State::Ended { succeeded: true } => ("Succeeded", false, json!({"terminated": {"exitCode": 0}})),
        State::Ended { succeeded: false } => ("Failed", false, json!({"terminated": {"exitCode": 1}})),
    };
    if spec["nodeName"].is_null() {
        // An unbound pod would vanish at once when deleted, with no terminating state.
        let binding = json!({"metadata": {"name": name, "uid": uid}, "target": {"name": "node"}});
        match api.send(Method::POST, &url("/binding"), "application/json", &binding).await {
            Err(refused) if refused.code != 409 => return Err(refused),
            _ => {}
        }
    }
    let has_crashed = state == State::Waiting("CrashLoopBackOff");
    let last = if has_crashed { json!({"terminated": {"exitCode": 3, "reason": "Error"}}) } else { json!({}) };
    let status = json!({
        "phase": phase,
        "podIP": if rules.is_on_loopback { "127.0.0.1".into() } else { address(name) },
        "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": now}],
        "containerStatuses": [{"name": spec["containers"][0]["name"], "image": image, "imageID": "", "restartCount": 0, "ready": ready, "state": container, "lastState": last}],
    });
    let patch = json!({"metadata": {"uid": uid}, "status": status});
    api.send(Method::PATCH, &url("/status"), "application/merge-patch+json", &patch).await.map(drop)
}

/// An address from the range for documentation, which ends in a pod's ordinal.
fn address(pod: &str) -> String {
    format!("192.0.2.{}", pod.rsplit('-').next().and_then(|ordinal| ordinal.parse::<u8>().ok()).unwrap_or(254))
}
