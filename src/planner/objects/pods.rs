//! A StatefulSet's pods on their way to its template: which are left, in what order, and whether one can be spared.

use std::{borrow::Cow, sync::Arc};

use kube::core::{Selector, SelectorExt};

use super::{identity::Identity, pod::Pod, workload::Workload};

#[derive(Clone)]
pub(crate) struct Pods<'a> {
    pub workload: Arc<Workload>,
    /// By rising ordinal.
    pods: Cow<'a, [Pod]>,
    /// The template's own partition. Pods below it stay as they are.
    pub floor: i32,
    last: Option<Selector>,
}

impl<'a> Pods<'a> {
    pub fn new(workload: Arc<Workload>, pods: Cow<'a, [Pod]>, floor: i32, last: Option<Selector>) -> Self {
        let last = last.filter(|_| workload.is_on_delete());
        Self { workload, pods, floor, last }
    }

    /// The pods as the counters give them, which saves a listing. No pod below the partition may be updated.
    ///
    /// Unless all are ready, the one that was let go last is taken to be the one that is not.
    pub fn counted(workload: &Workload) -> Option<Vec<Pod>> {
        let (status, partition) = (&workload.status, workload.partition());
        let is_settled =
            workload.has_all_available() && status.updated_replicas == workload.replicas.saturating_sub(partition);
        // A terminating pod still counts as ready, but on neither revision.
        let is_through =
            partition == 0 && (status.current_replicas <= 1 || status.current_revision == status.update_revision);
        let adds_up = is_through || status.current_replicas == partition;
        let pod = |(index, ordinal): (i32, i32)| Pod {
            id: Identity { name: workload.pod_name(ordinal), ..Identity::default() },
            ordinal,
            revision: if index < partition { &status.current_revision } else { &status.update_revision }.clone(),
            ready: is_settled || index != partition,
            ..Pod::default()
        };
        let is_plain = partition < workload.replicas && workload.replicas.abs_diff(status.replicas) <= 1 && adds_up;
        is_plain.then(|| (0..).zip(workload.ordinals()).map(pod).collect())
    }

    pub fn pod(&self, ordinal: i32) -> Option<&Pod> {
        let at = self.pods.binary_search_by_key(&ordinal, |pod| pod.ordinal).ok()?;
        self.pods.get(at).filter(|_| self.workload.ordinals().contains(&ordinal))
    }

    /// The pods within its ordinals.
    fn members(&self) -> impl DoubleEndedIterator<Item = &Pod> {
        self.pods.iter().filter(|pod| self.workload.ordinals().contains(&pod.ordinal))
    }

    pub fn size(&self) -> usize {
        self.workload.ordinals().len()
    }

    pub fn is_on_delete(&self) -> bool {
        self.workload.is_on_delete()
    }

    fn is_updated(&self, pod: &Pod) -> bool {
        pod.revision == self.workload.status.update_revision
    }

    pub fn is_outdated(&self, pod: &Pod) -> bool {
        !self.is_updated(pod) && pod.ordinal >= self.workload.first_ordinal.saturating_add(self.floor)
    }

    pub fn outdated(&self) -> impl Iterator<Item = &Pod> {
        self.members().filter(|pod| self.is_outdated(pod))
    }

    /// The ordinals of the pods that run the template, and are staying.
    pub fn updated(&self) -> impl Iterator<Item = i32> {
        self.members().filter(|pod| self.is_updated(pod) && !pod.terminating).map(|pod| pod.ordinal)
    }

    /// The ordinals without a pod, if the counters know of more pods than the listing.
    pub fn unlisted(&self) -> impl Iterator<Item = i32> {
        let is_short = usize::try_from(self.workload.status.replicas).is_ok_and(|counted| counted > self.pods.len());
        self.workload.ordinals().take_while(move |_| is_short).filter(|ordinal| self.pod(*ordinal).is_none())
    }

    /// Whether an outdated pod stays until we let it go.
    pub fn is_kept(&self, pod: &Pod) -> bool {
        self.is_outdated(pod) && !pod.terminating && (self.is_on_delete() || !self.workload.updates(pod.ordinal))
    }

    fn is_last(&self, pod: &Pod) -> bool {
        pod.ready && self.last.as_ref().is_some_and(|last| last.matches(&pod.labels))
    }

    /// The outdated pods in the order they go. A partition can only go down from the highest.
    pub fn order(&self) -> Vec<&Pod> {
        let mut order: Vec<_> = self.members().rev().filter(|pod| self.is_outdated(pod) && !pod.terminating).collect();
        if self.is_on_delete() {
            // Under OrderedReady a pod comes back only once all lower ones are ready.
            order.sort_by_key(|pod| (pod.ready, self.is_last(pod), Some(pod.ordinal).filter(|_| !pod.ready)));
        }
        order
    }

    /// Whether another pod has to go before this one.
    pub fn is_early_for(&self, pod: &Pod) -> bool {
        if self.is_on_delete() {
            self.is_last(pod) && self.outdated().any(|other| !other.terminating && !self.is_last(other))
        } else {
            self.outdated().any(|other| other.ordinal > pod.ordinal && self.is_kept(other))
        }
    }

    /// How many pods in this range of ordinals do not exist.
    fn missing(&self, from: i32, to: i32) -> usize {
        let range = from.max(self.workload.first_ordinal)..to.min(self.workload.ordinals().end);
        range.len().saturating_sub(self.members().filter(|pod| range.contains(&pod.ordinal)).count())
    }

