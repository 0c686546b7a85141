//! What is worth telling: each becomes a Kubernetes Event and a log line, and some are counted in metrics.

use std::time::Duration;

use jiff::Timestamp;
use strum::IntoStaticStr;
use thiserror::Error;

use crate::planner::{
    objects::{Edits, bytes},
    protocol::{Action, Cause, Fact},
    render::{LiveState, Purpose, query},
};
use crate::resource::{
    ConditionType, EvictionPhase, Gate, Outcome, Phase, Rollback, RolloutChain, RolloutChainStatus, StepPhase,
    StepStatus, WorkloadName, elapsed, keys,
};

/// Something that happened to a chain.
#[derive(Clone, Debug, PartialEq, Eq, Error, IntoStaticStr)]
pub enum Event {
    #[error("rolling out revision {0}")]
    RolloutStarted(i64),
    #[error("revision {revision} is rolled out")]
    RolloutCompleted { revision: i64, took: Duration },
    #[error("revision {0} gave way to a newer one")]
    RolloutSuperseded(i64),
    #[error("running revision {0} again")]
    Retrying(i64),
    #[error("{step} failed, so the steps go back to revision {to}: {cause}")]
    RollingBack { step: String, to: i64, cause: String },
    #[error("{message}")]
    Stalled { reason: String, message: String },
    #[error("nothing more is written until spec.suspend is false")]
    Suspended,
    #[error("the chain is no longer suspended")]
    Resumed,
    #[error("{step}: wrote revision {revision} to StatefulSet {name}")]
    StepStarted { step: String, name: String, revision: i64 },
    #[error("{step}: {} has its turn in revision {revision}", WorkloadName::of(name))]
    #[strum(serialize = "StepStarted")]
    ReferenceStarted { step: String, name: String, revision: i64 },
    #[error("{step}: the pods of {} now change only in its turn", WorkloadName::of(name))]
    Held { step: String, name: String },
    #[error(
        "{step}: {} was already rolling when the chain found it, so some pods have changed out of turn, and the rest are held. Next time, apply the chain before the upgrade",
        WorkloadName::of(name)
    )]
    TooLate { step: String, name: String },
    #[error(
        "{step}: {} has the annotation {}, so writes to it restart its pods out of turn",
        WorkloadName::of(name),
        keys::BYPASS
    )]
    Bypassed { step: String, name: String },
    #[error("{step}: scaled StatefulSet {name} to {replicas} pods, ahead of its turn")]
    ScaledUp { step: String, name: String, replicas: i32 },
    #[error("growing claim {claim} from {from} to {to}")]
    GrowingClaim { claim: String, from: String, to: String },
    #[error("claim {claim} has not grown to {from}, which is no longer wanted, so it now requests {to}")]
    RequestLowered { claim: String, from: String, to: String },
    #[error(
        "the claims of StatefulSet {name} have grown, so it is created anew around its running pods{}",
        awaiting_restart(pending)
    )]
    VolumesGrown { name: String, pending: Vec<String> },
    #[error("{step}: replacing pod {pod}")]
    ReplacingPod { step: String, pod: String },
    #[error("{step}: scaling down by pod {pod}")]
    RemovingPod { step: String, pod: String },
    #[error("pod {pod} cannot be evicted yet: {why}")]
    EvictionWaiting { pod: String, why: String },
    #[error("pod {0} may be evicted")]
    EvictionAllowed(String),
    #[error(
        "pod {0} was not evicted in its turn: the drain was given up, a PodDisruptionBudget refuses, or another pod is down"
    )]
    EvictionExpired(String),
    #[error("evictions no longer wait for the hooks and the pods that held them up, as the skip {0} asks")]
    SkippedForDrain(String),
    #[error("{step}: at the {gate} gate: {message}")]
    GateReached { step: String, gate: Gate, message: String },
    #[error("{step}: approved for revision {revision}")]
    StepApproved { step: String, revision: i64 },
    #[error("{step}: done")]
    StepDone { step: String, took: Option<Duration> },
    #[error("{step}: skipped for revision {revision}, ready or not")]
    StepSkipped { step: String, revision: i64 },
    #[error("deleted pod {0}, which was left on a superseded template")]
    StuckPodDeleted(String),
    #[error("deleting Job {0}, a hook that nothing waits for and that has not finished by its deadline")]
    HookStopped(String),
    #[error("released {}, which keeps running", WorkloadName::of(.0))]
    Released(String),
    #[error("{step}: StatefulSet {name} was deleted, and is back with the pod template that it had")]
    Recreated { step: String, name: String },
    #[error("deleting StatefulSet {0}")]
    Deleted(String),
    #[error("{step}: put back {edits}; {}", edits.advice())]
    EditReverted { step: String, edits: Edits },
    #[error(
        "{step}: check {check} compares with `bool`, which returns 0 in place of nothing, so it can never fail; remove `bool`"
    )]
    CheckCannotFail { step: String, check: String },
    #[error(
        "the status could not be read, and is built anew from the StatefulSets; there is no earlier revision to go back to"
    )]
    StatusLost,
    #[error("{0}; trying again")]
    ReconcileFailed(String),
}

