//! Templates are the same when their content is, whatever their revisions are called.

use std::collections::BTreeMap;

use rolloutchain::internals::{Action, Outcome, RolloutChain, RolloutChainStatus};

use super::{Judge, name};
use crate::{
    cluster::Cluster,
    rule::{Rule, Verdict, require},
    stateful_set::{image_of, partition_of},
    template::Template,
};

impl Judge {
    pub(super) fn same_templates(
        &mut self,
        new: &RolloutChainStatus,
        chain: &RolloutChain,
        cluster: &Cluster,
    ) -> Verdict {
        let Some(old) = &chain.status else { return Ok(()) };
        let seen = chain
            .spec
            .steps
            .iter()
            .map(|step| Some((name(step), self.in_plain_sight(&name(step), cluster)?.spec.image)));
        let images: Option<BTreeMap<_, _>> = seen.collect();
        let is_by_reference = chain.spec.steps.iter().all(|step| step.workload_ref.is_some()) && !self.has_switched;
        if let Some((revision, completed)) = &self.completed_images
            && old.last_completed().is_some_and(|last| last.revision == *revision && last.archived)
            && old.outcome().is_none()
            && new.revision != old.revision
            && is_by_reference
            && images.as_ref() == Some(completed)
 // A StatefulSet that was deleted has taken its ControllerRevisions along.
 && completed.iter().all(|(set, image)| cluster.sets[set].revisions.iter().any(|revision| revision == image))
        {
            require!(
                Rule::SameTemplate,
                new.reverting || new.outcome().is_some(),
                "revision {} goes forward to {completed:?}",
                new.revision
            );
        }
        if new.outcome() == Some(Outcome::Completed) && (old.outcome().is_none() || new.revision != old.revision) {
            // A template that has reached every pod is the one that was completed, and no later one.
            let rolled_out = |step| {
                let set = cluster.sets.get(&name(step)).filter(|set| set.has_rolled_out() && set.spec.replicas > 0)?;
                Some((name(step), set.spec.image))
            };
            let images: Option<_> = chain.spec.steps.iter().map(rolled_out).collect();
            self.completed_images = images.map(|images| (new.revision, images));
        }
        Ok(())
    }

    pub(super) fn needless_restart(&self, action: &Action, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        let (workload, partition) = match action {
            Action::Patch(patch) => (&patch.workload.name, partition_of(patch)),
            Action::DeletePod { workload, .. } => (workload, None),
            _ => return Ok(()),
        };
        let is_referenced = chain.spec.steps.iter().any(|step| step.workload_ref.is_some() && name(step) == *workload);
        let Some(set) = self.in_plain_sight(workload, cluster).filter(|set| is_referenced && set.has_rolled_out())
        else {
            return Ok(());
        };
        let status = &set.workload.status;
        let is_kept = |ordinal| set.spec.partition.is_none() || !set.spec.updates(ordinal);
        let mut renamed = set.pods.values().filter(|pod| pod.revision != status.update_revision).peekable();
        if renamed.peek().is_some()
            && renamed.clone().all(|pod| is_kept(pod.ordinal))
            && image_of(&status.current_revision) == set.spec.image
        {
            let lowered = Template { partition, ..set.spec };
            let restarts = matches!(action, Action::DeletePod { .. })
                || partition.is_some() && renamed.any(|pod| lowered.updates(pod.ordinal));
            require!(Rule::SameTemplate, !restarts, "{workload} restarts on the template that it runs");
        }
        Ok(())
    }
}
