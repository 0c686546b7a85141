//! Where a step that goes pod by pod stands: which pods are at their gates, and which stops are ahead.
//!
//! Which pods are updated is read from the pods, so it survives anything. Memory holds only what the gates need.

use std::{borrow::Cow, sync::Arc};

use super::{
    context::{Context, Direction},
    facts::Step,
    source,
};
use crate::{
    planner::{
        objects::{
            Annotations, Pod, Pods, Workload,
            readiness::{self, Unready},
            strategy,
        },
        protocol::{Asking, Decision, Wait},
        render::lint,
    },
    resource::{GateProgress, Ordinals, Outage, PodRollout, Scope, Stage, StepState, Trust},
};

impl<'a> Step<'a> {
    /// Why it is not ready, if it is on its way through its pods.
    pub(super) fn observe_pod_rollout(&mut self, workload: &'a Arc<Workload>) -> Asking<Option<Unready>> {
        if !self.goes_pod_by_pod() {
            self.state.decisions.end_pod_rollout();
            return Ok(None);
        }
        let floor = self.target.partition();
        let source = source::of(self.spec);
        let is_ours = source.owes_partition(self, workload);
        let (have, want) = (workload.status.updated_replicas, workload.replicas);
        let owes_gates = self.owes_gates_for_all_pods(workload);
        let may_have_begun =
            self.state.decisions.pod_rollout.is_some() || owes_gates || source.may_have_pods_left(self, workload);
        if !may_have_begun || !self.carries_target || !workload.is_observed() || workload.deleting {
            return Ok(None);
        }
        let unready = match readiness::by_counters(workload) {
            Ok(()) | Err(Unready::AwaitingDeletion { .. }) => Unready::NotUpdated { have, want },
            Err(unready) => unready,
        };
        self.readiness = Err(unready.clone());
        let Some(pods) = self.pods_of(workload, floor)? else { return Ok(Some(unready)) };
        let is_unfinished = pods.has_pods_left() || is_ours;
        if !is_unfinished && !owes_gates && self.state.decisions.pod_rollout.is_none() {
            return Ok(readiness::by_counters(workload).err().map(|_| unready));
        }
        let through = self.pods_through_gates(&pods);
        self.note_pods(&pods);
        self.note_updated(&pods, through.as_ref());
        self.review_passages(&pods);
        let is_at_rest = pods.is_at_rest();
        if is_at_rest
            && !is_unfinished
            && self.state.decisions.pods_at_gates().next().is_none()
            && self.stops().0.is_empty()
        {
            // Until its counters agree it stays in flight, and its pods would owe their gates all over again.
            if owes_gates && readiness::by_counters(workload).is_err() {
                return Ok(Some(unready));
            }
            self.state.decisions.end_pod_rollout();
            return Ok(None);
        }
        self.pods = Some(pods);
        Ok(Some(if is_at_rest { Unready::Paused { have, want } } else { unready }))
    }

    /// The step is in flight until it has been through all its pods.
    fn note_pods(&mut self, pods: &Pods) {
        let StepState { decisions, cache } = &mut self.state;
        let to = &pods.workload.status.update_revision;
        if decisions.pod_rollout.as_ref().is_none_or(|rollout| rollout.to != *to) {
            let carried: Vec<_> = decisions.pods_at_gates().map(|(ordinal, _)| ordinal).collect();
            let replaces_pods = decisions.replaces_pods() && !pods.has_pods_left() && pods.size() > 0;
            decisions.end_pod_rollout();
            decisions.pod_rollout =
                Some(Box::new(PodRollout { to: to.clone(), replaces_pods, ..PodRollout::default() }));
            for ordinal in carried {
                decisions.begin_disruption(ordinal, Stage::CarriedOver);
            }
        }
        cache.forget_hold();
        cache.in_flight = true;
        if pods.is_at_rest() {
            cache.counters = Trust::From(pods.workload.first_ordinal);
        }
        if let Some(rollout) = &mut decisions.pod_rollout {
            rollout.replaces_pods |= pods.outdated().any(Pod::is_healthy);
            rollout.is_contiguous = strategy::of(&pods.workload).is_contiguous(pods);
        }
    }

