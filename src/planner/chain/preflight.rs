//! Checked before touched (guarantee 7): every step is judged before the first is written.

use crate::{
    planner::{
        admission::{Guards, NoWebhook},
        objects::{UpdateStrategy, Windows},
        protocol::{Asking, Decision, Question, Stall, Wait, Why},
        render::{Mistake, lint},
        step::{
            Context, Direction, OwedGates, Role, Step,
            gate::{call, hooks},
            source,
        },
    },
    resource::{Digest, Gate, Scope},
};

/// The first step that cannot be written. What passes is remembered, so a hand-off asks nothing again.
pub(crate) fn check(cx: Context, steps: &mut [Step]) -> Asking<Option<Decision>> {
    if let Some(why) = unguarded(cx) {
        return Ok(Some(Decision::new(None, why)));
    }
    if let (Direction::Forward, Err(why)) = (cx.direction, Windows::at(&cx.chain.spec.windows, cx.now)) {
        return Ok(Some(Decision::new(None, Stall::BadWindow(why))));
    }
    // One that an earlier release has rolled out may stay as it is.
    if steps
        .iter()
        .any(|step| step.position().needs_write() && !step.was_given_target() && step.role == Role::AsSpecified)
        && let Err(size) = lint::check_size(cx.chain.spec.steps.iter().map(lint::size).sum())
    {
        return Ok(Some(Decision::new(None, Stall::TooLarge(size))));
    }
    // What needs no request comes first, for all steps.
    for step in steps.iter().filter(|step| step.role != Role::LeftAlone) {
        if let Err(stall) = inspect(cx, step, steps) {
            return Ok(Some(step.decision(stall)));
        }
    }
    for step in steps.iter_mut().filter(|step| step.role != Role::LeftAlone) {
        if let Err(stall) = dry_run(cx, step)? {
            return Ok(Some(step.decision(stall)));
        }
    }
    Ok(dry_run_growth(cx, steps)?.map(|(index, stall)| Decision::new(Some(index), stall)))
}

/// Why the webhook is not asked about all the evictions and scale-downs that the chain guards.
fn unguarded(cx: Context) -> Option<Why> {
    let (needed, installation) = (Guards::of(cx.chain), &cx.observed.installation);
    match (&installation.no_webhook, &installation.guards) {
        _ if needed.is_empty() => None,
        (Some(why), _) => Some(Stall::CannotGuard(why.clone()).into()),
        (None, None) => Some(Stall::CannotGuard(NoWebhook::CannotGuard).into()),
        (None, Some(guards)) => (!guards.covers(&needed)).then(|| Wait::Registering.into()),
    }
}

/// All steps are judged together, since their claims may share a quota. Gives the step whose claims cannot grow.
pub(crate) fn dry_run_growth(cx: Context, steps: &mut [Step]) -> Asking<Option<(usize, Stall)>> {
    let is_unchecked = |step: &&mut Step| {
        let is_checked =
            step.state.cache.volumes.as_ref().is_some_and(|known| known.checked == Some(step.target.digest));
        !is_checked && OwedGates(step).owes_growth() && !step.claim_sizes().larger().is_empty()
    };
    let growing: Vec<_> = steps.iter_mut().filter(is_unchecked).collect();
    match &cx.observed.growth_verdict {
        _ if growing.is_empty() => Ok(None),
        None => Err(Question::DryRunGrowth(
            growing.iter().map(|step| (step.target.name.clone(), step.claim_sizes().larger())).collect(),
        )),
        Some(Err((name, why))) => Ok(growing
            .iter()
            .find(|step| step.target.name == *name)
            .map(|step| (step.index, Stall::CannotGrow(why.clone())))),
        Some(Ok(())) => {
            for step in growing {
                if let Some(known) = &mut step.state.cache.volumes {
                    known.checked = Some(step.target.digest);
                }
            }
            Ok(None)
        }
    }
}

