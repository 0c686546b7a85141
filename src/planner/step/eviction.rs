//! One eviction that has its turn: the `before` hook, the time in which the pod may go, and the `after` hook.
//!
//! It goes on whatever the step's own gates wait for, so it keeps its own clock and failure.

use std::time::Duration;

use jiff::Timestamp;
use kube::core::SelectorExt;

use super::{
    facts::{Reservation, Step},
    gate::{hook, verdict::Verdict},
    pod_gates,
};
use crate::{
    planner::{
        objects::{Pod, readiness::Problem},
        protocol::{Action, Asking, Evicting, Wait},
        render::lint,
    },
    resource::{Eviction, EvictionPhase, Gate, Scope, elapsed},
};

/// A request that has not been repeated for this long was given up. kubectl repeats it every 5 s, and others within 20 s.
const REQUEST_LASTS: Duration = Duration::from_secs(30);
const TURN_LASTS: Duration = Duration::from_secs(25);
/// From the webhook's answer until the API server has deleted the pod, or will not.
const EVICTION_TAKES: Duration = Duration::from_secs(10);

pub(crate) struct Evicted {
    pub uid: String,
    /// The index of its step.
    pub step: usize,
    pub ordinal: i32,
    pub is_ready: bool,
    /// `pods.last` selects it.
    pub is_last: bool,
    pub stored: Eviction,
}

#[expect(clippy::large_enum_variant, reason = "it is never stored")]
pub(crate) enum Progress {
    /// It waits for the budget, and is still being asked for.
    Queued,
    Waits(Evicting, Option<Action>),
    Over,
}

impl Evicted {
    pub fn new(step: &Step, uid: String, ordinal: i32, mut stored: Eviction) -> Asking<Self> {
        let pods = step.workload.map(|workload| step.cx.observed.pods(workload)).transpose()?.unwrap_or_default();
        let ready = pods.iter().find(|pod| pod.id.uid == uid && pod.is_healthy());
        let is_last =
            lint::last(step.spec).ok().flatten().zip(ready).is_some_and(|(last, pod)| last.matches(&pod.labels));
        stored.step = Some(step.spec.name.clone());
        stored.since.get_or_insert(step.cx.now);
        Ok(Self { uid, step: step.index, ordinal, is_ready: ready.is_some(), is_last, stored })
    }

    /// Takes it as far as it can go, and notes in the step if it has its turn. A `skip` passes the hook that it is at.
    pub fn advance(&mut self, step: &mut Step, is_skipped: bool) -> Asking<Progress> {
        let Some(workload) = step.workload else { return Ok(Progress::Over) };
        let pod = step.cx.observed.pods(workload)?.iter().find(|pod| pod.ordinal == self.ordinal);
        match self.stored.phase {
            EvictionPhase::Preparing if is_skipped => self.stored.enter(EvictionPhase::Allowed),
            EvictionPhase::Restoring if is_skipped => {
                // A replacement that is not back yet still gets its `after` hook, unless it is skipped again.
                let has_after = step.spec.gates(Scope::ANY_POD).has(Gate::After);
                let excused = &mut step.state.decisions.excused;
                if !has_after || pod.is_some_and(Pod::is_healthy) || excused.contains(&self.ordinal) {
                    return Ok(Progress::Over);
                }
                excused.push(self.ordinal);
            }
            _ => {}
        }
        let progress = loop {
            match self.next(step, pod)? {
                Ok(progress) => break progress,
                Err(phase) => self.stored.enter(phase),
            }
        };
        if self.stored.has_turn() && !matches!(progress, Progress::Over) {
            let reservation = self.reservation(step, pod);
            step.reservations.push(reservation);
        }
        Ok(progress)
    }

    /// How long it has been where it is.
    fn idle(&mut self, now: Timestamp) -> Duration {
        elapsed(*self.stored.progressed_at.get_or_insert(now), now)
    }

