//! The Events that a new status gives rise to.

use std::time::Duration;

use jiff::Timestamp;

use super::event::{By, Event};
use crate::resource::{
    ConditionType, EvictionPhase, Gate, Outcome, Override, Phase, Revision, Rollback, RolloutChainStatus, StepPhase,
    StepStatus, elapsed,
};

/// Two statuses in a row.
pub(super) struct Transition<'a> {
    pub old: &'a RolloutChainStatus,
    pub new: &'a RolloutChainStatus,
    pub now: Timestamp,
}

impl Transition<'_> {
    pub fn events(&self) -> Vec<Event> {
        let steps = self.new.steps.iter().flat_map(|step| self.of_step(step));
        self.beginnings()
            .into_iter()
            .chain(self.of_overrides())
            .chain(steps)
            .chain(self.of_evictions())
            .chain(self.endings())
            .flatten()
            .collect()
    }

    fn of_evictions(&self) -> impl Iterator<Item = Option<Event>> {
        let Self { old, new, .. } = self;
        let skip =
            new.observed_skip.as_ref().filter(|_| new.is_skip_for_drain && new.observed_skip != old.observed_skip);
        let skipped = skip.and_then(|skip| skip.split_once('@'));
        let skipped =
            skipped.map(|(step, _)| Event::SkippedForDrain { step: step.into(), by: self.by(Override::Skipped, step) });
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
        [skipped].into_iter().chain(changes)
    }

    fn by(&self, action: Override, subject: &str) -> By {
        let mut all = self.new.history.last().into_iter().flat_map(|present| &present.overrides);
        let signed = all.rfind(|signed| signed.action == action && signed.subject.as_deref() == Some(subject));
        By(signed.and_then(|signed| signed.by.clone()))
    }

    /// An approval and a skip are told when they take effect.
    fn of_overrides(&self) -> impl Iterator<Item = Option<Event>> {
        self.new.history.iter().flat_map(|Revision { revision, overrides, .. }| {
            let was = self.old.history.iter().find(|was| was.revision == *revision);
            overrides.iter().skip(was.map_or(0, |was| was.overrides.len())).map(|signed| {
                let (revision, by) = (*revision, By(signed.by.clone()));
                match signed.action {
                    Override::OpenedWindow => Some(Event::WindowOpened { revision, by }),
                    Override::RemovedApproval => {
                        Some(Event::ApprovalRemoved { steps: signed.subject.clone()?, revision, by })
                    }
                    Override::Approved | Override::Skipped => None,
                }
            })
        })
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
            approved.then(|| Event::StepApproved {
                step: name(),
                revision,
                by: self.by(Override::Approved, &step.name),
            }),
            opened.map(|number| format!("{}/{number}", step.name)).map(|stop| Event::StepApproved {
                by: self.by(Override::Approved, &stop),
                step: stop,
                revision,
            }),
            skipped.then(|| Event::StepSkipped { step: name(), revision, by: self.by(Override::Skipped, &step.name) }),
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
