//! A Deployment's pods, which it has by way of its ReplicaSets.

use serde::Deserialize;
use serde_json::Value;

use super::{pod::Pod, pod_templates::revision_of, wire::Metadata, workload::Workload};

#[derive(Deserialize)]
pub struct ReplicaSet {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    template: Value,
}

impl ReplicaSet {
    /// Those of these pods that are the Deployment's, as if they were its own and named their template's revision.
    pub fn pods_of(deployment: &Workload, all: &[Self], pods: Vec<Pod>) -> Vec<Pod> {
        let is_its = |set: &&Self| set.metadata.controller().is_some_and(|owner| owner.uid == deployment.id.uid);
        let revisions: Vec<_> = all
            .iter()
            .filter(is_its)
            .map(|set| (set.metadata.identity().uid, revision_of(&set.spec.template)))
            .collect();
        let adopt = |pod: Pod| {
            let (_, revision) = revisions.iter().find(|(uid, _)| pod.owner.as_ref() == Some(uid))?;
            Some(Pod { owner: Some(deployment.id.uid.clone()), revision: revision.clone(), ..pod })
        };
        // A ReplicaSet leaves the pods that a node has evicted lying around.
        pods.into_iter().filter(|pod| !pod.has_ended).filter_map(adopt).collect()
    }
}

/// They have no ordinals, so each gets its rank as one: those that the Deployment would keep come first.
pub(crate) fn rank(deployment: &Workload, pods: &mut [Pod]) {
    pods.sort_by_key(|pod| (!pod.is_healthy(), pod.revision != deployment.status.update_revision));
    pods.iter_mut().zip(0..).for_each(|(pod, rank)| pod.ordinal = rank);
}
