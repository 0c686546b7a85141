//! Taking a step pod by pod: through each pod's gates, and from one stop of its canary to the next.
//!
//! Which pods are updated is read from the pods, so it survives anything. Memory holds only what the gates need.

use std::{borrow::Cow, sync::Arc};

use super::{context::Direction, state::StepState};
use crate::{
    planner::{
        objects::{
            Child, Pod, Roster,
            readiness::{self, Unready},
        },
        protocol::{Action, Asking, Stall, Turn, Wait},
        render::lint,
    },
    resource::{Gate, Passage, Scope, Stage, StuckPods},
};

/// Which of a step's pods the schedule lets go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leave {
    Any,
    /// It is not the step's turn, but others wait for it to be ready.
    OnlyUnready,
}

// Looking.
impl<'a> StepState<'a> {
    /// Whether its next write comes under a partition of ours.
    pub(super) fn is_to_be_held(&self) -> bool {
        self.is_paced() && !self.carries_target() && !self.target.is_on_delete()
    }

    /// Why it is not ready, if it is on its way through its pods.
    pub(super) fn survey_pace(&mut self, child: &'a Arc<Child>) -> Asking<Option<Unready>> {
        if !self.is_paced() {
            self.memory.end_pace();
            return Ok(None);
        }
        let floor = self.target.partition();
        if self.is_to_be_held() || child.partition() > floor {
            self.memory.take_partition();
        }
        let (have, want) = (child.status.updated_replicas, child.replicas);
        let may_have_begun = self.memory.pace.is_some() || child.partition() > floor || have < want - floor;
        if !may_have_begun || !self.carries_target() || !child.is_observed() || child.deleting {
            return Ok(None);
        }
        let unready = match readiness::by_counters(child) {
            Ok(()) | Err(Unready::AwaitingDeletion { .. }) => Unready::NotUpdated { have, want },
            Err(unready) => unready,
        };
        self.readiness = Err(unready.clone());
        let Some(roster) = self.take_roll(child, floor)? else { return Ok(Some(unready)) };
        let is_unfinished = roster.has_pods_left() || child.partition() > floor;
        if !is_unfinished && self.memory.pace.is_none() {
            return Ok(readiness::by_counters(child).err().map(|_| unready));
        }
        self.memory.note_roster(&roster, roster.outdated().any(Pod::is_healthy));
        self.review_passages(&roster);
        let is_at_rest = roster.is_at_rest();
        if is_at_rest && !is_unfinished && self.visits().next().is_none() && self.stops_ahead().next().is_none() {
            self.memory.end_pace();
            return Ok(None);
        }
        self.roster = Some(roster);
        Ok(Some(if is_at_rest { Unready::Paused { have, want } } else { unready }))
    }

