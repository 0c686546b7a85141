//! Switches, upgrades of the control plane and restores from backup.

use std::collections::BTreeSet;

use rolloutchain::internals::{Phase, settled_status};

use crate::{
    moves::Upheaval,
    operator::Operator,
    rule::{Rule, Verdict, require},
    world::{REST, World},
};

impl World {
    pub fn upheaval(&mut self, what: Upheaval, and_rest: bool) -> Verdict {
        if and_rest {
            self.rest(REST, 1)?;
        }
        let before = self.pods_at_rest().filter(|_| and_rest);
        match what {
            Upheaval::Switch => self.switch(),
            Upheaval::UpgradeControlPlane => {
                self.cluster.controller.hashes_anew = true;
                self.cluster.sets.values_mut().for_each(|set| set.controller.hashes_anew = true);
            }
            Upheaval::RestoreFromBackup => self.restore_from_backup(),
        }
        let Some(before) = before else { return Ok(()) };
        self.rest(REST, 1)?;
        require!(Rule::RestartsNothing, self.pods() == before, "{what:?} restarts a pod");
        Ok(())
    }

    /// A backup has no object that is being deleted.
    fn restore_from_backup(&mut self) {
        let is_whole = self.cluster.chain.as_ref().is_some_and(|chain| !chain.is_deleting())
            && self.cluster.copies.is_empty()
            && self.cluster.sets.values().all(|set| !set.workload.deleting);
        if is_whole {
            self.cluster.restore_from_backup();
            (self.operator, self.late_status) = (Operator::start(&mut self.cluster), None);
            self.judge.note_restore();
        }
    }

    fn pods(&self) -> BTreeSet<String> {
        self.cluster.sets.values().flat_map(|set| set.pods.values()).map(|pod| pod.id.uid.clone()).collect()
    }

    /// The pods' UIDs, if the chain is Ready and the controller has nothing left to do for its templates.
    fn pods_at_rest(&self) -> Option<BTreeSet<String>> {
        let chain = self.cluster.chain.as_deref()?;
        let is_ready = settled_status(chain)?.phase == Some(Phase::Ready);
        let is_up_to_date = chain.spec.steps.iter().all(|step| {
            self.cluster.sets.get(&step.workload("db")).is_some_and(|set| {
                set.has_rolled_out()
                    && set.wanted() == self.owner.template_of(step)
                    && set.counters().updated_replicas == set.spec.replicas
            })
        });
        (is_ready && is_up_to_date && self.cluster.refused.is_none()).then(|| self.pods())
    }
}
