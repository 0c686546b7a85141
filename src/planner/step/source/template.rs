//! A step with a `template`: we write the whole StatefulSet in its turn, and its controller moves the pods.

use std::sync::Arc;

use jiff::Timestamp;

use super::{additions, interface::Source, manifest};
use crate::{
    planner::{
        objects::{
            Ownership, Pod, Workload,
            readiness::{self, Unready},
        },
        protocol::{Action, Asking, Decision, EditConflict, Observed, Stall, Wait},
        render::{
            LiveState, Manifest, Snapshot, Target,
            lint::{self, NotPodByPod},
        },
        step::{
            claims,
            context::Context,
            facts::{Obstacle, Step},
            position::{Order, Role},
        },
    },
    resource::{Checked, Partition, RolloutChain},
};

pub(super) struct Template;

impl Source for Template {
    fn owns_workload(&self) -> bool {
        true
    }

    fn target(&self, _: &RolloutChain, _: &Observed, specified: Target) -> Asking<Target> {
        Ok(specified)
    }

    fn restore(&self, cx: Context, specified: &Target, completed: &Snapshot) -> Asking<Option<Target>> {
        let name = &specified.name;
        let Some(revision) = completed.references.get(name) else { return Ok(completed.template(cx.chain, name)) };
        // It was a reference then. If we have written to it since, its own ControllerRevision has what it ran.
        let Some(workload) = cx.observed.workloads.get(name).filter(|workload| !workload.has_reference_label) else {
            return Ok(None);
        };
        let pod_template = cx.observed.pod_templates(workload)?.get(revision);
        Ok(pod_template.map(|pod_template| specified.clone().with_pod_template(revision, pod_template)))
    }

    fn observe(&self, step: &mut Step) -> Asking<()> {
        step.state.cache.reference = None;
        if let Some(workload) = step.workload {
            step.state.cache.hold = workload.hold.as_ref().map(|hold| hold.annotation().into());
        }
        // It has been taken out again, or has gone with its StatefulSet.
        step.state
            .cache
            .addition
            .take_if(|_| !step.workload.is_some_and(|workload| additions::holds_another_template(workload)));
        let template = step.target.digest;
        if let Some(verdict) = step.cx.observed.verdict(&step.target.name, template) {
            let revision = step.checked().map_or(step.cx.revision, |checked| checked.revision);
            step.state.cache.checked =
                verdict.as_ref().ok().map(|fields| Checked { template, revision, fields: *fields });
        }
        // We are about to set its partition, and have to give it the template's in the end, whatever the spec says by then.
        if let Some(workload) = step.workload.filter(|_| step.goes_pod_by_pod())
            && (is_to_be_held(step, workload) || self.owes_partition(step, workload))
        {
            step.state.decisions.partition.get_or_insert(Partition::Raising);
        }
        claims::observe(step)
    }

    fn carries_target(&self, step: &Step, workload: &Arc<Workload>) -> Asking<bool> {
        Ok(is_as_written(step, workload))
    }

    fn readiness(&self, step: &Step, workload: &Arc<Workload>) -> Asking<Result<(), Unready>> {
        readiness::judge(workload, step.state.cache.counters, || step.cx.observed.pods(workload))
    }

    fn needs_pods(&self, step: &Step, workload: &Workload) -> bool {
        readiness::needs_pods(workload, step.state.cache.counters)
    }

    fn note_partition(&self, step: &mut Step, workload: &Workload) {
        match step.state.decisions.partition {
            Some(Partition::Lowered(_)) if step.carries_target && step.readiness.is_ok() => {
                step.state.decisions.raise_partition();
            }
            Some(Partition::Raising)
                if workload.partition() == step.target.partition() && !is_to_be_held(step, workload) =>
            {
                step.state.decisions.partition = None;
            }
            _ => {}
        }
    }

    fn floor(&self, step: &Step, _: &Workload) -> i32 {
        step.target.partition()
    }

    fn check(&self, step: &Step) -> Result<(), Stall> {
        lint::check_name(&step.target.name)?;
        let Some(Obstacle::NotOurs(ownership)) = &step.obstacle else { return Ok(can_decommission(step)?) };
        let name = step.target.name.clone();
        Err(match ownership {
            Ownership::Other(owner) => Stall::Taken { name, owner: owner.clone() },
            Ownership::Nobody | Ownership::Ours => Stall::NotAdopted(name),
        })
    }

    fn manifest(&self, step: &Step) -> Option<Box<Manifest>> {
        Some(manifest::of_target(step, Order::OutOfTurn))
    }

    fn replaces_pods(&self, step: &Step, _: &Workload) -> Asking<bool> {
        step.cx.observed.replaces_pods(manifest::of_target(step, Order::OutOfTurn))
    }

    fn takes_pods_down(&self, step: &Step, workload: &Workload) -> Asking<bool> {
        let shrinks = manifest::size(step, &step.target).is_some_and(|size| size < workload.replicas);
        Ok(shrinks || self.replaces_pods(step, workload)?)
    }

