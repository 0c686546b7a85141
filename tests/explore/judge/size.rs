//! The rules for more pods and larger volumes.

use rolloutchain::internals::{Action, RolloutChain, RolloutChainStatus, VolumeClaim, bytes};

use super::{Flight, Judge, name, template};
use crate::{
    cluster::Cluster,
    rule::{Rule, Verdict, require},
};

impl Judge {
    pub(super) fn resizing(&mut self, action: &Action, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        match action {
            Action::Scale { workload, replicas, .. } => {
                let is_asked = chain
                    .spec
                    .steps
                    .iter()
                    .any(|step| name(step) == workload.name && template(step).replicas == *replicas);
                let is_larger = *replicas > cluster.sets[&workload.name].spec.replicas;
                require!(
                    Rule::ScalesAtOnce,
                    chain.spec.scale_up.is_some() && is_asked && is_larger,
                    "{} is scaled",
                    workload.name
                );
                self.note_hand_edit(&workload.name);
            }
            Action::GrowClaim(claim, size) => {
                let has = bytes(&cluster.claims[&claim.id.name].capacity);
                require!(Rule::Volumes, bytes(size).total_cmp(&has).is_gt(), "{} shrinks", claim.id.name);
            }
            Action::Orphan(workload, regrowth, _) => {
                let (size, set) = (bytes(&regrowth.sizes["data"]), &cluster.sets[&workload.name]);
                require!(
                    Rule::Volumes,
                    set.size.as_deref().is_some_and(|has| bytes(has) < size),
                    "{} shrinks",
                    workload.name
                );
                // A pod that was added since the last look brings a claim of the old size.
                for claim in
                    cluster.claims.values().filter(|claim| claim.size_in(&workload.name, &regrowth.sizes).is_some())
                {
                    let step = chain.spec.steps.iter().find(|step| name(step) == workload.name).unwrap();
                    let has_pod = set.spec.ordinals().any(|ordinal| claim.id.name.ends_with(&format!("-{ordinal}")));
                    let is_mounted_anew = !has_pod || template(step).partition.is_none_or(|partition| partition == 0);
                    let has_grown = bytes(&claim.capacity) >= size
                        || claim.awaits_file_system && is_mounted_anew
                        || !self.cached_claims.contains(&claim.id.name);
                    require!(
                        Rule::Volumes,
                        has_grown,
                        "{} is deleted before {} has grown",
                        workload.name,
                        claim.id.name
                    );
                }
                let is_stored = chain.status.as_ref().is_some_and(|status| status.regrowing.as_ref() == Some(regrowth));
                require!(Rule::Volumes, is_stored, "{} is deleted before the status says so", workload.name);
            }
            // A step that has never been done is in flight again once it is back.
            Action::Restore(regrowth) if !self.done_with.contains_key(&regrowth.stateful_set) => {
                let write = self.writes.get_mut(&regrowth.stateful_set);
                write
                    .filter(|write| write.flight == Flight::SeenLanded)
                    .into_iter()
                    .for_each(|write| write.flight = Flight::Landed);
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn require_sizes(
        &self,
        chain: &RolloutChain,
        status: &RolloutChainStatus,
        cluster: &Cluster,
    ) -> Verdict {
        for step in
            chain.spec.steps.iter().filter(|step| chain.spec.grow_volumes && !self.forgotten.contains(&name(step)))
        {
            let Some(size) = cluster.sets.get(&name(step)).and_then(|set| set.size.as_deref()) else { continue };
            let is_its = |claim: &&VolumeClaim| claim.id.name.contains(&name(step)) && !claim.awaits_file_system;
            for claim in cluster.claims.values().filter(is_its).filter(|_| bytes(template(step).size()) <= bytes(size))
            {
                let most = bytes(size).max(bytes(&claim.capacity) + bytes("1Mi"));
                require!(
                    Rule::ClaimRequests,
                    bytes(&claim.request).total_cmp(&most).is_le(),
                    "{} asks for {}",
                    claim.id.name,
                    claim.request
                );
            }
        }
        for step in chain.spec.steps.iter().filter(|_| chain.spec.scale_up.is_some() && status.rollback.is_none()) {
            if let Some(set) = cluster.sets.get(&name(step)).filter(|set| set.workload.annotations.is_some()) {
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
