//! Looking at every step.

use jiff::Timestamp;

use super::{overrides, revision, rollback, settle};
use crate::{
    planner::{
        protocol::{Asking, Observed},
        step::{Context, Step},
    },
    resource::{RolloutChain, RolloutChainStatus},
};

/// The steps as they stand, with the status to build on.
pub(crate) fn observe<'a>(
    chain: &'a RolloutChain,
    observed: &'a Observed,
    now: Timestamp,
) -> Asking<(Context<'a>, Vec<Step<'a>>, RolloutChainStatus)> {
    let targets = settle::targets(chain, observed)?;
    let (status, mut memories) = revision::catch_up(chain, observed, &targets, now)?;
    let cx = Context::new(chain, observed, &status, now);
    let mut steps = Vec::with_capacity(targets.len());
    for (index, (spec, (target, role))) in
        chain.spec.steps.iter().zip(rollback::targets(cx, targets, &status)?).enumerate()
    {
        // A step goes by its StatefulSet, whatever its own name and place.
        let found = memories.iter().position(|memory| memory.status().stateful_set == target.name);
        let mut memory =
            found.map(|at| memories.swap_remove(at)).unwrap_or_default().named(spec.name.clone(), target.name.clone());
        overrides::approve_or_skip(chain, &status, spec, &mut memory);
        steps.push(Step::observe(cx, index, spec, (target, role), memory, found.is_none())?);
    }
    Ok((cx, steps, status))
}
