//! RollingUpdate: the controller replaces the pods from the highest down to the partition, which we lower pod by pod.

use super::interface::{Overshoot, Strategy};
use crate::planner::objects::{identity::Identity, pod::Pod, pods::Pods, workload::Workload};

pub(super) struct RollingUpdate;

impl Strategy for RollingUpdate {
    fn is_by_deletion(&self) -> bool {
        false
    }

    fn order<'p>(&self, pods: &'p Pods) -> Vec<&'p Pod> {
        pods.left().collect()
    }

    fn is_early(&self, pods: &Pods, pod: &Pod) -> bool {
        pods.outdated().any(|other| other.ordinal > pod.ordinal && pods.is_kept(other))
    }

    fn can_try_on(&self, pods: &Pods, _: &Pod, most: usize) -> bool {
        most > 0 && pods.unavailable() <= 1
    }

    fn is_worth_listing(&self, _: &Workload, _: usize) -> bool {
        true
    }

    fn is_contiguous(&self, pods: &Pods) -> bool {
        let workload = &pods.workload;
        workload.status.current_revision != workload.status.update_revision
            && pods.members().all(|pod| workload.updates(pod.ordinal) || !pods.is_updated(pod) && pod.ready)
            && self.overshoot(pods).is_none()
    }

    /// Unless all are ready, the one that was let go last is taken to be the one that is not.
    fn counted(&self, workload: &Workload) -> Option<Vec<Pod>> {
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

    fn overshoot(&self, pods: &Pods) -> Option<Overshoot> {
        let is_due = |pod: &Pod| pods.workload.updates(pod.ordinal) && !pod.is_healthy();
        if !pods.outdated().any(|pod| pod.is_healthy() && pod.ordinal > pods.boundary()) {
            None
        } else if pods.outdated().any(is_due) || pods.missing(pods.boundary(), i32::MAX) > 0 {
            Some(Overshoot::AwaitPod)
        } else {
            Some(Overshoot::HoldNow)
        }
    }

    /// Under OrderedReady the controller touches no other pod while the lowest is down, so the partition can dip to reach it.
    fn trapped<'p>(&self, pods: &'p Pods) -> Option<&'p Pod> {
        let lowest = pods.members().find(|pod| !pod.is_healthy())?;
        let comes_back_the_same = pods.is_kept(lowest) && lowest.revision == pods.workload.status.current_revision;
        (lowest.is_broken() && comes_back_the_same && !pods.workload.is_parallel).then_some(lowest)
    }
}
