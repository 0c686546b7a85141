//! The model of one workload: the StatefulSet controller, and a kubelet for its pods. `conformance.rs` checks it against the real ones.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rolloutchain::internals::{
    ChainMetadata, Controller, Counters, Identity, OwnedFields, PartitionPatch, Pod, Purpose, Trouble, UpdateStrategy,
    Version, Workload, WorkloadName,
};

use crate::{
    deployment::ReplicaSet,
    template::{Image, Template, works},
};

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
    pub controller: ControllerFlags,
    /// The names of its ControllerRevisions, the latest last.
    pub revisions: Vec<String>,
    /// How often others have added to its pod template.
    pub additions: usize,
    /// The chain's revision when they did, until the operator lets the pods go to that.
    pub added_in: Option<i64>,
    /// The pod template that someone else has written, until the operator gives that its turn.
    pub awaits_turn: Option<String>,
    /// A Deployment's, the latest last, and the size that its controller has last seen.
    pub replica_sets: Vec<ReplicaSet>,
    pub scaled_to: Option<i32>,
}

/// What differs between StatefulSet controllers.
#[derive(Clone, Copy, Debug, Default)]
pub struct ControllerFlags {
    /// The feature gate `MaxUnavailableStatefulSet` is on.
    pub counts_unavailable: bool,
    /// It has been upgraded, and gives a template another name than before.
    pub hashes_anew: bool,
    /// Its writes, and all others', go through our webhook.
    pub has_webhook: bool,
}

/// The image names a revision, with a mark for each addition and one after an upgrade.
pub fn image_of(revision: &str) -> &str {
    revision.trim_end_matches(['+', '#'])
}

pub fn identity(name: &str, version: u64) -> Identity {
    Identity { name: name.into(), uid: format!("{name}@{version}"), version: Version(version.to_string()) }
}

/// The model has no strategy without a `rollingUpdate` block.
pub fn partition_of(patch: &PartitionPatch) -> Option<i32> {
    match patch.strategy {
        UpdateStrategy::Partitioned(partition) => Some(partition),
        UpdateStrategy::OnDelete => None,
        _ => Some(0),
    }
}

pub fn leader_labels() -> BTreeMap<String, String> {
    [("role".into(), "leader".into())].into()
}

pub fn is_healthy(pod: &Pod) -> bool {
    pod.ready && !pod.terminating
}

impl Set {
    pub fn new(id: Identity, spec: Template, controller: ControllerFlags) -> Self {
        let mut set = Self {
            workload: Workload {
                kind: WorkloadName::of(&id.name).kind,
                id,
                is_parallel: spec.parallel,
                ..Workload::default()
            },
            spec,
            floor: spec.partition,
            size: spec.has_claims.then(|| spec.size().into()),
            is_orphaning: false,
            pods: BTreeMap::new(),
            failing: None,
            broken_image: None,
            controller,
            revisions: Vec::new(),
            additions: 0,
            added_in: None,
            awaits_turn: None,
            replica_sets: Vec::new(),
            scaled_to: None,
        };
        set.set_spec(spec);
        set.workload.generation = 1;
        set
    }

    pub fn set_spec(&mut self, spec: Template) {
        self.workload.generation += i64::from(std::mem::replace(&mut self.spec, spec) != spec);
        (self.workload.replicas, self.workload.first_ordinal) = (spec.replicas, spec.first_ordinal);
        self.workload.strategy = spec.partition.map_or(UpdateStrategy::OnDelete, UpdateStrategy::Partitioned);
        if self.workload.is_deployment() {
            if spec.partition == Some(0) {
                self.workload.strategy = UpdateStrategy::Rolling;
            }
            self.workload.status.update_revision = self.pod_template();
            if !self.workload.is_observed() {
                self.workload.status.current_revision.clear();
            }
        }
    }

