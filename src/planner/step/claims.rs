//! Keeping track of a step's claim templates, under `growVolumes`.

use super::{context::Context, facts::Step};
use crate::{
    planner::protocol::{Action, Asking},
    resource::Volumes,
};

pub(super) fn observe(step: &mut Step) -> Asking<()> {
    let known = &mut step.state.cache.volumes;
    // Sizes outlast the field, since a revert of the edit that set it must still get through.
    if let Some(workload) = step.workload.filter(|_| step.cx.chain.spec.grow_volumes || known.is_some())
        && known.as_ref().is_none_or(|known| known.uid != workload.id.uid)
    {
        let sizes = step.cx.observed.claim_sizes(workload)?.clone();
        // Its claims outlive it, with what we have asked of them.
        let checked = known.as_ref().and_then(|known| known.checked);
        *known = Some(Box::new(Volumes { uid: workload.id.uid.clone(), sizes, checked }));
    }
    find_excess_request(step)
}

/// Finds a claim that we asked to grow for a template that has been taken back.
fn find_excess_request(step: &mut Step) -> Asking<()> {
    let Context { observed, now, .. } = step.cx;
    let was_growing = step.state.cache.volumes.as_ref().is_some_and(|known| known.checked.is_some());
    if was_growing
        && step.claim_sizes().larger().is_empty()
        && let Some(known) = &mut step.state.cache.volumes
        && let Some(claims) = observed.if_available(observed.claims(), now)?
    {
        step.excess_request = claims.iter().find_map(|claim| {
            let lower = claim.lower_request(claim.size_in(&step.target.name, &known.sizes)?)?;
            Some(Action::GrowClaim(Box::new(claim.clone()), lower))
        });
        known.checked.take_if(|_| step.excess_request.is_none());
    }
    Ok(())
}
