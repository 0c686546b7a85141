//! Putting a plan's findings into the status (guarantee 11).

use std::time::Duration;

use jiff::Timestamp;

use super::{
    child::{Child, Strategy},
    context::Context,
    observed::Observed,
    reason::{Halt, Stall, Why, plain},
    step::{Role, StepState},
};
use crate::resource::{
    Condition, ConditionStatus, ConditionType, Ledger, Phase, RolloutChain, RolloutChainStatus, StallReason, StepPhase,
    StepStatus,
};

pub(super) fn fill(cx: Context, steps: &[StepState], halt: Option<&Halt>, status: &mut RolloutChainStatus) {
    let current = halt.and_then(|halt| steps.get(halt.step?));
    status.steps = steps.iter().map(|step| describe(cx, step, halt, current)).collect();
    status.current_step = current.map(|step| step.spec.name.clone());
    status.progress = format!("{}/{}", status.steps_done(), steps.len());
    if matches!(halt, Some(Halt { why: Why::Stall(Stall::TooLarge(_)), .. })) {
        // There may be no room for steps of which there is nothing to remember.
        status.steps.retain(|step| step.ledger != Ledger::default());
    }

    let message = match (halt, current) {
        (Some(halt), Some(step)) => format!("{}: {}", step.spec.name, halt.why),
        (Some(halt), None) => halt.why.to_string(),
        (None, _) => format!("revision {} is rolled out", status.revision),
    };
    let skipped: Vec<_> =
        status.steps.iter().filter(|step| step.phase == StepPhase::Skipped).map(|step| &*step.name).collect();
    let (phase, reason, message) = match (halt.map(|halt| &halt.why), &status.rollback) {
        (None, _) if skipped.is_empty() => (Phase::Ready, "RolledOut", message),
        (None, _) => (Phase::Ready, "StepsSkipped", format!("{message}, skipping {}", skipped.join(", "))),
        (Some(Why::Stall(stall)), Some(rollback)) if status.outcome().is_none() => {
            (Phase::Stalled, stall.reason().into(), format!("cannot roll back to revision {}: {message}", rollback.to))
        }
        (Some(Why::Stall(stall)), _) => (Phase::Stalled, stall.reason().into(), message),
        (Some(Why::Wait(_)), Some(rollback)) if !cx.chain.spec.suspend => {
            (Phase::Progressing, "RollingBack", format!("{message} (rolling back to revision {})", rollback.to))
        }
        (Some(Why::Wait(wait)), _) => (Phase::Progressing, wait.reason(), message),
    };
    status.phase = Some(if cx.chain.spec.suspend { Phase::Suspended } else { phase });
    let holding = match phase {
        Phase::Ready => Some(ConditionType::Ready),
        Phase::Stalled => Some(ConditionType::Stalled),
        _ => (!cx.chain.spec.suspend).then_some(ConditionType::Reconciling),
    };
    set_conditions(status, holding, reason, &message, cx.now);
}

/// The status of a deleted chain, while `going` and its pods are deleted.
pub(super) fn terminating(
    chain: &RolloutChain,
    observed: &Observed,
    going: &Child,
    now: Timestamp,
) -> RolloutChainStatus {
    let mut status = chain.status.clone().unwrap_or_default();
    status.observed_generation = chain.generation();
    status.phase = Some(Phase::Terminating);
    status.current_step.clone_from(&going.step);
    let message = format!("deleting StatefulSet {} and waiting for its pods to go", going.id.name);
    for step in &mut status.steps {
        let child = observed.ours(chain).find(|child| child.id.name == step.stateful_set);
        (step.phase, step.gate) = (StepPhase::Terminating, None);
        step.ready_replicas = child.map_or(0, |child| child.status.ready_replicas);
        step.message = match child {
            Some(child) if child.id == going.id => message.clone(),
            Some(_) => format!("waits for StatefulSet {} to go", going.id.name),
            None => "deleted or released".into(),
        };
    }
    set_conditions(&mut status, Some(ConditionType::Reconciling), "Terminating", &message, now);
    status
}

/// When to try again what the API server refused. The cause may be something that we do not watch.
pub(super) fn recheck(status: &RolloutChainStatus, now: Timestamp) -> Option<Duration> {
    let clears_unseen = [StallReason::InvalidTemplate, StallReason::ImmutableField, StallReason::NotOwned];
    let stalled = status.condition(ConditionType::Stalled)?;
    clears_unseen.into_iter().any(|reason| stalled.reason == <&str>::from(reason)).then(|| {
        let age = now.duration_since(stalled.last_transition_time).unsigned_abs();
        (age / 2).clamp(Duration::from_secs(5), Duration::from_mins(1))
    })
}

