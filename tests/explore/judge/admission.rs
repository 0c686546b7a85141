//! The rules for what others write.

use rolloutchain::internals::{Action, OnHold, Pod, RolloutChain, StepPhase, keys};

use super::{Judge, name, template};
use crate::{
    cluster::Cluster,
    rule::{Rule, Verdict, require},
};

impl Judge {
    /// After each sync of the controller.
    pub fn require_turns(&self, cluster: &Cluster) -> Verdict {
        for (name, set) in &cluster.sets {
            let Some(template) = &set.awaits_turn else { continue };
            let early = set.pods.values().find(|pod| pod.revision.trim_end_matches('+') == template);
            require!(Rule::HeldInTheWrite, early.is_none(), "a pod of {name} runs {template} before its turn");
            let is_in_chain = cluster.chain.as_ref().is_some_and(|chain| {
                !chain.is_deleting()
                    && chain.spec.steps.iter().any(|step| step.workload_ref.is_some() && super::name(step) == *name)
            });
            if is_in_chain
                && !self.has_switched
                && !set.workload.is_deployment()
                && set.workload.has_reference_label
                && set.workload.is_observed()
            {
                require!(
                    Rule::Waiters,
                    set.workload.reconciling.is_some(),
                    "{name} looks finished with {template} waiting"
                );
            }
        }
        Ok(())
    }

    pub(super) fn lifting_for_addition(&self, action: &Action, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        let (Action::Apply(manifest) | Action::SetPartition(manifest, _)) = action else { return Ok(()) };
        let (ours, status) = (&manifest.target.name, chain.status.as_ref().unwrap());
        let Some(set) = cluster.sets.get(ours).filter(|set| set.added_in.is_some()) else { return Ok(()) };
        let step = chain.spec.steps.iter().find(|step| name(step) == *ours).unwrap();
        if matches!(manifest.hold, Some(OnHold::Keep(_))) || self.ever_edited.contains(ours) {
            return Ok(());
        }
        let is_back_already =
            set.workload.annotations.as_ref().is_some_and(|written| written.template == manifest.target.digest);
        require!(Rule::Additions, status.rollback.is_none() || !is_back_already, "{ours} restarts on the way back");
        require!(
            Rule::Additions,
            Some(status.revision) > set.added_in || self.forgotten.contains(ours),
            "{ours} restarts in an old revision"
        );
        let is_let_through =
            [keys::APPROVE, keys::SKIP].iter().any(|key| self.is_overridden(key, step, status.revision));
        if step.approval.is_some() && status.rollback.is_none() {
            require!(Rule::Additions, is_let_through, "{ours} restarts without its approval");
        }
        Ok(())
    }

    /// Once the chain is Ready for good.
    pub fn require_nothing_left(&self, cluster: &Cluster) -> Verdict {
        let Some(chain) = &cluster.chain else { return Ok(()) };
        let reported = chain.status.iter().flat_map(|status| &status.steps);
        for (step, _) in chain.spec.steps.iter().zip(reported).filter(|(_, reported)| reported.phase == StepPhase::Done)
        {
            require!(Rule::Finishes, cluster.sets.contains_key(&name(step)), "{} is done and missing", step.name);
            let set = &cluster.sets[&name(step)];
            let is_behind =
                |pod: &&Pod| set.wanted().updates(pod.ordinal) && pod.revision != set.workload.status.update_revision;
            let behind = set.pods.values().find(is_behind);
            if self.has_additions {
                require!(
                    Rule::Additions,
                    behind.is_none() && set.spec == template(step),
                    "{} lacks an addition",
                    step.name
                );
            }
            // Only a hold keeps pods on another name of their template running.
            let is_free =
                behind.is_some() || !set.is_held() && set.workload.hold.is_none() && !set.workload.is_before_stop;
            require!(
                Rule::OwnersAtRest,
                is_free && set.workload.reconciling.is_none(),
                "{} is not its owner's",
                step.name
            );
        }
        Ok(())
    }
}
