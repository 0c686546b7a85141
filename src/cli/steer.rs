//! `suspend`, `resume`, `restart`, `retry`, `approve`, `skip` and `open-window`.

use jiff::Timestamp;
use serde_json::json;

use super::{Error, say, session::Session, warn};
use crate::resource::{ChainDecisions, Gate, Phase, RolloutChain, RolloutChainStatus, StepSpec, keys, plain};

pub(super) async fn suspend(session: &Session, name: &str, suspend: bool) -> Result<(), Error> {
    session.patch(&session.chain(name).await?, json!({}), json!({"suspend": suspend})).await?;
    say(format_args!("chain {name} {}", if suspend { "suspended" } else { "resumed" }))
}

pub(super) async fn restart(session: &Session, name: &str) -> Result<(), Error> {
    let chain = session.chain(name).await?;
    if chain.current_status().is_some_and(|status| status.rollback.is_some()) {
        return Err(Error::Refused(format!(
            "chain {name} was rolled back, and a restart would roll out its failed templates again; \
             first run `kubectl rolloutchain undo {name}`, or apply a fix"
        )));
    }
    session.patch(&chain, json!({}), json!({"restartAt": format!("{:.3}", Timestamp::now())})).await?;
    if chain.spec.suspend {
        warn("the chain is suspended, so nothing restarts until it is resumed");
    }
    say(format_args!("chain {name} is restarting"))
}

pub(super) async fn retry(session: &Session, name: &str) -> Result<(), Error> {
    let chain = session.chain(name).await?;
    let status = status(&chain)?;
    if !status.can_retry() {
        let phase = status.phase.unwrap_or(Phase::Progressing);
        return Err(Error::Refused(format!(
            "chain {name} is {phase}, with no failed hook, check or revision to run again"
        )));
    }
    session.patch(&chain, json!({keys::RETRY: Timestamp::now()}), json!({})).await?;
    if let Some(eviction) = status.evictions.values().find(|eviction| eviction.has_failed) {
        return say(format_args!("chain {name} is running the hook of {} again", plain(&eviction.pod)));
    }
    match status.steps.iter().find_map(|step| Some((step, step.failed_going_back(status.rollback.is_some())?))) {
        Some((step, gate)) => {
            let whose = step.pod.as_ref().filter(|_| gate != Gate::Abort).unwrap_or(&step.name);
            say(format_args!("chain {name} is running the {gate} hook of {whose} again"))
        }
        None => say(format_args!("chain {name} is retrying revision {}", status.revision)),
    }
}

/// `what` is a step or `<step>/<stop>`. Without a stop it means the one that the step is at, if any.
pub(super) async fn approve(session: &Session, name: &str, what: Option<&str>) -> Result<(), Error> {
    let chain = session.chain(name).await?;
    let status = status(&chain)?;
    let (given, number) = what.map_or((None, None), |what| {
        what.split_once('/').map_or((Some(what), None), |(step, number)| (Some(step), Some(number)))
    });
    let waiting = status.steps.iter().find(|step| step.gate == Some(Gate::Approval));
    let step = choose(&chain, given.or(waiting.map(|step| &*step.name)), "no step is waiting for approval")?;
    let reached = status.steps.iter().find(|reported| reported.name == step.name).and_then(|reported| reported.stop);
    let number = number.map(str::to_owned).or(reached.map(|number| number.to_string()));
    let subject = number.map_or_else(|| step.name.clone(), |number| format!("{}/{number}", step.name));
    let manual: Vec<_> = step.approvals().collect();
    if !manual.contains(&subject) {
        let others = if manual.is_empty() { String::new() } else { format!("; name one of {}", manual.join(", ")) };
        return Err(Error::Refused(format!("step {subject} needs no approval{others}")));
    }
    mark(session, &chain, keys::APPROVE, &subject, "approved").await
}

pub(super) async fn skip(session: &Session, name: &str, step: Option<&str>, for_drain: bool) -> Result<(), Error> {
    let chain = session.chain(name).await?;
    let status = status(&chain)?;
    let step = &choose(&chain, step.or(status.current_step.as_deref()), "the chain is waiting for no step")?.name;
    if !for_drain && !status.is_in_the_way_of_a_drain(step) {
        return mark(session, &chain, keys::SKIP, step, "skipped").await;
    }
    if !chain.spec.guard_evictions {
        return Err(Error::Refused(format!("chain {name} has no guardEvictions, so no drain waits for it")));
    }
    let skip = format!("{step}@{}#{}{}", status.revision, Timestamp::now(), keys::FOR_DRAIN);
    session.patch(&chain, json!({keys::SKIP: skip}), json!({})).await?;
    say(format_args!("step {step} skipped for the drain; its update is not skipped"))
}

pub(super) async fn open_window(session: &Session, name: &str) -> Result<(), Error> {
    let chain = session.chain(name).await?;
    let status = status(&chain)?;
    if chain.spec.windows.is_empty() {
        return Err(Error::Refused(format!("chain {name} has no windows, and rolls at any time")));
    }
    if status.phase == Some(Phase::Ready) {
        return Err(Error::Refused(format!(
            "chain {name} has nothing to roll out; apply the change first, then run this"
        )));
    }
    session.patch(&chain, json!({keys::OPEN_WINDOW: status.revision.to_string()}), json!({})).await?;
    say(format_args!("window opened for revision {}", status.revision))
}

async fn mark(session: &Session, chain: &RolloutChain, key: &str, step: &str, done: &str) -> Result<(), Error> {
    let status = status(chain)?;
    let ChainDecisions { revision, rollback, .. } = &status.decisions;
    // A rollback ignores a skip from before it, and so does an eviction, so this one has to read differently.
    let was_skipped = status.observed_skip.is_some()
        || status.steps.iter().any(|stored| stored.name == step && stored.state.decisions.gates.spent_skip.is_some());
    let again = if key == keys::SKIP && was_skipped { format!("#{}", Timestamp::now()) } else { String::new() };
    session.patch(chain, json!({key: format!("{step}@{revision}{again}")}), json!({})).await?;
    if rollback.is_some() && (key == keys::APPROVE || status.outcome().is_some()) {
        warn(&format!("revision {revision} was rolled back, so this takes effect only after `retry`"));
    }
    say(format_args!("step {step} {done} for revision {revision}"))
}

fn choose<'a>(chain: &'a RolloutChain, name: Option<&str>, if_none: &str) -> Result<&'a StepSpec, Error> {
    chain.spec.steps.iter().find(|step| Some(&*step.name) == name).ok_or_else(|| {
        let names: Vec<_> = chain.spec.steps.iter().map(|step| &*step.name).collect();
        let problem = name.map_or_else(|| if_none.into(), |name| format!("there is no step {name}"));
        Error::Refused(format!("{problem}; name one of {}", names.join(", ")))
    })
}

/// An older status would name an older revision.
pub(super) fn status(chain: &RolloutChain) -> Result<&RolloutChainStatus, Error> {
    let status = chain.current_status().ok_or_else(|| {
        Error::Refused("the operator has not seen the present spec yet; check that it is running, and try again".into())
    })?;
    match status.settling_until() {
        Some(until) => Err(Error::Refused(format!(
            "the chain is waiting to see whether more of its workloads change; try again after {until:.0}"
        ))),
        None => Ok(status),
    }
}
