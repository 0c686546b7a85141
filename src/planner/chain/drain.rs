//! `guardEvictions`: whose eviction is next. They are decided before the update in each plan, and on the same budget.

use std::time::Duration;

use super::overrides;
use crate::{
    planner::{
        protocol::{Action, Asking, Decision, Evicting, Stall, Wait},
        step::{
            Budget, Context, Step,
            eviction::{Evicted, Progress},
            unavailable,
        },
    },
    resource::{Eviction, EvictionPhase, RolloutChainStatus, elapsed, plain},
};

/// A drain asks for all the pods of a node at once, and the request for a leader may be the first to arrive.
const LEADER_WAITS: Duration = Duration::from_secs(1);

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
    let skipped = overrides::newly_skipped(cx.chain, status);
    let mut all = Vec::new();
    for (uid, stored) in std::mem::take(&mut status.evictions) {
        let Some((step, ordinal)) = find(steps, &stored) else { continue };
        let mut evicted = Evicted::new(step, uid, ordinal, stored)?;
        let progress = evicted.advance(step, skipped == Some(&step.spec.name))?;
        all.push((evicted, progress));
    }
    for step in steps.iter_mut() {
        excuse(step, skipped == Some(&step.spec.name))?;
    }

    all.sort_by_key(|(evicted, _)| (evicted.is_last, evicted.stored.since));
    let (mut drain, mut has_others_waiting) = (Drain::default(), false);
    for (mut evicted, progress) in all {
        let Some((step, budget)) = Budget::split(steps, evicted.step) else { continue };
        let progress = match progress {
            Progress::Queued => give_turn(cx, step, budget, &mut evicted, has_others_waiting)?,
            Progress::Waits(Evicting::Allowed, _) => confirm_turn(step, budget, &mut evicted)?,
            progress => progress,
        };
        let Progress::Waits(why, action) = progress else { continue };
        has_others_waiting |= why.waits_for().is_some() && !evicted.is_last;
        let blamed = why.waits_for().and_then(|name| steps.iter().find(|step| step.spec.name == *name));
        let decision = blamed.or(steps.get(evicted.step)).map(|step| report(cx, step, &mut evicted.stored, why));
        drain.0.extend(decision.map(|decision| decision.doing(action)));
        status.evictions.insert(evicted.uid, evicted.stored);
    }
    Ok(drain)
}

fn give_turn(
    cx: Context,
    step: &mut Step,
    budget: Budget,
    evicted: &mut Evicted,
    has_others: bool,
) -> Asking<Progress> {
    let is_new = evicted.stored.since.is_some_and(|since| elapsed(since, cx.now) < LEADER_WAITS);
    match budget.allows_eviction(step, evicted.ordinal, evicted.is_last)? {
        Err(why) => Ok(Progress::Waits(why, None)),
        Ok(()) if evicted.is_last && (has_others || is_new) => Ok(Progress::Waits(Evicting::Last, None)),
        Ok(()) => {
            evicted.stored.enter(EvictionPhase::Preparing);
            evicted.advance(step, false)
        }
    }
}

/// Another pod may have gone down while the hook ran, or since. The turn then ends unused.
fn confirm_turn(step: &Step, budget: Budget, evicted: &mut Evicted) -> Asking<Progress> {
    if evicted.is_ready && matches!(budget.can_spare(step, evicted.ordinal, false)?, Err(Evicting::Behind { .. })) {
        evicted.stored.enter(EvictionPhase::Expiring);
        return Ok(Progress::Waits(Evicting::Expiring, None));
    }
    Ok(Progress::Waits(Evicting::Allowed, None))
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
        let mut down = unavailable::ordinals(step)?;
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
    if stored.has_failed || stored.waits_for.is_some() && is_overdue {
        step.decision(Stall::Eviction { pod, why, skip: step.skip_command() })
    } else {
        step.decision(Wait::Eviction { pod, why })
    }
}
