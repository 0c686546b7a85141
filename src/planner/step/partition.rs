//! The way back for pods below a partition, which putting the old template back does not reach.
//!
//! Such a pod comes back on the StatefulSet's `currentRevision`. If that is what it used to run, we delete it. If it used
//! to run the old template itself, we lower the partition until it does. Otherwise Kubernetes has no way, and we name it.

use std::sync::Arc;

use super::{
    context::{Context, Direction},
    facts::Step,
    position::Role,
};
use crate::{
    planner::{
        objects::{
            Pod, Workload,
            readiness::{Problem, Unready},
        },
        protocol::{Asking, Stranded},
    },
    resource::{Baseline, Partition, StuckPods},
};

impl<'a> Step<'a> {
    fn baseline(&self) -> Option<&Baseline> {
        let is_going_back = self.cx.direction != Direction::Forward && self.role != Role::LeftAlone;
        // While we hold the pods back, the partition is not the template's yet.
        let is_due = is_going_back && self.state.decisions.pod_rollout.is_none();
        self.state.decisions.baseline.as_deref().filter(|_| is_due && !self.is_skipped() && self.carries_target)
    }

    pub(super) fn is_abandoned(&self, workload: &Workload, pod: &Pod) -> bool {
        self.baseline().is_some_and(|baseline| baseline.is_abandoned(workload, pod))
    }

    /// Until no pod is on an abandoned template that could be on its old one, the step is not ready.
    pub(super) fn find_abandoned_pods(&mut self, workload: &Arc<Workload>) -> Asking<()> {
        let Some(baseline) =
            self.baseline().filter(|_| workload.partition() > 0 && workload.is_observed() && !workload.deleting)
        else {
            return Ok(());
        };
        let pods = self.cx.observed.pods(workload)?;
        let (status, boundary) =
            (&workload.status, workload.first_ordinal.saturating_add(workload.partition().min(workload.replicas)));
        let (deletable, others): (Vec<_>, Vec<_>) = pods
            .iter()
            .filter(|pod| baseline.is_abandoned(workload, pod))
            .partition(|pod| baseline.allows(pod.ordinal, &status.current_revision));
        let reachable = others
            .iter()
            .find(|pod| (pod.ordinal..boundary).all(|ordinal| baseline.allows(ordinal, &status.update_revision)));

        if let Some(pod) = deletable.iter().max_by_key(|pod| (!pod.ready, pod.ordinal)) {
            self.delete_in_time(workload, pod, pods)?;
        } else if let Some(pod) = reachable {
            self.state.decisions.partition = Some(Partition::Lowered(pod.ordinal - workload.first_ordinal));
        } else if !others.is_empty() {
            self.diagnosis.stranded =
                Some(Stranded(others.iter().map(|pod| (pod.id.name.clone(), pod.image.clone())).collect()));
        }
        Ok(())
    }

    /// As in a rolling update, a pod that is ready goes only while all the others are.
    fn delete_in_time(&mut self, workload: &Workload, pod: &'a Pod, pods: &[Pod]) -> Asking<()> {
        let Context { chain, observed, .. } = self.cx;
        if pods.iter().any(|pod| pod.terminating) || pod.ready && self.readiness.is_err() {
            return Ok(());
        }
        let problem = if chain.spec.stuck_pods == StuckPods::Keep {
            Problem::Stuck(self.delete_command(pod))
        } else {
            observed.confirm_workload(&workload.id.name)?;
            self.diagnosis.abandoned_pod = Some(pod);
            Problem::Abandoned(pod.image.clone())
        };
        self.readiness = Err(Unready::Pod { pod: pod.id.name.clone(), problem });
        Ok(())
    }
}
