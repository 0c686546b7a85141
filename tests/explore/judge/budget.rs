//! A deletion needs no controller, so it cannot go by counters that the controller keeps.

use rolloutchain::internals::{Action, RolloutChain};

use super::{Judge, are_peers, name};
use crate::{
    cluster::Cluster,
    rule::{Rule, Verdict, require},
};

impl Judge {
    pub(super) fn budget_by_pods(&self, action: &Action, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        let Action::DeletePod { step, workload, pod, .. } = action else { return Ok(()) };
        let is_ready = cluster.sets[workload].pods.values().any(|live| live.id == *pod && live.ready);
        if !is_ready || chain.spec.hold_while_degraded == Some(false) {
            return Ok(());
        }
        let status = chain.status.as_ref().unwrap();
        for other in chain.spec.steps.iter().filter(|other| !are_peers(chain, &other.name, step) && other.name != *step)
        {
            let Some(set) = cluster.sets.get(&name(other)) else { continue };
            let is_cached = self.cached.get(&name(other)) == Some(&set.workload.id.version);
            // By default the chain does not wait for what one of its own releases has broken, nor for added pods.
            let was_completed = self.completed_images.as_ref().zip(set.workload.annotations.as_ref()).is_some_and(
                |((revision, _), ours)| {
                    status.last_completed().is_some_and(|completed| completed.revision == *revision)
                        && ours.revision <= *revision
                },
            );
            let counts = chain.spec.hold_while_degraded.is_some()
                || was_completed && set.workload.status.ready_replicas >= set.spec.replicas;
            if is_cached && counts && !self.is_skipped_in(other, status) {
                require!(
                    Rule::BudgetByPods,
                    !self.down_throughout.contains(&name(other)),
                    "{} goes while {} is down",
                    pod.name,
                    other.name
                );
            }
        }
        Ok(())
    }
}
