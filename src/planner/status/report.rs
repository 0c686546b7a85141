//! Putting a plan's findings into the status (guarantee 11).

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    planner::{
        chain::creation,
        objects::{Workload, readiness::Unready},
        protocol::{Decision, FailingRequest, Observed, Schedule, Stall, Wait, Why},
        step::{Context, Position, Role, Step, Whereabouts, source},
    },
    resource::{
        Condition, ConditionStatus, ConditionType, Creation, Gate, Phase, RolloutChain, RolloutChainStatus,
        StallReason, StepPhase, StepState, StepStatus, elapsed, keys, plain,
    },
};

/// `failing` is a request that the chain gets by without.
pub(crate) fn fill(
    cx: Context,
    steps: &[Step],
    schedule: &Schedule,
    failing: Option<&FailingRequest>,
    status: &mut RolloutChainStatus,
) {
    let decision = schedule.current();
    let current = decision.and_then(|decision| steps.get(decision.step?));
    status.steps = steps.iter().map(|step| describe(cx, step, schedule.of(step.index), current)).collect();
    status.current_step = current.map(|step| step.spec.name.clone());
    let is_active = |step: &&Step| {
        step.group().len() > 1 && (schedule.of(step.index).is_some() || step.position() == Position::Rolling)
    };
    status.active_steps = steps.iter().filter(is_active).map(|step| step.spec.name.clone()).collect();
    status.progress = format!("{}/{}", status.steps_done(), steps.len());
    if matches!(decision, Some(Decision { why: Why::Stall(Stall::TooLarge(_)), .. })) {
        // There may be no room for steps of which there is nothing to remember.
        status.steps.retain(|step| step.state != StepState::default());
    }

    let message = match (decision, current) {
        (Some(decision), Some(step)) => format!("{}: {}", step.spec.name, decision.message()),
        (Some(decision), None) => decision.why.to_string(),
        (None, _) => format!("revision {} is rolled out", status.revision),
    };
    let skipped: Vec<_> =
        status.steps.iter().filter(|step| step.phase == StepPhase::Skipped).map(|step| &*step.name).collect();
    let (phase, reason, message) = match (decision.map(|decision| &decision.why), &status.rollback) {
        (None, _) if skipped.is_empty() => (Phase::Ready, "RolledOut", message),
        (None, _) => (Phase::Ready, "StepsSkipped", format!("{message}, skipping {}", skipped.join(", "))),
        (Some(Why::Stall(stall)), Some(rollback)) if status.outcome().is_none() => {
            (Phase::Stalled, stall.reason().into(), format!("cannot roll back to revision {}: {message}", rollback.to))
        }
        (Some(Why::Stall(stall)), _) => (Phase::Stalled, stall.reason().into(), message),
        (Some(Why::Wait(_)), Some(rollback)) if !cx.chain.spec.suspend && cx.settling_until.is_none() => {
            (Phase::Progressing, "RollingBack", format!("{message} (rolling back to revision {})", rollback.to))
        }
        (Some(Why::Wait(wait)), _) => (Phase::Progressing, wait.reason(), message),
    };
    status.phase = Some(if cx.chain.spec.suspend { Phase::Suspended } else { phase });
    let next_window = cx.windows.closed_until().filter(|_| phase != Phase::Ready);
    if std::mem::replace(&mut status.next_window, next_window).is_some() && next_window.is_none() {
        status.window_opened_at = Some(cx.now);
    }
    let holding = match phase {
        Phase::Ready => Some(ConditionType::Ready),
        Phase::Stalled => Some(ConditionType::Stalled),
        _ => (!cx.chain.spec.suspend).then_some(ConditionType::Reconciling),
    };
    let missed = steps.iter().filter_map(|step| Some(format!("{}: {}", step.spec.name, unfinished_hook(step)?)));
    let hint = decision.and_then(|decision| creation_hint(cx, steps, decision)).map(Into::into);
    let failing = failing.map(|failing| failing.message.clone()).filter(|words| !message.contains(words));
    let message = [message.clone()].into_iter().chain(missed).chain(hint).chain(failing).collect::<Vec<_>>().join(". ");
    set_conditions(status, holding, reason, &message, cx.now);
}

