//! The rules for StatefulSets that are deleted, or that leave their chain.

use rolloutchain::internals::{Identity, RolloutChain};

use super::{Judge, are_peers, name};
use crate::{
    cluster::Cluster,
    rule::{Rule, Verdict, require},
    stateful_set::Set,
};

impl Judge {
    pub(super) fn lifting(&mut self, set: &Set, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        let ours = &set.workload.id.name;
        self.note_hand_edit(ours);
        if !set.has_pods_waiting() || set.workload.status != set.counters() {
            return Ok(());
        }
        require!(Rule::Leaving, !chain.spec.suspend, "{ours} starts an update while its chain is suspended");
        let others =
            cluster.sets.keys().filter(|other| *other != ours).filter_map(|other| self.in_plain_sight(other, cluster));
        for other in others.filter(|other| !other.workload.deleting) {
            let is_rolling = other.spec.partition == Some(0) && other.outdated().next().is_some();
            let is_second = set.is_up() && !other.is_up();
            require!(
                Rule::Leaving,
                !is_rolling && !is_second,
                "{ours} leaves while {} is down",
                other.workload.id.name
            );
        }
        Ok(())
    }

    pub fn after_deletion(&self, cluster: &Cluster) -> Verdict {
        self.require_restored(cluster)?;
        for set in cluster.sets.values() {
            require!(
                Rule::Leaving,
                !set.is_held() && !set.workload.has_reference_label,
                "{} stays held",
                set.workload.id.name
            );
        }
        for set in cluster.sets.values().filter(|_| !self.writes.is_empty()) {
            let is_released = set.workload.chain.is_none() && set.workload.controller.is_none();
            require!(Rule::Teardown, is_released, "{} is neither deleted nor released", set.workload.id.name);
        }
        Ok(())
    }
}

pub(super) fn deletion(workload: &Identity, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
    if chain.is_deleting() {
        require!(Rule::Uninstall, !cluster.is_crd_terminating, "{} goes with the CRD", workload.name);
    }
    let position = chain.spec.steps.iter().position(|step| name(step) == workload.name);
    let is_asked_for = if position.is_some() { chain.is_deleting() } else { chain.spec.prune };
    require!(Rule::NothingLost, is_asked_for, "{} is deleted", workload.name);
    for later in position.map_or(&[][..], |position| &chain.spec.steps[position + 1..]) {
        let is_gone = cluster.sets.get(&name(later)).is_none_or(|set| set.workload.chain.is_none())
            || are_peers(chain, &later.name, workload.name.trim_start_matches("db-"));
        require!(Rule::Teardown, is_gone, "{} goes before {}", workload.name, later.name);
    }
    Ok(())
}