    /// A listing grows with the step, so it is made only where the counters cannot tell.
    fn take_roll(&self, child: &'a Arc<Child>, floor: i32) -> Asking<Option<Roster<'a>>> {
        let counters_tell = self.memory.pace.as_ref().is_some_and(|pace| pace.is_contiguous)
            && self.memory.first_ordinal == child.first_ordinal
            && !self.has_pod_gates()
            && !self.is_slow();
        let pods = match counters_tell.then(|| Roster::counted(child)).flatten() {
            Some(pods) => Some(Cow::Owned(pods)),
            None => self.cx.observed.if_available(self.cx.observed.pods(child), self.cx.now)?.map(Cow::Borrowed),
        };
        Ok(pods.map(|pods| Roster::new(child.clone(), pods, floor, lint::last(self.spec).ok().flatten())))
    }

    /// Pods, labels and the spec all change while a gate is closed.
    fn review_passages(&mut self, roster: &Roster) {
        for Passage { scope, stage, .. } in self.memory.passages().cloned().collect::<Vec<_>>() {
            let Some(ordinal) = scope.ordinal() else {
                let is_kept = if stage == Stage::Passed {
                    self.spec.stops().any(|stop| stop == scope)
                } else {
                    self.stop_reached(roster) == Some(scope)
                };
                if !is_kept {
                    self.memory.leave(scope);
                }
                continue;
            };
            let has_to_wait =
                |pod: &Pod| roster.is_kept(pod) && (roster.is_early_for(pod) || self.is_past_stop(roster, pod));
            match (roster.pod(ordinal).is_some_and(has_to_wait), stage) {
                _ if !roster.child.ordinals().contains(&ordinal) => self.memory.leave(scope),
                (true, Stage::Reached) => self.memory.leave(scope),
                (true, _) => self.memory.move_on(scope, Stage::PutOff),
                (false, _) => {}
            }
        }
    }

    pub fn is_pacing(&self) -> bool {
        self.roster.is_some()
    }

    fn has_pod_gates(&self) -> bool {
        !self.spec.gates(Scope::Pod { ordinal: 0, visit: 0 }).is_empty()
    }

    /// Soaks, checks and stops judge a new template. The way back and putting back a hand edit have none to judge.
    pub fn is_on_trial(&self) -> bool {
        self.cx.direction == Direction::Forward && !self.was_done_with_target()
    }

    /// The stops and pods whose gates its target may yet have to pass. One pod stands for all.
    pub fn scopes_ahead(&self) -> impl Iterator<Item = Scope> {
        let has_pods = self.child.is_some() && self.is_paced() && self.is_on_trial();
        self.spec.scopes().filter(move |scope| has_pods && *scope != Scope::Step)
    }

    /// The pods that are at their gates, by ordinal.
    pub(super) fn visits(&self) -> impl Iterator<Item = (i32, &Passage)> {
        self.memory.passages().filter_map(|passage| Some((passage.scope.ordinal()?, passage)))
    }

    pub(super) fn stops_ahead(&self) -> impl Iterator<Item = Scope> {
        let applies = self.is_on_trial() && self.memory.pace.as_ref().is_some_and(|pace| pace.replaces_pods);
        let is_passed = |stop| self.memory.passage(stop).is_some_and(|passage| passage.stage == Stage::Passed);
        self.spec.stops().filter(move |stop| applies && !is_passed(*stop))
    }

    /// How many pods may run the new template before the next stop is passed.
    fn limit(&self, roster: &Roster) -> Option<usize> {
        self.stops_ahead()
            .find_map(|stop| if let Scope::Stop { pods, .. } = stop { Some(pods.of(roster.size())) } else { None })
    }

    pub(super) fn stop_reached(&self, roster: &Roster) -> Option<Scope> {
        let is_reached = !roster.has_pods_left() || roster.committed() >= self.limit(roster)?;
        self.stops_ahead().next().filter(|_| is_reached)
    }

    fn is_past_stop(&self, roster: &Roster, pod: &Pod) -> bool {
        // Under OrderedReady the pods above an unready one do not come back without it.
        let blocked = if pod.ready { 0 } else { roster.missing_above(pod) };
        self.limit(roster).is_some_and(|limit| roster.committed().saturating_sub(blocked) >= limit)
    }
}

// Moving.
impl StepState<'_> {
    /// Its turn, unless it can only wait for its pods.
    pub fn pace(&mut self, leave: Leave) -> Asking<Option<Turn>> {
        let Some(roster) = self.roster.clone() else { return Ok(None) };
        if let Some(failure) = self.memory.gates.failure.clone().filter(|_| self.memory.gates.scope != Scope::Step) {
            return Ok(Some(self.turn(Stall::Failed(failure))));
        }
        // A pod goes straight after its `before` hook, while what that has prepared still holds.
        if self.next_pod(&roster, leave).is_none_or(|pod| self.visit_of(pod).is_none()) {
            if let Some(closed) = self.pass_replaced_pods(&roster)? {
                return Ok(Some(closed));
            }
            if let Some(closed) = self.pass_stops(&roster)? {
                return Ok(Some(closed));
            }
        }
        if roster.child.partition() > roster.floor && self.has_nothing_to_protect(&roster) {
            return Ok(Some(self.moving(self.lower_partition(roster.floor, None))));
        }
        self.next_pod(&roster, leave).map_or(Ok(None), |pod| self.let_go(&roster, pod))
    }

    fn visit_of(&self, pod: &Pod) -> Option<&Passage> {
        self.visits().find(|(ordinal, _)| *ordinal == pod.ordinal).map(|(_, passage)| passage)
    }

    fn has_never_worked(&self, pod: &Pod) -> bool {
        !pod.ready && !self.memory.good_revisions.contains(&pod.revision)
    }

    /// Whether no pod is left, or only such as never worked. Those may need each other to come up.
    fn has_nothing_to_protect(&self, roster: &Roster) -> bool {
        let is_hopeless = |pod| self.has_never_worked(pod);
        let has_begun = self.memory.pace.as_ref().is_some_and(|pace| pace.replaces_pods);
        !roster.has_pods_left()
            || !has_begun && roster.outdated().next().is_some() && roster.outdated().all(is_hopeless)
    }