/// The stored status, with a request that the plan cannot do without as its reason.
pub(crate) fn with_failing_request(
    chain: &RolloutChain,
    failing: &FailingRequest,
    now: Timestamp,
) -> RolloutChainStatus {
    let mut status = chain.status.clone().unwrap_or_default();
    status.observed_generation = chain.generation();
    let began = status.history.last().map(|present| present.started_at);
    let why = Why::of_failing_request(failing, chain.deadline(None), began, now);
    let (phase, holding, reason) = match &why {
        Why::Stall(stall) => (Phase::Stalled, ConditionType::Stalled, stall.reason().into()),
        Why::Wait(wait) => (Phase::Progressing, ConditionType::Reconciling, wait.reason()),
    };
    let overriding = [(chain.is_deleting(), Phase::Terminating), (chain.spec.suspend, Phase::Suspended)];
    status.phase = Some(overriding.into_iter().find(|(holds, _)| *holds).map_or(phase, |(_, phase)| phase));
    set_conditions(&mut status, Some(holding), reason, &why.to_string(), now);
    status
}

/// The status of a deleted chain, while `going` and its pods are deleted.
pub(crate) fn terminating(
    chain: &RolloutChain,
    observed: &Observed,
    going: &Workload,
    now: Timestamp,
) -> RolloutChainStatus {
    let mut status = chain.status.clone().unwrap_or_default();
    status.observed_generation = chain.generation();
    status.phase = Some(Phase::Terminating);
    status.current_step.clone_from(&going.step);
    status.active_steps.clear();
    let message = format!("deleting StatefulSet {} and waiting for its pods to go", going.id.name);
    for step in &mut status.steps {
        let workload = observed.ours(chain).find(|workload| workload.id.name == step.workload());
        (step.phase, step.gate) = (StepPhase::Terminating, None);
        (step.stop, step.pod, step.upcoming) = (None, None, Vec::new());
        step.ready_replicas = workload.map_or(0, |workload| workload.status.ready_replicas);
        step.message = match workload {
            Some(workload) if workload.id == going.id => message.clone(),
            Some(_) => format!("waits for StatefulSet {} to go", going.id.name),
            None => "deleted or released".into(),
        };
    }
    set_conditions(&mut status, Some(ConditionType::Reconciling), "Terminating", &message, now);
    status
}

/// The same, while its holds are lifted one after another.
pub(crate) fn leaving(chain: &RolloutChain, why: &Wait, now: Timestamp) -> RolloutChainStatus {
    let mut status = chain.status.clone().unwrap_or_default();
    (status.observed_generation, status.phase) = (chain.generation(), Some(Phase::Terminating));
    set_conditions(&mut status, Some(ConditionType::Reconciling), "Terminating", &why.to_string(), now);
    status
}

/// When a window opens or closes, unless the chain has nothing to do.
pub(crate) fn window_wake(cx: Context, status: &RolloutChainStatus) -> Option<Duration> {
    cx.windows.changes_at().filter(|_| status.phase != Some(Phase::Ready)).map(|then| elapsed(cx.now, then))
}

/// When to try again what the API server refused. The cause may be something that we do not watch.
pub(crate) fn recheck(status: &RolloutChainStatus, now: Timestamp) -> Option<Duration> {
    let clears_unseen = [
        StallReason::InvalidTemplate,
        StallReason::ImmutableField,
        StallReason::NotOwned,
        StallReason::CannotHold,
        StallReason::CannotGrow,
    ];
    let stalled = status.condition(ConditionType::Stalled)?;
    clears_unseen.into_iter().any(|reason| stalled.reason == <&str>::from(reason)).then(|| {
        let age = now.duration_since(stalled.last_transition_time).unsigned_abs();
        (age / 2).clamp(Duration::from_secs(5), Duration::from_mins(1))
    })
}

/// A step's phase and message: from its decision if it has one, and otherwise from its position.
fn phase_of(cx: Context, step: &Step, decision: Option<&Decision>, current: Option<&Step>) -> (StepPhase, String) {
    if let Some(decision @ Decision { why, .. }) = decision {
        let phase = match why {
            Why::Stall(_) => StepPhase::Stalled,
            Why::Wait(Wait::Suspended | Wait::OutsideWindow { .. }) if step.position().needs_write() => {
                StepPhase::Waiting
            }
            Why::Wait(_) => StepPhase::Progressing,
        };
        return (phase, decision.message());
    }
    let unready = step.readiness.as_ref().err().filter(|_| step.workload.is_some());
    let waiting =
        || (StepPhase::Waiting, current.map(|other| format!("waits for {}", other.spec.name)).unwrap_or_default());
    match (step.position(), unready) {
        (Position::LeftAlone, _) => (StepPhase::Waiting, "left as it is by the rollback".into()),
        (Position::Skipped, _) => {
            (StepPhase::Skipped, unready.map(|unready| format!("skipped while {unready}")).unwrap_or_default())
        }
        (Position::Done, _)
            if step.role == Role::Restored && step.annotations().is_some_and(|ours| ours.revision == cx.revision) =>
        {
            (StepPhase::RolledBack, String::new())
        }
        (Position::Done, _) if step.role == Role::Restored => {
            (StepPhase::Waiting, format!("revision {} never reached it", cx.revision))
        }
        (Position::Done, _) => (
            StepPhase::Done,
            step.workload.and_then(|workload| source::of(step.spec).caveat(workload)).unwrap_or_default(),
        ),
        // Its pods are not to be deleted onto a template that is no longer wanted.
        (Position::Superseded, Some(Unready::AwaitingDeletion { .. })) => waiting(),
        (_, Some(unready)) if step.deadline().is_missed() => (StepPhase::Stalled, unready.to_string()),
        (Position::Superseded | Position::Rolling | Position::Degraded, Some(unready)) => {
            (StepPhase::Progressing, unready.to_string())
        }
        _ => waiting(),
    }
}

