//! Where a step that goes pod by pod stands: which pods are at their gates, and which stops are ahead.
//!
//! Which pods are updated is read from the pods, so it survives anything. Memory holds only what the gates need.

use std::{borrow::Cow, sync::Arc};

use super::{
    context::{Context, Direction},
    state::Step,
};
use crate::{
    planner::{
        objects::{
            Pod, Pods, Workload,
            readiness::{self, Unready},
        },
        protocol::Asking,
        render::lint,
    },
    resource::{GateProgress, Scope, Stage},
};

impl<'a> Step<'a> {
    /// Whether its next write comes under a partition of ours.
    pub(super) fn is_to_be_held(&self) -> bool {
        self.goes_pod_by_pod() && !self.spec.is_referenced() && !self.carries_target() && !self.target.is_on_delete()
    }

    /// Why it is not ready, if it is on its way through its pods.
    pub(super) fn observe_pod_rollout(&mut self, workload: &'a Arc<Workload>) -> Asking<Option<Unready>> {
        if !self.goes_pod_by_pod() {
            self.memory.end_pod_rollout();
            return Ok(None);
        }
        let floor = self.target.partition();
        let is_ours = !self.spec.is_referenced() && workload.partition() > floor;
        if self.is_to_be_held() || is_ours {
            self.memory.take_partition();
        }
        let (have, want) = (workload.status.updated_replicas, workload.replicas);
        let owes_gates = self.owes_gates_for_all_pods(workload);
        let may_have_begun = self.memory.pace.is_some()
            || owes_gates
            || if self.spec.is_referenced() {
                workload.may_have_outdated_pods()
            } else {
                is_ours || have < want.saturating_sub(floor)
            };
        if !may_have_begun || !self.carries_target() || !workload.is_observed() || workload.deleting {
            return Ok(None);
        }
        let unready = match readiness::by_counters(workload) {
            Ok(()) | Err(Unready::AwaitingDeletion { .. }) => Unready::NotUpdated { have, want },
            Err(unready) => unready,
        };
        self.readiness = Err(unready.clone());
        let Some(pods) = self.pods_of(workload, floor)? else { return Ok(Some(unready)) };
        let is_unfinished = pods.has_pods_left() || is_ours;
        if !is_unfinished && !owes_gates && self.memory.pace.is_none() {
            return Ok(readiness::by_counters(workload).err().map(|_| unready));
        }
        let through = self.pods_through_gates(&pods);
        self.memory.note_pods(&pods, pods.outdated().any(Pod::is_healthy));
        self.memory.note_updated(&pods, through.as_ref());
        self.review_passages(&pods);
        let is_at_rest = pods.is_at_rest();
        if is_at_rest && !is_unfinished && self.visits().next().is_none() && self.stops_ahead().next().is_none() {
            // Until its counters agree it stays in flight, and its pods would owe their gates all over again.
            if owes_gates && readiness::by_counters(workload).is_err() {
                return Ok(Some(unready));
            }
            self.memory.end_pod_rollout();
            return Ok(None);
        }
        self.pods = Some(pods);
        Ok(Some(if is_at_rest { Unready::Paused { have, want } } else { unready }))
    }

