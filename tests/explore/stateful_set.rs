//! The model of one StatefulSet: its controller, and a kubelet for its pods. `conformance.rs` checks it against the real ones.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rolloutchain::internals::{
    ChainMetadata, Controller, Counters, Identity, PartitionPatch, Pod, Purpose, Trouble, UpdateStrategy, Version,
    Workload,
};

use crate::template::{Image, Template, works};

#[derive(Clone)]
pub struct Set {
    /// What the operator can see of it.
    pub workload: Workload,
    pub spec: Template,
    /// The template's own partition, which the live one is above while the operator holds pods back.
    pub floor: Option<i32>,
    /// What its claim template requests, which cannot change.
    pub size: Option<String>,
    /// It is being deleted without its pods.
    pub is_orphaning: bool,
    pub pods: BTreeMap<i32, Pod>,
    /// Its pod with this ordinal is down, whatever it runs.
    pub failing: Option<i32>,
    /// Its pods on this image are in a crash loop, even if it has worked.
    pub broken_image: Option<Image>,
}

pub fn identity(name: &str, version: u64) -> Identity {
    Identity { name: name.into(), uid: format!("{name}@{version}"), version: Version(version.to_string()) }
}

pub fn leader_labels() -> BTreeMap<String, String> {
    [("role".into(), "leader".into())].into()
}

pub fn is_healthy(pod: &Pod) -> bool {
    pod.ready && !pod.terminating
}

impl Set {
    pub fn new(id: Identity, spec: Template) -> Self {
        let mut set = Self {
            workload: Workload { id, is_parallel: spec.parallel, ..Workload::default() },
            spec,
            floor: spec.partition,
            size: spec.has_claims.then(|| spec.size().into()),
            is_orphaning: false,
            pods: BTreeMap::new(),
            failing: None,
            broken_image: None,
        };
        set.set_spec(spec);
        set.workload.generation = 1;
        set
    }

    pub fn set_spec(&mut self, spec: Template) {
        self.workload.generation += i64::from(std::mem::replace(&mut self.spec, spec) != spec);
        (self.workload.replicas, self.workload.first_ordinal) = (spec.replicas, spec.first_ordinal);
        self.workload.strategy = spec.partition.map_or(UpdateStrategy::OnDelete, UpdateStrategy::Partitioned);
    }

    pub fn hold(&mut self, hold: &PartitionPatch) {
        self.set_spec(Template { partition: hold.partition, ..self.spec });
        if hold.purpose == Purpose::Lift {
            return;
        }
        (self.workload.chain, self.workload.step, self.workload.has_reference_label) =
            (Some(hold.chain.clone()), Some(hold.step.clone()), true);
        if let Purpose::Start(annotations) = &hold.purpose {
            self.workload.annotations = Some(annotations.clone());
        }
    }

    pub fn mark(&mut self, metadata: Option<&ChainMetadata>) {
        self.workload.has_reference_label &= metadata.is_some();
        let workload = &mut self.workload;
        (workload.chain, workload.step) =
            metadata.map(|metadata| (metadata.chain.clone(), metadata.step.clone())).unzip();
        workload.annotations = metadata.map(|metadata| metadata.annotations.clone());
        workload.controller = metadata
            .filter(|metadata| metadata.owned)
            .map(|metadata| Controller { title: String::new(), uid: metadata.annotations.chain_uid.clone() });
    }

    /// Its spec, as it will be once the operator has let every pod go.
    pub fn wanted(&self) -> Template {
        Template { partition: self.spec.partition.min(self.floor), ..self.spec }
    }

    /// Whether the operator has yet to lower the partition for its pods.
    pub fn is_held(&self) -> bool {
        self.wanted() != self.spec
    }

    pub fn elect(&mut self, ordinal: i32, version: u64) {
        for pod in self.pods.values_mut() {
            let labels = if pod.ordinal == ordinal { leader_labels() } else { BTreeMap::new() };
            if pod.labels != labels {
                (pod.labels, pod.id.version) = (labels, Version(version.to_string()));
            }
        }
    }

    /// Whether each ordinal has a ready pod, whatever that runs.
    pub fn is_up(&self) -> bool {
        self.spec.ordinals().all(|ordinal| self.pods.get(&ordinal).is_some_and(is_healthy))
    }

    /// Whether it has rolled out, by its pods and whatever its status says.
    pub fn has_rolled_out(&self) -> bool {
        self.is_up() && self.pods.keys().copied().eq(self.spec.ordinals()) && self.outdated().next().is_none()
    }

