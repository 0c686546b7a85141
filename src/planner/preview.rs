//! What applying a spec would do, by the same observations, checks and rendering as the real thing.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    chain::{observe, preflight, teardown},
    objects::{VolumeClaim, Workload},
    protocol::{Asking, Observed},
    render::Manifest,
    step::{Direction, OwedGates, source, update},
};
use crate::resource::{Gate, RolloutChain, StallReason, plain};

/// What a spec would do.
#[derive(Debug)]
pub struct Preview {
    pub revision: i64,
    /// The steps would be restored last to first, without gates.
    pub unwinds: bool,
    pub steps: Vec<StepPreview>,
    /// The chain's StatefulSets that no step names any more, and whether each is deleted.
    pub dropped: Vec<(String, bool)>,
}

#[derive(Debug)]
pub struct StepPreview {
    pub name: String,
    /// The write that it needs, if any, or why it would stall the chain.
    pub change: Result<Option<Box<Manifest>>, (StallReason, String)>,
    pub gates: Vec<Gate>,
    /// The stops of its canary would apply.
    pub has_stops: bool,
    /// Its claims, each with the size that it would grow to unless it is larger.
    pub claims: Vec<(VolumeClaim, String)>,
    /// What it would not get of its template.
    pub remark: Option<String>,
    /// The StatefulSet as it is, if there is one that the chain may have.
    pub workload: Option<Arc<Workload>>,
}

pub(crate) fn preview(chain: &RolloutChain, observed: &Observed, now: Timestamp) -> Asking<Preview> {
    let observed = &*source::by_content(chain, observed)?;
    let (cx, mut steps, status) = observe(chain, observed, now)?;
    let inspections: Vec<_> = steps.iter().map(|step| preflight::inspect(cx, step, &steps)).collect();
    let cannot_grow = preflight::dry_run_growth(cx, &mut steps)?;
    let mut previews = Vec::new();
    for (step, inspection) in steps.iter_mut().zip(inspections) {
        let verdict = if inspection.is_ok() { preflight::dry_run(cx, step)? } else { inspection };
        let refused = cannot_grow.clone().filter(|(index, _)| *index == step.index);
        let verdict = verdict.and(refused.map_or(Ok(()), |(_, stall)| Err(stall)));
        let mut claims = Vec::new();
        if verdict.is_ok() && OwedGates(step).owes_growth() {
            let sizes = step.claim_sizes().larger();
            let grown = |claim: &VolumeClaim| Some((claim.clone(), claim.size_in(&step.target.name, &sizes)?.clone()));
            claims.extend(observed.claims()?.iter().filter_map(grown));
        }
        if verdict.is_ok() {
            update::decide_on_gates(step)?;
        }
        previews.push(StepPreview {
            name: step.spec.name.clone(),
            change: verdict
                .map(|()| source::of(step.spec).manifest(step).filter(|_| step.position().needs_write()))
                .map(|write| write.map(with_final_size))
                .map_err(|stall| (stall.reason(), plain(&stall.to_string()))),
            gates: OwedGates(step).ahead(),
            workload: step.workload.cloned(),
            claims,
            remark: step.claim_sizes().remark(step.carries_target),
            has_stops: step.is_on_trial(),
        });
    }
    let dropped = teardown::without_step(cx, &steps)
        .map(|workload| (workload.id.name.clone(), teardown::is_pruned(chain, workload)))
        .collect();
    Ok(Preview { revision: status.revision, unwinds: cx.direction != Direction::Forward, steps: previews, dropped })
}

/// Under `pods.decommission`, the first write keeps the size.
fn with_final_size(mut manifest: Box<Manifest>) -> Box<Manifest> {
    manifest.replicas = manifest.target.replicas.or(manifest.replicas);
    manifest
}
