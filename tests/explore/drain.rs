//! A node drain in the model: it asks for each of its pods in every turn, and the real webhook's decision answers.

use rolloutchain::internals::{EvictionAnswer, EvictionRequest, RolloutChain};
use serde_json::{Value, from_value, json};

use crate::{rule::Verdict, world::World};

impl World {
    /// A node has the pod with this ordinal of every step.
    pub fn begin_drain(&mut self, ordinal: i32) {
        let pods = self.cluster.sets.values().filter_map(|set| set.pods.get(&ordinal));
        self.drained.extend(pods.map(|pod| pod.id.uid.clone()));
    }

    pub fn evict(&mut self) -> Verdict {
        for uid in self.drained.clone() {
            let mut pods =
                self.cluster.sets.iter().flat_map(|(name, set)| set.pods.values().map(move |pod| (name, pod)));
            let Some((name, pod)) = pods.find(|(_, pod)| pod.id.uid == uid && !pod.terminating) else {
                self.drained.remove(&uid);
                continue;
            };
            let (name, pod, chain) = (name.clone(), pod.clone(), self.cluster.chain.clone().unwrap());
            let is_allowed = match (EvictionRequest { chain: &chain, pod: &pod }).answer(self.cluster.now) {
                EvictionAnswer::Allow => true,
                EvictionAnswer::Reserve(patch) => {
                    self.enter(&chain, &patch);
                    true
                }
                EvictionAnswer::Enter(patch) => {
                    self.enter(&chain, &patch);
                    false
                }
                EvictionAnswer::Undecided(_) | EvictionAnswer::Refuse(_) => false,
            };
            if is_allowed && !self.is_disruption_budget_used_up {
                self.tell(|| format!("  pod {} is evicted", pod.id.name));
                self.judge.drains.as_mut().unwrap().eviction(&name, &pod, &self.cluster)?;
                self.cluster.sets.get_mut(&name).unwrap().delete_pod(pod.ordinal);
                self.cluster.set_changes += 1;
            }
        }
        Ok(())
    }

    fn enter(&mut self, chain: &RolloutChain, patch: &Value) {
        let mut chain = chain.clone();
        let status = chain.status.get_or_insert_with(|| from_value(json!({})).unwrap());
        let mut evictions = json!(status.evictions);
        json_patch::merge(&mut evictions, &patch["status"]["evictions"]);
        status.evictions = from_value(evictions).unwrap();
        self.cluster.store_chain(chain);
    }
}
