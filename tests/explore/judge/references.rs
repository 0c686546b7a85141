//! The rules for a chain of references, whose templates are whatever their owner has written.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rolloutchain::internals::{
    Action, ConditionType, PartitionPatch, Purpose, RolloutChain, RolloutChainStatus, Scope, StepPhase, StepSpec, keys,
};

use super::{Judge, are_peers, name, release};
use crate::{
    cluster::Cluster,
    owner::SETTLE,
    rule::{Rule, Verdict, require},
    stateful_set::Set,
    template::{Image, Template},
};

#[derive(Clone, Default)]
pub(super) struct References {
    /// When each StatefulSet first had each image, and those on which it has rolled out.
    first_written: BTreeMap<(String, Image), Timestamp>,
    landed: BTreeSet<(String, Image)>,
    /// The image for which each one's turn last began.
    begun: BTreeMap<String, Image>,
}

fn key(set: &Set) -> (String, Image) {
    (set.workload.id.name.clone(), set.spec.image)
}

impl References {
    pub fn watch(&mut self, cluster: &Cluster) {
        for set in cluster.sets.values() {
            self.first_written.entry(key(set)).or_insert(cluster.now);
            if set.has_rolled_out() {
                self.landed.insert(key(set));
            }
        }
    }

    pub fn has_begun(&self, set: &Set) -> bool {
        self.begun.get(&set.workload.id.name) == Some(&set.spec.image)
    }
}

impl Judge {
    pub(super) fn by_reference(&mut self, action: &Action, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        let takes_over = match action {
            Action::SetMetadata(_, metadata) => metadata.owned,
            action => matches!(action, Action::Apply(_) | Action::SetPartition(..) | Action::Delete(_)),
        };
        require!(Rule::HandsOff, !takes_over, "the chain takes a referenced StatefulSet for its own");

        let mut live = chain.clone();
        for step in &mut live.spec.steps {
            cluster.sets.get(&name(step)).map_or(Template::FIRST, Set::wanted).give_to(step);
            step.workload_ref = None;
        }
        self.letting_go(action, &live, cluster)?;
        match action {
            Action::Patch(hold) => self.lowering(hold, chain, cluster),
            Action::WriteStatus(status, _) => self.status_of_references(status, &live, cluster),
            Action::CreateJob(hook) if hook.scope != Scope::Step => self.hook(hook, &live, cluster),
            _ => Ok(()),
        }
    }

    fn status_of_references(&mut self, status: &RolloutChainStatus, live: &RolloutChain, cluster: &Cluster) -> Verdict {
        for (step, reported) in live.spec.steps.iter().zip(&status.steps) {
            if cluster.chain.as_ref().is_some_and(|chain| chain.status.is_none()) {
                self.forget_pace(&name(step));
            }
            let landed = self.references.iter().flat_map(|known| &known.landed).filter(|(set, _)| *set == name(step));
            let images = landed.map(|(_, image)| (*image).to_owned()).filter(|_| reported.phase == StepPhase::Done);
            self.done_with.entry(name(step)).or_default().extend(images);
        }
        if status.true_condition(ConditionType::Ready).is_none() {
            return Ok(());
        }
        let mut is_whole = true;
        for step in &live.spec.steps {
            let is_skipped = self.is_overridden(keys::SKIP, step, status.revision);
            let seen = self.in_plain_sight(&name(step), cluster);
            is_whole &= seen.is_some();
            if is_skipped {
                self.forget_pace(&name(step));
            } else if let Some(set) = seen {
                let has_landed = self.references.as_ref().unwrap().landed.contains(&key(set));
                require!(Rule::HonestReady, has_landed, "Ready before {} has rolled out", step.name);
            }
        }
        if is_whole {
            self.excused.extend(live.spec.steps.iter().map(release));
            self.completed.steps = Some(live.spec.steps.clone());
        }
        Ok(())
    }

    fn lowering(&mut self, hold: &PartitionPatch, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        let set = &cluster.sets[&hold.workload.name];
        let position = chain.spec.steps.iter().position(|step| name(step) == hold.workload.name);
        if let (Purpose::Start(_), Some(position)) = (&hold.purpose, position) {
            self.references.as_mut().unwrap().begun.insert(hold.workload.name.clone(), set.spec.image);
            self.turn_of_reference(set, position, chain, cluster)?;
        }
        Ok(())
    }

    fn turn_of_reference(&self, set: &Set, position: usize, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        let (known, status, ours) =
            (self.references.as_ref().unwrap(), chain.status.as_ref().unwrap(), &set.workload.id.name);
        let seen = |step: &StepSpec| self.in_plain_sight(&name(step), cluster);
        for written in chain.spec.steps.iter().filter_map(seen).chain([set]) {
            let age = cluster.now.duration_since(known.first_written[&key(written)]).as_secs();
            require!(Rule::Settled, age >= SETTLE, "{ours} starts just after {} has changed", written.workload.id.name);
        }
        // A step that is down may go first, under a hold or with a quorum.
        if !set.has_pods_waiting() || !set.is_up() {
            return Ok(());
        }
        let (earlier, later) = chain.spec.steps.split_at(position);
        let unskipped = |step: &&StepSpec| {
            !self.is_overridden(keys::SKIP, step, status.revision)
                && !are_peers(chain, &step.name, &chain.spec.steps[position].name)
        };
        if status.reverting && chain.spec.hold_while_degraded != Some(true) {
            for later in later
                .iter()
                .filter(unskipped)
                .filter_map(seen)
                .filter(|later| later.has_pods_waiting() && later.is_up())
            {
                require!(Rule::Unwinding, known.has_begun(later), "{ours} goes back before {}", later.workload.id.name);
            }
        } else if !status.reverting {
            let deployments = earlier.iter().filter(unskipped).filter_map(|step| cluster.sets.get(&name(step)));
            for earlier in deployments.filter(|set| set.workload.is_deployment() && known.has_begun(set)) {
                let name = &earlier.workload.id.name;
                if self.cached.get(name) == Some(&earlier.workload.id.version) {
                    require!(
                        Rule::OldPodsGone,
                        known.landed.contains(&key(earlier)),
                        "{ours} starts while {name} has old pods"
                    );
                }
            }
            for earlier in earlier.iter().filter(unskipped).filter_map(seen) {
                require!(
                    Rule::Order,
                    known.landed.contains(&key(earlier)),
                    "{ours} starts before {} is ready",
                    earlier.workload.id.name
                );
            }
        }
        Ok(())
    }
}
