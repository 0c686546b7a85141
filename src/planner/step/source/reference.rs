//! A step with a `workloadRef`: someone else writes the workload. The webhook holds its pods back, and we let them go in
//! its turn.
//!
//! Its target is whatever pod template it has. Our write for a target is the annotations that begin its turn.

use std::{borrow::Cow, sync::Arc};

use super::{
    annotations,
    hold::{self, Referenced},
    interface::Source,
    renamed,
};
use crate::{
    planner::{
        objects::{
            HOLD, Ownership, Pod, Pods, Workload,
            readiness::{self, Unready},
            strategy,
        },
        protocol::{Action, Asking, Decision, Observed, Stall, Wait},
        render::{Manifest, Purpose, Snapshot, Target, lint},
        step::{
            context::Context,
            facts::{Obstacle, Step},
            gate::owed::OwedGates,
            position::Order,
        },
    },
    resource::{ReferenceState, RolloutChain, Trust},
};

pub(super) struct Reference;

impl Source for Reference {
    fn owns_workload(&self) -> bool {
        false
    }

    /// The pod template that it has now, or last had.
    fn target(&self, chain: &RolloutChain, observed: &Observed, specified: Target) -> Asking<Target> {
        let Some(workload) = observed.workloads.get(&specified.name) else {
            return observed.confirm_workload(&specified.name).map(|()| specified);
        };
        if !renamed::is_known(chain, workload) {
            return Ok(specified);
        }
        let names = renamed::names(chain, observed, workload)?;
        Ok(Target::referenced(specified.name, names.first().unwrap_or(&workload.status.update_revision)))
    }

    fn restore(&self, _: Context, _: &Target, _: &Snapshot) -> Asking<Option<Target>> {
        Ok(None)
    }

    fn observe(&self, step: &mut Step) -> Asking<()> {
        // These are about a template of ours.
        step.state.decisions.partition = None;
        step.state.decisions.baseline = None;
        step.state.cache.checked = None;
        step.state.cache.volumes = None;
        step.state.cache.addition = None;
        if matches!(step.obstacle, Some(Obstacle::NotOurs(_))) {
            return Ok(());
        }
        let first =
            || ReferenceState { earlier_restart: step.cx.chain.spec.restart_at.clone(), ..ReferenceState::default() };
        let known = step.state.cache.reference.get_or_insert_with(|| Box::new(first()));
        let Some(workload) = step.workload else { return Ok(()) };
        if !workload.status.update_revision.is_empty() {
            known.names = renamed::names(step.cx.chain, step.cx.observed, workload)?;
            known.revision.clone_from(&workload.status.update_revision);
        }
        Ok(())
    }

    /// Its turn may have to come again: the owner has gone back to the template of its last or lowered its partition, or it
    /// was skipped at a stop.
    fn carries_target(&self, step: &Step, workload: &Arc<Workload>) -> Asking<bool> {
        let may_hold_pods = workload.is_held() && workload.is_observed() && workload.may_have_outdated_pods();
        if step.was_given_target() && may_hold_pods && !step.goes_pod_by_pod() {
            let pods = Cow::Borrowed(step.cx.observed.pods(workload)?);
            return Ok(
                !workload.is_deployment() && !Pods::new(workload.clone(), pods, workload.floor(), None).has_pods_left()
            );
        }
        Ok(step.was_given_target())
    }

    /// The hold is no part of its template. Its pods count as updated by the partition only while its turn is to come.
    fn readiness(&self, step: &Step, workload: &Arc<Workload>) -> Asking<Result<(), Unready>> {
        // A Deployment's counters leave out the old pods that are terminating.
        let has_old_pods = workload.is_deployment() && step.state.cache.in_flight;
        let counters = if has_old_pods { Trust::Lost } else { step.state.cache.counters };
        let pods = || step.cx.observed.pods(workload);
        if step.carries_target && is_paused_by_owner(workload) {
            let resume = format!("kubectl -n {} rollout resume {}", step.cx.chain.namespace(), workload.id.name);
            Ok(Err(Unready::PausedByOwner { resume }))
        } else if step.carries_target {
            readiness::judge(&workload.under(workload.floor()), counters, pods)
        } else if self.needs_pods(step, workload) {
            readiness::judge(workload, counters, pods)
        } else {
            Ok(readiness::by_counters(workload))
        }
    }