    fn note_updated(&mut self, pods: &Pods, through: Option<&Ordinals>) {
        let decisions = &mut self.state.decisions;
        for ordinal in pods.updated() {
            if through.is_some_and(|through| !through.contains(ordinal)) && decisions.progress_of_pod(ordinal).is_none()
            {
                decisions.begin_disruption(ordinal, Stage::Reached);
            }
        }
        if let Some(rollout) = &mut decisions.pod_rollout {
            let was_updated = |ordinal| rollout.updated.as_ref().is_some_and(|updated| updated.contains(ordinal));
            let unlisted = pods.unlisted().filter(|ordinal| was_updated(*ordinal));
            let updated: std::collections::BTreeSet<_> = pods.updated().chain(unlisted).collect();
            rollout.updated = through.map(|_| updated.into_iter().collect());
        }
    }

    /// A listing grows with the step, so it is made only where the counters cannot tell.
    fn pods_of(&self, workload: &'a Arc<Workload>, floor: i32) -> Asking<Option<Pods<'a>>> {
        let Context { observed, now, .. } = self.cx;
        let pace = self
            .state
            .decisions
            .pod_rollout
            .as_ref()
            .filter(|_| !self.spec.has_pod_gates() && !self.deadline().is_slow());
        let is_contiguous = pace.is_some_and(|pace| pace.is_contiguous)
            && self.state.cache.counters == Trust::From(workload.first_ordinal);
        let pods = match is_contiguous.then(|| strategy::of(workload).counted(workload)).flatten() {
            Some(pods) => Some(Cow::Owned(pods)),
            // No other pod can go before this one is back.
            None if pace.is_some()
                && !strategy::of(workload).is_worth_listing(workload, self.spec.most_unavailable()) =>
            {
                None
            }
            None => observed.if_available(observed.pods(workload), now)?.map(Cow::Borrowed),
        };
        Ok(pods.map(|pods| Pods::new(workload.clone(), pods, floor, lint::last(self.spec).ok().flatten())))
    }

    /// Pods, labels and the spec all change while a gate is closed.
    fn review_passages(&mut self, pods: &Pods) {
        // A failed gate stays failed, even if an autoscaler takes its pod away.
        let failed = self.state.decisions.gates.failure.as_ref().map(|_| self.state.decisions.gates.scope);
        let at_gates: Vec<_> =
            self.state.decisions.at_gates().filter(|progress| Some(progress.scope) != failed).cloned().collect();
        for GateProgress { scope, stage, prepared, .. } in at_gates {
            let Some(ordinal) = scope.ordinal() else {
                let is_kept = if stage == Stage::Passed {
                    self.spec.stops().any(|stop| stop == scope)
                } else {
                    self.stops().reached(pods) == Some(scope)
                };
                if !is_kept {
                    self.state.decisions.leave(scope);
                }
                continue;
            };
            // What a `before` hook has found holds neither for another pod, nor after a suspension.
            let is_stale =
                |pod: &Pod| prepared.as_ref().is_some_and(|uid| *uid != pod.id.uid || self.cx.chain.spec.suspend);
            let has_to_wait = |pod: &Pod| {
                pods.is_kept(pod)
                    && (strategy::of(&pods.workload).is_early(pods, pod)
                        || self.stops().comes_before(pods, pod)
                        || is_stale(pod))
            };
            match (pods.pod(ordinal).is_some_and(has_to_wait), stage) {
                _ if !pods.workload.ordinals().contains(&ordinal) => self.state.decisions.leave(scope),
                (true, Stage::Reached) => self.state.decisions.leave(scope),
                (true, _) => self.state.decisions.move_on(scope, Stage::PutOff),
                (false, _) => {}
            }
        }
    }

    /// Whether its partition has yet to come down. That of a reference need not, once no pod is left.
    pub(super) fn is_above_floor(&self, pods: &Pods) -> bool {
        pods.workload.partition() > pods.floor && pods.has_pods_left()
            || source::of(self.spec).owes_partition(self, &pods.workload)
    }

    /// Whether a pod has gates to pass that need no other pod to go.
    pub fn is_finishing_a_pod(&self) -> bool {
        let is_kept =
            |ordinal| self.pods.as_ref().is_some_and(|pods| pods.pod(ordinal).is_some_and(|pod| pods.is_kept(pod)));
        self.state
            .decisions
            .pods_at_gates()
            .any(|(ordinal, progress)| progress.stage == Stage::PutOff || !is_kept(ordinal))
    }

    /// Whether a hook is at work on a pod, or has failed there. The hook itself may have made the pod unready.
    pub(super) fn is_at_hook(&self, pod: &Pod) -> bool {
        let gates = &self.state.decisions.gates;
        gates.failure.is_some() && gates.scope.ordinal() == Some(pod.ordinal)
            || self.cx.observed.jobs.values().any(|job| job.is_active() && job.pod.as_ref() == Some(&pod.id.name))
            || self
                .state
                .decisions
                .progress_of_pod(pod.ordinal)
                .is_some_and(|visit| visit.stage == Stage::Preparing && visit.passed.is_empty())
    }

    /// A pod that is deleted as stuck has the gates after it like any other.
    pub(super) fn note_stuck(&mut self, pod: &Pod) {
        // One that a scale-down takes away does not come back to pass them.
        let comes_back = |pods: &Pods| pods.pod(pod.ordinal).is_some() && pods.workload.updates(pod.ordinal);
        let is_reached = self.pods.as_ref().is_some_and(|pods| pods.is_outdated(pod) && comes_back(pods));
        if is_reached
            && self.spec.has_pod_gates()
            && !self.state.cache.good_revisions.is_empty()
            && self.state.decisions.progress_of_pod(pod.ordinal).is_none()
        {
            self.state.decisions.begin_disruption(pod.ordinal, Stage::CarriedOver);
        }
    }

    /// Whether it went down on a write for a revision that has been given up since, and not by itself.
    pub fn was_broken_by_superseded_release(&self) -> bool {
        let is_superseded = |annotations: &Annotations| {
            let is_given_up = annotations.revision < self.cx.revision || self.cx.direction != Direction::Forward;
            is_given_up && Some(annotations.revision) > self.cx.completed
        };
        // A template that has been done counts as the cause only if a pod cannot start on it.
        let is_its_doing = |outage: Outage| match outage.template {
            None => false,
            template => {
                template != self.state.cache.done_with
                    || self.diagnosis.has_broken_pod && template == self.state.cache.written
            }
        };
        // A revert has given every pod the template that it was done with, so no release is to blame.
        let is_restored = self.state.cache.written == self.state.cache.done_with
            && !self.diagnosis.has_broken_pod
            && self.workload.is_some_and(|workload| workload.is_observed() && !workload.may_have_outdated_pods());
        self.annotations().is_some_and(is_superseded)
            && self.state.cache.outage.map_or(!is_restored, is_its_doing)
            && !self.has_only_come_back()
    }

    /// Whether our only write to its StatefulSet was to create it again, on a template that it was done with.
    pub fn has_only_come_back(&self) -> bool {
        self.workload.is_some_and(|workload| workload.generation == 1)
            && self.state.cache.written == self.state.cache.done_with
    }

    /// kubectl can miss the deletion of a pod that comes back at once, and would then wait for ever.
    pub(super) fn delete_command(&self, pod: &Pod) -> String {
        format!("kubectl -n {} delete pod {} --wait=false", self.cx.chain.namespace(), pod.id.name)
    }

    pub fn await_pods_for(&self, held: &Self) -> Decision {
        self.wait_until_deadline(Wait::Degraded {
            unready: Box::new(self.unready()),
            held: held.spec.name.clone(),
            skip: self.cx.chain.spec.hold_while_degraded.is_none().then(|| self.skip_command()),
        })
    }

    pub fn takes_pods_down(&self) -> Asking<bool> {
        let Some(workload) = self.workload else { return Ok(false) };
        Ok(self.pods.is_some()
            || self.diagnosis.abandoned_pod.is_some()
            || source::of(self.spec).takes_pods_down(self, workload)?)
    }
}
