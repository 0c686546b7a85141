//! A StatefulSet's pods on their way to its template: which are updated, which are left, and how many are down.

use std::{borrow::Cow, sync::Arc};

use kube::core::{Selector, SelectorExt};

use super::{pod::Pod, workload::Workload};

#[derive(Clone)]
pub(crate) struct Pods<'a> {
    pub workload: Arc<Workload>,
    /// By rising ordinal.
    all: Cow<'a, [Pod]>,
    /// The template's own partition. Pods below it stay as they are.
    pub floor: i32,
    last: Option<Selector>,
}

impl<'a> Pods<'a> {
    pub fn new(workload: Arc<Workload>, pods: Cow<'a, [Pod]>, floor: i32, last: Option<Selector>) -> Self {
        Self { workload, all: pods, floor, last }
    }

    pub fn pod(&self, ordinal: i32) -> Option<&Pod> {
        let at = self.all.binary_search_by_key(&ordinal, |pod| pod.ordinal).ok()?;
        self.all.get(at).filter(|_| self.workload.ordinals().contains(&ordinal))
    }

    /// The pods within its ordinals.
    pub(super) fn members(&self) -> impl DoubleEndedIterator<Item = &Pod> {
        self.all.iter().filter(|pod| self.workload.ordinals().contains(&pod.ordinal))
    }

    pub fn size(&self) -> usize {
        self.workload.ordinals().len()
    }

    pub(super) fn is_updated(&self, pod: &Pod) -> bool {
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
        let is_short = usize::try_from(self.workload.status.replicas).is_ok_and(|counted| counted > self.all.len());
        self.workload.ordinals().take_while(move |_| is_short).filter(|ordinal| self.pod(*ordinal).is_none())
    }

    /// The outdated pods that are not going yet, from the highest.
    pub(super) fn left(&self) -> impl Iterator<Item = &Pod> {
        self.members().rev().filter(|pod| self.is_outdated(pod) && !pod.terminating)
    }

    /// Whether an outdated pod stays until we let it go.
    pub fn is_kept(&self, pod: &Pod) -> bool {
        self.is_outdated(pod) && !pod.terminating && !self.workload.replaces(pod.ordinal)
    }

    /// Whether `pods.last` selects it.
    pub(super) fn is_last(&self, pod: &Pod) -> bool {
        pod.ready && self.last.as_ref().is_some_and(|last| last.matches(&pod.labels))
    }

    /// How many pods in this range of ordinals do not exist.
    pub(super) fn missing(&self, from: i32, to: i32) -> usize {
        let range = from.max(self.workload.first_ordinal)..to.min(self.workload.ordinals().end);
        range.len().saturating_sub(self.members().filter(|pod| range.contains(&pod.ordinal)).count())
    }

    pub fn missing_above(&self, pod: &Pod) -> usize {
        self.missing(pod.ordinal, i32::MAX)
    }

    /// The first ordinal that the partition lets through.
    pub(super) fn boundary(&self) -> i32 {
        self.workload.first_ordinal.saturating_add(self.workload.partition())
    }

    /// Whether a pod is outdated, or is missing and would come back so.
    pub fn has_pods_left(&self) -> bool {
        let status = &self.workload.status;
        self.outdated().next().is_some()
            || status.current_revision != status.update_revision
                && self.missing(self.workload.first_ordinal.saturating_add(self.floor), self.boundary()) > 0
    }

    /// Whether each ordinal that the partition lets through has a pod on the new template. The counters have to agree, since
    /// the pods may be a guess from them.
    pub fn have_all_come_back(&self) -> bool {
        let reached = (self.boundary()..self.workload.ordinals().end).len();
        let is_counted = usize::try_from(self.workload.status.updated_replicas).is_ok_and(|updated| updated >= reached);
        is_counted && self.updated().filter(|ordinal| self.workload.updates(*ordinal)).count() == reached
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

    /// Whether the StatefulSet's status has caught up with these pods. Only that knows of `minReadySeconds`.
    fn is_counted(&self) -> bool {
        let updated = self.all.iter().filter(|pod| self.is_updated(pod) && !pod.terminating).count();
        usize::try_from(self.workload.status.updated_replicas) == Ok(updated)
    }

    /// Whether every ready pod has been so for `minReadySeconds`.
    pub fn has_matured(&self) -> bool {
        let available = usize::try_from(self.workload.status.available_replicas).unwrap_or(0);
        self.is_counted() && available >= self.all.iter().filter(|pod| pod.ready).count()
    }

    /// How many ready pods its status has yet to call available. That is all of them, while the status is behind.
    pub fn immature(&self) -> usize {
        let available = usize::try_from(self.workload.status.available_replicas).unwrap_or(0);
        let leaving = self.members().filter(|pod| pod.ready && pod.terminating).count();
        self.healthy().saturating_sub(if self.is_counted() { available.saturating_sub(leaving) } else { 0 })
    }

    /// How many pods are unavailable or have yet to go in a scale-down.
    pub fn unavailable(&self) -> usize {
        self.size().saturating_sub(self.healthy()) + self.immature() + self.surplus().count()
    }

    fn healthy(&self) -> usize {
        self.members().filter(|pod| pod.is_healthy()).count()
    }

    /// The pods outside its ordinals.
    pub fn surplus(&self) -> impl Iterator<Item = &Pod> {
        self.all.iter().filter(|pod| !self.workload.ordinals().contains(&pod.ordinal))
    }

    /// Whether all its pods are available, and none is about to go.
    pub fn is_at_rest(&self) -> bool {
        self.unavailable() == 0 && self.outdated().all(|pod| self.is_kept(pod))
    }

    /// The ordinal of the pod that is being replaced.
    pub fn moving(&self) -> Option<i32> {
        let reached = self.workload.ordinals().rev().take_while(|ordinal| self.workload.updates(*ordinal));
        let is_moving = |ordinal: &i32| {
            self.pod(*ordinal).is_none_or(|pod| !self.is_kept(pod) && (self.is_outdated(pod) || !pod.is_healthy()))
        };
        let starting = || self.members().rfind(|pod| self.is_updated(pod) && !pod.ready).map(|pod| pod.ordinal);
        reached.take(self.all.len() + 1).find(is_moving).or_else(starting)
    }
}
