//! Looking at every step.

use jiff::Timestamp;

use super::{overrides, revision, rollback, settle};
use crate::{
    planner::{
        protocol::{Asking, Observed},
        step::{Context, Step},
    },
    resource::{RolloutChain, RolloutChainStatus, StepStatus},
};

/// The steps as they stand, with the status to build on.
pub(crate) fn observe<'a>(
    chain: &'a RolloutChain,
    observed: &'a Observed,
    now: Timestamp,
) -> Asking<(Context<'a>, Vec<Step<'a>>, RolloutChainStatus)> {
    let targets = settle::targets(chain, observed)?;
    let (status, mut stored_steps) = revision::catch_up(chain, observed, &targets, now)?;
    let cx = Context::new(chain, observed, &status, now);
    let mut steps = Vec::with_capacity(targets.len());
    for (index, (spec, (target, role))) in
        chain.spec.steps.iter().zip(rollback::targets(cx, targets, &status)?).enumerate()
    {
        // A step goes by its StatefulSet, whatever its own name and place.
        let found = stored_steps.iter().position(|stored| stored.stateful_set == target.name);
        let stored = found.map(|at| stored_steps.swap_remove(at)).unwrap_or_default();
        let mut stored = StepStatus { name: spec.name.clone(), stateful_set: target.name.clone(), ..stored };
        overrides::approve_or_skip(chain, &status, spec, &mut stored);
        steps.push(Step::observe(cx, index, spec, (target, role), stored, found.is_none())?);
    }
    Ok((cx, steps, status))
}
