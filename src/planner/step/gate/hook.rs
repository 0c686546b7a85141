//! A hook of either kind.

use super::{call, hooks, job, verdict::Verdict};
use crate::{
    planner::{
        protocol::{Asking, Wait},
        step::facts::Step,
    },
    resource::{Gate, Scope},
};

pub(super) fn judge(step: &mut Step, scope: Scope, gate: Gate) -> Asking<Verdict> {
    let Some(hook) = hooks::of(step, scope, gate) else { return Ok(Verdict::Open) };
    let Some(call) = hook.call() else { return job::judge(step, hook) };
    Ok(match hooks::pod_of(step, scope) {
        Some(pod) => call::judge(step, hook, &call, pod),
        None => Verdict::Closed(Wait::Pods(step.unready()), None),
    })
}
