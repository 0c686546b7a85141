//! The model of the Deployment controller and its ReplicaSets. `conformance.rs` checks it against the real ones.
//!
//! It surges by one pod, and has none unavailable. A template that is `parallel` stands for the strategy Recreate, and a
//! partition for `paused`. Each pod takes the lowest free number as its ordinal.

use rolloutchain::internals::{Counters, Pod};

use crate::stateful_set::{Set, identity, image_of, is_healthy};

/// One revision, and how many pods it should have.
pub type ReplicaSet = (String, i32);

impl Set {
    pub fn sync_deployment(&mut self, version: u64) {
        let was_scaled = self.scaled_to.replace(self.spec.replicas).is_some_and(|last| last != self.spec.replicas);
        if self.spec.partition > Some(0) || was_scaled {
            self.scale_replica_sets();
        } else {
            let new = self.pod_template();
            let size =
                self.replica_sets.extract_if(.., |(revision, _)| *revision == new).next().map_or(0, |(_, size)| size);
            let size = if self.spec.parallel { self.recreate(&new, size) } else { self.roll(&new, size) };
            self.replica_sets.push((new.clone(), size));
            self.revisions.retain(|earlier| *earlier != new);
            self.revisions.push(new);
        }
        for (revision, size) in self.replica_sets.clone() {
            let surplus = self.count(|pod| pod.revision == revision) - size;
            let mut pods: Vec<_> =
                self.pods.values_mut().filter(|pod| pod.revision == revision && !pod.terminating).collect();
            pods.sort_by_key(|pod| pod.ready);
            pods.into_iter().take(surplus.try_into().unwrap_or(0)).for_each(|pod| pod.terminating = true);
            (surplus..0).for_each(|_| self.create_pod(&revision, version));
        }
    }

    pub fn counters_of_deployment(&self) -> Counters {
        let (update, ready) = (self.pod_template(), self.count(is_healthy));
        let (replicas, updated) = (self.count(|_| true), self.count(|pod| pod.revision == update));
        Counters {
            observed_generation: self.workload.generation,
            replicas,
            ready_replicas: ready,
            available_replicas: ready,
            current_replicas: 0,
            updated_replicas: updated,
            current_revision: if updated == replicas { update.clone() } else { String::new() },
            update_revision: update,
        }
    }

    /// A terminating pod does not count.
    fn count(&self, holds: impl Fn(&Pod) -> bool) -> i32 {
        self.pods.values().filter(|pod| !pod.terminating && holds(pod)).count().try_into().unwrap()
    }

    fn total(&self) -> i32 {
        self.replica_sets.iter().map(|(_, size)| size).sum()
    }

    fn scale_replica_sets(&mut self) {
        let (want, new) = (self.spec.replicas, self.pod_template());
        let is_saturated = self.count(|pod| pod.revision == new && pod.ready) == want
            && self.replica_sets.contains(&(new.clone(), want));
        let active: Vec<_> = (0..self.replica_sets.len()).filter(|index| self.replica_sets[*index].1 > 0).collect();
        let latest = self
            .replica_sets
            .iter()
            .position(|(revision, _)| *revision == new)
            .or(self.replica_sets.len().checked_sub(1));
        match active[..] {
            [] => latest.into_iter().for_each(|index| self.replica_sets[index].1 = want),
            [index] => self.replica_sets[index].1 = want,
            _ if is_saturated => {
                self.replica_sets.iter_mut().filter(|(revision, _)| *revision != new).for_each(|set| set.1 = 0);
            }
            // The real controller shares this out in proportion.
            _ => {
                while let change @ (-1 | 1) = (want + want.signum() - self.total()).signum() {
                    self.replica_sets.iter_mut().max_by_key(|(_, size)| *size).unwrap().1 += change;
                }
            }
        }
    }

    /// Both scale the old ReplicaSets, and give the size of the new one.
    fn recreate(&mut self, new: &str, size: i32) -> i32 {
        self.replica_sets.iter_mut().for_each(|set| set.1 = 0);
        if self.pods.values().all(|pod| pod.revision == new) { self.spec.replicas } else { size }
    }

    fn roll(&mut self, new: &str, size: i32) -> i32 {
        let want = self.spec.replicas;
        let grown = (size + (want + 1 - self.total() - size).max(0)).min(want);
        if grown != size {
            return grown;
        }
        let ready = |revision: &str| self.count(|pod| pod.revision == revision && pod.ready);
        let (mut may_go, mut spare) = (self.total() - want + ready(new).min(size), self.count(is_healthy) - want);
        let unready: Vec<_> =
            self.replica_sets.iter().map(|(revision, size)| (size - ready(revision)).max(0)).collect();
        spare = spare.min(may_go);
        for (set, unready) in self.replica_sets.iter_mut().zip(unready) {
            let going = unready.min(may_go.max(0));
            (set.1, may_go) = (set.1 - going, may_go - going);
        }
        for set in &mut self.replica_sets {
            let going = set.1.min(spare.min(may_go).max(0));
            (set.1, spare) = (set.1 - going, spare - going);
        }
        size
    }

    fn create_pod(&mut self, revision: &str, version: u64) {
        let ordinal = (0..i32::MAX).find(|ordinal| !self.pods.contains_key(ordinal)).unwrap();
        let pod = Pod {
            id: identity(&format!("{}-{ordinal}", self.workload.id.name), version),
            owner: Some(self.workload.id.uid.clone()),
            ordinal,
            revision: revision.into(),
            image: image_of(revision).into(),
            ..Pod::default()
        };
        self.pods.insert(ordinal, pod);
    }
}
