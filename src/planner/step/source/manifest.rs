//! The applies that write a step's template: with which size, partition and metadata.

use super::annotations;
use crate::{
    planner::{
        objects::{Annotations, ChainMetadata, HOLD, UpdateStrategy, Workload, goes_with},
        protocol::{Action, Decision, Wait},
        render::{LiveState, Manifest, OnHold, Target},
        step::{context::Direction, facts::Step, gate::owed::OwedGates, position::Order, surplus},
    },
    resource::{Gate, Partition, Scope},
};

/// Its target, with its own partition unless the way back has lowered that.
pub(super) fn of_target(step: &Step, order: Order) -> Box<Manifest> {
    let gated = !OwedGates(step).on_exit().is_empty();
    let mut manifest = of(step, step.target.clone(), gated, order, live_state(step));
    if let Some(Partition::Lowered(partition)) = step.state.decisions.partition {
        manifest.partition = Some(partition);
    }
    manifest
}

/// Puts a hand edit back, and leaves the pods held until it is known whether anything else has changed.
pub(super) fn keeping_hold(step: &Step, order: Order) -> Box<Manifest> {
    let mut manifest = of_target(step, order);
    manifest.hold = step.workload.and_then(|workload| workload.hold.as_deref()).cloned().map(OnHold::Keep);
    manifest.partition = manifest.partition.and(Some(HOLD));
    manifest
}

/// It is no new write of the template, so the annotations go on describing the last.
pub(super) fn with_partition(step: &Step, partition: i32) -> Option<Box<Manifest>> {
    let mut manifest = of(step, step.target.clone(), true, Order::OutOfTurn, LiveState::Clear);
    let Annotations { generation, chain_uid, own_partition, .. } = manifest.metadata.annotations;
    let live = step.annotations()?;
    let gated = live.gated || !step.was_done_with_target();
    manifest.metadata.annotations = Annotations { generation, chain_uid, gated, own_partition, ..live.clone() };
    manifest.partition = Some(partition);
    manifest.is_before_stop = step.has_stops_ahead();
    Some(manifest)
}

/// Creates a step's deleted StatefulSet again, with the template that it had.
pub(crate) fn recreate(step: &Step, former: Target) -> Decision {
    let has_exit_gates = step.spec.gates(Scope::Step).among(Gate::ON_EXIT).next().is_some();
    let gated = has_exit_gates && step.state.cache.done_with != Some(former.digest);
    let mut manifest = of(step, former, gated, Order::OutOfTurn, LiveState::Deleted);
    // It comes back with what others had added, which may not have had its turn.
    if let Some(hold) = step.state.cache.hold.as_ref().and_then(|hold| serde_json::from_str(hold).ok()) {
        manifest.hold = Some(OnHold::Keep(hold));
        manifest.partition = (!manifest.target.is_on_delete()).then_some(HOLD);
    }
    apply(step, manifest)
}

/// A step that goes pod by pod gets its template under a partition that lets no pod go.
pub(super) fn apply(step: &Step, mut manifest: Box<Manifest>) -> Decision {
    // One that was deleted may have left its pods behind.
    let may_have_pods = step.workload.is_some() || step.state.cache.written.is_some();
    if step.goes_pod_by_pod() && may_have_pods && !matches!(step.state.decisions.partition, Some(Partition::Lowered(_)))
    {
        manifest.partition = manifest.partition.map(|_| HOLD);
        // Ready under our partition is not done, and the annotations have to say so even if the status is lost.
        manifest.metadata.annotations.gated |= !step.state.cache.is_done_with(manifest.target.digest);
    }
    step.decision(Wait::Writing).doing(Action::Apply(manifest))
}

fn of(step: &Step, target: Target, gated: bool, order: Order, live_state: LiveState) -> Box<Manifest> {
    let (chain, workload) = (step.cx.chain, step.workload.map(AsRef::as_ref));
    // We own the partition throughout, or a change in the fields that we own would look like a hand edit.
    let sets_partition = step.is_paced() || step.state.decisions.partition.is_some();
    let partition = (sets_partition && !target.is_on_delete()).then(|| target.partition());
    let metadata = ChainMetadata {
        chain: chain.name().into(),
        step: step.spec.name.clone(),
        annotations: Annotations {
            own_partition: partition,
            ..annotations::for_write(step, target.digest, gated, order)
        },
        // Only housekeeping gives an existing StatefulSet an owner, since that needs a fresh look at the chain.
        owned: goes_with(chain, step.state.cache.adopted) && workload.is_none_or(|live| live.controller.is_some()),
    };
    // It may have kept a larger size than that template's, and would delete the pods that it has just taken back.
    let size = size(step, &target).max(step.reported.replicas.filter(|_| live_state == LiveState::Deleted));
    let kept = step.claim_sizes().kept();
    let target = if kept.is_empty() { target } else { target.with_sizes(&kept) };
    let mut manifest = Manifest::new(target, metadata, size, workload, live_state);
    // The webhook's partition is nobody's, so it would outlast an apply that names none.
    let strategy = manifest.target.strategy().or_else(|| workload.map(|workload| workload.strategy.clone()));
    let replaces_hold = manifest.hold.is_some() && strategy != Some(UpdateStrategy::OnDelete);
    manifest.partition = partition.or_else(|| replaces_hold.then(|| manifest.target.partition()));
    Box::new(manifest)
}

/// The size that a step should have on a template, for now. None leaves it to an autoscaler.
pub(super) fn size(step: &Step, target: &Target) -> Option<i32> {
    let last = step.reported.replicas;
    match target.replicas {
        Some(_) if let Some(workload) = step.workload.filter(|_| surplus::is_pending(step)) => Some(workload.replicas),
        asked @ Some(_) if step.cx.direction == Direction::Rollback => asked.max(last),
        asked @ Some(_) => asked,
        None => last.filter(|_| step.workload.is_none()),
    }
}

/// Whether the workload has the partition that we have decided on, if we have.
pub(super) fn has_partition(step: &Step, workload: &Workload) -> bool {
    match step.state.decisions.partition {
        None => true,
        Some(Partition::Lowered(partition)) => workload.partition() == partition,
        Some(Partition::Raising) if step.goes_pod_by_pod() => workload.partition() >= step.target.partition(),
        Some(Partition::Raising) => workload.partition() == step.target.partition(),
    }
}

pub(super) fn live_state(step: &Step) -> LiveState {
    match step.workload {
        Some(workload) if !has_partition(step, workload) => LiveState::Clear,
        Some(workload) if step.was_given_target() || workload.annotations.is_none() && step.was_done_with_target() => {
            LiveState::Edited
        }
        Some(_) if step.checked().is_some_and(|checked| checked.fields.is_none()) => LiveState::Obstructed,
        _ => LiveState::Clear,
    }
}
