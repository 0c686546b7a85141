//! One request to evict a pod: when it is given up, and how long the pod may go once its [`Disruption`] is prepared.
//!
//! It goes on whatever the step's own gates wait for, so it keeps its own clock and failure.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    budget::Budget,
    disruption::Disruption,
    facts::{Obstacle, Reservation, Step},
    pod_gates,
};
use crate::{
    planner::{
        objects::{Pod, readiness::Problem},
        protocol::{Action, Asking, Decision, Evicting, NoRoom, Wait, Why},
    },
    resource::{Cause, Eviction, EvictionPhase, Gate, Scope, Stage, elapsed},
};

/// A request that has not been repeated for this long was given up. kubectl repeats it every 5 s, and others within 20 s.
const REQUEST_LASTS: Duration = Duration::from_secs(30);
const TURN_LASTS: Duration = Duration::from_secs(25);
/// From the webhook's answer until the API server has deleted the pod, or will not.
const EVICTION_TAKES: Duration = Duration::from_secs(10);
/// A drain asks for all the pods of a node at once, and the request for a leader may be the first to arrive.
const LEADER_WAITS: Duration = Duration::from_secs(1);

pub(crate) struct Evicted<'a> {
    pub uid: String,
    /// The index of its step.
    pub step: usize,
    /// `pods.last` selects it.
    pub is_last: bool,
    pub stored: Eviction,
    disruption: Disruption<'a>,
}

#[expect(clippy::large_enum_variant, reason = "it is never stored")]
pub(crate) enum Progress {
    /// It waits for the budget, and is still being asked for.
    Queued,
    Waits(Evicting, Option<Action>),
    Over,
}

impl<'a> Evicted<'a> {
    pub fn new(step: &Step<'a>, uid: String, ordinal: i32, mut stored: Eviction) -> Asking<Self> {
        let pods = step.workload.map(|workload| step.cx.observed.pods(workload)).transpose()?.unwrap_or_default();
        let pod = pods.iter().find(|pod| pod.ordinal == ordinal);
        let disruption = Disruption { cause: Cause::Eviction, ordinal, pod };
        stored.step = Some(step.spec.name.clone());
        stored.since.get_or_insert(step.cx.now);
        let is_last = disruption.is_last(step) && pod.is_some_and(|pod| pod.id.uid == uid && !pod.terminating);
        Ok(Self { uid, step: step.index, is_last, stored, disruption })
    }

    /// Takes it as far as it can go without the budget. A `skip` passes the hook that it is at.
    pub fn advance(&mut self, step: &mut Step, is_skipped: bool) -> Asking<Progress> {
        let is_anothers = matches!(step.obstacle, Some(Obstacle::NotOurs(_)));
        let has_ended =
            if self.stored.has_turn() { is_anothers || !self.keep_turn(step) } else { step.workload.is_none() };
        if has_ended {
            return Ok(Progress::Over);
        }
        if self.stored.phase == EvictionPhase::Restoring {
            self.stored.asked_at.take_if(|asked| elapsed(*asked, step.cx.now) >= REQUEST_LASTS);
        }
        let progress = if is_skipped && self.skip(step) {
            Progress::Over
        } else if step.workload.is_none() {
            if self.stored.phase != EvictionPhase::Restoring && self.idle(step.cx.now) >= TURN_LASTS {
                self.stored.enter(EvictionPhase::Restoring);
            }
            Progress::Waits(Evicting::Orphaned, None)
        } else {
            loop {
                match self.next(step)? {
                    Ok(progress) => break progress,
                    Err(phase) => self.stored.enter(phase),
                }
            }
        };
        if self.stored.has_turn() && !matches!(progress, Progress::Over) {
            let reservation = self.reservation(step);
            step.reservations.push(reservation);
        }
        Ok(progress)
    }

    /// Gives a queued eviction its turn, if the budget has room.
    pub fn begin(&mut self, step: &mut Step, budget: Budget, has_others_waiting: bool) -> Asking<Progress> {
        let is_new = self.stored.since.is_some_and(|since| elapsed(since, step.cx.now) < LEADER_WAITS);
        match self.disruption.fits(step, budget)? {
            Err(why) => Ok(Progress::Waits(Evicting::Budget(why), None)),
            Ok(()) if self.is_last && (has_others_waiting || is_new) => Ok(Progress::Waits(Evicting::Last, None)),
            Ok(()) => {
                self.stored.enter(EvictionPhase::Preparing);
                self.advance(step, false)
            }
        }
    }

