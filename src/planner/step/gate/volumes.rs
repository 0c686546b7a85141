//! `growVolumes`: the last gate before the write. The claims grow, and then the StatefulSet is created anew with larger
//! claim templates.

use super::verdict::Verdict;
use crate::{
    planner::{
        objects::{VolumeClaim, Workload, bytes},
        protocol::{Action, Asking, Wait, plugin_command},
        step::{facts::Step, source},
    },
    resource::Regrowth,
};

/// It is never open: once the claims have grown, it is no longer owed.
pub(super) fn judge(step: &Step) -> Asking<Verdict> {
    let (name, sizes) = (&step.target.name, step.claim_sizes().larger());
    let Some(workload) = step.workload.filter(|workload| !workload.deleting && !sizes.is_empty()) else {
        return Ok(Verdict::Closed(Wait::Regrowing(name.clone()), None));
    };
    let claims = step.cx.observed.claims()?.iter().filter_map(|claim| Some((claim, claim.size_in(name, &sizes)?)));
    for (claim, size) in claims.clone() {
        if let Some(request) = request(claim, size) {
            return Ok(Verdict::Closed(
                growing(claim, size),
                Some(Action::GrowClaim(Box::new(claim.clone()), request)),
            ));
        }
    }
    let short = claims.filter(|(claim, size)| bytes(&claim.capacity) < bytes(size));
    if let Some((claim, size)) = short.clone().find(|(claim, _)| !claim.awaits_file_system || claim.trouble.is_some()) {
        return Ok(Verdict::Closed(growing(claim, size), None));
    }
    let is_mounted =
        |claim: &VolumeClaim| claim.ordinal().is_some_and(|ordinal| workload.ordinals().contains(&ordinal));
    if let Some((claim, size)) = short.clone().find(|(claim, _)| is_mounted(claim))
        && !restarts_all_pods(step, workload)?
    {
        let restart = plugin_command(step.cx.chain, "restart");
        return Ok(Verdict::Closed(
            Wait::FileSystem { claim: claim.id.name.clone(), size: size.clone(), restart },
            None,
        ));
    }
    // The status remembers one StatefulSet at a time.
    if let Some(other) = step.cx.regrowing().filter(|regrowth| regrowth.uid != workload.id.uid) {
        return Ok(Verdict::Closed(Wait::Regrowing(other.stateful_set.clone()), None));
    }
    let pending = short.map(|(claim, _)| claim.id.name.clone()).collect();
    let regrowth = Regrowth { stateful_set: name.clone(), uid: workload.id.uid.clone(), sizes: sizes.clone() };
    Ok(Verdict::Closed(Wait::Regrowing(name.clone()), Some(Action::Orphan(workload.id.clone(), regrowth, pending))))
}

/// What a claim has to be told to request, if anything. That of a pod that has just been added cannot grow until it is bound.
fn request(claim: &VolumeClaim, size: &str) -> Option<String> {
    let is_short = bytes(&claim.request) < bytes(size) && !claim.capacity.is_empty();
    if is_short { Some(size.into()) } else { claim.lower_request(size) }
}

fn growing(claim: &VolumeClaim, size: &str) -> Wait {
    let VolumeClaim { id, capacity, trouble, .. } = claim.clone();
    Wait::Claim { claim: id.name, capacity, size: size.into(), trouble }
}

/// Then each file system grows when its new pod mounts it.
fn restarts_all_pods(step: &Step, workload: &Workload) -> Asking<bool> {
    Ok(step.target.partition() == 0 && source::of(step.spec).replaces_pods(step, workload)?)
}