    /// How many pods are ready where they should be, less those that should be gone.
    pub fn score(&self) -> i32 {
        let is_right =
            |pod: &Pod| is_healthy(pod) && (!self.wanted().updates(pod.ordinal) || pod.revision == self.spec.image);
        self.pods
            .values()
            .map(|pod| if self.spec.ordinals().contains(&pod.ordinal) { i32::from(is_right(pod)) } else { -1 })
            .sum()
    }

    /// The pods that an update has yet to reach.
    pub fn outdated(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().filter(|pod| self.wanted().updates(pod.ordinal) && pod.revision != self.spec.image)
    }

    /// Whether a lower partition would restart a ready pod.
    pub fn has_pods_waiting(&self) -> bool {
        self.spec.partition.is_some() && self.outdated().any(|pod| pod.ready && !self.spec.updates(pod.ordinal))
    }

    /// Whether this template would replace or remove a pod.
    pub fn loses_pods_to(&self, new: Template) -> bool {
        let goes =
            |pod: &Pod| !new.ordinals().contains(&pod.ordinal) || new.updates(pod.ordinal) && pod.revision != new.image;
        self.pods.values().any(goes)
    }

    pub fn delete_pod(&mut self, ordinal: i32) {
        self.pods.entry(ordinal).and_modify(|pod| pod.terminating = true);
    }

    pub fn delete_broken_pods(&mut self) {
        self.pods.values_mut().filter(|pod| !works(&pod.revision)).for_each(|pod| pod.terminating = true);
    }

    /// One sync of the controller. Under OrderedReady it waits on an unready pod, whatever its template.
    pub fn sync(&mut self, version: u64) {
        let spec = self.spec;
        if self.workload.deleting {
            return self.pods.values_mut().for_each(|pod| pod.terminating = true);
        }
        for ordinal in spec.ordinals() {
            let revision = if spec.updates(ordinal) { spec.image } else { self.current_revision() }.to_owned();
            let pod = self.pods.entry(ordinal).or_insert_with(|| Pod {
                id: identity(&format!("{}-{ordinal}", self.workload.id.name), version),
                owner: Some(self.workload.id.uid.clone()),
                ordinal,
                revision,
                ..Pod::default()
            });
            if !spec.parallel && !is_healthy(pod) {
                return;
            }
        }
        let first_unhealthy = self.pods.values().find(|pod| !is_healthy(pod)).map(|pod| pod.ordinal);
        for pod in self.pods.values_mut().rev().filter(|pod| !spec.ordinals().contains(&pod.ordinal)) {
            pod.terminating |= spec.parallel || pod.ready || Some(pod.ordinal) == first_unhealthy;
            if !spec.parallel {
                return;
            }
        }
        let reached = |pod: &&mut Pod| {
            spec.partition.is_some() && spec.ordinals().contains(&pod.ordinal) && spec.updates(pod.ordinal)
        };
        let mut pods = self.pods.values_mut().rev().filter(reached);
        if let Some(pod) = pods.find(|pod| pod.revision != spec.image || !is_healthy(pod)) {
            pod.terminating |= pod.revision != spec.image;
        }
    }

    fn current_revision(&self) -> &str {
        Some(self.workload.status.current_revision.as_str())
            .filter(|current| !current.is_empty())
            .unwrap_or(self.spec.image)
    }

    /// The status that the controller would write now.
    pub fn counters(&self) -> Counters {
        let count =
            |holds: &dyn Fn(&Pod) -> bool| i32::try_from(self.pods.values().filter(|pod| holds(pod)).count()).unwrap();
        let on = |revision: &str| count(&|pod| !pod.terminating && pod.revision == revision);
        let (ready, updated) = (count(&|pod| pod.ready), on(self.spec.image));
        let is_complete = self.spec.partition.is_some() && ready.min(updated) >= self.spec.replicas;
        let current = if is_complete { self.spec.image } else { self.current_revision() };
        Counters {
            observed_generation: self.workload.generation,
            replicas: count(&|_| true),
            ready_replicas: ready,
            available_replicas: ready,
            current_replicas: on(current),
            updated_replicas: updated,
            current_revision: current.into(),
            update_revision: self.spec.image.into(),
        }
    }

    pub fn run_kubelet(&mut self, now: Timestamp, version: u64) {
        self.pods.retain(|_, pod| !pod.terminating);
        for pod in self.pods.values_mut() {
            let crashes = pod.revision == "crash" || self.broken_image == Some(&pod.revision);
            let ready = works(&pod.revision) && !crashes && self.failing != Some(pod.ordinal);
            if ready != pod.ready {
                (pod.ready, pod.since, pod.id.version) = (ready, Some(now), Version(version.to_string()));
            }
            if crashes != pod.trouble.is_some() {
                pod.trouble = crashes.then(|| Trouble { reason: "CrashLoopBackOff".into(), message: String::new() });
            }
        }
    }
}
