//! OnDelete: a pod gets the new template only when it is deleted, so we choose the order.

use super::interface::{Overshoot, Strategy};
use crate::planner::objects::{pod::Pod, pods::Pods, workload::Workload};

pub(super) struct OnDelete;

impl Strategy for OnDelete {
    fn is_by_deletion(&self) -> bool {
        true
    }

    /// Unready pods go first, and from the lowest: under OrderedReady a pod comes back only once all lower ones are ready.
    fn order<'p>(&self, pods: &'p Pods) -> Vec<&'p Pod> {
        let mut order: Vec<_> = pods.left().collect();
        order.sort_by_key(|pod| (pod.ready, pods.is_last(pod), Some(pod.ordinal).filter(|_| !pod.ready)));
        order
    }

    fn is_early(&self, pods: &Pods, pod: &Pod) -> bool {
        pods.is_last(pod) && pods.left().any(|other| !pods.is_last(other))
    }

    fn can_try_on(&self, pods: &Pods, unready: &Pod, most: usize) -> bool {
        let is_coming = |other: &&Pod| other.ordinal != unready.ordinal && !other.is_healthy() && !pods.is_kept(other);
        pods.members().filter(is_coming).count() + pods.missing(0, unready.ordinal) < most
    }

    fn is_worth_listing(&self, workload: &Workload, most: usize) -> bool {
        most > 1 || workload.has_all_available()
    }

    fn is_contiguous(&self, _: &Pods) -> bool {
        false
    }

    fn counted(&self, _: &Workload) -> Option<Vec<Pod>> {
        None
    }

    fn overshoot(&self, _: &Pods) -> Option<Overshoot> {
        None
    }

    fn trapped<'p>(&self, _: &'p Pods) -> Option<&'p Pod> {
        None
    }
}
