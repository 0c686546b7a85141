//! Whether a stuck or abandoned pod may be deleted.

use rolloutchain::internals::{Identity, RolloutChain};

use super::Judge;
use crate::{
    cluster::untouched_fields,
    rule::{Rule, Verdict, require},
    stateful_set::Set,
    template::works,
};

impl Judge {
    pub(super) fn pod_deletion(&self, set: &Set, pod: &Identity, chain: &RolloutChain) -> Verdict {
        let pod = set.pods.values().find(|live| live.id == *pod).unwrap();
        let is_going_back = chain.status.as_ref().is_some_and(|status| status.reverting || status.rollback.is_some());
        if is_going_back && !set.wanted().updates(pod.ordinal) && set.spec.ordinals().contains(&pod.ordinal) {
            let is_last_to_go = set.pods.values().all(|other| !other.terminating)
                || self.cached.get(&set.workload.id.name) != Some(&set.workload.id.version);
            let helps = pod.revision != set.workload.status.current_revision || !works(&pod.image);
            require!(
                Rule::PodDeletion,
                helps && is_last_to_go,
                "pod {} on {} is deleted on the way back",
                pod.id.name,
                pod.image
            );
            return Ok(());
        }
        // A StatefulSet that was deleted has taken along what showed that two revision names are one template.
        let is_recognizable = set.revisions.contains(&pod.image)
            || self.reported_revisions.contains(&(set.workload.id.uid.clone(), pod.revision.clone()));
        let was_done = is_recognizable
            && self.done_with.get(&set.workload.id.name).is_some_and(|images| images.contains(&pod.image));
        // A hand edit can bring the pod's template back between the look and the deletion.
        let is_superseded = pod.revision != set.counters().update_revision || set.workload.fields != untouched_fields();
        require!(
            Rule::PodDeletion,
            !pod.ready && is_superseded && (!was_done || self.has_crashed.contains(&pod.id.uid)),
            "pod {} on {} is deleted",
            pod.id.name,
            pod.image
        );
        Ok(())
    }
}
