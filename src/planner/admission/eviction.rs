//! What the webhook answers to an eviction. Only the leader gives a ready pod its turn, so a replica enters the request in the
//! chain's status, and answers by what it then finds there.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    planner::objects::{Pod, step_in_the_way},
    resource::{Cause, Eviction, EvictionPhase, RolloutChain, StepDecisions, StepSpec, StepStatus, elapsed},
};

/// A request that is repeated is entered again only after this long, since a drain repeats it for every pod.
const RENEWAL: Duration = Duration::from_secs(8);

/// The chain has to be read before the pod.
#[derive(Clone, Copy)]
pub struct EvictionRequest<'a> {
    pub chain: &'a RolloutChain,
    pub pod: &'a Pod,
}

#[derive(Debug, PartialEq)]
pub enum EvictionAnswer {
    Allow,
    /// The pod is down already. This merge patch of the chain counts it as down, should it turn ready just now.
    Reserve(Value),
    /// Send this merge patch, and ask again.
    Enter(Value),
    /// It may be allowed in a moment. If not, this is why.
    Undecided(String),
    Refuse(String),
}

impl EvictionRequest<'_> {
    pub fn answer(self, now: Timestamp) -> EvictionAnswer {
        let Self { chain, pod } = self;
        let unknown = Eviction::default();
        let known = chain.status.as_ref().and_then(|status| status.evictions.get(&pod.id.uid)).unwrap_or(&unknown);
        let patch = |entry: Value| json!({"evictions": {&pod.id.uid: entry}});
        // The hook itself may have made the pod unready.
        let is_at_hook = known.phase == EvictionPhase::Preparing && !known.has_failed || self.is_at_another_hook();
        let why = self.refusal(known.message.as_deref().unwrap_or("the leading operator has yet to give it its turn"));

        if let Some(answer) = self.without_a_turn() {
            answer
        } else if known.phase == EvictionPhase::Allowed {
            EvictionAnswer::Allow
        } else if !pod.ready && !is_at_hook {
            // It is for this request alone. Once the pod is ready, the next needs a turn and `before`.
            let entry = json!({
                "pod": pod.id.name, "phase": EvictionPhase::Expiring, "progressedAt": null, "gate": null, "hasFailed": null,
            });
            let version = &chain.metadata.resource_version;
            EvictionAnswer::Reserve(json!({"metadata": {"resourceVersion": version}, "status": patch(entry)}))
        } else if known.asked_at.is_none_or(|asked| elapsed(asked, now) >= RENEWAL) {
            EvictionAnswer::Enter(json!({"status": patch(json!({"pod": pod.id.name, "askedAt": now}))}))
        } else if known.waits_for.is_some() {
            EvictionAnswer::Refuse(why)
        } else {
            EvictionAnswer::Undecided(why)
        }
    }

    /// A dry run may enter nothing and run no hook, so it goes by what the status says is down.
    pub fn dry_run(self) -> EvictionAnswer {
        let Self { chain, pod } = self;
        if let Some(answer) = self.without_a_turn() {
            return answer;
        }
        let Some(status) = chain.status.as_ref().filter(|_| pod.ready) else { return EvictionAnswer::Allow };
        let is_own = |step: &StepStatus| pod.id.name == format!("{}-{}", step.workload(), pod.ordinal);
        let own = status.steps.iter().position(is_own).unwrap_or_default();
        let down = |step: &StepStatus| {
            let others = status.evictions.values().filter(|other| other.pod != pod.id.name && other.has_turn());
            let going = others.filter(|other| other.step.as_ref() == Some(&step.name)).count();
            let unready = usize::try_from(step.replicas.unwrap_or(0) - step.ready_replicas).unwrap_or(0);
            if step.deployment.is_some() {
                0
            } else {
                unready.max(going).saturating_sub(step.state.decisions.excused.len())
            }
        };
        let disturbed: Vec<_> =
            status.steps.iter().zip(0..).filter(|(step, _)| down(step) > 0).map(|(_, at)| at).collect();
        let most = chain.spec.steps.get(own).map_or(1, StepSpec::most_unavailable);
        let other = step_in_the_way(&chain.spec, own, &disturbed).and_then(|other| status.steps.get(other));
        other.or(status.steps.get(own).filter(|own| down(own) >= most)).map_or(EvictionAnswer::Allow, |step| {
            EvictionAnswer::Refuse(self.refusal(&format!("step {} has a pod down, or about to be", step.name)))
        })
    }

    /// The answer for a pod that is not guarded, or that nothing would replace.
    fn without_a_turn(self) -> Option<EvictionAnswer> {
        let Self { chain, pod } = self;
        let is_guarded = chain.spec.guard_evictions && !chain.is_deleting() && !pod.terminating && !pod.has_ended;
        match pod.owner {
            Some(_) if is_guarded => None,
            None if is_guarded && pod.ready && !pod.revision.is_empty() => Some(EvictionAnswer::Refuse(
                self.refusal("nothing would replace it; create its StatefulSet again, or delete the pod"),
            )),
            _ => Some(EvictionAnswer::Allow),
        }
    }

    /// Whether the `before` of an update or a `decommission` is at work on the pod.
    fn is_at_another_hook(self) -> bool {
        let steps = self.chain.status.iter().flat_map(|status| &status.steps).map(|step| &step.state.decisions);
        steps.filter(|decisions| decisions.gates.failure.is_none()).flat_map(StepDecisions::at_gates).any(|turn| {
            turn.cause != Cause::Eviction && turn.is_preparing() && turn.prepared.as_ref() == Some(&self.pod.id.uid)
        })
    }

    fn refusal(self, why: &str) -> String {
        format!("RolloutChain {} cannot let pod {} go yet: {why}", self.chain.name(), self.pod.id.name)
    }
}
