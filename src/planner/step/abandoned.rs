//! The way back for pods below a partition, which putting the old template back does not reach.
//!
//! Such a pod comes back on the StatefulSet's `currentRevision`. If that is what it used to run, we delete it. If it used
//! to run the old template itself, we lower the partition until it does. Otherwise Kubernetes has no way, and we name it.

use std::sync::Arc;

use super::{context::Direction, facts::Step, position::Role};
use crate::{
    planner::{
        objects::{
            Pod, Workload,
            readiness::{Problem, Unready},
        },
        protocol::{Asking, Stranded, delete_command},
    },
    resource::{Baseline, Partition, StuckPods},
};

/// What the pods below the step's partition have to go back to, if they have to now.
pub(super) fn baseline<'s>(step: &'s Step) -> Option<&'s Baseline> {
    let is_going_back = step.cx.direction != Direction::Forward && step.role != Role::LeftAlone;
    // While we hold the pods back, the partition is not the template's yet.
    let is_due = is_going_back && step.state.decisions.pod_rollout.is_none();
    step.state.decisions.baseline.as_deref().filter(|_| is_due && !step.is_skipped() && step.carries_target)
}

/// Until no pod is on an abandoned template that could be on its old one, the step is not ready.
pub(super) fn find(step: &mut Step, workload: &Arc<Workload>) -> Asking<()> {
    let is_possible = workload.partition() > 0 && workload.is_observed() && !workload.deleting;
    let Some(baseline) = baseline(step).filter(|_| is_possible) else { return Ok(()) };
    let (pods, status) = (step.cx.observed.pods(workload)?, &workload.status);
    let boundary = workload.first_ordinal.saturating_add(workload.partition().min(workload.replicas));
    let (deletable, others): (Vec<_>, Vec<_>) = pods
        .iter()
        .filter(|pod| baseline.is_abandoned(workload, pod))
        .partition(|pod| baseline.allows(pod.ordinal, &status.current_revision));
    let reachable = others
        .iter()
        .find(|pod| (pod.ordinal..boundary).all(|ordinal| baseline.allows(ordinal, &status.update_revision)));

    if let Some(pod) = deletable.iter().max_by_key(|pod| (!pod.ready, pod.ordinal)) {
        // As in a rolling update, a pod that is ready goes only while all the others are.
        if pods.iter().all(|pod| !pod.terminating) && (!pod.ready || step.readiness.is_ok()) {
            note_due(step, workload, pod)?;
        }
    } else if let Some(pod) = reachable {
        step.state.decisions.partition = Some(Partition::Lowered(pod.ordinal - workload.first_ordinal));
    } else if !others.is_empty() {
        let named = others.iter().map(|pod| (pod.id.name.clone(), pod.image.clone()));
        step.diagnosis.stranded = Some(Stranded(named.collect()));
    }
    Ok(())
}

fn note_due<'a>(step: &mut Step<'a>, workload: &Workload, pod: &'a Pod) -> Asking<()> {
    let problem = if step.cx.chain.spec.stuck_pods == StuckPods::Keep {
        Problem::Stuck(delete_command(step.cx.chain, pod))
    } else {
        step.cx.observed.confirm_workload(&workload.id.name)?;
        step.diagnosis.abandoned_pod = Some(pod);
        Problem::Abandoned(pod.image.clone())
    };
    step.readiness = Err(Unready::Pod { pod: pod.id.name.clone(), problem });
    Ok(())
}