    pub fn patch(&mut self, patch: &PartitionPatch) {
        // A Deployment's generation counts its annotations too.
        self.workload.generation +=
            i64::from(self.workload.is_deployment() && matches!(patch.purpose, Purpose::Start(_)));
        self.set_spec(Template { partition: partition_of(patch), ..self.spec });
        if patch.purpose == Purpose::TakeOver {
            let awaits_turn = self.awaits_turn.take();
            self.release();
            self.awaits_turn = awaits_turn;
        }
        (self.workload.hold, self.workload.is_before_stop) = (patch.hold.clone().map(Box::new), patch.is_before_stop);
        self.awaits_turn.take_if(|_| matches!(patch.purpose, Purpose::Lift | Purpose::Start(_)));
        if !patch.is_reference {
            return;
        }
        (self.workload.chain, self.workload.step, self.workload.has_reference_label) =
            (Some(patch.chain.clone()), Some(patch.step.clone()), true);
        if let Purpose::Start(annotations) = &patch.purpose {
            self.workload.annotations = Some(annotations.clone());
        }
    }

    pub fn set_metadata(&mut self, metadata: &ChainMetadata) {
        let workload = &mut self.workload;
        (workload.chain, workload.step) = (Some(metadata.chain.clone()), Some(metadata.step.clone()));
        workload.annotations = Some(metadata.annotations.clone());
        workload.controller =
            metadata.owned.then(|| Controller { title: String::new(), uid: metadata.annotations.chain_uid.clone() });
    }

    pub fn release(&mut self) {
        let workload = &mut self.workload;
        (workload.chain, workload.step, workload.annotations, workload.controller) = (None, None, None, None);
        (workload.has_reference_label, workload.fields, workload.hold) = (false, OwnedFields::default(), None);
        (self.workload.is_before_stop, self.awaits_turn, self.added_in) = (false, None, None);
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
        if self.workload.is_deployment() {
            return self.pods.values().filter(|pod| is_healthy(pod)).count() >= self.spec.ordinals().len();
        }
        self.spec.ordinals().all(|ordinal| self.pods.get(&ordinal).is_some_and(is_healthy))
    }

    /// Whether it has rolled out, by its pods and whatever its status says.
    pub fn has_rolled_out(&self) -> bool {
        let has_no_other = self.workload.is_deployment() || self.pods.keys().copied().eq(self.spec.ordinals());
        self.is_up() && has_no_other && self.outdated().next().is_none()
    }

    /// How many pods are ready where they should be, less those that should be gone.
    pub fn score(&self) -> i32 {
        let is_right =
            |pod: &Pod| is_healthy(pod) && (!self.wanted().updates(pod.ordinal) || pod.image == self.spec.image);
        self.pods
            .values()
            .map(|pod| if self.spec.ordinals().contains(&pod.ordinal) { i32::from(is_right(pod)) } else { -1 })
            .sum()
    }

    /// The pods that an update has yet to reach.
    pub fn outdated(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().filter(|pod| self.wanted().updates(pod.ordinal) && pod.image != self.spec.image)
    }

    /// Whether a lower partition would restart a ready pod.
    pub fn has_pods_waiting(&self) -> bool {
        self.spec.partition.is_some() && self.outdated().any(|pod| is_healthy(pod) && !self.spec.updates(pod.ordinal))
    }

    /// Whether the operator's partition keeps each outdated pod, and all are ready unless one has failed by itself.
    pub fn is_between_pods(&self) -> bool {
        self.is_held()
            && (self.is_up() || self.failing.is_some())
            && self.outdated().all(|pod| !self.spec.updates(pod.ordinal))
    }

    /// Whether this template would replace or remove a pod.
    pub fn loses_pods_to(&self, new: Template) -> bool {
        let goes =
            |pod: &Pod| !new.ordinals().contains(&pod.ordinal) || new.updates(pod.ordinal) && pod.image != new.image;
        self.pods.values().any(goes)
    }

    pub fn delete_pod(&mut self, ordinal: i32) {
        self.pods.entry(ordinal).and_modify(|pod| pod.terminating = true);
    }

    pub fn delete_broken_pods(&mut self) {
        self.pods.values_mut().filter(|pod| !works(&pod.image)).for_each(|pod| pod.terminating = true);
    }