pub(crate) fn inspect(cx: Context, step: &Step, all: &[Step]) -> Result<(), Stall> {
    let name = &step.target.name;
    if let Some(twin) = all.iter().take(step.index).find(|other| other.target.name == *name) {
        return Err(Mistake::NameTaken { name: name.clone(), step: twin.spec.name.clone() }.into());
    }
    if step.checked().is_none() {
        lint::spec("template.spec", &step.target.template.spec)?;
    }
    source::of(step.spec).check(step)?;
    let live = || step.workload.map(|workload| workload.strategy.clone());
    if let Some(UpdateStrategy::Unknown(strategy)) = step.target.strategy().or_else(live) {
        return Err(Mistake::UnknownStrategy(strategy).into());
    }
    lint::last(step.spec)?;
    let has_checks = OwedGates(step).ahead().contains(&Gate::Checks)
        || OwedGates(step).scopes_ahead().any(|scope| step.spec.gates(scope).has(Gate::Checks));
    if has_checks && !cx.observed.installation.has_prometheus {
        return Err(Mistake::NoPrometheus.into());
    }
    Ok(())
}

pub(crate) fn dry_run(cx: Context, step: &mut Step) -> Asking<Result<(), Stall>> {
    // A dry run also tells which fields we should own, by which hand edits are found.
    let lacks_fields =
        step.was_given_target() && step.state.cache.checked.is_some_and(|checked| checked.fields.is_none());
    if (step.checked().is_none() || lacks_fields)
        && let Some(manifest) = source::of(step.spec).manifest(step)
    {
        match cx.observed.verdict(&step.target.name, step.target.digest) {
            None => return Err(Question::DryRun(manifest)),
            Some(Err(refusal)) => return Ok(Err(Stall::Refused(refusal.clone()))),
            Some(Ok(_)) => {}
        }
    }

    let mut accepted = Vec::new();
    let verdict = dry_run_hooks(cx, step, &mut accepted)?;
    step.state.cache.checked_hooks = accepted;
    Ok(verdict)
}

fn dry_run_hooks(cx: Context, step: &Step, accepted: &mut Vec<Digest>) -> Asking<Result<(), Stall>> {
    // `onAbort` is judged along with `before`. By the time that it is owed, a refusal must not stop the way back.
    let ahead = OwedGates(step).ahead();
    let abort = ahead.contains(&Gate::Before).then_some(Gate::Abort);
    let own = ahead.into_iter().filter(|gate| *gate != Gate::Abort).chain(abort).map(|gate| (Scope::Step, gate));
    let of_pods = OwedGates(step)
        .scopes_ahead()
        .flat_map(|scope| step.spec.gates(scope).hooks().map(move |(gate, _)| (scope, gate)));
    for hook in own.chain(of_pods).filter_map(|(scope, gate)| hooks::of(step, scope, gate)) {
        let (field, digest) = (hook.scope.field(hook.gate), hook.spec.digest());
        if let Some(call) = hook.call() {
            // Another template may have other containers.
            let digest = Digest::of([digest.bytes(), step.target.digest.bytes()]);
            if !step.state.cache.checked_hooks.contains(&digest)
                && let Err(flaw) = call::check(step, &hook, &call)?
            {
                return Ok(Err(Stall::CannotCall(field, flaw)));
            }
            accepted.push(digest);
            match &cx.observed.installation.no_webhook {
                Some(why) if call.is_exec() => return Ok(Err(Stall::UnguardedExec(why.clone()))),
                _ => continue,
            }
        }
        match cx.observed.hook_verdict(digest) {
            Some(Err(refusal)) => return Ok(Err(Stall::HookRefused(field, refusal.clone()))),
            None if !step.state.cache.checked_hooks.contains(&digest) => {
                return match lint::spec(&field, &hook.spec) {
                    Ok(()) => Err(Question::DryRunJob(Box::new(hook))),
                    Err(mistake) => Ok(Err(mistake.into())),
                };
            }
            _ => accepted.push(digest),
        }
    }
    Ok(Ok(()))
}
