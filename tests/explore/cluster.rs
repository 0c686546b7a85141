//! The model of the API server: versions, watches, and what it refuses for good.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;
use rolloutchain::internals::{
    Digest, Job, JobState, OwnedFields, RolloutChain, Snapshot, Version, VolumeClaim, Workload,
};

use crate::{
    moves::{Answer, Hooks, Refused},
    stateful_set::{ControllerFlags, Set, identity},
    template::Template,
};

pub const ORPHAN: &str = "orphan";

pub fn untouched_fields() -> OwnedFields {
    thread_local!(static OURS: Digest = Digest::of(["ours"]));
    OwnedFields { digest: Some(OURS.with(|ours| *ours)), ..OwnedFields::default() }
}

#[derive(Clone, Default)]
pub struct Cluster {
    pub now: Timestamp,
    version: u64,
    pub chain: Option<Arc<RolloutChain>>,
    pub sets: BTreeMap<String, Set>,
    /// What is left of StatefulSets that were deleted without their pods.
    pub orphans: BTreeMap<String, Set>,
    pub claims: BTreeMap<String, VolumeClaim>,
    /// The copies of StatefulSets that are being created anew.
    pub copies: BTreeMap<String, Set>,
    pub jobs: BTreeMap<String, Arc<Job>>,
    /// The Jobs that are Failed while their pod still runs, as on Kubernetes 1.30.
    pub stopping: BTreeSet<String>,
    pub is_crd_terminating: bool,
    pub controller: ControllerFlags,
    pub snapshots: BTreeMap<String, Snapshot>,
    pub hooks: Hooks,
    pub prometheus: Answer,
    pub refused: Option<Refused>,
    pub set_changes: usize,
    /// Watch events that have not been delivered.
    pub chain_events: VecDeque<Option<Arc<RolloutChain>>>,
    pub workload_events: VecDeque<(String, Option<Arc<Workload>>)>,
    pub jobs_changed: bool,
}

impl Cluster {
    pub fn next_version(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    pub fn store_chain(&mut self, mut chain: RolloutChain) -> Option<Arc<RolloutChain>> {
        chain.metadata.resource_version = Some(self.next_version().to_string());
        let is_gone =
            chain.metadata.deletion_timestamp.is_some() && chain.metadata.finalizers.iter().all(Vec::is_empty);
        self.chain = (!is_gone).then(|| Arc::new(chain));
        self.chain_events.push_back(self.chain.clone());
        self.chain.clone()
    }

    pub fn create_set(&mut self, name: &str, spec: Template) {
        let mut set = Set::new(identity(name, self.next_version()), spec, self.controller);
        if let Some(orphans) = self.orphans.remove(name) {
            (set.pods, set.failing, set.revisions) = (orphans.pods, orphans.failing, orphans.revisions);
            (set.additions, set.replica_sets) = (orphans.additions, orphans.replica_sets);
            set.pods.values_mut().for_each(|pod| pod.owner = Some(set.workload.id.uid.clone()));
        }
        self.sets.insert(name.into(), set);
    }

    /// Changes a StatefulSet, if it exists, and tells the watch.
    pub fn change_set(&mut self, name: &str, change: impl FnOnce(&mut Set)) -> Option<Workload> {
        let version = self.next_version();
        let set = self.sets.get_mut(name)?;
        change(set);
        self.set_changes += 1;
        set.workload.id.version = Version(version.to_string());
        self.workload_events
            .push_back((name.into(), set.workload.chain.is_some().then(|| Arc::new(set.workload.clone()))));
        Some(set.workload.clone())
    }

    pub fn remove_set(&mut self, name: &str, orphan: bool) {
        if let Some(set) = self.sets.remove(name) {
            self.workload_events.push_back((name.into(), None));
            self.orphans.extend(orphan.then(|| (name.into(), set)));
        }
    }

    /// Every object is created anew from a backup without statuses and owner references. The pods keep running.
    pub fn restore_from_backup(&mut self) {
        let Some(mut chain) = self.chain.as_deref().cloned() else { return };
        (chain.metadata.uid, chain.metadata.generation) = (Some(format!("chain@{}", self.next_version())), Some(1));
        self.store_chain(RolloutChain { status: None, ..chain });
        (self.jobs, self.snapshots, self.stopping) = Default::default();
        for (name, old) in self.sets.clone() {
            self.remove_set(&name, true);
            self.create_set(&name, old.spec);
            self.change_set(&name, |set| {
                let Workload { id, generation, status, .. } = set.workload.clone();
                set.workload = Workload { id, generation, status, controller: None, reconciling: None, ..old.workload };
                (set.additions, set.awaits_turn) = (old.additions, old.awaits_turn);
                (set.floor, set.size, set.broken_image) = (old.floor, old.size, old.broken_image);
            });
        }
    }

    /// The garbage collector's part in `--cascade=orphan`.
    fn orphan_workloads(&mut self) {
        let is_orphaning = |chain: &&RolloutChain| chain.finalizers().iter().any(|name| name == ORPHAN);
        let Some(mut chain) = self.chain.as_deref().filter(is_orphaning).cloned() else { return };
        let owned = self.sets.iter().find(|(_, set)| set.workload.controller.is_some()).map(|(name, _)| name.clone());
        if let Some(name) = owned {
            self.change_set(&name, |set| set.workload.controller = None);
        } else {
            chain.metadata.finalizers.iter_mut().for_each(|names| names.retain(|name| name != ORPHAN));
            self.store_chain(chain);
        }
    }

    pub fn run_controller(&mut self) {
        self.orphan_workloads();
        for name in self.sets.keys().cloned().collect::<Vec<_>>() {
            let version = self.next_version();
            let set = self.sets.get_mut(&name).unwrap();
            if set.is_orphaning {
                self.remove_set(&name, true);
                continue;
            }
            // A sync reports the pods as it found them, not as it leaves them.
            let counters = set.counters();
            set.sync(version);
            if set.workload.deleting && set.pods.is_empty() {
                self.remove_set(&name, false);
            } else if counters != set.workload.status {
                self.change_set(&name, |set| set.store_status(counters));
            }
        }
    }

    pub fn run_kubelet(&mut self) {
        self.run_storage();
        let version = self.next_version();
        self.sets.values_mut().for_each(|set| set.run_kubelet(self.now, version));
        self.stopping.clear();
        for job in self.jobs.values_mut().filter(|job| job.state == JobState::Running) {
            Arc::make_mut(job).state = match self.hooks {
                Hooks::Succeed => JobState::Succeeded,
                Hooks::Fail => JobState::Failed("failed".into()),
                Hooks::Hang => continue,
            };
            self.stopping.extend((self.hooks == Hooks::Fail).then(|| job.id.name.clone()));
            self.jobs_changed = true;
        }
    }
}
