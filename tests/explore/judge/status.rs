//! Whether a status tells the truth.

use rolloutchain::internals::{ConditionType, Outcome, RolloutChain, RolloutChainStatus, StepPhase, keys};

use super::{Flight, Judge, name, release, template};
use crate::{
    cluster::Cluster,
    rule::{Rule, Verdict, require},
    stateful_set::Set,
};

impl Judge {
    pub(super) fn status(&mut self, new: &RolloutChainStatus, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        let old = cluster.chain.as_ref().and_then(|live| live.status.as_ref());
        require!(Rule::StatusFence, old == chain.status.as_ref(), "a status overwrites one that it has not seen");
        if old.is_none() {
            // It may have gone on writing from a cached status.
            self.note_status_lost();
        }
        if new.holding(ConditionType::Ready).is_some() {
            for step in chain.spec.steps.iter().filter(|step| !self.is_overridden(keys::SKIP, step, new.revision)) {
                require!(Rule::HonestReady, self.has_landed(step), "Ready before {} has rolled out", step.name);
                self.require_exit_gates(Rule::HonestReady, step, cluster.now)?;
            }
        }
        if !chain.is_deleting() {
            self.note_status(old, new, chain, cluster);
        }
        Ok(())
    }

    fn note_status(
        &mut self,
        old: Option<&RolloutChainStatus>,
        new: &RolloutChainStatus,
        chain: &RolloutChain,
        cluster: &Cluster,
    ) {
        if old.is_some_and(|old| old.outcome() == Some(Outcome::Completed) && old.revision != new.revision) {
            self.completed.sets = cluster.sets.clone();
        }
        if new.outcome() == Some(Outcome::Completed) {
            self.completed.steps = Some(chain.spec.steps.clone());
            self.excused.extend(chain.spec.steps.iter().map(release));
        }
        for (step, status) in chain.spec.steps.iter().zip(&new.steps) {
            let has_rolled_out = self.in_plain_sight(&name(step), cluster).is_some_and(Set::has_rolled_out);
            let Some(write) = self.writes.get_mut(&name(step)).filter(|_| cluster.sets.contains_key(&name(step)))
            else {
                continue;
            };
            write.replaced = None;
            if write.flight == Flight::Landed && has_rolled_out && !write.tampered {
                write.flight = Flight::SeenLanded;
            }
            if status.phase == StepPhase::Done && status.updated_replicas > 0 {
                self.done_with.entry(name(step)).or_default().insert(template(step).image.into());
            }
        }
        let dropped = self.writes.keys().filter(|set| new.steps.iter().all(|step| step.stateful_set != **set));
        for set in dropped.cloned().collect::<Vec<_>>() {
            self.forget(&set);
        }
    }
}