impl Event {
    /// What happened, given that this action on this copy of the chain came to this.
    pub fn of_outcome(action: &Action, fact: &Fact, chain: &RolloutChain, now: Timestamp) -> Vec<Self> {
        match fact {
            Fact::Failed(_) | Fact::ChainChanged | Fact::Verdict(.., Err(_)) | Fact::HookVerdict(_, Err(_)) => {
                Vec::new()
            }
            Fact::PutBack(workload, edits) | Fact::ScaledBack(workload, edits) => {
                let reverted =
                    Self::EditReverted { step: workload.step.clone().unwrap_or_default(), edits: edits.clone() };
                [Self::of(action, chain, now), vec![reverted]].concat()
            }
            _ => Self::of(action, chain, now),
        }
    }

    /// What happened, given that this action succeeded on this copy of the chain.
    pub fn of(action: &Action, chain: &RolloutChain, now: Timestamp) -> Vec<Self> {
        match action {
            Action::WriteStatus(new, _) => {
                let none = RolloutChainStatus::default();
                let old = chain.status.as_ref().unwrap_or(&none);
                // The CRD gives every chain a status, so one that has none had one that we could not read.
                let lost = chain.status.is_none().then_some(Self::StatusLost);
                let warnings = warnings(chain).filter(|_| old.observed_generation != new.observed_generation);
                lost.into_iter().chain(warnings).chain(Transition { old, new, now }.events()).collect()
            }
            Action::Apply(manifest) if manifest.live_state == LiveState::Edited => Vec::new(),
            Action::Apply(manifest) if manifest.live_state == LiveState::Deleted => {
                vec![Self::Recreated { step: manifest.metadata.step.clone(), name: manifest.target.name.clone() }]
            }
            Action::Apply(manifest) => vec![Self::StepStarted {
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
                vec![Self::ReplacingPod { step: manifest.metadata.step.clone(), pod: pod.clone() }]
            }
            Action::ScaleDown(manifest, pod) => {
                vec![Self::RemovingPod { step: manifest.metadata.step.clone(), pod: pod.clone() }]
            }
            Action::Patch(patch) => {
                let (step, name) = (patch.step.clone(), patch.workload.name.clone());
                Vec::from_iter(match &patch.purpose {
                    Purpose::Take | Purpose::TakeOver => Some(Self::Held { step, name }),
                    Purpose::TakeLate => Some(Self::TooLate { step, name }),
                    Purpose::Start(annotations) => {
                        Some(Self::ReferenceStarted { step, name, revision: annotations.revision })
                    }
                    Purpose::LetGo(pod) => pod.clone().map(|pod| Self::ReplacingPod { step, pod }),
                    Purpose::Pause | Purpose::GiveBack | Purpose::Restart(_) | Purpose::Lift => None,
                })
            }
            Action::Scale { step, workload, replicas } => {
                vec![Self::ScaledUp { step: step.clone(), name: workload.name.clone(), replicas: *replicas }]
            }
            Action::GrowClaim(claim, size) => {
                let (claim, from, to) = (claim.id.name.clone(), claim.request.clone(), size.clone());
                vec![if bytes(&to) < bytes(&from) {
                    Self::RequestLowered { claim, from, to }
                } else {
                    Self::GrowingClaim { claim, from, to }
                }]
            }
            Action::Orphan(workload, _, pending) => {
                vec![Self::VolumesGrown { name: workload.name.clone(), pending: pending.clone() }]
            }
            Action::DeletePod { step, pod, cause: Cause::Update, .. } => {
                vec![Self::ReplacingPod { step: step.clone(), pod: pod.name.clone() }]
            }
            Action::DeletePod { pod, cause: Cause::Stuck | Cause::Trapped | Cause::Abandoned, .. } => {
                vec![Self::StuckPodDeleted(pod.name.clone())]
            }
            Action::DeleteJob(job) if job.is_active() => vec![Self::HookStopped(job.id.name.clone())],
            Action::Release(workload) => vec![Self::Released(workload.name.clone())],
            Action::Delete(workload) => vec![Self::Deleted(workload.name.clone())],
            _ => Vec::new(),
        }
    }

    /// The Event's reason. That of a stall is the Stalled condition's.
    pub fn reason(&self) -> &str {
        match self {
            Self::Stalled { reason, .. } => reason,
            _ => <&'static str>::from(self),
        }
    }

    pub fn is_warning(&self) -> bool {
        matches!(
            self,
            Self::Stalled { .. }
                | Self::RollingBack { .. }
                | Self::StepSkipped { .. }
                | Self::SkippedForDrain(_)
                | Self::EvictionExpired(_)
                | Self::StuckPodDeleted(_)
                | Self::HookStopped(_)
                | Self::EditReverted { .. }
                | Self::TooLate { .. }
                | Self::Bypassed { .. }
                | Self::CheckCannotFail { .. }
                | Self::StatusLost
                | Self::ReconcileFailed(_)
        )
    }
}

fn awaiting_restart(claims: &[String]) -> String {
    if claims.is_empty() {
        return String::new();
    }
    format!(". These finish growing when their pods next start: {}", claims.join(", "))
}

/// What is allowed in a spec, and is unlikely to be meant.
pub fn warnings(chain: &RolloutChain) -> impl Iterator<Item = Event> {
    chain.spec.steps.iter().flat_map(|step| {
        let toothless =
            step.all_gates().flat_map(|gates| gates.checks).filter(|check| query::cannot_fail(&check.query));
        toothless.map(|check| Event::CheckCannotFail { step: step.name.clone(), check: check.name.clone() })
    })
}

/// Two statuses in a row.
struct Transition<'a> {
    old: &'a RolloutChainStatus,
    new: &'a RolloutChainStatus,
    now: Timestamp,
}