    /// A listing grows with the step, so it is made only where the counters cannot tell.
    fn pods_of(&self, workload: &'a Arc<Workload>, floor: i32) -> Asking<Option<Pods<'a>>> {
        let Context { observed, now, .. } = self.cx;
        let pace = self.memory.pace.as_ref().filter(|_| !self.has_pod_gates() && !self.is_slow());
        let is_contiguous =
            pace.is_some_and(|pace| pace.is_contiguous) && self.memory.first_ordinal == workload.first_ordinal;
        let pods = match is_contiguous.then(|| Pods::counted(workload)).flatten() {
            Some(pods) => Some(Cow::Owned(pods)),
            None if pace.is_some() && workload.is_on_delete() && workload.has_all_available() => {
                observed.if_available(observed.ready_pods(workload), now)?.map(Cow::Borrowed)
            }
            // No other pod can go before this one is back.
            None if pace.is_some() && workload.is_on_delete() && self.most_unavailable() == 1 => None,
            None => observed.if_available(observed.pods(workload), now)?.map(Cow::Borrowed),
        };
        Ok(pods.map(|pods| Pods::new(workload.clone(), pods, floor, lint::last(self.spec).ok().flatten())))
    }

    /// Pods, labels and the spec all change while a gate is closed.
    fn review_passages(&mut self, pods: &Pods) {
        // A failed gate stays failed, even if an autoscaler takes its pod away.
        let failed = self.memory.gates.failure.as_ref().map(|_| self.memory.gates.scope);
        let passages: Vec<_> =
            self.memory.passages().filter(|passage| Some(passage.scope) != failed).cloned().collect();
        for GateProgress { scope, stage, prepared, .. } in passages {
            let Some(ordinal) = scope.ordinal() else {
                let is_kept = if stage == Stage::Passed {
                    self.spec.stops().any(|stop| stop == scope)
                } else {
                    self.stop_reached(pods) == Some(scope)
                };
                if !is_kept {
                    self.memory.leave(scope);
                }
                continue;
            };
            // What a `before` hook has found holds neither for another pod, nor after a suspension.
            let is_stale =
                |pod: &Pod| prepared.as_ref().is_some_and(|uid| *uid != pod.id.uid || self.cx.chain.spec.suspend);
            let has_to_wait = |pod: &Pod| {
                pods.is_kept(pod) && (pods.is_early_for(pod) || self.is_past_stop(pods, pod) || is_stale(pod))
            };
            match (pods.pod(ordinal).is_some_and(has_to_wait), stage) {
                _ if !pods.workload.ordinals().contains(&ordinal) => self.memory.leave(scope),
                (true, Stage::Reached) => self.memory.leave(scope),
                (true, _) => self.memory.move_on(scope, Stage::PutOff),
                (false, _) => {}
            }
        }
    }

    /// Whether its partition has yet to come down. That of a reference need not, once no pod is left.
    pub(super) fn is_above_floor(&self, pods: &Pods) -> bool {
        pods.workload.partition() > pods.floor && (!self.spec.is_referenced() || pods.has_pods_left())
    }

    pub(super) fn most_unavailable(&self) -> usize {
        self.spec.pods.as_ref().and_then(|pods| pods.max_unavailable).map_or(1, |most| most as usize)
    }

    pub fn is_between_pods(&self) -> bool {
        self.pods.is_some()
    }

    /// Whether a pod has gates to pass that need no other pod to go.
    pub fn is_finishing_a_pod(&self) -> bool {
        let is_kept =
            |ordinal| self.pods.as_ref().is_some_and(|pods| pods.pod(ordinal).is_some_and(|pod| pods.is_kept(pod)));
        self.visits().any(|(ordinal, passage)| passage.stage == Stage::PutOff || !is_kept(ordinal))
    }

    /// Whether a hook is at work on a pod, or has failed there. The hook itself may have made the pod unready.
    pub(super) fn is_at_hook(&self, pod: &Pod) -> bool {
        let gates = &self.memory.gates;
        gates.failure.is_some() && gates.scope.ordinal() == Some(pod.ordinal)
            || self.cx.observed.jobs.values().any(|job| job.is_active() && job.pod.as_ref() == Some(&pod.id.name))
            || self.visit_of(pod).is_some_and(|visit| visit.stage == Stage::Preparing && visit.passed.is_empty())
    }

    /// A pod that is deleted as stuck has the gates after it like any other.
    pub(super) fn note_stuck(&mut self, pod: &Pod) {
        // One that a scale-down takes away does not come back to pass them.
        let comes_back = |pods: &Pods| pods.pod(pod.ordinal).is_some() && pods.workload.updates(pod.ordinal);
        let is_reached = self.pods.as_ref().is_some_and(|pods| pods.is_outdated(pod) && comes_back(pods));
        if is_reached && self.has_pod_gates() && !self.memory.good_revisions.is_empty() && self.visit_of(pod).is_none()
        {
            let scope = self.memory.visit(pod.ordinal);
            self.memory.move_on(scope, Stage::CarriedOver);
        }
    }

    pub(super) fn replaces_pods(&self) -> bool {
        self.memory.pace.as_ref().is_some_and(|pace| pace.replaces_pods)
    }

    pub(super) fn visit_of(&self, pod: &Pod) -> Option<&GateProgress> {
        self.visits().find(|(ordinal, _)| *ordinal == pod.ordinal).map(|(_, passage)| passage)
    }

    pub(super) fn has_pod_gates(&self) -> bool {
        !self.spec.gates(Scope::ANY_POD).is_empty()
    }

    /// Soaks, checks and stops judge a new template. The way back and putting back a hand edit have none to judge.
    pub fn is_on_trial(&self) -> bool {
        self.cx.direction == Direction::Forward && !self.was_done_with_target()
    }

    /// The stops and pods whose gates its target may yet have to pass. One pod stands for all.
    pub fn scopes_ahead(&self) -> impl Iterator<Item = Scope> {
        let has_pods = self.workload.is_some() && self.goes_pod_by_pod() && self.is_on_trial();
        self.spec.scopes().filter(move |scope| has_pods && *scope != Scope::Step)
    }

    /// The pods that are at their gates, by ordinal.
    pub(super) fn visits(&self) -> impl Iterator<Item = (i32, &GateProgress)> {
        self.memory.passages().filter_map(|passage| Some((passage.scope.ordinal()?, passage)))
    }

    pub(super) fn stops_ahead(&self) -> impl Iterator<Item = Scope> {
        let applies = self.is_on_trial() && self.replaces_pods();
        let is_passed = |stop| self.memory.passage(stop).is_some_and(|passage| passage.stage == Stage::Passed);
        self.spec.stops().filter(move |stop| applies && !is_passed(*stop))
    }

    /// How many pods may run the new template before the next stop is passed.
    fn limit(&self, pods: &Pods) -> Option<usize> {
        self.stops_ahead().find_map(|stop| {
            if let Scope::Stop { pods: count, .. } = stop { Some(count.of(pods.size())) } else { None }
        })
    }

    pub(super) fn stop_reached(&self, pods: &Pods) -> Option<Scope> {
        let is_reached = !pods.has_pods_left() || pods.committed() >= self.limit(pods)?;
        self.stops_ahead().next().filter(|_| is_reached)
    }

    pub(super) fn is_past_stop(&self, pods: &Pods, pod: &Pod) -> bool {
        // Under OrderedReady the pods above an unready one do not come back without it.
        let blocked = if pod.ready { 0 } else { pods.missing_above(pod) };
        self.limit(pods).is_some_and(|limit| pods.committed().saturating_sub(blocked) >= limit)
    }
}
