//! Pods that block a fix (guarantee 5), or that the way back would leave behind.
//!
//! A StatefulSet does not replace a broken pod even once its template is fixed (kubernetes/kubernetes#67250).

use super::{
    pod::Pod,
    workload::{UpdateStrategy, Workload},
};
use crate::resource::Baseline;

/// The unready pods on superseded templates whose deletion would help, lowest first.
pub(crate) fn blocking<'a>(workload: &Workload, pods: &'a [Pod]) -> Vec<&'a Pod> {
    // A Deployment removes such pods by itself.
    if workload.is_deployment()
        || workload.deleting
        || !workload.is_observed()
        || pods.iter().any(|pod| pod.terminating)
    {
        return Vec::new();
    }
    let superseded = pods.iter().filter(|pod| !pod.ready && pod.revision != workload.status.update_revision);
    superseded.filter(|pod| would_come_back_different(workload, pod)).collect()
}

/// A pod that would come back as it was would be deleted for ever.
fn would_come_back_different(workload: &Workload, pod: &Pod) -> bool {
    would_get_template(workload, pod) || pod.revision != workload.status.current_revision
}

/// Whether a deleted pod would come back on the present template, or not at all.
pub(crate) fn would_get_template(workload: &Workload, pod: &Pod) -> bool {
    let status = &workload.status;
    match workload.strategy {
        _ if !workload.ordinals().contains(&pod.ordinal) || status.current_revision == status.update_revision => true,
        UpdateStrategy::OnDelete => true,
        UpdateStrategy::Unknown(_) => false,
        UpdateStrategy::Partitioned(_) => workload.updates(pod.ordinal),
        UpdateStrategy::Rolling => {
            let others_on_current = status.current_replicas.saturating_sub(1);
            pod.ordinal >= workload.first_ordinal.saturating_add(others_on_current)
        }
    }
}

impl Baseline {
    pub(crate) fn of(workload: &Workload, pods: &[Pod]) -> Self {
        let below = pods.iter().filter(|pod| !workload.updates(pod.ordinal));
        let mut runs: Vec<_> = below.map(|pod| (pod.ordinal, pod.revision.clone())).collect();
        runs.dedup_by(|(_, later), (_, earlier)| later == earlier);
        Self { current: workload.status.current_revision.clone(), runs }
    }

    /// Whether the pod with this ordinal ran a revision, or would have after an eviction.
    pub(crate) fn allows(&self, ordinal: i32, revision: &str) -> bool {
        let ran = self.runs.iter().rfind(|(first, _)| *first <= ordinal);
        revision == self.current || ran.is_some_and(|(_, ran)| ran == revision)
    }

    /// Whether a pod is below the partition, where putting the template back does not reach it, and on a newer revision.
    pub(crate) fn is_abandoned(&self, workload: &Workload, pod: &Pod) -> bool {
        workload.ordinals().contains(&pod.ordinal)
            && !workload.updates(pod.ordinal)
            && !self.allows(pod.ordinal, &pod.revision)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::planner::objects::Counters;

    fn workload(strategy: UpdateStrategy) -> Workload {
        let status = Counters { current_revision: "old".into(), update_revision: "new".into(), ..Counters::default() };
        Workload { replicas: 3, strategy, status, ..Workload::default() }
    }

    fn pod(ordinal: i32, revision: &str) -> Pod {
        Pod { ordinal, revision: revision.into(), ..Pod::default() }
    }

    #[test]
    fn a_pod_blocks_a_fix_only_if_its_deletion_would_help() {
        for (strategy, pod, blocks) in [
            (UpdateStrategy::Partitioned(0), pod(2, "bad"), true),
            (UpdateStrategy::Partitioned(0), pod(2, "new"), false),
            (UpdateStrategy::Partitioned(0), Pod { ready: true, ..pod(2, "bad") }, false),
            (UpdateStrategy::Partitioned(0), Pod { terminating: true, ..pod(2, "bad") }, false),
            (UpdateStrategy::Partitioned(2), pod(1, "old"), false),
            (UpdateStrategy::Partitioned(2), pod(1, "bad"), true),
            (UpdateStrategy::Partitioned(3), pod(3, "old"), true),
            (UpdateStrategy::OnDelete, pod(0, "old"), true),
        ] {
            let pods = [pod];
            assert_eq!(!blocking(&workload(strategy.clone()), &pods).is_empty(), blocks, "{strategy:?} {pods:?}");
        }
    }

    #[test]
    fn a_pod_below_the_partition_is_abandoned_on_a_revision_that_it_never_had() {
        let workload = workload(UpdateStrategy::Partitioned(2));
        let baseline = Baseline::of(&workload, &[pod(0, "old"), pod(1, "canary"), pod(2, "new")]);
        for (ordinal, revision, abandoned) in [
            (0, "old", false),
            (0, "canary", true),
            (1, "canary", false),
            (1, "old", false),
            (1, "bad", true),
            (2, "bad", false),
        ] {
            assert_eq!(baseline.is_abandoned(&workload, &pod(ordinal, revision)), abandoned, "{ordinal} on {revision}");
        }
    }
}
