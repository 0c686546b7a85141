//! Whether a fix gets through, and what the status says where it cannot.

use rolloutchain::internals::{ConditionType, RolloutChain, RolloutChainStatus, StepSpec, keys};

use super::{Judge, are_peers, name, template};
use crate::{
    cluster::Cluster,
    rule::{Rule, Verdict, require},
    stateful_set::Set,
};

impl Judge {
    /// For a chain with templates, at rest.
    pub(super) fn require_recovery(
        &self,
        chain: &RolloutChain,
        status: &RolloutChainStatus,
        cluster: &Cluster,
    ) -> Verdict {
        let message = status.condition(ConditionType::Ready).map_or("", |ready| &ready.message);
        let untouched = |step: &StepSpec| {
            let write = self.writes.get(&name(step)).filter(|write| !write.tampered)?;
            let set =
                cluster.sets.get(&name(step)).filter(|_| !self.is_overridden(keys::SKIP, step, status.revision))?;
            Some((set, write.template == template(step)))
        };
        for (position, step) in chain.spec.steps.iter().enumerate() {
            let Some((set, has_target)) = untouched(step) else { continue };
            if message.contains("rolled back to") && !self.forgotten.contains(&name(step)) {
                let is_back = self.completed.is_restored_by(step, self.writes[&name(step)].template);
                require!(Rule::HonestRollback, is_back || set.is_up(), "{} has not gone back", step.name);
            }
            if !has_target || status.rollback.is_some() {
                continue;
            }
            let goes_pod_by_pod = step.goes_pod_by_pod() || !chain.spec.windows.is_empty();
            if set.spec.partition.is_some() && !goes_pod_by_pod && set.broken_image.is_some() {
                let stuck = set.outdated().find(|pod| pod.trouble.is_some());
                require!(Rule::Unstuck, stuck.is_none(), "{:?} is not replaced", stuck.map(|pod| &pod.id.name));
            }
            let lacks_pods = |set: &Set| set.workload.status.ready_replicas < set.spec.replicas;
            let is_waited_for = message.starts_with(&format!("{}: pod", step.name)) && !message.contains("wait");
            if is_waited_for
                && lacks_pods(set)
                && status.current().is_some_and(|step| step.gate.is_none() && step.pod.is_none())
            {
                let later =
                    chain.spec.steps[position..].iter().filter(|later| !are_peers(chain, &later.name, &step.name));
                let mut broken = later
                    .filter(|later| untouched(later).is_some_and(|(set, has_target)| lacks_pods(set) && !has_target));
                require!(
                    Rule::NamesLaterStep,
                    broken.next().is_none(),
                    "{} does not name a later step that is down",
                    step.name
                );
            }
        }
        Ok(())
    }
}
