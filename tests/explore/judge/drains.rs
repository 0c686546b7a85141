//! The rules for a chain with `guardEvictions` and `pods.decommission`, which take the place of those for updates alone.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rolloutchain::internals::{Action, Gate, Hook, JobState, Pod, RolloutChain, StepSpec};

use super::{are_peers, name};
use crate::{
    cluster::Cluster,
    moves::{Hooks, Lag, Move},
    rule::{Rule, Verdict, require},
    stateful_set::{Set, is_healthy},
    template::works,
    user::DEADLINE,
};

/// A StatefulSet and an ordinal.
type Place = (String, i32);

#[derive(Clone, Default)]
pub struct Drains {
    /// The turns without lag since something last went wrong by itself. The operator needs two to act on that.
    calm_turns: u32,
    /// A `skip` is a person's word that the budget does not apply.
    has_skipped: bool,
    /// With the status, the operator may have lost that a pod is leaving.
    has_lost_status: bool,
    /// By UID.
    healthy: BTreeSet<String>,
    has_been_ready: BTreeSet<String>,
    prepared: BTreeSet<String>,
    /// When each pod was evicted whose replacement has yet to be ready.
    evicted: BTreeMap<Place, Timestamp>,
    decommissioned: BTreeSet<Place>,
    /// When each Job of a `decommission` began, while its pod is a member.
    leaving_since: BTreeMap<Place, Timestamp>,
    jobs: BTreeMap<String, Hook>,
}

fn step_of<'a>(chain: &'a RolloutChain, set: &str) -> &'a StepSpec {
    chain.spec.steps.iter().find(|step| name(step) == set).unwrap()
}

fn place_of(hook: &Hook) -> Option<Place> {
    Some((format!("db-{}", hook.step), hook.scope.ordinal()?))
}

fn pods_down(set: &Set) -> usize {
    set.spec.ordinals().filter(|ordinal| !set.pods.get(ordinal).is_some_and(is_healthy)).count()
}

impl Drains {
    pub fn note_move(&mut self, one: Move) {
        match one {
            Move::StatusLost => {
                self.calm_turns = 0;
                self.has_lost_status = true;
                self.evicted.clear();
                self.decommissioned.clear();
                self.jobs.retain(|_, hook| hook.gate == Gate::Before);
            }
            Move::PodFails(..) | Move::DeletePod(..) | Move::FirstImageBreaks(_) | Move::Refuse(_) => {
                self.calm_turns = 0;
            }
            _ => {}
        }
    }

    pub fn note_skip(&mut self) {
        self.has_skipped = true;
    }

    pub fn note_turn(&mut self, lag: Lag, cluster: &Cluster) {
        self.calm_turns += u32::from(lag == Lag::None && cluster.refused.is_none());
    }

    /// Takes note of the cluster as it is now. A pod that has begun to go since the last look has gone for an update.
    pub fn watch(&mut self, cluster: &Cluster) -> Verdict {
        let has_succeeded = |job: &String| cluster.jobs.get(job).is_some_and(|job| job.state == JobState::Succeeded);
        for (_, hook) in self.jobs.extract_if(.., |job, _| has_succeeded(job)).collect::<Vec<_>>() {
            self.note_passed(&hook, cluster);
        }
        let pod_at = |(set, ordinal): &Place| cluster.sets.get(set)?.pods.get(ordinal);
        let is_member =
            |(set, ordinal): &Place| cluster.sets.get(set).is_some_and(|set| set.spec.ordinals().contains(ordinal));
        self.decommissioned.retain(|place| is_member(place) || pod_at(place).is_some());
        self.leaving_since.retain(|place, _| is_member(place));
        self.evicted.retain(|place, at| {
            let is_on_its_way =
                pod_at(place).is_none_or(|pod| !is_healthy(pod) && works(&pod.image) && pod.trouble.is_none());
            is_member(place) && is_on_its_way && cluster.now.duration_since(*at).as_secs() < DEADLINE
        });
        let pods = || cluster.sets.values().flat_map(|set| set.pods.values());
        let updated = pods().find(|pod| pod.terminating && self.healthy.contains(&pod.id.uid));
        if let Some(pod) = updated.filter(|_| self.is_in_force()) {
            let evicted =
                self.evicted.keys().find(|(set, _)| !pod.id.name.starts_with(set) && !Self::is_peer(set, pod, cluster));
            require!(Rule::OneBudget, evicted.is_none(), "{} goes while {evicted:?} is evicted", pod.id.name);
            let leaving = self.leaving_beside(pod, cluster);
            require!(Rule::OneBudget, leaving.is_none(), "{} goes while {leaving:?} is leaving", pod.id.name);
        }
        self.healthy = pods().filter(|pod| is_healthy(pod)).map(|pod| pod.id.uid.clone()).collect();
        self.has_been_ready.extend(self.healthy.clone());
        Ok(())
    }