    fn stage(&self, step: &Step, order: Order) -> Decision {
        let is_bypassed = step.workload.is_some_and(|workload| workload.is_bypassed);
        if is_bypassed && manifest::live_state(step) == LiveState::Edited {
            return step.decision(Wait::Bypassed(step.target.name.clone()));
        }
        if let Some((EditConflict { edits, rounds, .. }, until)) = contested_edit(step) {
            return step.decision(Wait::Contested { edits: edits.clone(), rounds: *rounds, until });
        }
        let (observed, cache) = (step.cx.observed, &step.state.cache);
        match step.workload.filter(|workload| workload.hold.is_some()) {
            Some(held) if step.was_given_target() && additions::is_edited(observed, cache, held) => {
                manifest::apply(step, manifest::keeping_hold(step, order))
            }
            // Lifting the hold now would let an addition past its gates.
            Some(held) if !held.is_observed() => step.await_pods(),
            Some(held) if additions::new_addition(observed, cache, held).is_some() => {
                step.decision(Wait::Holding(step.target.name.clone()))
            }
            _ => manifest::apply(step, manifest::of_target(step, order)),
        }
    }

    fn may_have_pods_left(&self, step: &Step, workload: &Workload) -> bool {
        let to_update = workload.replicas.saturating_sub(step.target.partition());
        workload.status.updated_replicas < to_update || self.owes_partition(step, workload)
    }

    fn owes_partition(&self, step: &Step, workload: &Workload) -> bool {
        workload.partition() > step.target.partition()
    }

    fn set_partition(&self, step: &Step, partition: i32, pod: Option<&Pod>) -> Option<Action> {
        Some(Action::SetPartition(manifest::with_partition(step, partition)?, pod.map(|pod| pod.id.name.clone())))
    }

    fn hold_back(&self, step: &mut Step, next: &Pod) -> Option<Action> {
        step.state.decisions.partition = Some(Partition::Raising);
        self.set_partition(step, step.workload?.partition_above(next.ordinal), None)
    }

    fn paused_until(&self, step: &Step) -> Option<Timestamp> {
        let edit = contested_edit(step).filter(|_| step.position().needs_write());
        edit.map(|(_, until)| until).or_else(|| scaling_paused_until(step))
    }

    fn is_held_back(&self, step: &Step) -> bool {
        step.state.cache.addition.is_some()
    }

    fn caveat(&self, workload: &Workload) -> Option<String> {
        match workload.partition() {
            ..=0 => None,
            partition if partition < workload.replicas => {
                Some(format!("partition {partition} leaves that many pods as they are"))
            }
            partition => {
                Some(format!("partition {partition} covers all {} pods, so none is updated", workload.replicas))
            }
        }
    }
}

fn can_decommission(step: &Step) -> Result<(), NotPodByPod> {
    let moved =
        step.workload.map(|workload| workload.first_ordinal).filter(|live| *live != step.target.first_ordinal());
    match (step.spec.decommissions() && step.role == Role::AsSpecified, step.target.replicas, moved) {
        (true, None, _) => Err(NotPodByPod::NeedsReplicas),
        (true, _, Some(live)) => Err(NotPodByPod::MovesOrdinals(live)),
        _ => Ok(()),
    }
}

/// Whether we have written its target, and nobody has changed that since.
fn is_as_written(step: &Step, workload: &Workload) -> bool {
    step.was_given_target()
        && !additions::is_edited(step.cx.observed, &step.state.cache, workload)
        && workload.hold.is_none()
        // Its stop has been skipped or removed.
        && !(workload.is_before_stop && (!step.goes_pod_by_pod() || step.was_done_with_target()))
        && manifest::has_partition(step, workload)
        && manifest::size(step, &step.target).is_none_or(|size| size == workload.replicas)
}

/// Whether its next write comes under a partition of ours.
fn is_to_be_held(step: &Step, workload: &Workload) -> bool {
    step.goes_pod_by_pod() && !is_as_written(step, workload) && !step.target.is_on_delete()
}

fn contested_edit<'a>(step: &Step<'a>) -> Option<(&'a EditConflict, Timestamp)> {
    step.cx
        .edit_conflict(&step.target.name, step.target.digest)
        .filter(|_| manifest::live_state(step) == LiveState::Edited)
}

/// Under `scaleUp: Immediate`, gives a step the pods that its target asks for, and nothing else of that.
pub(crate) fn scale_up(step: &Step) -> Option<Action> {
    let replicas = larger_size(step).filter(|_| scaling_paused_until(step).is_none())?;
    Some(Action::Scale { step: step.spec.name.clone(), workload: step.workload?.id.clone(), replicas, removes: None })
}

/// Until when it is left smaller than its target, because someone keeps scaling it down.
fn scaling_paused_until(step: &Step) -> Option<Timestamp> {
    let written = step.annotations().filter(|_| larger_size(step).is_some())?;
    step.cx.edit_conflict(&step.target.name, written.template).map(|(_, until)| until)
}

fn larger_size(step: &Step) -> Option<i32> {
    let workload = step.workload.filter(|workload| workload.annotations.is_some() && !workload.deleting)?;
    let is_free = step.role == Role::AsSpecified && step.state.decisions.leaving().is_none();
    step.target.replicas.filter(|asked| *asked > workload.replicas && is_free)
}