    /// Where it stands in its phase, or else the next phase.
    fn next(&mut self, step: &mut Step, pod: Option<&Pod>) -> Asking<Result<Progress, EvictionPhase>> {
        use EvictionPhase::{Allowed, Expiring, Preparing, Restoring, Waiting};
        let now = step.cx.now;
        let is_there = pod.is_some_and(|pod| pod.id.uid == self.uid && !pod.terminating);
        let is_asked = self.stored.asked_at.is_some_and(|asked| elapsed(asked, now) < REQUEST_LASTS);
        let (idle, waits) = (self.idle(now), |why| Ok(Progress::Waits(why, None)));
        Ok(match self.stored.phase {
            Waiting if is_there && is_asked => Ok(Progress::Queued),
            Waiting if is_there && self.stored.asked_at.is_none() && idle < REQUEST_LASTS => waits(Evicting::NotAsked),
            Waiting => Ok(Progress::Over),
            Preparing | Allowed | Expiring if !is_there => Err(Restoring),
            Preparing => {
                self.stored.is_prepared = step.spec.gates(Scope::ANY_POD).has(Gate::Before);
                match self.hook(step, Gate::Before)? {
                    Verdict::Open => Err(Allowed),
                    running @ Verdict::Closed(Wait::Hook { .. }, None) => Ok(self.at_hook(step, running)),
                    _ if !is_asked => Err(Restoring),
                    closed => Ok(self.at_hook(step, closed)),
                }
            }
            Allowed if idle < TURN_LASTS => waits(Evicting::Allowed),
            Allowed => Err(Expiring),
            Expiring if idle < EVICTION_TAKES => waits(Evicting::Expiring),
            Expiring => Err(Restoring),
            Restoring if !is_there => Ok(self.await_replacement(step, pod)?),
            Restoring => match self.stored.is_prepared.then(|| self.hook(step, Gate::After)).transpose()? {
                None | Some(Verdict::Open) => {
                    // Until it is asked for again, updates and other evictions have their chance.
                    (self.stored.asked_at, self.stored.is_prepared) = (None, false);
                    Err(Waiting)
                }
                Some(closed) => Ok(self.at_hook(step, closed)),
            },
        })
    }

    fn await_replacement(&mut self, step: &mut Step, pod: Option<&Pod>) -> Asking<Progress> {
        let Some(workload) = step.workload.filter(|workload| workload.ordinals().contains(&self.ordinal)) else {
            return Ok(Progress::Over);
        };
        let starting = step.diagnosis.awaited_starts().find(|starting| starting.pod.ordinal == self.ordinal);
        let problem = match (pod, starting) {
            (None, _) => Problem::Missing,
            (Some(pod), _) if pod.terminating => Problem::Missing,
            // It has come back on the new template, and the update takes it through the same hook.
            (Some(pod), _)
                if pod.revision == workload.status.update_revision && pod_gates::stage(step, pod).is_some() =>
            {
                return Ok(Progress::Over);
            }
            (_, Some(starting)) => starting.problem.clone(),
            (Some(pod), _) if !pod.ready => Problem::of_unready(pod),
            (Some(_), _) => {
                return Ok(match self.hook(step, Gate::After)? {
                    Verdict::Open => Progress::Over,
                    closed => self.at_hook(step, closed),
                });
            }
        };
        Ok(Progress::Waits(Evicting::Replacement(problem), None))
    }

    fn hook(&mut self, step: &mut Step, gate: Gate) -> Asking<Verdict> {
        if !step.spec.gates(Scope::ANY_POD).has(gate) {
            return Ok(Verdict::Open);
        }
        if self.stored.hook_run.is_none() {
            self.stored.hook_run = Some(step.state.decisions.count_disruption());
            self.stored.progressed_at = Some(step.cx.now);
        }
        self.scope().map_or(Ok(Verdict::Open), |scope| hook::judge(step, scope, gate))
    }

    /// An `exec` or `http` is repeated even past the deadline, since nobody may be there to retry it.
    fn at_hook(&mut self, step: &Step, verdict: Verdict) -> Progress {
        self.stored.has_failed = self.idle(step.cx.now) >= step.deadline().length;
        match verdict {
            Verdict::Open => Progress::Over,
            Verdict::Closed(why, action) => Progress::Waits(Evicting::Hook(why.to_string()), action),
            Verdict::Failed(_, why) => {
                self.stored.has_failed = true;
                Progress::Waits(Evicting::Hook(why), None)
            }
        }
    }

    fn scope(&self) -> Option<Scope> {
        Some(Scope::Pod { ordinal: self.ordinal, disruption: self.stored.hook_run? })
    }

    fn reservation(&mut self, step: &Step, pod: Option<&Pod>) -> Reservation {
        let gate = if self.stored.phase == EvictionPhase::Preparing { Gate::Before } else { Gate::After };
        let is_down = pod.is_none_or(|pod| !pod.is_healthy()) && gate != Gate::Before;
        let was_down = pod.is_some_and(|pod| pod.id.uid == self.uid && !pod.terminating);
        // From here on it is an outage like any other, and a fix must get through.
        let is_excused = step.state.decisions.excused.contains(&self.ordinal);
        let is_outage = is_down
            && (was_down
                || is_excused
                || pod.is_some_and(Pod::is_broken)
                || self.idle(step.cx.now) >= step.deadline().length);
        Reservation {
            ordinal: self.ordinal,
            hook: self.scope().map(|scope| (scope, gate)),
            holds_others: !is_outage,
            holds_its_step: !is_outage && !pod.is_some_and(is_unschedulable),
        }
    }
}

/// A new template may be what it needs.
fn is_unschedulable(pod: &Pod) -> bool {
    pod.trouble.as_ref().is_some_and(|trouble| trouble.reason == "Unschedulable")
}