    pub fn eviction(&mut self, set: &str, pod: &Pod, cluster: &Cluster) -> Verdict {
        self.healthy.remove(&pod.id.uid);
        if !pod.ready {
            return Ok(());
        }
        self.evicted.insert((set.into(), pod.ordinal), cluster.now);
        let pods = step_of(cluster.chain.as_ref().unwrap(), set).pods.clone().unwrap_or_default();
        if pods.before.is_some() && !self.has_skipped {
            require!(Rule::EvictionHooks, self.prepared.contains(&pod.id.uid), "{} has not had its hook", pod.id.name);
        }
        let leaving = self.leaving_beside(pod, cluster).filter(|_| self.is_in_force());
        require!(Rule::OneBudget, leaving.is_none(), "{} is evicted while {leaving:?} is leaving", pod.id.name);
        for (name, other) in cluster.sets.iter().filter(|_| self.is_in_force()) {
            let most = if name == set { pods.max_unavailable.unwrap_or(1) as usize } else { 1 };
            let has_room = pods_down(other) < most || name != set && Self::is_peer(name, pod, cluster);
            require!(Rule::OneBudget, has_room, "{} is evicted while {name} has a pod down", pod.id.name);
        }
        Ok(())
    }

    /// Judges a write that is about to succeed.
    pub fn before(&mut self, action: &Action, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        match action {
            Action::Call(attempt) if cluster.hooks == Hooks::Succeed => self.note_passed(&attempt.hook, cluster),
            Action::CreateJob(hook) => {
                let leaving = place_of(hook).filter(|_| hook.gate == Gate::Decommission);
                self.leaving_since.extend(leaving.map(|place| (place, cluster.now)));
                self.jobs.insert(hook.name.clone(), Hook::clone(hook));
            }
            Action::Apply(manifest) | Action::SetPartition(manifest, _) => {
                return self.resize(&manifest.target.name, manifest.replicas, chain, cluster);
            }
            Action::Scale { workload, replicas, .. } => {
                return self.resize(&workload.name, Some(*replicas), chain, cluster);
            }
            _ => {}
        }
        Ok(())
    }

    fn resize(&mut self, name: &str, replicas: Option<i32>, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        let has_hook = step_of(chain, name).pods.as_ref().is_some_and(|pods| pods.decommission.is_some());
        let set = cluster.sets.get(name).filter(|_| has_hook && !self.has_skipped);
        let is_removed = |pod: &&Pod| Some(pod.ordinal) >= replicas && !pod.terminating;
        let members =
            set.iter().flat_map(|set| set.pods.values().filter(|pod| set.spec.ordinals().contains(&pod.ordinal)));
        for (count, pod) in members.filter(is_removed).enumerate() {
            let has_passed = self.decommissioned.contains(&(name.into(), pod.ordinal));
            let is_free = has_passed || !self.has_been_ready.contains(&pod.id.uid);
            require!(Rule::Decommission, is_free && count == 0, "{} is removed out of turn", pod.id.name);
            self.healthy.remove(&pod.id.uid);
        }
        Ok(())
    }

    /// A pod of another step that is leaving its cluster or has left it, and has yet to be removed or miss its deadline.
    fn leaving_beside(&self, pod: &Pod, cluster: &Cluster) -> Option<Place> {
        if self.has_lost_status {
            return None;
        }
        let is_running = |hook: &&Hook| {
            hook.gate == Gate::Decommission
                && cluster.jobs.get(&hook.name).is_some_and(|job| job.state == JobState::Running)
        };
        let at_hook = self.jobs.values().filter(is_running).filter_map(place_of);
        at_hook.chain(self.decommissioned.iter().cloned()).find(|place @ (set, ordinal)| {
            let is_member = cluster.sets.get(set).is_some_and(|set| set.spec.ordinals().contains(ordinal));
            let since = self.leaving_since.get(place);
            let is_overdue = since.is_some_and(|since| cluster.now.duration_since(*since).as_secs() >= DEADLINE);
            is_member && !is_overdue && !pod.id.name.starts_with(set) && !Self::is_peer(set, pod, cluster)
        })
    }

    pub fn require_none_left(&self) -> Verdict {
        let is_left = !self.decommissioned.is_empty() && !self.has_skipped;
        require!(Rule::Decommission, !is_left, "{:?} stays after its hook", self.decommissioned);
        Ok(())
    }

    fn is_in_force(&self) -> bool {
        self.calm_turns >= 2 && !self.has_skipped
    }

    fn is_peer(set: &str, pod: &Pod, cluster: &Cluster) -> bool {
        let chain = cluster.chain.as_ref().unwrap();
        are_peers(chain, &step_of(chain, set).name, &step_of(chain, pod.id.name.rsplit_once('-').unwrap().0).name)
    }

    fn note_passed(&mut self, hook: &Hook, cluster: &Cluster) {
        let Some(place) = place_of(hook) else { return };
        match hook.gate {
            Gate::Before => {
                self.prepared.extend(cluster.sets[&place.0].pods.get(&place.1).map(|pod| pod.id.uid.clone()));
            }
            Gate::Decommission => drop(self.decommissioned.insert(place)),
            _ => {}
        }
    }
}
