//! Which of its own gates a step has yet to pass. Those of its stops and pods are the pod rollout's business.

use crate::{
    planner::step::{context::Direction, facts::Step},
    resource::{Gate, GatesOn, Scope},
};

#[derive(Clone, Copy)]
pub(crate) struct OwedGates<'s, 'a>(pub &'s Step<'a>);

impl OwedGates<'_, '_> {
    pub fn on_entry(self) -> Vec<Gate> {
        // Putting back a hand edit is no new template.
        let mut owed = if self.0.was_given_target() { Vec::new() } else { self.unpassed(Gate::ON_ENTRY) };
        owed.extend(self.owes_growth().then_some(Gate::Volumes));
        owed
    }

    pub fn on_exit(self) -> Vec<Gate> {
        let mut owed = self.unpassed(Gate::ON_EXIT);
        owed.extend(self.0.owes_abort().then_some(Gate::Abort));
        owed
    }

    /// The gates that it will be taken through, on both sides of the write.
    pub fn ahead(self) -> Vec<Gate> {
        if self.0.is_skipped() { Vec::new() } else { [self.on_entry(), self.on_exit()].concat() }
    }

    /// The stops and pods whose gates its target may yet have to pass. One pod stands for all.
    pub fn scopes_ahead(self) -> impl Iterator<Item = Scope> {
        let step = self.0;
        let has_pods = step.workload.is_some() && step.goes_pod_by_pod() && step.is_on_trial();
        step.spec.scopes().filter(move |scope| has_pods && *scope != Scope::Step)
    }

    pub fn owes_growth(self) -> bool {
        let step = self.0;
        let Some(workload) = step.workload.filter(|_| step.state.cache.volumes.is_some()) else { return false };
        let is_under_way = step
            .cx
            .regrowing()
            .is_some_and(|regrowth| workload.id.name == regrowth.stateful_set && workload.id.uid != regrowth.uid);
        let is_due = step.cx.direction == Direction::Forward && !step.is_skipped() && !step.carries_target;
        is_due && (is_under_way || !step.claim_sizes().larger().is_empty())
    }

    fn unpassed(self, gates: &[Gate]) -> Vec<Gate> {
        if !self.0.is_on_trial() || self.is_exempt() {
            return Vec::new();
        }
        let passed = &self.0.state.decisions.gates.passed;
        self.0.spec.gates(Scope::Step).among(gates).filter(|gate| !passed.contains(gate)).collect()
    }

    /// Whether `gatesOn` lets its write by without gates. Once written, its annotations say so, for later revisions too.
    fn is_exempt(self) -> bool {
        let step = self.0;
        let was_exempt = step.was_given_target() && step.annotations().is_some_and(|ours| !ours.gated);
        step.spec.gates_on == Some(GatesOn::PodChange)
            && (step.state.decisions.gates.replaces_pods == Some(false) || was_exempt)
    }
}
