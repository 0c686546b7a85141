//! The transitions of a step that goes pod by pod.

use std::collections::BTreeSet;

use super::Memory;
use crate::{
    planner::objects::{Pod, Pods, Workload},
    resource::{Gate, GateProgress, Ordinals, PodRollout, Scope, Stage},
};

impl Memory {
    pub(in crate::planner::step) fn passages(&self) -> impl Iterator<Item = &GateProgress> {
        self.pace.iter().flat_map(|pace| &pace.passages)
    }

    pub(in crate::planner::step) fn passage(&self, scope: Scope) -> Option<&GateProgress> {
        self.passages().find(|passage| passage.scope == scope)
    }

    pub(super) fn passage_mut(&mut self, scope: Scope) -> Option<&mut GateProgress> {
        self.0.ledger.pace.as_mut()?.passages.iter_mut().find(|passage| passage.scope == scope)
    }

    pub fn approve_stop(&mut self, number: usize) {
        if !self.gates.approved_stops.contains(&number) {
            self.0.ledger.gates.approved_stops.push(number);
        }
    }

    /// The step is in flight until it has been through all its pods.
    pub(in crate::planner::step) fn note_pods(&mut self, pods: &Pods, replaces_pods: bool) {
        let to = &pods.workload.status.update_revision;
        if self.pace.as_ref().is_none_or(|pace| pace.to != *to) {
            // What a pod's `before` hook has done is still in force, whichever template the pod gets now.
            let carried: Vec<_> = self.passages().filter_map(|passage| passage.scope.ordinal()).collect();
            // A detour by another template does not open a stop that comes after the last pod.
            let was_replacing = self.pace.as_ref().is_some_and(|pace| pace.replaces_pods);
            let replaces_pods = was_replacing && !pods.has_pods_left() && pods.size() > 0;
            self.end_pod_rollout();
            self.0.ledger.pace = Some(Box::new(PodRollout { to: to.clone(), replaces_pods, ..PodRollout::default() }));
            for ordinal in carried {
                let scope = self.visit(ordinal);
                self.move_on(scope, Stage::CarriedOver);
            }
        }
        self.forget_hold();
        let ledger = &mut self.0.ledger;
        ledger.in_flight = true;
        if pods.is_at_rest() {
            ledger.first_ordinal = pods.workload.first_ordinal;
        }
        if let Some(pace) = &mut ledger.pace {
            pace.replaces_pods |= replaces_pods;
            pace.is_contiguous = pods.is_contiguous();
        }
    }

    /// Takes each updated pod to its gates, unless it is there already or is among those that are `through`.
    pub(in crate::planner::step) fn note_updated(&mut self, pods: &Pods, through: Option<&Ordinals>) {
        let is_at_gates = |ordinal| self.passages().any(|passage| passage.scope.ordinal() == Some(ordinal));
        let owes = |ordinal: &i32| through.is_some_and(|through| !through.contains(*ordinal)) && !is_at_gates(*ordinal);
        for ordinal in pods.updated().filter(owes).collect::<Vec<_>>() {
            self.visit(ordinal);
        }
        if let Some(pace) = &mut self.0.ledger.pace {
            let was_updated = |ordinal| pace.updated.as_ref().is_some_and(|updated| updated.contains(ordinal));
            // A pod that is being orphaned leaves the listing for a while, and is no new pod afterwards.
            let unlisted = pods.unlisted().filter(|ordinal| was_updated(*ordinal));
            let updated: BTreeSet<_> = pods.updated().chain(unlisted).collect();
            pace.updated = through.map(|_| updated.into_iter().collect());
        }
    }

    pub(in crate::planner::step) fn assume_replacing(&mut self, workload: &Workload) {
        let (to, updated) = (workload.status.update_revision.clone(), Some(Ordinals::default()));
        self.0.ledger.pace = Some(Box::new(PodRollout { to, replaces_pods: true, updated, ..PodRollout::default() }));
    }

    pub(in crate::planner::step) fn end_pod_rollout(&mut self) {
        if self.0.ledger.pace.take().is_some() {
            self.enter(Scope::Step);
        }
    }

    /// A pod's turn has come.
    pub(in crate::planner::step) fn visit(&mut self, ordinal: i32) -> Scope {
        self.0.ledger.visits = self.visits.wrapping_add(1);
        let scope = Scope::Pod { ordinal, visit: self.visits };
        self.reach(scope);
        scope
    }

    pub(in crate::planner::step) fn reach(&mut self, scope: Scope) {
        if self.passage(scope).is_none()
            && let Some(pace) = &mut self.0.ledger.pace
        {
            pace.passages.push(GateProgress {
                scope,
                stage: Stage::Reached,
                prepared: None,
                is_carried_over: false,
                passed: Vec::new(),
            });
        }
    }

    pub(in crate::planner::step) fn move_on(&mut self, scope: Scope, stage: Stage) {
        if let Some(passage) = self.passage_mut(scope) {
            passage.stage = stage;
            passage.is_carried_over |= stage == Stage::CarriedOver;
        }
    }

    pub(in crate::planner::step) fn prepare(&mut self, scope: Scope, pod: &Pod) {
        if let Some(passage) = self.passage_mut(scope) {
            (passage.stage, passage.prepared) = (Stage::Preparing, Some(pod.id.uid.clone()));
        }
    }

    /// Other steps may go first in a new revision, and a pod must not stay drained meanwhile.
    pub(super) fn put_off_prepared_pods(&mut self) {
        let passages = self.0.ledger.pace.iter_mut().flat_map(|pace| &mut pace.passages);
        passages.filter(|passage| passage.stage == Stage::Preparing).for_each(|passage| passage.stage = Stage::PutOff);
    }

    /// The pods after a stop get a whole deadline, whatever happened while it lasted.
    pub(in crate::planner::step) fn pass_stop(&mut self, scope: Scope) {
        self.move_on(scope, Stage::Passed);
        self.enter(Scope::Step);
        self.renew_deadline();
    }

    pub(in crate::planner::step) fn leave(&mut self, scope: Scope) {
        if let Some(pace) = &mut self.0.ledger.pace {
            pace.passages.retain(|passage| passage.scope != scope);
        }
        if self.gates.scope == scope {
            self.enter(Scope::Step);
        }
    }

    /// A pod whose `before` hook has failed was not touched, and owes nothing for this turn.
    pub(super) fn leave_failed_passage(&mut self) {
        if self.gates.failure.as_ref().is_some_and(|failure| failure.gate == Gate::Before) {
            let scope = self.gates.scope;
            if self.passage(scope).is_some_and(|passage| passage.is_carried_over) {
                self.move_on(scope, Stage::PutOff);
            } else {
                self.leave(scope);
            }
        }
    }

    /// Checks hold throughout a soak, so the two start again together.
    pub(super) fn restart_soaks(&mut self) {
        for passage in self.0.ledger.pace.iter_mut().flat_map(|pace| &mut pace.passages) {
            passage.passed.retain(|gate| !matches!(gate, Gate::Soak | Gate::Checks));
        }
    }
}
