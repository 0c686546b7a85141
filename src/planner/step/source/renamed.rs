//! A revision's name is no identity. Kubernetes 1.34 hashes pod templates differently from 1.33, so a template that comes
//! back after that upgrade gets a second name. It is the same template, and pods on the first name need no restart.

use std::{borrow::Cow, sync::Arc};

use crate::{
    planner::{
        objects::{Ownership, Pod, Workload, strategy},
        protocol::{Asking, Observed},
        render::Target,
    },
    resource::{Digest, RolloutChain},
};

/// All the names of a referenced workload's pod template, if it has several. That by which the chain knows it comes first.
pub(super) fn names(chain: &RolloutChain, observed: &Observed, workload: &Arc<Workload>) -> Asking<Vec<String>> {
    if workload.is_deployment() {
        return Ok(Vec::new());
    }
    let present = &workload.status.update_revision;
    if let Some(known) = chain.reference(&workload.id.name).filter(|known| known.revision == *present) {
        return Ok(known.names.clone());
    }
    let templates = observed.pod_templates(workload)?;
    let same = templates.iter().filter(|(_, template)| Some(*template) == templates.get(present));
    let mut names: Vec<_> = same.map(|(name, _)| name.clone()).collect();
    if names.len() < 2 {
        return Ok(Vec::new());
    }
    let known = known_digests(chain, observed, &workload.id.name)?;
    names.sort_by_key(|name| {
        known.iter().position(|known| *known == Target::digest_of_revision(name)).unwrap_or(known.len())
    });
    Ok(names)
}

/// The targets that the chain remembers for a workload, the latest first, and then the one that a revert goes to.
fn known_digests(chain: &RolloutChain, observed: &Observed, workload: &str) -> Asking<Vec<Digest>> {
    let Some(status) = &chain.status else { return Ok(Vec::new()) };
    let mut known = vec![Target::digest_of_revision(chain.referenced_revision(workload))];
    for step in status.steps.iter().filter(|step| step.workload() == workload) {
        known.extend([step.state.cache.written, step.state.cache.done_with].into_iter().flatten());
    }
    if let Some(completed) = status.last_completed() {
        known.extend(
            observed.snapshot(&completed.controller_revision)?.and_then(|then| then.digest_of(chain, workload)),
        );
    }
    Ok(known)
}

/// What is observed, with the pods on another name of their reference's template counted as updated.
pub(crate) fn by_content<'o>(chain: &RolloutChain, observed: &'o Observed) -> Asking<Cow<'o, Observed>> {
    let mut corrected = Cow::Borrowed(observed);
    for workload in chain.spec.references().filter_map(|reference| observed.workloads.get(&reference.key())) {
        if !is_known(chain, workload) || !workload.may_have_outdated_pods() {
            continue;
        }
        let names = names(chain, observed, workload)?;
        if !names.is_empty()
            && let Some((workload, pods)) = under_one_name(workload, observed.pods(workload)?, &names)
        {
            corrected.to_mut().correct(workload, pods);
        }
    }
    Ok(corrected)
}

/// Whether a workload's status names a pod template that is this chain's business.
pub(super) fn is_known(chain: &RolloutChain, workload: &Workload) -> bool {
    !workload.status.update_revision.is_empty() && !matches!(workload.ownership_by(chain), Ownership::Other(_))
}

/// None where the controller is going to replace such pods all the same, since it goes by the names.
fn under_one_name(workload: &Workload, pods: &[Pod], names: &[String]) -> Option<(Workload, Vec<Pod>)> {
    let present = &workload.status.update_revision;
    let stays =
        |pod: &Pod| pod.revision == *present || names.contains(&pod.revision) && !workload.replaces(pod.ordinal);
    // A partition that is lowered for one pod lets all those above it go.
    let needs_no_turn = pods.iter().all(stays) && names.contains(&workload.status.current_revision);
    if !needs_no_turn && !strategy::of(workload).is_by_deletion() {
        return None;
    }
    let (mut workload, mut pods) = (workload.clone(), pods.to_vec());
    for pod in pods.iter_mut().filter(|pod| pod.revision != *present && names.contains(&pod.revision)) {
        pod.revision.clone_from(present);
        workload.has_renamed_pods |= workload.under(workload.floor()).replaces(pod.ordinal);
        workload.status.updated_replicas += i32::from(!pod.terminating);
    }
    if needs_no_turn {
        workload.status.current_revision.clone_from(present);
    }
    Some((workload, pods))
}