    /// One sync of the controller. Under OrderedReady it waits on an unready pod, whatever its template.
    pub fn sync(&mut self, version: u64) {
        let spec = self.spec;
        if self.workload.deleting {
            return self.pods.values_mut().for_each(|pod| pod.terminating = true);
        }
        if self.workload.is_deployment() {
            return self.sync_deployment(version);
        }
        // Kubernetes leaves no way to hold these: under OnDelete, and where a new StatefulSet lacks pods.
        let is_new_and_short =
            self.workload.status.current_revision.is_empty() && (!self.is_up() || self.pods.is_empty());
        if spec.partition.is_none() || is_new_and_short {
            self.awaits_turn = None;
        }
        let (current, update) = self.revision_names();
        if self.revisions.last() != Some(&update) {
            self.revisions.retain(|earlier| *earlier != update);
            self.revisions.push(update.clone());
        }
        for ordinal in spec.ordinals() {
            let revision = if spec.updates(ordinal) { &update } else { &current };
            let pod = self.pods.entry(ordinal).or_insert_with(|| Pod {
                id: identity(&format!("{}-{ordinal}", self.workload.id.name), version),
                owner: Some(self.workload.id.uid.clone()),
                ordinal,
                revision: revision.clone(),
                image: image_of(revision).into(),
                ip: "192.0.2.1".into(),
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
        if self.controller.counts_unavailable && !self.is_up() {
            return;
        }
        let reached = |pod: &&mut Pod| {
            spec.partition.is_some() && spec.ordinals().contains(&pod.ordinal) && spec.updates(pod.ordinal)
        };
        let mut pods = self.pods.values_mut().rev().filter(reached);
        if let Some(pod) = pods.find(|pod| pod.revision != update || !is_healthy(pod)) {
            pod.terminating |= pod.revision != update;
        }
    }

    pub fn pod_template(&self) -> String {
        self.spec.image.to_owned() + &"#".repeat(self.additions)
    }

    /// Its current and its update revision. The latest keeps its name through an upgrade.
    fn revision_names(&self) -> (String, String) {
        let template = self.pod_template();
        let latest = self.revisions.last().filter(|latest| latest.trim_end_matches('+') == template).cloned();
        let update = latest.unwrap_or_else(|| template + if self.controller.hashes_anew { "+" } else { "" });
        let current = &self.workload.status.current_revision;
        (if current.is_empty() { &update } else { current }.clone(), update)
    }

    /// The status that the controller would write now.
    pub fn counters(&self) -> Counters {
        if self.workload.is_deployment() {
            return self.counters_of_deployment();
        }
        let count =
            |holds: &dyn Fn(&Pod) -> bool| i32::try_from(self.pods.values().filter(|pod| holds(pod)).count()).unwrap();
        let on = |revision: &str| count(&|pod| !pod.terminating && pod.revision == revision);
        let (current, update) = self.revision_names();
        let (ready, updated) = (count(&|pod| pod.ready), on(&update));
        let is_complete = self.spec.partition.is_some() && ready.min(updated) >= self.spec.replicas;
        let current = if is_complete { update.clone() } else { current };
        self.admitted(Counters {
            observed_generation: self.workload.generation,
            replicas: count(&|_| true),
            ready_replicas: ready,
            available_replicas: ready,
            current_replicas: on(&current),
            updated_replicas: updated,
            current_revision: current,
            update_revision: update,
        })
    }

    pub fn run_kubelet(&mut self, now: Timestamp, version: u64) {
        self.pods.retain(|_, pod| !pod.terminating);
        for pod in self.pods.values_mut() {
            let crashes = pod.image == "crash" || self.broken_image == Some(&pod.image);
            let ready = works(&pod.image) && !crashes && self.failing != Some(pod.ordinal);
            if ready != pod.ready {
                (pod.ready, pod.since, pod.id.version) = (ready, Some(now), Version(version.to_string()));
            }
            pod.start = (!crashes)
                .then(|| pod.id.uid.bytes().fold(0, |start: u32, byte| start.rotate_left(7) ^ u32::from(byte)));
            if crashes != pod.trouble.is_some() {
                pod.trouble = crashes.then(|| Trouble { reason: "CrashLoopBackOff".into(), message: String::new() });
            }
        }
    }
}
