//! The rules for a chain whose steps have changed between `template` and `workloadRef`.

use rolloutchain::internals::{Action, ConditionType, RolloutChain, RolloutChainStatus};

use super::{Judge, name, template};
use crate::{
    cluster::Cluster,
    rule::{Rule, Verdict, require},
};

impl Judge {
    pub(super) fn after_switch(action: &Action, chain: &RolloutChain) -> Verdict {
        let (references, templates): (Vec<_>, Vec<_>) =
            chain.spec.steps.iter().partition(|step| step.workload_ref.is_some());
        if let Action::Apply(_) | Action::SetPartition(..) | Action::Delete(_) = action {
            let is_referenced = references.iter().any(|step| action.written_workload() == Some(&name(step)));
            require!(Rule::HandsOff, !is_referenced, "the chain takes a referenced StatefulSet for its own");
        }
        if let Action::WriteStatus(status, _) = action
            && Some(status.observed_generation) == chain.metadata.generation
            && let Some(stalled) = status.true_condition(ConditionType::Stalled)
        {
            let is_own_doing = match stalled.reason.as_str() {
                "CannotHold" | "ImmutableField" | "NotOwned" => true,
                "InvalidTemplate" if stalled.message.contains("need OnDelete") => false,
                "InvalidTemplate" => templates.iter().all(|step| template(step).image != "invalid"),
                _ => false,
            };
            require!(Rule::Switch, !is_own_doing, "it stalls with {}: {}", stalled.reason, stalled.message);
        }
        Ok(())
    }

    pub(super) fn require_images_back(
        &self,
        chain: &RolloutChain,
        status: &RolloutChainStatus,
        cluster: &Cluster,
    ) -> Verdict {
        let Some((revision, images)) = self.completed_images.as_ref().filter(|_| !self.has_additions) else {
            return Ok(());
        };
        if status.outcome().is_none() || status.rollback.as_ref().is_none_or(|rollback| rollback.to != *revision) {
            return Ok(());
        }
        let sets = chain.spec.steps.iter().filter_map(|step| cluster.sets.get_key_value(&name(step)));
        for (name, set) in
            sets.filter(|(name, set)| !set.workload.has_reference_label && !self.ever_edited.contains(*name))
        {
            // A StatefulSet that was deleted has taken its ControllerRevisions along.
            let image = images.get(name).filter(|image| set.revisions.iter().any(|revision| revision == *image));
            require!(Rule::Switch, image.is_none_or(|image| set.spec.image == *image), "{name} has not gone back");
        }
        Ok(())
    }
}
