//! Every new pod owes its gates, even one that an eviction has brought out of turn. And no gate passes on zero pods.

use super::{facts::Step, gate::owed::OwedGates};
use crate::{
    planner::objects::{Pod, Pods, Workload},
    resource::{Gate, Ordinals, Scope},
};

/// The gates that look at what a new template does.
const JUDGING: [Gate; 3] = [Gate::After, Gate::Soak, Gate::Checks];

impl Step<'_> {
    /// Whether its pod template is another than the one that it was last done with.
    fn has_untried_template(&self, workload: &Workload) -> bool {
        self.is_on_trial() && !self.state.cache.good_revisions.ends_with(&workload.status.update_revision)
    }

    /// Whether any pod on its template is one that replaces another, and has gates to pass. Created pods have none.
    pub(super) fn owes_gates_for_all_pods(&self, workload: &Workload) -> bool {
        self.spec.has_pod_gates()
            && self.has_untried_template(workload)
            && !self.state.cache.good_revisions.is_empty()
            && self.state.cache.in_flight
            && workload.annotations.as_ref().is_some_and(|annotations| annotations.gated)
    }

    /// The updated pods that need not be taken to their gates. None if no pod needs to be.
    pub(super) fn pods_through_gates(&self, pods: &Pods) -> Option<Ordinals> {
        let pace = self.state.decisions.pod_rollout.as_ref();
        let last_look = pace.and_then(|pace| pace.updated.as_ref());
        let is_under_way = pace.is_some_and(|pace| pace.to == pods.workload.status.update_revision);
        let has_no_past = self.state.cache.good_revisions.is_empty();
        if !self.spec.has_pod_gates()
            || has_no_past && !self.state.decisions.replaces_pods() && !pods.outdated().any(Pod::is_healthy)
        {
            None
        } else if is_under_way && last_look.is_some() {
            last_look.cloned()
        } else if !is_under_way && (has_no_past || self.owes_gates_for_all_pods(&pods.workload)) {
            Some(Ordinals::default())
        } else if last_look.is_some() || pods.has_pods_left() {
            // On the way back, a pod that never left the old template is not new.
            Some(pods.updated().filter(|ordinal| last_look.is_none_or(|moved| !moved.contains(*ordinal))).collect())
        } else {
            None
        }
    }

    /// Whether it has gates that would pass a new template without a pod to judge it by.
    pub(super) fn has_no_pod_to_judge(&self, workload: &Workload) -> bool {
        if workload.replicas > 0 || !workload.is_observed() || workload.deleting {
            return false;
        }
        let judges = |scope| JUDGING.into_iter().any(|gate| self.spec.gates(scope).has(gate));
        let has_gates = OwedGates(self).on_exit().into_iter().any(|gate| JUDGING.contains(&gate))
            || self.stops().0.into_iter().any(judges)
            || self.owes_gates_for_all_pods(workload) && judges(Scope::ANY_POD);
        has_gates && self.has_untried_template(workload) && !self.is_skipped() && self.carries_target
    }
}
