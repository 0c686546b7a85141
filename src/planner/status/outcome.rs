//! The Events that an action gives rise to.

use jiff::Timestamp;

use super::{event::Event, transition::Transition};
use crate::{
    planner::{
        objects::bytes,
        protocol::{Action, Fact},
        render::{LiveState, Purpose, query},
    },
    resource::{Cause, RolloutChain, RolloutChainStatus},
};

/// What happened, given that this action on this copy of the chain came to this.
pub fn events_of(action: &Action, fact: &Fact, chain: &RolloutChain, now: Timestamp) -> Vec<Event> {
    match fact {
        Fact::Failed(_) | Fact::ChainChanged | Fact::Verdict(.., Err(_)) | Fact::HookVerdict(_, Err(_)) => Vec::new(),
        Fact::PutBack(workload, edits) | Fact::ScaledBack(workload, edits) => {
            let reverted =
                Event::EditReverted { step: workload.step.clone().unwrap_or_default(), edits: edits.clone() };
            [of_action(action, chain, now), vec![reverted]].concat()
        }
        _ => of_action(action, chain, now),
    }
}

/// What happened, given that this action succeeded on this copy of the chain.
fn of_action(action: &Action, chain: &RolloutChain, now: Timestamp) -> Vec<Event> {
    match action {
        Action::WriteStatus(new, _) => {
            let none = RolloutChainStatus::default();
            let old = chain.status.as_ref().unwrap_or(&none);
            // The CRD gives every chain a status, so one that has none had one that we could not read.
            let lost = chain.status.is_none().then_some(Event::StatusLost);
            let warnings = warnings(chain).filter(|_| old.observed_generation != new.observed_generation);
            lost.into_iter().chain(warnings).chain(Transition { old, new, now }.events()).collect()
        }
        Action::Apply(manifest) if manifest.live_state == LiveState::Edited => Vec::new(),
        Action::Apply(manifest) if manifest.live_state == LiveState::Deleted => {
            vec![Event::Recreated { step: manifest.metadata.step.clone(), name: manifest.target.name.clone() }]
        }
        Action::Apply(manifest) => vec![Event::StepStarted {
            step: manifest.metadata.step.clone(),
            name: manifest.target.name.clone(),
            // A rollback writes under the number of the revision that it leaves.
            revision: chain
                .status
                .iter()
                .flat_map(|status| &status.rollback)
                .next()
                .map_or(manifest.metadata.annotations.revision, |rollback| rollback.to),
        }],
        Action::SetPartition(manifest, Some(pod)) => {
            vec![Event::ReplacingPod { step: manifest.metadata.step.clone(), pod: pod.clone() }]
        }
        Action::Patch(patch) => {
            let (step, name) = (patch.step.clone(), patch.workload.name.clone());
            Vec::from_iter(match &patch.purpose {
                Purpose::Take | Purpose::TakeOver => Some(Event::Held { step, name }),
                Purpose::TakeLate => Some(Event::TooLate { step, name }),
                Purpose::Start(annotations) => {
                    Some(Event::ReferenceStarted { step, name, revision: annotations.revision })
                }
                Purpose::LetGo(pod) => pod.clone().map(|pod| Event::ReplacingPod { step, pod }),
                Purpose::Pause | Purpose::GiveBack | Purpose::Restart(_) | Purpose::Lift => None,
            })
        }
        Action::Scale { step, removes: Some(pod), .. } => {
            vec![Event::RemovingPod { step: step.clone(), pod: pod.clone() }]
        }
        Action::Scale { step, workload, replicas, removes: None } => {
            vec![Event::ScaledUp { step: step.clone(), name: workload.name.clone(), replicas: *replicas }]
        }
        Action::GrowClaim(claim, size) => {
            let (claim, from, to) = (claim.id.name.clone(), claim.request.clone(), size.clone());
            vec![if bytes(&to) < bytes(&from) {
                Event::RequestLowered { claim, from, to }
            } else {
                Event::GrowingClaim { claim, from, to }
            }]
        }
        Action::Orphan(workload, _, pending) => {
            vec![Event::VolumesGrown { name: workload.name.clone(), pending: pending.clone() }]
        }
        Action::DeletePod { step, pod, cause: Cause::Update, .. } => {
            vec![Event::ReplacingPod { step: step.clone(), pod: pod.name.clone() }]
        }
        Action::DeletePod { pod, .. } => vec![Event::StuckPodDeleted(pod.name.clone())],
        Action::DeleteJob(job) if job.is_active() => vec![Event::HookStopped(job.id.name.clone())],
        Action::Release(workload) => vec![Event::Released(workload.name.clone())],
        Action::Delete(workload) => vec![Event::Deleted(workload.name.clone())],
        _ => Vec::new(),
    }
}

/// What is allowed in a spec, and is unlikely to be meant.
pub fn warnings(chain: &RolloutChain) -> impl Iterator<Item = Event> {
    chain.spec.steps.iter().flat_map(|step| {
        let toothless =
            step.all_gates().flat_map(|gates| gates.checks).filter(|check| query::cannot_fail(&check.query));
        toothless.map(|check| Event::CheckCannotFail { step: step.name.clone(), check: check.name.clone() })
    })
}