    /// Another pod may have gone down while the hook ran, or since. The turn then ends unused.
    pub fn confirm(&mut self, step: &Step, budget: Budget) -> Asking<Progress> {
        if self.disruption.is_ready() && matches!(self.disruption.fits(step, budget)?, Err(NoRoom::Behind { .. })) {
            self.stored.enter(EvictionPhase::Expiring);
            return Ok(Progress::Waits(Evicting::Expiring, None));
        }
        Ok(Progress::Waits(Evicting::Allowed, None))
    }

    /// Notes its turn in the step, as the webhook cannot. An ordinal has one turn, so when an unready replacement is evicted
    /// in its turn, that takes over the `after` hook. False if another has taken over from this one.
    fn keep_turn(&self, step: &mut Step) -> bool {
        let known = self.disruption.progress(step).map(|progress| (progress.scope, progress.prepared.clone()));
        let decisions = &mut step.state.decisions;
        let stage = match known {
            Some((_, Some(uid))) if uid == self.uid => return true,
            Some(_) if !self.is_there() => return false,
            Some((scope, _)) => {
                decisions.leave(scope);
                Stage::CarriedOver
            }
            None => Stage::Reached,
        };
        let scope = decisions.begin_disruption(Cause::Eviction, self.disruption.ordinal, stage);
        decisions.progress_mut(scope).into_iter().for_each(|progress| progress.prepared = Some(self.uid.clone()));
        true
    }

    /// Whether that ends it.
    fn skip(&mut self, step: &mut Step) -> bool {
        let (ordinal, is_back) = (self.disruption.ordinal, self.disruption.absence(step).is_none());
        let excused = &mut step.state.decisions.excused;
        match self.stored.phase {
            EvictionPhase::Preparing => self.stored.enter(EvictionPhase::Allowed),
            EvictionPhase::Allowed | EvictionPhase::Expiring if !is_back && !excused.contains(&ordinal) => {
                excused.push(ordinal);
            }
            // A replacement that is not back yet still gets its `after` hook, unless it is skipped again.
            EvictionPhase::Restoring => {
                let has_after = step.spec.gates(Scope::ANY_POD).has(Gate::After);
                if !has_after || is_back || excused.contains(&ordinal) {
                    return true;
                }
                excused.push(ordinal);
            }
            _ => {}
        }
        false
    }

    /// Whether the very pod that was asked for is still there.
    fn is_there(&self) -> bool {
        self.disruption.pod.is_some_and(|pod| pod.id.uid == self.uid && !pod.terminating)
    }

    /// Whether the pod in its place has come since a turn began, its own or the one that it took over.
    fn has_replacement(&self, step: &Step) -> bool {
        !self.is_there() || self.disruption.progress(step).is_some_and(|turn| turn.is_carried_over)
    }

    /// How long it has been where it is.
    fn idle(&mut self, now: Timestamp) -> Duration {
        elapsed(*self.stored.progressed_at.get_or_insert(now), now)
    }

    /// Where it stands in its phase, or else the next phase.
    fn next(&mut self, step: &mut Step) -> Asking<Result<Progress, EvictionPhase>> {
        use EvictionPhase::{Allowed, Expiring, Preparing, Restoring, Waiting};
        let (now, is_there) = (step.cx.now, self.is_there());
        let is_asked = self.stored.asked_at.is_some_and(|asked| elapsed(asked, now) < REQUEST_LASTS);
        let (idle, waits) = (self.idle(now), |why| Ok(Progress::Waits(why, None)));
        let turn = self.disruption.progress(step).map(|turn| (turn.scope, turn.stage, turn.is_preparing()));
        // Nothing waits for a hook that was skipped or given up.
        if let Some((scope, _, true)) = turn.filter(|_| !matches!(self.stored.phase, Waiting | Preparing)) {
            step.state.decisions.note_passed(scope, Gate::Before);
        }
        Ok(match self.stored.phase {
            Waiting if is_there && is_asked => Ok(Progress::Queued),
            Waiting if is_there && self.stored.asked_at.is_none() && idle < REQUEST_LASTS => waits(Evicting::NotAsked),
            Waiting => Ok(Progress::Over),
            Preparing | Allowed | Expiring if !is_there => Err(Restoring),
            Preparing => match self.at(step, Gate::Before).prepare(step)? {
                None => Err(Allowed),
                Some(closed) if is_asked || is_running_job(&closed) => Ok(self.await_hook(step, closed)),
                Some(_) => Err(Restoring),
            },
            Allowed if idle < TURN_LASTS => waits(Evicting::Allowed),
            Allowed => Err(Expiring),
            Expiring if idle < EVICTION_TAKES => waits(Evicting::Expiring),
            Expiring => Err(Restoring),
            Restoring if self.has_replacement(step) => Ok(self.await_replacement(step)?),
            Restoring => {
                let was_prepared = turn.is_some_and(|(_, stage, _)| stage != Stage::Reached);
                let gates = if was_prepared { Gate::AFTER_POD } else { &[] };
                let Some(closed) = self.at(step, Gate::After).restore(step, gates)? else {
                    // Until it is asked for again, updates and other evictions have their chance.
                    self.stored.asked_at = None;
                    return Ok(Err(Waiting));
                };
                Ok(self.await_hook(step, closed))
            }
        })
    }

