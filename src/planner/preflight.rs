//! Checked before touched (guarantee 7): every step is judged before the first is written.

use super::{
    action::{Asking, Question},
    child::Claim,
    context::Context,
    hook::Hook,
    lint::{self, Mistake},
    reason::{Halt, Stall, Why},
    step::{Role, StepState},
};
use crate::resource::Gate;

/// The first step that cannot be written. What passes is remembered, so a hand-off asks nothing again.
pub(super) fn check(cx: Context, steps: &mut [StepState]) -> Asking<Option<Halt>> {
    // One that an earlier release has rolled out may stay as it is.
    if steps.iter().any(|step| step.needs_write() && !step.was_given_target() && step.role == Role::AsSpecified)
        && let Err(size) = lint::check_size(cx.chain.spec.steps.iter().map(lint::size).sum())
    {
        return Ok(Some(Halt { step: None, why: Why::Stall(Stall::TooLarge(size)), action: None }));
    }
    // What needs no request comes first, for all steps.
    for step in steps.iter().filter(|step| step.takes_part()) {
        if let Err(stall) = inspect(cx, step, steps) {
            return Ok(Some(step.stall(stall)));
        }
    }
    for step in steps.iter_mut().filter(|step| step.takes_part()) {
        if let Err(stall) = dry_run(cx, step)? {
            return Ok(Some(step.stall(stall)));
        }
    }
    Ok(None)
}

pub(super) fn inspect(cx: Context, step: &StepState, all: &[StepState]) -> Result<(), Stall> {
    let name = &step.target.name;
    lint::check_name(name)?;
    if let Some(twin) = all.iter().take(step.index).find(|other| other.target.name == *name) {
        return Err(Mistake::NameTaken { name: name.clone(), step: twin.spec.name.clone() }.into());
    }
    if !step.is_checked() {
        lint::spec("template.spec", &step.target.template.spec)?;
    }
    match &step.obstacle {
        Some(Claim::Other(owner)) => return Err(Stall::Taken { name: name.clone(), owner: owner.clone() }),
        Some(_) => return Err(Stall::NotAdopted(name.clone())),
        None => {}
    }
    if !cx.observed.has_prometheus && step.gates_ahead().any(|gate| gate == Gate::Checks) {
        return Err(Mistake::NoPrometheus.into());
    }
    Ok(())
}

pub(super) fn dry_run(cx: Context, step: &mut StepState) -> Asking<Result<(), Stall>> {
    // A dry run also tells which fields we should own, by which hand edits are found.
    let lacks_fields =
        step.was_given_target() && step.record.ledger.checked.is_some_and(|checked| checked.fields.is_none());
    if !step.is_checked() || lacks_fields {
        match cx.observed.verdict(&step.target.name, step.target.digest) {
            None => return Err(Question::DryRun(step.manifest())),
            Some(Err(refusal)) => return Ok(Err(Stall::Refused(refusal.clone()))),
            Some(Ok(_)) => {}
        }
    }

    let hooks: Vec<_> = step.gates_ahead().filter_map(|gate| Hook::new(cx, step, gate)).collect();
    let known = std::mem::take(&mut step.record.ledger.checked_hooks);
    for hook in hooks {
        let (gate, digest) = (hook.gate, hook.spec.digest());
        match cx.observed.hook_verdict(digest) {
            Some(Err(refusal)) => return Ok(Err(Stall::HookRefused(gate, refusal.clone()))),
            None if !known.contains(&digest) => {
                return match lint::spec(&gate.to_string(), &hook.spec) {
                    Ok(()) => Err(Question::DryRunJob(Box::new(hook))),
                    Err(mistake) => Ok(Err(mistake.into())),
                };
            }
            _ => step.record.ledger.checked_hooks.push(digest),
        }
    }
    Ok(Ok(()))
}