    /// The pod that may go now.
    fn next_pod<'r>(&self, roster: &'r Roster, leave: Leave) -> Option<&'r Pod> {
        let stage = |pod: &Pod| self.visit_of(pod).map(|passage| passage.stage);
        let order = roster.order();
        let is_begun = |pod: &&&Pod| stage(pod).is_some_and(|stage| stage != Stage::PutOff) && roster.is_kept(pod);
        let first = *order.first()?;
        let pod = order.iter().find(is_begun).copied().filter(|begun| first.ready || !begun.ready).unwrap_or(first);

        let is_through = |(ordinal, _): &(i32, _)| roster.pod(*ordinal).is_none_or(|other| !is_begun(&&other));
        let at_gates: Vec<_> = self.visits().filter(is_through).map(|(ordinal, _)| ordinal).collect();
        let most = self.spec.pods.as_ref().and_then(|pods| pods.max_unavailable).unwrap_or(1);
        let may_go = (!pod.ready || leave == Leave::Any && stage(pod) != Some(Stage::PutOff))
            && roster.can_spare(pod, most as usize, &at_gates)
            // Under OrderedReady the controller does not replace an unready pod, even above the partition.
            && if roster.is_kept(pod) { !self.is_past_stop(roster, pod) } else { !pod.ready };
        may_go.then_some(pod)
    }

    fn let_go(&mut self, roster: &Roster, pod: &Pod) -> Asking<Option<Turn>> {
        if self.has_pod_gates() && roster.is_kept(pod) {
            let begun = self.visit_of(pod).map(|passage| passage.scope);
            let scope = begun.unwrap_or_else(|| self.memory.visit(pod.ordinal));
            let is_preparing = self.memory.passage(scope).is_some_and(|passage| passage.stage == Stage::Preparing);
            let owed = self.owed(scope, if pod.ready || is_preparing { &[Gate::Before] } else { &[] });
            if !owed.is_empty() {
                self.memory.move_on(scope, Stage::Preparing);
            }
            if let Some(closed) = self.pass(scope, owed)? {
                return Ok(Some(closed));
            }
        }
        if !roster.child.updates(pod.ordinal) {
            return Ok(Some(self.moving(self.lower_partition(pod.ordinal - roster.child.first_ordinal, Some(pod)))));
        }
        if self.has_never_worked(pod) && self.cx.chain.spec.stuck_pods == StuckPods::Keep {
            return Ok(None);
        }
        // Beside an older copy of the StatefulSet, a pod of a newer template would look outdated.
        self.cx.observed.confirm_child(&self.target.name)?;
        let (step, child) = (self.spec.name.clone(), self.target.name.clone());
        Ok(Some(self.moving(Some(Action::ReplacePod { step, child, pod: pod.id.clone() }))))
    }

    fn moving(&self, action: Option<Action>) -> Turn {
        self.turn(Wait::Pods(self.readiness.clone().err().unwrap_or(Unready::Missing))).doing(action)
    }

    /// The gates after each pod that is back, one pod at a time.
    fn pass_replaced_pods(&mut self, roster: &Roster) -> Asking<Option<Turn>> {
        let visits: Vec<_> = self.visits().map(|(ordinal, passage)| (ordinal, passage.scope, passage.stage)).collect();
        for (ordinal, scope, stage) in visits {
            let is_through = |pod: &&Pod| pod.is_healthy() && (stage == Stage::PutOff || !roster.is_outdated(pod));
            let Some(pod) = roster.pod(ordinal).filter(is_through).filter(|_| roster.has_matured()) else { continue };
            let is_judged = self.is_on_trial() && !roster.is_outdated(pod);
            let owed =
                self.owed(scope, if is_judged { &[Gate::After, Gate::Soak, Gate::Checks] } else { &[Gate::After] });
            if let Some(closed) = self.pass(scope, owed)? {
                return Ok(Some(closed));
            }
            self.memory.leave(scope);
        }
        Ok(None)
    }

    fn pass_stops(&mut self, roster: &Roster) -> Asking<Option<Turn>> {
        while let Some(stop) = self.stop_reached(roster).filter(|_| roster.is_at_rest()) {
            self.memory.reach(stop);
            let is_approved = stop.stop().is_some_and(|number| self.memory.gates.approved_stops.contains(&number));
            let mut owed = self.owed(stop, &[Gate::After, Gate::Soak, Gate::Checks, Gate::Approval]);
            owed.retain(|gate| *gate != Gate::Approval || !is_approved);
            if let Some(closed) = self.pass(stop, owed)? {
                return Ok(Some(closed));
            }
            self.memory.pass_stop(stop);
        }
        Ok(None)
    }

    /// Those of these gates that a stop or pod has, and has yet to pass.
    fn owed(&self, scope: Scope, gates: &[Gate]) -> Vec<Gate> {
        let is_passed = |gate: &Gate| self.memory.passage(scope).is_some_and(|passage| passage.passed.contains(gate));
        gates.iter().copied().filter(|gate| self.spec.gates(scope).has(*gate) && !is_passed(gate)).collect()
    }
}