fn describe(cx: Context, step: &Step, decision: Option<&Decision>, current: Option<&Step>) -> StepStatus {
    let (phase, message) = phase_of(cx, step, decision, current);
    let stranded = step.diagnosis.stranded.as_ref().map(ToString::to_string).filter(|words| !message.contains(words));
    let remarks = [
        Some(message).filter(|message| !message.is_empty()),
        stranded,
        unfinished_hook(step).map(Into::into),
        step.state.cache.is_bypassed.then(|| format!("{} exempts its {} from the order", keys::BYPASS, step.kind())),
        step.claim_sizes().remark(step.carries_target),
    ];
    let message = remarks.into_iter().flatten().collect::<Vec<_>>().join(". ");
    let stored = &step.reported;
    let (started_at, finished_at) = match (phase, step.position()) {
        (StepPhase::Waiting, Position::Waiting | Position::Superseded) => (None, None),
        (StepPhase::Done | StepPhase::Skipped | StepPhase::RolledBack, _) => {
            (stored.started_at.or(Some(cx.now)), stored.finished_at.or(Some(cx.now)))
        }
        // A pod lost at rest is no new start.
        _ if step.carries_target && step.was_done_with_target() && !step.state.cache.in_flight => {
            (stored.started_at, stored.finished_at)
        }
        _ => (stored.started_at.filter(|_| stored.finished_at.is_none()).or(Some(cx.now)), None),
    };
    let counters = step.workload.map(|workload| (&workload.status, step.was_given_target() && workload.is_observed()));
    let failed_gate =
        step.state.decisions.gates.failure.as_ref().filter(|_| phase == StepPhase::Stalled).map(|failure| failure.gate);
    let on_start = step.readiness.as_ref().is_err_and(Unready::is_starting).then_some(Gate::OnStart);
    let Whereabouts { stop, pod, upcoming } = Whereabouts::of(step);
    StepStatus {
        phase,
        message: plain(&message),
        ready_replicas: counters.map_or(0, |(counters, _)| counters.ready_replicas),
        updated_replicas: counters.filter(|(_, current)| *current).map_or(0, |(counters, _)| counters.updated_replicas),
        gate: decision.and_then(|decision| decision.gate.as_ref()).map(|(gate, _)| *gate).or(failed_gate).or(on_start),
        stop,
        pod,
        upcoming,
        held_since: stored.held_since.or(Some(cx.now)).filter(|_| source::of(step.spec).is_held_back(step)),
        started_at,
        finished_at,
        state: step.state.clone(),
        ..stored.clone()
    }
}

/// A quorum's first member cannot turn ready alone, and looks like any other pod that does not.
fn creation_hint(cx: Context, steps: &[Step], decision: &Decision) -> Option<&'static str> {
    let is_alone = matches!(steps, [first, second, ..] if creation::is_new(first) && !first.diagnosis.has_broken_pod && second.workload.is_none());
    let is_stuck = decision.step == Some(0) && matches!(decision.why, Why::Stall(Stall::Deadline(Wait::Pods(_))));
    (is_alone && is_stuck && cx.chain.spec.creation != Some(Creation::Together))
        .then_some("If it needs the later steps to turn ready, as in a quorum, set spec.creation: Together")
}

/// What a `before` hook did is still in force, and nothing will undo it soon.
fn unfinished_hook(step: &Step) -> Option<&'static str> {
    if step.owes_abort() && (step.deadline().is_overdue() || step.awaits_deletion()) {
        return Some("its before hook had started, and onAbort runs only once it is ready");
    }
    let before =
        step.state.decisions.before_hook.as_ref().filter(|before| before.has_after && before.unconfirmed.is_none());
    let is_left = (step.is_aborted() || step.is_skipped()) && !step.owes_abort();
    (before.is_some() && is_left).then_some("its before hook had started, and its after hook did not run")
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