fn describe(cx: Context, step: &StepState, halt: Option<&Halt>, current: Option<&StepState>) -> StepStatus {
    let own_halt = halt.filter(|halt| halt.step == Some(step.index)).map(|halt| &halt.why);
    let unready = step.readiness.as_ref().err().filter(|_| step.child.is_some());
    let (phase, message) = match (own_halt, unready) {
        (Some(why @ Why::Stall(_)), _) => (StepPhase::Stalled, why.to_string()),
        (Some(why @ Why::Wait(_)), _) if cx.chain.spec.suspend && step.needs_write() => {
            (StepPhase::Waiting, why.to_string())
        }
        (Some(why), _) => (StepPhase::Progressing, why.to_string()),
        _ if step.role == Role::LeftAlone => (StepPhase::Waiting, "left as it is by the rollback".into()),
        _ if step.is_done() && step.role == Role::Restored => (StepPhase::RolledBack, String::new()),
        _ if step.is_skipped() && step.is_behind_us() => {
            (StepPhase::Skipped, unready.map(|unready| format!("skipped while {unready}")).unwrap_or_default())
        }
        _ if step.is_done() => (StepPhase::Done, step.child.and_then(|child| caveat(child)).unwrap_or_default()),
        (_, Some(unready)) if step.is_overdue() => (StepPhase::Stalled, unready.to_string()),
        (_, Some(unready)) if step.record.ledger.in_flight || !step.needs_write() => {
            (StepPhase::Progressing, unready.to_string())
        }
        _ => (StepPhase::Waiting, current.map(|other| format!("waits for {}", other.spec.name)).unwrap_or_default()),
    };

    let record = &step.record;
    let (started_at, finished_at) = match phase {
        StepPhase::Waiting if step.needs_write() => (None, None),
        StepPhase::Done | StepPhase::Skipped | StepPhase::RolledBack => {
            (record.started_at.or(Some(cx.now)), record.finished_at.or(Some(cx.now)))
        }
        // A pod lost at rest is no new start.
        _ if step.is_unchanged() && !record.ledger.in_flight => (record.started_at, record.finished_at),
        _ => (record.started_at.filter(|_| record.finished_at.is_none()).or(Some(cx.now)), None),
    };
    let counters = step.child.map(|child| (&child.status, step.was_given_target() && child.is_observed()));
    let failed_gate =
        record.ledger.gates.failure.as_ref().filter(|_| phase == StepPhase::Stalled).map(|failure| failure.gate);
    StepStatus {
        phase,
        message: plain(&message),
        ready_replicas: counters.map_or(0, |(counters, _)| counters.ready_replicas),
        updated_replicas: counters.filter(|(_, current)| *current).map_or(0, |(counters, _)| counters.updated_replicas),
        gate: step.closed_gate.as_ref().map(|(gate, _)| *gate).or(failed_gate),
        started_at,
        finished_at,
        ..record.clone()
    }
}

/// What "done" does not mean for this StatefulSet.
fn caveat(child: &Child) -> Option<String> {
    let Strategy::Partitioned(partition @ 1..) = child.strategy else { return None };
    Some(if partition >= child.replicas {
        format!("partition {partition} covers all {} pods, so none is updated", child.replicas)
    } else {
        format!("partition {partition} leaves that many pods as they are")
    })
}

/// Sets all three conditions, of which at most one holds.
fn set_conditions(
    status: &mut RolloutChainStatus,
    holding: Option<ConditionType>,
    reason: &str,
    message: &str,
    now: Timestamp,
) {
    let second = Timestamp::from_second(now.as_second()).unwrap_or(now);
    let conditions = [ConditionType::Ready, ConditionType::Reconciling, ConditionType::Stalled].map(|kind| {
        let holds = holding == Some(kind);
        let value = if holds { ConditionStatus::True } else { ConditionStatus::False };
        let unchanged = status.condition(kind).filter(|old| old.status == value);
        Condition {
            r#type: kind,
            status: value,
            reason: reason.into(),
            message: if holds || kind == ConditionType::Ready { plain(message) } else { String::new() },
            observed_generation: status.observed_generation,
            last_transition_time: unchanged.map_or(second, |old| old.last_transition_time),
        }
    });
    status.conditions = conditions.into();
}
