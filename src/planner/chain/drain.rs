//! `guardEvictions`: whose eviction is next. They are decided before the update in each plan, and on the same budget.

use std::time::Duration;

use super::overrides;
use crate::{
    planner::{
        protocol::{Action, Asking, Decision, Evicting, Stall, Wait},
        step::{
            Budget, Context, Step,
            eviction::{Evicted, Progress},
            gate::hooks,
            unavailable::Unavailable,
        },
    },
    resource::{Cause, Eviction, RolloutChainStatus, elapsed, plain},
};

/// What the evictions wait for, with the most telling first.
#[derive(Default)]
pub(crate) struct Drain(Vec<Decision>);

impl Drain {
    /// The next attempt or Job of a hook.
    pub fn action(&self, cx: Context) -> Option<Action> {
        self.0.iter().filter_map(|decision| decision.action.as_ref()).find(|action| cx.can_try(action)).cloned()
    }

    /// The one that speaks for them all.
    pub fn into_decision(self) -> Option<Decision> {
        self.0.into_iter().min_by_key(|decision| !decision.is_stall()).map(|decision| decision.doing(None))
    }
}

/// Takes every eviction in the status as far as it can go.
pub(crate) fn advance(cx: Context, steps: &mut [Step], status: &mut RolloutChainStatus) -> Asking<Drain> {
    // After a lost status, a hook's Job could get the name of one that has passed, until the next revision has begun.
    if status.history.is_empty() {
        return Ok(Drain::default());
    }
    let skipped = overrides::newly_skipped(cx.chain, status);
    let mut all = Vec::new();
    for (uid, stored) in std::mem::take(&mut status.evictions) {
        let Some((step, ordinal)) = find(steps, &stored) else { continue };
        let mut evicted = Evicted::new(step, uid, ordinal, stored)?;
        let progress = evicted.advance(step, skipped == Some(&step.spec.name))?;
        all.push((evicted, progress));
    }
    for step in steps.iter_mut() {
        // A turn ends with its eviction, however that has ended.
        let is_reserved = |ordinal| step.reservations.iter().any(|reservation| Some(reservation.ordinal) == ordinal);
        step.state
            .decisions
            .departures
            .retain(|turn| turn.cause != Cause::Eviction || is_reserved(turn.scope.ordinal()));
        excuse(step, skipped == Some(&step.spec.name))?;
    }

    all.sort_by_key(|(evicted, _)| (evicted.is_last, evicted.stored.since));
    let (mut drain, mut has_others_waiting) = (Drain::default(), false);
    for (mut evicted, progress) in all {
        let Some((step, budget)) = Budget::split(steps, evicted.step) else { continue };
        let progress = match progress {
            Progress::Queued => evicted.begin(step, budget, has_others_waiting)?,
            Progress::Waits(Evicting::Allowed, _) => evicted.confirm(step, budget)?,
            progress => progress,
        };
        let Progress::Waits(why, action) = progress else { continue };
        has_others_waiting |= why.waits_for().is_some() && !evicted.is_last;
        let blamed = why.waits_for().and_then(|name| steps.iter().find(|step| step.spec.name == *name));
        let decision = blamed.or(steps.get(evicted.step)).map(|step| report(cx, step, &mut evicted.stored, why));
        drain.0.extend(decision.map(|decision| decision.doing(action.filter(|action| !stops_a_hook(action, steps)))));
        status.evictions.insert(evicted.uid, evicted.stored);
    }
    Ok(drain)
}

/// The Job in an eviction's way may be a migration that an update still waits for.
fn stops_a_hook(action: &Action, steps: &[Step]) -> bool {
    matches!(action, Action::DeleteJob(job) if hooks::is_awaited(steps, job))
}

/// Pods are not watched, and neither is time.
pub(crate) fn wake(cx: Context, status: &RolloutChainStatus) -> Option<Duration> {
    let idle = status.evictions.values().filter_map(|eviction| eviction.progressed_at).map(|at| elapsed(at, cx.now));
    idle.min().map(|idle| (idle / 8).clamp(Duration::from_millis(500), Duration::from_secs(10)))
}

fn find<'s, 'a>(steps: &'s mut [Step<'a>], eviction: &Eviction) -> Option<(&'s mut Step<'a>, i32)> {
    let (workload, ordinal) = eviction.place()?;
    Some((steps.iter_mut().find(|step| step.target.name == workload)?, ordinal))
}

/// A `skip` is for the pods that are down when it is given, and only until they are back. So the guard stays on.
fn excuse(step: &mut Step, is_skipped: bool) -> Asking<()> {
    if is_skipped || !step.state.decisions.excused.is_empty() {
        let mut down = Unavailable::listed(step)?.ordinals;
        down.retain(|ordinal| {
            let has_turn = step.reservations.iter().any(|reservation| reservation.ordinal == *ordinal);
            is_skipped && !has_turn || step.state.decisions.excused.contains(ordinal)
        });
        step.state.decisions.excused = down.into_iter().collect();
    }
    Ok(())
}

/// Notes what an eviction waits for. `step` is the one to skip, if that takes too long.
fn report(cx: Context, step: &Step, stored: &mut Eviction, why: Evicting) -> Decision {
    let message = Some(plain(&why.to_string()));
    // In a long queue, it is progress that another pod is in the way.
    if !stored.has_turn() && stored.message != message {
        stored.progressed_at = Some(cx.now);
    }
    (stored.message, stored.waits_for) = (message, why.waits_for().cloned());
    let is_overdue = stored.progressed_at.is_some_and(|at| elapsed(at, cx.now) >= step.deadline().length);
    let pod = stored.pod.clone();
    // A pod that does not come back stalls its step, unless that is skipped.
    let has_deadline = stored.waits_for.is_some() || step.is_skipped() && matches!(why, Evicting::Replacement(_));
    if stored.has_failed || has_deadline && is_overdue {
        step.decision(Stall::Eviction { pod, why, skip: step.skip_command() })
    } else {
        step.decision(Wait::Eviction { pod, why })
    }
}
