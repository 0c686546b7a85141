//! A StatefulSet that `growVolumes` has deleted comes back before anything else, even in a chain that is suspended or deleted.

use std::time::Duration;

use crate::{
    planner::{
        objects::Version,
        protocol::{Action, Asking, Observed, Plan, Schedule},
        step::{OwedGates, Step},
    },
    resource::{RolloutChain, RolloutChainStatus},
};

const POLL: Duration = Duration::from_secs(5);

/// What is left to do for the StatefulSet that the stored status names, if that cannot wait.
pub(crate) fn finish(chain: &RolloutChain, observed: &Observed, steps: &[Step]) -> Asking<Option<Plan>> {
    let Some((status, regrowth)) = chain.status.as_ref().and_then(|status| Some((status, status.regrowing.as_ref()?)))
    else {
        return Ok(None);
    };
    observed.confirm_workload(&regrowth.stateful_set)?;
    let is_wanted = steps.iter().any(|step| step.target.name == regrowth.stateful_set && OwedGates(step).owes_growth());
    let workload = observed.workloads.get(&regrowth.stateful_set);
    Ok(match workload.filter(|workload| workload.id.uid == regrowth.uid) {
        Some(old) if old.deleting => chain.is_deleting().then_some(Plan::Wait(Some(POLL))),
        // Under a new spec another step may have to grow first, and needs this place in the status.
        Some(_) if is_wanted && status.observed_generation == chain.generation() => None,
        _ if !observed.is_restored => Some(Plan::Act(Action::Restore(regrowth.clone()))),
        // Its controller has to take the old template for `currentRevision` before a new one comes.
        _ if is_wanted
            && workload.is_some_and(|workload| workload.id.uid != regrowth.uid && !workload.is_observed()) =>
        {
            None
        }
        _ => {
            let mut status = status.clone();
            status.regrowing = None;
            Some(Plan::Act(Action::WriteStatus(Box::new(status), Version::of_chain(chain))))
        }
    })
}

/// A StatefulSet that is being adopted has no label yet, so no watch says when it has gone.
pub(crate) fn wake(status: &RolloutChainStatus) -> Option<Duration> {
    status.regrowing.as_ref().map(|_| POLL)
}

/// Notes the StatefulSet that is about to be deleted.
pub(crate) fn begin(schedule: &Schedule, status: &mut RolloutChainStatus) {
    if let Some(Action::Orphan(_, regrowth, _)) = schedule.acting().and_then(|decision| decision.action.as_ref()) {
        status.regrowing = Some(regrowth.clone());
    }
}
