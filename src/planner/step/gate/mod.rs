//! Gates: what a step, a stop or a pod passes besides readiness.
//!
//! A kind of gate is a case of [`Gate`] and an arm in [`judge`], which gives its [`Verdict`]. Retries and skips are the
//! same for all, and a gate that has passed or failed is stored before the next action.
//! A crash can repeat a gate's own action. A Job has a name that makes that harmless, and a call must bear it.

pub(crate) mod call;
mod checks;
mod hook;
pub(crate) mod hooks;
mod job;
pub(crate) mod on_start;
pub(crate) mod owed;
mod soak;
mod verdict;
mod volumes;

use self::verdict::Verdict;
use super::facts::Step;
use crate::{
    planner::protocol::{Asking, Decision, Stall, Wait},
    resource::{Failure, Gate, Scope, plain},
};

/// Takes a step through these gates of one scope. Gives its decision at the first that is not open.
pub(super) fn pass(step: &mut Step, scope: Scope, gates: Vec<Gate>) -> Asking<Option<Decision>> {
    for gate in gates {
        step.state.decisions.gates.enter(scope);
        match judge(step, scope, gate)? {
            Verdict::Open => step.state.pass_gate(gate),
            Verdict::Closed(why, action) => return Ok(Some(wait(step, scope, gate, why).doing(action))),
            Verdict::Failed(reason, message) => {
                let failure = Failure { gate, reason, message: plain(&(place(step, scope) + &message)) };
                step.state.decisions.gates.failure = Some(failure.clone());
                return Ok(Some(step.decision(Stall::Failed(failure))));
            }
        }
    }
    Ok(None)
}

/// The same while the step stands at another gate, whose clock and failure stay as they are.
pub(super) fn pass_beside(step: &mut Step, scope: Scope, gates: Vec<Gate>) -> Asking<Option<Decision>> {
    for gate in gates {
        match judge(step, scope, gate)? {
            Verdict::Open => step.state.decisions.note_passed(scope, gate),
            Verdict::Closed(why, action) => return Ok(Some(step.decision(why).doing(action))),
            Verdict::Failed(reason, message) => {
                return Ok(Some(step.decision(Stall::Failed(Failure { gate, reason, message }))));
            }
        }
    }
    Ok(None)
}

fn judge(step: &mut Step, scope: Scope, gate: Gate) -> Asking<Verdict> {
    match gate {
        // An approval is noted whenever it is given, so one that is still owed was not.
        Gate::Approval => {
            Ok(Verdict::Closed(Wait::approval(step.cx.chain, &step.spec.approval_name(scope), step.cx.revision), None))
        }
        Gate::Before | Gate::OnStart | Gate::After | Gate::Abort | Gate::Decommission => hook::judge(step, scope, gate),
        Gate::Soak => soak::judge(step, step.spec.gates(scope), scope.ordinal()),
        Gate::Checks => checks::judge(step, step.spec.gates(scope).checks, scope.ordinal()),
        Gate::Volumes => volumes::judge(step),
    }
}

fn wait(step: &mut Step, scope: Scope, gate: Gate, why: Wait) -> Decision {
    let gates = &mut step.state.decisions.gates;
    if !why.has_deadline() || gates.job.as_ref() != why.object() {
        gates.wait_for(why.object().cloned());
    }
    let decision = if step.deadline().is_overdue_at_gate() {
        step.decision(Stall::Deadline(why.clone()))
    } else {
        step.decision(why.clone())
    };
    Decision { gate: Some((gate, why)), place: place(step, scope), ..decision }
}

/// What a message about a scope begins with.
fn place(step: &Step, scope: Scope) -> String {
    match scope {
        Scope::Step => String::new(),
        Scope::Stop { number, pods } => format!("stop {number} of {} ({pods}): ", step.spec.canary.len()),
        Scope::Pod { ordinal, .. } => format!("pod {}-{ordinal}: ", step.target.name),
    }
}
