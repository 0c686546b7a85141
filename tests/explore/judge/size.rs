//! The rules for more pods and larger volumes.

use rolloutchain::internals::{Action, RolloutChain, RolloutChainStatus, bytes};

use super::{Judge, name, template};
use crate::{
    cluster::Cluster,
    rule::{Rule, Verdict, require},
};

impl Judge {
    pub(super) fn resizing(&mut self, action: &Action, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        match action {
            Action::Scale { child, replicas, .. } => {
                let is_asked = chain
                    .spec
                    .steps
                    .iter()
                    .any(|step| name(step) == child.name && template(step).replicas == *replicas);
                let is_larger = *replicas > cluster.sets[&child.name].spec.replicas;
                require!(
                    Rule::ScalesAtOnce,
                    chain.spec.scale_up.is_some() && is_asked && is_larger,
                    "{} is scaled",
                    child.name
                );
                self.note_hand_edit(&child.name);
            }
            Action::GrowClaim(claim, size) => {
                require!(
                    Rule::Volumes,
                    bytes(size).total_cmp(&bytes(&cluster.claims[&claim.id.name].request)).is_gt(),
                    "{} shrinks",
                    claim.id.name
                );
            }
            Action::Orphan(child, regrowth, _) => {
                let (size, set) = (bytes(&regrowth.sizes["data"]), &cluster.sets[&child.name]);
                require!(
                    Rule::Volumes,
                    set.size.as_deref().is_some_and(|has| bytes(has) < size),
                    "{} shrinks",
                    child.name
                );
                // A pod that was added since the last look brings a claim of the old size.
                for claim in
                    cluster.claims.values().filter(|claim| claim.size_in(&child.name, &regrowth.sizes).is_some())
                {
                    let has_grown = bytes(&claim.capacity) >= size || !self.cached_claims.contains(&claim.id.name);
                    require!(Rule::Volumes, has_grown, "{} is deleted before {} has grown", child.name, claim.id.name);
                }
                let is_stored = chain.status.as_ref().is_some_and(|status| status.regrowing.as_ref() == Some(regrowth));
                require!(Rule::Volumes, is_stored, "{} is deleted before the status says so", child.name);
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn require_sizes(chain: &RolloutChain, status: &RolloutChainStatus, cluster: &Cluster) -> Verdict {
        for step in chain.spec.steps.iter().filter(|_| chain.spec.scale_up.is_some() && status.rollback.is_none()) {
            if let Some(set) = cluster.sets.get(&name(step)).filter(|set| set.child.stamp.is_some()) {
                require!(
                    Rule::ScalesAtOnce,
                    set.spec.replicas >= template(step).replicas,
                    "{} has not grown",
                    step.name
                );
            }
        }
        Ok(())
    }

    /// Even a chain that is suspended or gone leaves no StatefulSet deleted.
    pub(super) fn require_restored(&self, cluster: &Cluster) -> Verdict {
        for name in cluster.copies.keys().filter(|name| !self.forgotten.contains(*name) && cluster.refused.is_none()) {
            require!(Rule::Volumes, cluster.sets.contains_key(name), "{name} has not come back");
        }
        Ok(())
    }
}
