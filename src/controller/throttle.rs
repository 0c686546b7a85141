//! A limit on how often a chain writes to one object, for a plan that does not settle.
//!
//! A backoff between reconciles cannot do this: each write comes back through the watch, and starts the next at once.

use std::time::{Duration, Instant};

use crate::{
    planner::{Action, Purpose},
    resource::{Digest, RolloutChain},
};

/// A token bucket for each object, kept as the time when it will be full again. A new spec or revision fills them all.
#[derive(Default)]
pub(super) struct Throttle {
    generation_and_revision: (i64, i64),
    full_at: Vec<(Digest, Instant)>,
}

impl Throttle {
    /// Counts an action, or says how long it has to wait.
    pub fn admit(&mut self, action: &Action, chain: &RolloutChain, now: Instant) -> Result<(), Duration> {
        // A step that goes pod by pod writes again for each, however fast they come up.
        let steps = chain.status.iter().flat_map(|status| &status.steps);
        let updated: i64 = steps
            .filter(|step| step.state.decisions.pod_rollout.is_some())
            .map(|step| i64::from(step.updated_replicas) - i64::from(step.replicas.unwrap_or(0)) * 2)
            .sum();
        // So does a drain.
        let mut evictions = chain.status.iter().flat_map(|status| &status.evictions);
        let evicted = evictions.find(|(_, eviction)| eviction.has_turn()).map_or("", |(uid, _)| uid);
        let updated = format!("{updated} {evicted}");
        let object = match action {
            Action::Ask(_) | Action::Call(_) => return Ok(()),
            Action::WriteStatus(..) | Action::SetFinalizers(..) => ["chain", &updated],
            Action::Apply(manifest) => ["statefulset", &manifest.target.name],
            Action::SetPartition(manifest, pod) => ["partition", pod.as_ref().unwrap_or(&manifest.target.name)],
            Action::Scale { removes: Some(pod), .. } => ["size", pod],
            Action::Patch(patch) => match &patch.purpose {
                Purpose::LetGo(Some(pod)) => ["partition", pod],
                _ => ["statefulset", &patch.workload.name],
            },
            Action::SetCondition(workload, message) => [&workload.name, message.as_deref().unwrap_or_default()],
            Action::GrowClaim(claim, _) => ["claim", &claim.id.name],
            Action::Restore(regrowth) => ["restore", &regrowth.stateful_set],
            Action::Scale { workload, .. }
            | Action::Orphan(workload, ..)
            | Action::SetMetadata(workload, _)
            | Action::Release(workload)
            | Action::Delete(workload) => ["statefulset", &workload.name],
            Action::DeletePod { pod, .. } => ["pod", &pod.name],
            Action::CreateJob(hook) => ["job", &hook.name],
            Action::DeleteJob(job) => ["job", &job.id.name],
            Action::CreateControllerRevision(archive) => ["controllerrevision", &archive.name],
            Action::DeleteControllerRevision(name) => ["controllerrevision", name],
        };
        // A step with every gate is recorded about six times, and may take no time at all.
        let steps = u32::try_from(chain.spec.steps.len()).unwrap_or(0);
        let (burst, interval) = match object {
            ["chain", _] => (16 + 6 * steps, Duration::from_millis(250)),
            _ => (10, Duration::from_secs(2)),
        };

        let present = (chain.generation(), chain.status.as_ref().map_or(0, |status| status.revision));
        let is_same_spec = std::mem::replace(&mut self.generation_and_revision, present) == present;
        self.full_at.retain(|(_, full_at)| is_same_spec && *full_at > now);
        let object = Digest::of(object);
        let Some((_, full_at)) = self.full_at.iter_mut().find(|(known, _)| *known == object) else {
            self.full_at.push((object, now + interval));
            return Ok(());
        };
        let wait = (*full_at + interval).saturating_duration_since(now + interval * burst);
        if !wait.is_zero() {
            return Err(wait);
        }
        *full_at += interval;
        Ok(())
    }

    pub fn is_idle(&self, now: Instant) -> bool {
        self.full_at.iter().all(|(_, full_at)| *full_at <= now)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_object_gets_a_burst_and_then_a_steady_rate_until_the_spec_changes() {
        let chain = |generation: i64| {
            serde_json::from_value(json!({"metadata": {"generation": generation}, "spec": {"steps": []}})).unwrap()
        };
        let (mut throttle, start) = (Throttle::default(), Instant::now());
        let mut admit = |name: &str, generation, seconds| {
            throttle.admit(
                &Action::DeleteControllerRevision(name.into()),
                &chain(generation),
                start + Duration::from_secs(seconds),
            )
        };
        assert_eq!((0..20).filter(|_| admit("a", 1, 0).is_ok()).count(), 10);
        assert_eq!([admit("a", 1, 1), admit("b", 1, 1)], [Err(Duration::from_secs(1)), Ok(())]);
        assert_eq!(
            [admit("a", 1, 2), admit("a", 1, 2), admit("a", 2, 2)],
            [Ok(()), Err(Duration::from_secs(2)), Ok(())]
        );
    }
}
