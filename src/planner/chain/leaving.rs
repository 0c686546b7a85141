//! StatefulSets that leave their chain under a partition of ours. Lifting that starts an update, so the chain's rules apply.

use std::sync::Arc;

use crate::{
    planner::{
        objects::{
            HOLD, Workload,
            readiness::{self, Unready},
        },
        protocol::{Action, Asking, Observed, Wait},
        render::{PartitionPatch, Purpose, Setting, Target},
    },
    resource::{RolloutChain, StepSpec},
};

pub(crate) enum Leaving {
    Act(Action),
    Wait(Wait),
}

/// What to do next for the workloads that `leave`, in the order of these steps. None once no hold or reference is left.
pub(super) fn next(
    chain: &RolloutChain,
    observed: &Observed,
    order: &[StepSpec],
    outside_window: Option<Wait>,
    leaves: impl Fn(&Workload) -> bool,
) -> Asking<Option<Leaving>> {
    // One that has gained a controller is no longer the chain's, and is still held.
    let mut all: Vec<_> =
        observed.workloads.values().filter(|workload| workload.chain.as_deref() == Some(chain.name())).collect();
    all.sort_by_key(|workload| {
        order.iter().position(|step| step.workload(chain.name()) == workload.id.name).unwrap_or(usize::MAX)
    });
    if chain.status.as_ref().is_some_and(|status| status.reverting || status.rollback.is_some()) {
        all.reverse();
    }
    let (mut references, mut held) = (Vec::new(), Vec::new());
    for workload in all.iter().copied().filter(|workload| leaves(workload)) {
        let is_reference = workload.fields.digest.is_none() && workload.has_reference_label;
        let own = if is_reference { workload.own_partition() } else { own_partition(chain, workload) };
        let has_ours = workload.hold.is_some() || own.is_some_and(|own| workload.partition() > own);
        references.extend(is_reference.then_some(workload));
        held.extend((has_ours && !workload.deleting).then_some((workload, own)));
    }
    // Those that were lifted keep our label until the last is, so that the watch tells when they are ready.
    let Some(&(next, own)) = held.first() else {
        let last_write = |workload: &Workload| match workload.reconciling {
            Some(_) => Action::SetCondition(workload.id.clone(), None),
            None => Action::Release(workload.id.clone()),
        };
        return Ok(references.first().map(|workload| Leaving::Act(last_write(workload))));
    };
    let partition = own.unwrap_or(0);
    if next.partition() > partition && next.may_be_behind() {
        if chain.spec.suspend {
            return Ok(Some(Leaving::Wait(Wait::leaving_suspended(chain, &next.id.name))));
        }
        if let Some(why) = outside_window {
            return Ok(Some(Leaving::Wait(why)));
        }
        for other in all.iter().filter(|other| other.id != next.id && !other.deleting) {
            // Two that are down may each need the template that waits for them.
            let waits_too =
                next.is_down() && held.iter().any(|(held, _)| held.id == other.id && held.partition() == HOLD);
            if !waits_too && is_disturbed(observed, other)? {
                let why = Wait::Leaving { rolling: other.id.name.clone(), next: next.id.name.clone(), partition };
                return Ok(Some(Leaving::Wait(why)));
            }
        }
    }
    if next.lacks_own_partition() && next.reconciling.is_some() {
        // Without the condition, its status no longer waits for the webhook.
        return Ok(Some(Leaving::Act(Action::SetCondition(next.id.clone(), None))));
    }
    let lift = PartitionPatch::new(
        next,
        chain.name(),
        next.step.as_deref().unwrap_or_default(),
        Purpose::Lift,
        Setting::Own(own),
    );
    Ok(Some(Leaving::Act(Action::Patch(Box::new(lift)))))
}

/// The partition of a StatefulSet's template, if we may have set another. What 0.2.0 wrote does not say.
fn own_partition(chain: &RolloutChain, workload: &Workload) -> Option<i32> {
    if workload.hold.is_some() {
        return workload.own_partition();
    }
    let annotations = workload.annotations.as_ref()?;
    let pod_by_pod =
        chain.spec.steps.iter().find(|step| step.goes_pod_by_pod() && step.workload(chain.name()) == workload.id.name);
    let specified = || pod_by_pod.map(|step| Target::of_step(chain.name(), step, None).partition());
    annotations.own_partition.or_else(specified).or((workload.partition() == HOLD).then_some(0))
}

/// Whether it has a pod down, or is about to. A terminating pod still counts as ready.
fn is_disturbed(observed: &Observed, workload: &Arc<Workload>) -> Asking<bool> {
    Ok(match readiness::by_counters(workload) {
        Ok(()) | Err(Unready::AwaitingDeletion { .. }) => observed.pods(workload)?.iter().any(|pod| pod.terminating),
        Err(_) => true,
    })
}