    pub fn missing_above(&self, pod: &Pod) -> usize {
        self.missing(pod.ordinal, i32::MAX)
    }

    /// The first ordinal that the partition lets through.
    fn boundary(&self) -> i32 {
        self.workload.first_ordinal.saturating_add(self.workload.partition())
    }

    /// Whether a pod is outdated, or is missing and would come back so.
    pub fn has_pods_left(&self) -> bool {
        let status = &self.workload.status;
        self.outdated().next().is_some()
            || status.current_revision != status.update_revision
                && self.missing(self.workload.first_ordinal.saturating_add(self.floor), self.boundary()) > 0
    }

    /// How many pods run the new template, or will without our doing any more.
    pub fn committed(&self) -> usize {
        let stays_old = |pod: &&Pod| {
            if self.workload.updates(pod.ordinal) {
                self.is_kept(pod)
            } else {
                !self.is_updated(pod) || pod.terminating
            }
        };
        self.size().saturating_sub(self.members().filter(stays_old).count() + self.missing(0, self.boundary()))
    }

    pub fn is_contiguous(&self) -> bool {
        let status = &self.workload.status;
        !self.is_on_delete()
            && status.current_revision != status.update_revision
            && self.members().all(|pod| self.workload.updates(pod.ordinal) || !self.is_updated(pod) && pod.ready)
            && !self.is_overshot()
    }

    /// Whether the partition lets more ready pods go than the one that it was lowered for.
    pub fn is_overshot(&self) -> bool {
        !self.is_on_delete() && self.outdated().any(|pod| pod.is_healthy() && pod.ordinal > self.boundary())
    }

    /// Whether a pod above the partition is yet to be created from the new template, for which the partition has to stay.
    pub fn is_recreating(&self) -> bool {
        let is_due = |pod: &Pod| self.workload.updates(pod.ordinal) && self.is_outdated(pod) && !pod.is_healthy();
        self.members().any(is_due) || self.missing(self.boundary(), i32::MAX) > 0
    }

    /// The lowest unready pod, if it is broken on the revision that it would come back on.
    pub fn trapped(&self) -> Option<&Pod> {
        let is_trapped = |pod: &&Pod| self.is_kept(pod) && pod.revision == self.workload.status.current_revision;
        self.members()
            .find(|pod| !pod.is_healthy())
            .filter(|pod| !self.is_on_delete() && pod.is_broken())
            .filter(is_trapped)
    }

    /// Whether the StatefulSet's status has caught up with these pods. Only that knows of `minReadySeconds`.
    fn is_counted(&self) -> bool {
        let updated = self.pods.iter().filter(|pod| self.is_updated(pod) && !pod.terminating).count();
        usize::try_from(self.workload.status.updated_replicas) == Ok(updated)
    }

    /// Whether every ready pod has been so for `minReadySeconds`.
    pub fn has_matured(&self) -> bool {
        let available = usize::try_from(self.workload.status.available_replicas).unwrap_or(0);
        self.is_counted() && available >= self.pods.iter().filter(|pod| pod.ready).count()
    }

    /// How many pods are unavailable or have yet to go in a scale-down. All are, while the status is behind.
    pub fn unavailable(&self) -> usize {
        let available = usize::try_from(self.workload.status.available_replicas).unwrap_or(0);
        let surplus = self.pods.len() - self.members().count();
        let leaving = self.members().filter(|pod| pod.ready && pod.terminating).count();
        let healthy = self.members().filter(|pod| pod.is_healthy()).count();
        let up = if self.is_counted() { healthy.min(available.saturating_sub(leaving)) } else { 0 };
        self.size().saturating_sub(up) + surplus
    }

    /// Whether all its pods are available, and none is about to go.
    pub fn is_at_rest(&self) -> bool {
        self.unavailable() == 0 && self.outdated().all(|pod| self.is_kept(pod))
    }

    /// Whether this pod may go, with at most `most` down at once. The pods `at_gates` count as down.
    pub fn can_spare(&self, pod: &Pod, most: usize, at_gates: &[i32]) -> bool {
        let others = || self.members().filter(|other| other.ordinal != pod.ordinal);
        let at_gates = others().filter(|other| other.is_healthy() && at_gates.contains(&other.ordinal)).count();
        match (pod.ready, self.is_on_delete()) {
            (true, true) if !self.is_last(pod) => self.unavailable() + at_gates < most,
            (true, _) => self.unavailable() + at_gates == 0,
            (false, false) => self.unavailable() + at_gates <= 1,
            // It is down already. But a new template that does not come up must not spread to the pods that it brings down.
            (false, true) => {
                let coming = others().filter(|other| !other.is_healthy() && !self.is_kept(other)).count();
                coming + self.missing(0, pod.ordinal) + at_gates < most
            }
        }
    }

    /// The ordinal of the pod that is being replaced.
    pub fn moving(&self) -> Option<i32> {
        let reached = self.workload.ordinals().rev().take_while(|ordinal| self.workload.updates(*ordinal));
        reached.take(self.pods.len() + 1).find(|ordinal| {
            self.pod(*ordinal).is_none_or(|pod| !self.is_kept(pod) && (self.is_outdated(pod) || !pod.is_healthy()))
        })
    }
}