    fn needs_pods(&self, step: &Step, workload: &Workload) -> bool {
        step.state.cache.counters != Trust::From(workload.first_ordinal)
    }

    fn floor(&self, _: &Step, workload: &Workload) -> i32 {
        workload.floor()
    }

    fn check(&self, step: &Step) -> Result<(), Stall> {
        let name = step.target.name.clone();
        if let Some(Obstacle::NotOurs(Ownership::Other(owner))) = &step.obstacle {
            return Err(Stall::ReferenceTaken { name, owner: owner.clone() });
        }
        hold::hindrance(step).map_or(Ok(()), Err)?;
        // For a template, the CRD checks this.
        let picks_pods = lint::last(step.spec)?.is_some() || step.spec.most_unavailable() > 1;
        if picks_pods && step.workload.is_some_and(|workload| !strategy::of(workload).is_by_deletion()) {
            return Err(lint::NotPodByPod::NeedsOnDelete(name).into());
        }
        Ok(())
    }

    fn manifest(&self, _: &Step) -> Option<Box<Manifest>> {
        None
    }

    fn replaces_pods(&self, _: &Step, workload: &Workload) -> Asking<bool> {
        Ok(workload.status.updated_replicas < workload.status.replicas.saturating_sub(workload.floor()))
    }

    fn takes_pods_down(&self, _: &Step, workload: &Workload) -> Asking<bool> {
        Ok(workload.may_be_behind())
    }

    fn stage(&self, step: &Step, order: Order) -> Decision {
        // A copy that the controller has not seen may have a newer template than its status names.
        let Some(workload) = step.workload.filter(|workload| workload.is_observed()) else { return step.await_pods() };
        let gated = !OwedGates(step).on_exit().is_empty() || step.goes_pod_by_pod() && !step.was_done_with_target();
        let start = Purpose::Start(annotations::for_write(step, step.target.digest, gated, order));
        let keeps_pods = workload.has_renamed_pods || step.goes_pod_by_pod() && workload.may_have_outdated_pods();
        let needs_zero = workload.lacks_own_partition() && workload.may_have_outdated_pods();
        let partition = workload.hold_partition().filter(|_| keeps_pods).or(needs_zero.then_some(0));
        step.decision(Wait::Holding(step.target.name.clone()))
            .doing(Referenced { step, workload }.patch(start, partition))
    }

    fn may_have_pods_left(&self, _: &Step, workload: &Workload) -> bool {
        workload.may_have_outdated_pods()
    }

    fn owes_partition(&self, _: &Step, _: &Workload) -> bool {
        false
    }

    fn set_partition(&self, step: &Step, partition: i32, pod: Option<&Pod>) -> Option<Action> {
        let purpose =
            if partition == HOLD { Purpose::Pause } else { Purpose::LetGo(pod.map(|pod| pod.id.name.clone())) };
        Some(Referenced::of(step)?.patch(purpose, Some(partition)))
    }

    fn hold_back(&self, step: &mut Step, next: &Pod) -> Option<Action> {
        let referenced = Referenced::of(step).filter(|_| hold::hindrance(step).is_none())?;
        Some(referenced.patch(Purpose::Pause, Some(referenced.workload.partition_above(next.ordinal))))
    }

    fn urgent_write(&self, step: &Step) -> Option<Decision> {
        Referenced::of(step)?.urgent()
    }

    fn give_back(&self, step: &Step) -> Option<Decision> {
        Referenced::of(step)?.due()
    }

    fn caveat(&self, workload: &Workload) -> Option<String> {
        (workload.is_deployment() && workload.floor() > 0).then(|| "its owner has paused it".into())
    }

    fn is_held_back(&self, step: &Step) -> bool {
        let is_behind = step.workload.is_some_and(|workload| workload.may_have_outdated_pods());
        is_behind && (!step.carries_target || step.is_in_pod_rollout())
    }
}

/// With pods that it keeps from its template.
fn is_paused_by_owner(workload: &Workload) -> bool {
    workload.is_deployment() && workload.floor() > 0 && workload.is_observed() && workload.may_have_outdated_pods()
}