impl Transition<'_> {
    fn events(&self) -> Vec<Event> {
        let steps = self.new.steps.iter().flat_map(|step| self.of_step(step));
        self.beginnings().into_iter().chain(steps).chain(self.of_evictions()).chain(self.endings()).flatten().collect()
    }

    fn of_evictions(&self) -> impl Iterator<Item = Option<Event>> {
        let Self { old, new, .. } = self;
        let skip =
            new.observed_skip.clone().filter(|_| new.is_skip_for_drain && new.observed_skip != old.observed_skip);
        let changes = new.evictions.iter().map(|(uid, eviction)| {
            let (pod, was) = (eviction.pod.clone(), old.evictions.get(uid)?);
            match eviction.phase {
                EvictionPhase::Waiting if eviction.waits_for.is_some() && was.waits_for.is_none() => {
                    Some(Event::EvictionWaiting { pod, why: eviction.message.clone()? })
                }
                EvictionPhase::Allowed if was.phase != eviction.phase => Some(Event::EvictionAllowed(pod)),
                EvictionPhase::Expiring if was.phase != eviction.phase => Some(Event::EvictionExpired(pod)),
                _ => None,
            }
        });
        [skip.map(Event::SkippedForDrain)].into_iter().chain(changes)
    }

    fn is_new_revision(&self) -> bool {
        self.new.revision != self.old.revision
    }

    fn since(&self, start: Timestamp) -> Duration {
        elapsed(start, self.now)
    }

    fn beginnings(&self) -> [Option<Event>; 4] {
        let Self { old, new, .. } = self;
        let superseded = old.history.last().filter(|last| self.is_new_revision() && last.outcome.is_none());
        [
            superseded.map(|last| Event::RolloutSuperseded(last.revision)),
            self.is_new_revision().then_some(Event::RolloutStarted(new.revision)),
            match (old.phase == Some(Phase::Suspended), new.phase) {
                (false, Some(Phase::Suspended)) => Some(Event::Suspended),
                (true, Some(Phase::Progressing | Phase::Ready | Phase::Stalled)) => Some(Event::Resumed),
                _ => None,
            },
            (new.retries > old.retries).then_some(Event::Retrying(new.revision)),
        ]
    }

    fn of_step(&self, step: &StepStatus) -> [Option<Event>; 6] {
        let unknown = StepStatus::default();
        let was = self.old.steps.iter().find(|was| was.workload() == step.workload()).unwrap_or(&unknown);
        let newly = |holds: fn(&StepStatus) -> bool| holds(step) && (self.is_new_revision() || !holds(was));
        let approved = newly(|step| step.state.decisions.gates.passed.contains(&Gate::Approval));
        let skipped =
            newly(|step| step.state.decisions.gates.skipped) || newly(|step| step.state.decisions.gates.skipped_back);
        let reached = step.gate.filter(|gate| {
            self.is_new_revision()
                || (was.gate, was.state.decisions.gates.scope) != (Some(*gate), step.state.decisions.gates.scope)
        });
        let is_new = |stop: &&usize| self.is_new_revision() || !was.state.decisions.gates.approved_stops.contains(stop);
        let opened = step.state.decisions.gates.approved_stops.iter().find(is_new);
        let done = step.phase == StepPhase::Done && step.finished_at != was.finished_at;

        let (name, revision) = (|| step.name.clone(), self.new.revision);
        [
            (step.state.cache.is_bypassed && !was.state.cache.is_bypassed)
                .then(|| Event::Bypassed { step: name(), name: step.workload().into() }),
            approved.then(|| Event::StepApproved { step: name(), revision }),
            opened.map(|number| Event::StepApproved { step: format!("{}/{number}", step.name), revision }),
            skipped.then(|| Event::StepSkipped { step: name(), revision }),
            reached.map(|gate| Event::GateReached { step: name(), gate, message: step.message.clone() }),
            done.then(|| Event::StepDone { step: name(), took: step.started_at.map(|start| self.since(start)) }),
        ]
    }

    fn endings(&self) -> [Option<Event>; 3] {
        let Self { old, new, .. } = self;
        let rollback = new.rollback.clone().filter(|_| old.rollback.is_none());
        let completed = new.history.last().filter(|present| {
            present.outcome == Some(Outcome::Completed) && (self.is_new_revision() || old.outcome().is_none())
        });
        // A stall is told once, however its message changes.
        let stall = |status: &RolloutChainStatus| {
            let reason = status.true_condition(ConditionType::Stalled)?.reason.clone();
            Some((reason, status.current_step.clone(), status.revision, status.retries))
        };
        let stalled = new.true_condition(ConditionType::Stalled).filter(|_| stall(new) != stall(old));
        [
            rollback.map(|Rollback { step, to, cause }| Event::RollingBack { step, to, cause }),
            completed.map(|present| Event::RolloutCompleted {
                revision: new.revision,
                took: self.since(present.started_at),
            }),
            stalled.map(|stalled| Event::Stalled { reason: stalled.reason.clone(), message: stalled.message.clone() }),
        ]
    }
}
