//! Looking at every step.

use jiff::Timestamp;

use super::{overrides, revision, rollback};
use crate::{
    planner::{
        protocol::{Asking, Observed},
        render::Target,
        step::{self, Context, Step, source},
    },
    resource::{RolloutChain, RolloutChainStatus, StepStatus},
};

/// The steps as they stand, with the status to build on.
pub(crate) fn observe<'a>(
    chain: &'a RolloutChain,
    observed: &'a Observed,
    now: Timestamp,
) -> Asking<(Context<'a>, Vec<Step<'a>>, RolloutChainStatus)> {
    let specified = chain.spec.steps.iter().zip(Target::of_chain(chain));
    let targets =
        specified.map(|(spec, target)| source::of(spec).target(chain, observed, target)).collect::<Asking<Vec<_>>>()?;
    let (status, mut stored_steps) = revision::catch_up(chain, observed, &targets, now)?;
    let cx = Context::new(chain, observed, &status, now);
    let mut steps = Vec::with_capacity(targets.len());
    for (index, (spec, target)) in chain.spec.steps.iter().zip(targets).enumerate() {
        // A step goes by its workload, whatever its own name and place.
        let found = stored_steps.iter().position(|stored| stored.workload() == target.name);
        let stored = found.map(|at| stored_steps.swap_remove(at)).unwrap_or_default();
        let mut stored = StepStatus { name: spec.name.clone(), ..stored };
        stored.set_workload(&target.name);
        let (target, role) = rollback::target(cx, spec, target, &stored.state.cache, &status)?;
        overrides::approve_or_skip(chain, &status, spec, &mut stored);
        let mut step = Step::new(cx, index, spec, (target, role), stored);
        step::observe(&mut step, found.is_none())?;
        steps.push(step);
    }
    Ok((cx, steps, status))
}