    fn await_replacement(&mut self, step: &mut Step) -> Asking<Progress> {
        let Disruption { ordinal, pod, .. } = self.disruption;
        let Some(workload) = step.workload.filter(|workload| workload.ordinals().contains(&ordinal)) else {
            return Ok(Progress::Over);
        };
        // It has come back on the new template, and the update takes it through the same hook.
        let is_updated = |pod: &&Pod| !pod.terminating && pod.revision == workload.status.update_revision;
        if pod.filter(is_updated).is_some_and(|pod| pod_gates::stage(step, pod).is_some()) {
            return Ok(Progress::Over);
        }
        if let Some(problem) = self.disruption.absence(step) {
            // A hook that has begun was for a pod that has gone too.
            if problem == Problem::Missing && self.stored.gate.is_some() {
                self.stored.begin_anew();
            }
            return Ok(Progress::Waits(Evicting::Replacement(problem), None));
        }
        let closed = self.at(step, Gate::After).restore(step, Gate::AFTER_POD)?;
        Ok(closed.map_or(Progress::Over, |closed| self.await_hook(step, closed)))
    }

    /// A hook that it comes to, or that is retried, gets a run of its own and a whole deadline.
    fn at(&mut self, step: &mut Step, gate: Gate) -> Disruption<'a> {
        if self.stored.gate.replace(gate) != Some(gate)
            && let Some(earlier) = self.disruption.progress(step).map(|progress| progress.scope)
        {
            let scope = step.state.decisions.new_scope(self.disruption.ordinal);
            step.state.decisions.progress_mut(earlier).into_iter().for_each(|progress| progress.scope = scope);
            self.stored.progressed_at = Some(step.cx.now);
        }
        self.disruption
    }

    /// An `exec` or `http` is repeated even past the deadline, since nobody may be there to retry it.
    fn await_hook(&mut self, step: &Step, closed: Decision) -> Progress {
        self.stored.has_failed = closed.is_stall() || self.idle(step.cx.now) >= step.deadline().length;
        let why = match closed.why {
            Why::Wait(wait) => wait.to_string(),
            Why::Stall(stall) => stall.cause(),
        };
        Progress::Waits(Evicting::Hook(why), closed.action)
    }

    fn reservation(&mut self, step: &Step) -> Reservation {
        let Disruption { ordinal, pod, .. } = self.disruption;
        let is_down = self.disruption.absence(step).is_some() && self.stored.phase != EvictionPhase::Preparing;
        let (now, since) = (step.cx.now, self.stored.since.filter(|_| self.is_there()));
        // An eviction that is refused again and again starts its phases anew.
        let waited = since.map_or_else(|| self.idle(now), |since| elapsed(since, now));
        let was_prepared = self.disruption.progress(step).is_some_and(|turn| turn.stage == Stage::Preparing);
        // From here on it is an outage like any other, and a fix must get through.
        let is_outage = is_down
            && (!self.has_replacement(step) && !was_prepared
                || step.state.decisions.excused.contains(&ordinal)
                || pod.is_some_and(Pod::is_broken)
                || waited >= step.deadline().length);
        Reservation {
            ordinal,
            holds_others: !is_outage,
            holds_its_step: !is_outage && !pod.is_some_and(is_unschedulable),
        }
    }
}

/// It is left to finish, even if the drain is given up.
fn is_running_job(closed: &Decision) -> bool {
    matches!(closed.why, Why::Wait(Wait::Hook { .. })) && closed.action.is_none()
}

/// A new template may be what it needs.
fn is_unschedulable(pod: &Pod) -> bool {
    pod.trouble.as_ref().is_some_and(|trouble| trouble.reason == "Unschedulable")
}
