//! A step's stored state, and the changes that touch both of its halves.

use serde::{Deserialize, Serialize};

use super::{
    cache::{Outage, StepCache},
    decisions::{Baseline, StepDecisions},
    gates::GateState,
    pod_rollout::Stage,
    stopwatch::Stopwatch,
};
use crate::resource::{Gate, Scope};

/// What few steps have is boxed, since every cached step pays for this struct's size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepState {
    #[serde(flatten)]
    pub decisions: StepDecisions,
    #[serde(flatten)]
    pub cache: StepCache,
}

impl StepState {
    /// `completed` is the revision before, if it completed, and what pods below a partition run on it.
    pub(crate) fn begin_revision(&mut self, completed: Option<(i64, Option<Baseline>)>) {
        let Self { decisions, cache } = self;
        decisions.raise_partition();
        decisions.leave_failed_pod();
        if let Some(rollout) = &mut decisions.pod_rollout {
            rollout.put_off_prepared_pods();
            rollout.restart_soaks();
        }
        decisions.gates = GateState::default();
        // It may have completed by skipping this step. Then going back to the old template needs its gates again, and
        // pods that are still unready are no fault of the new revision.
        if let Some((revision, baseline)) = completed {
            decisions.baseline = baseline.map(Box::new);
            decisions.before_hook = None;
            cache.done_with.take_if(|done| cache.written != Some(*done));
            if cache.in_flight {
                cache.outage = Some(Outage { template: cache.written, revision });
            }
        }
    }

    pub(crate) fn retry(&mut self, was_rolled_back: bool) {
        self.decisions.raise_partition();
        if let Some(rollout) = &mut self.decisions.pod_rollout {
            rollout.restart_soaks();
        }
        self.decisions.gates.retry(was_rolled_back);
        self.cache.progress.renew_deadline();
    }

    /// The gate that the step stands at has opened.
    pub(crate) fn pass_gate(&mut self, gate: Gate) {
        let decisions = &mut self.decisions;
        decisions.gates.waited = Stopwatch::default();
        if let Some(progress) = decisions.progress_mut(decisions.gates.scope) {
            progress.passed.push(gate);
            // A hook that drains its pod has not used up the time that the new pod has to start.
            return self.cache.progress.renew_deadline();
        }
        decisions.gates.passed.push(gate);
        if matches!(gate, Gate::After | Gate::Abort) {
            decisions.before_hook = None;
        }
    }

    /// The pods after a stop get a whole deadline, whatever happened while it lasted.
    pub(crate) fn pass_stop(&mut self, stop: Scope) {
        self.decisions.move_on(stop, Stage::Passed);
        self.decisions.gates.enter(Scope::Step);
        self.cache.progress.renew_deadline();
    }

    /// Another's workload has the name, so nothing that we knew of ours is true of it.
    pub(crate) fn forget_workload(&mut self) {
        let gates = std::mem::take(&mut self.decisions.gates);
        *self = Self::default();
        self.decisions.gates = gates;
    }
}
