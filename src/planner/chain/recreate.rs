//! A deleted StatefulSet comes back at once, whatever other steps wait for: its pods have nobody to replace them.

use crate::{
    planner::{
        protocol::{Asking, Decision, Question},
        render::{Target, lint},
        step::{Context, Step, source},
    },
    resource::RolloutChainStatus,
};

/// It gets the template that it had, so that no pod restarts. A new one follows in its turn.
pub(super) fn recreate(cx: Context, steps: &[Step], status: &RolloutChainStatus) -> Asking<Option<Decision>> {
    for step in steps.iter().filter(|step| step.workload.is_none() && step.obstacle.is_none()) {
        let Some(former) = former_target(cx, step, status)? else { continue };
        // If the server refuses this, the step is created in its turn, and says why if that fails too.
        if matches!(cx.observed.verdict(&former.name, former.digest), Some(Err(_))) {
            continue;
        }
        // People delete a StatefulSet in order to change these.
        let takes_new_fields = !step.was_given_target() && is_accepted(cx, step)?;
        return Ok(Some(source::recreate(
            step,
            if takes_new_fields { former.with_immutable_fields_of(&step.target) } else { former },
        )));
    }
    Ok(None)
}

/// What we last wrote to a step, if its revision is still kept.
fn former_target(cx: Context, step: &Step, status: &RolloutChainStatus) -> Asking<Option<Target>> {
    let Some(written) = step.state.cache.written else { return Ok(None) };
    if step.was_given_target() {
        return Ok(Some(step.target.clone()));
    }
    for revision in status.history.iter().rev() {
        let snapshot = cx.observed.snapshot(&revision.controller_revision)?;
        let target = snapshot.and_then(|snapshot| snapshot.template(cx.chain, &step.target.name));
        if let Some(target) = target.filter(|target| target.digest == written) {
            return Ok(Some(target));
        }
    }
    Ok(None)
}

fn is_accepted(cx: Context, step: &Step) -> Asking<bool> {
    if step.checked().is_some() || lint::spec("", &step.target.template.spec).is_err() {
        return Ok(step.checked().is_some());
    }
    let verdict = cx.observed.verdict(&step.target.name, step.target.digest);
    match (verdict, source::of(step.spec).manifest(step)) {
        (None, Some(manifest)) => Err(Question::DryRun(manifest)),
        _ => Ok(verdict.is_some_and(Result::is_ok)),
    }
}
