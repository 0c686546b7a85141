//! `history` and `undo`.

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Error, applier::Applier, picture, say, session::Session, steer, warn};
use crate::{
    client::{Kind, Patch},
    planner::Snapshot,
    resource::{Outcome, RolloutChain, Step, plain},
};

pub(super) async fn show(session: &Session, name: &str) -> Result<(), Error> {
    let status = session.chain(name).await?.status.unwrap_or_default();
    say(format_args!("{:<9} {:<8} {:<12} CHANGES", "REVISION", "AGE", "OUTCOME"))?;
    let mut previous = None;
    for revision in &status.history {
        let snapshot = session.cluster.snapshot(&revision.controller_revision).await?;
        let outcome = match revision.outcome {
            Some(outcome) => outcome.to_string(),
            None if revision.revision == status.revision => {
                status.phase.map(|phase| phase.to_string()).unwrap_or_default()
            }
            None => "Superseded".into(),
        };
        let changes = snapshot.as_ref().map_or_else(|| "(not stored)".into(), |new| changes(previous.as_ref(), new));
        let age = picture::between(revision.started_at, Timestamp::now());
        say(format_args!("{:<9} {age:<8} {outcome:<12} {}", revision.revision, plain(&changes)))?;
        previous = snapshot.or(previous);
    }
    Ok(())
}

/// The steps that differ from the revision before, with their images.
fn changes(old: Option<&Snapshot>, new: &Snapshot) -> String {
    let before = old.map_or(&[][..], |old| &old.steps);
    let changed = new
        .steps
        .iter()
        .filter(|step| !before.iter().any(|was| was.name == step.name && was.template == step.template));
    let dropped = before.iter().filter(|was| new.steps.iter().all(|step| step.name != was.name));
    let restarted = old.is_some_and(|old| new.restart_at.is_some() && old.restart_at != new.restart_at);
    let parts = changed
        .map(|step| format!("{}={}", step.name, images(step)))
        .chain(dropped.map(|was| format!("-{}", was.name)));
    parts.chain(restarted.then(|| "restart".into())).collect::<Vec<_>>().join(" ")
}

fn images(step: &Step) -> String {
    let spec: Value = step.template.spec.parse().unwrap_or_default();
    let containers = spec.pointer("/template/spec/containers").and_then(Value::as_array).into_iter().flatten();
    containers.filter_map(|container| container.get("image")?.as_str()).collect::<Vec<_>>().join(",")
}

pub(super) async fn undo(session: &Session, name: &str, to: Option<i64>) -> Result<(), Error> {
    let chain = session.chain(name).await?;
    let history = &steer::status(&chain)?.history;
    let present = history.last().map(|present| present.digest);
    let revision = history.iter().rfind(|old| match to {
        Some(number) => old.revision == number,
        None => old.outcome == Some(Outcome::Completed) && Some(old.digest) != present,
    });
    let see = format!("see `kubectl rolloutchain history {name}`");
    let Some(revision) = revision else {
        let problem = to.map_or_else(
            || "no earlier revision was completed".into(),
            |number| format!("revision {number} is not kept"),
        );
        return Err(Error::Refused(format!("{problem}; {see}")));
    };
    let Some(snapshot) = session.cluster.snapshot(&revision.controller_revision).await? else {
        return Err(Error::Refused(format!("the templates of revision {} are not stored; {see}", revision.revision)));
    };

    let patch = json!([
        {"op": "test", "path": "/metadata/generation", "value": chain.generation()},
        {"op": "replace", "path": "/spec/steps", "value": restored(&chain, snapshot.steps)},
        {"op": "add", "path": "/spec/restartAt", "value": snapshot.restart_at},
    ]);
    session.cluster.patch::<IgnoredAny>(Kind::CHAIN, name, Patch::Json(&patch)).await?;
    for (applier, advice) in
        Applier::all_of(&chain.metadata).filter_map(|applier| Some((applier, applier.how_to_undo()?)))
    {
        warn(&format!("{applier} manages this chain, and will put its own templates back; {advice}"));
    }
    say(format_args!("chain {name} has the templates of revision {} again", revision.revision))
}

/// The old templates. Names, gates and order are no part of a revision, so a step that is still there keeps its own.
fn restored(chain: &RolloutChain, old: Vec<Step>) -> Vec<Step> {
    let is_same = |one: &Step, other: &Step| one.stateful_set(chain.name()) == other.stateful_set(chain.name());
    let mut steps = chain.spec.steps.clone();
    steps.retain(|step| old.iter().any(|was| is_same(was, step)));
    for (position, mut was) in old.into_iter().enumerate() {
        match steps.iter_mut().find(|step| is_same(&was, step)) {
            Some(step) => {
                was.template.metadata.name = step.template.metadata.name.take();
                step.template = was.template;
            }
            None => steps.insert(position.min(steps.len()), was),
        }
    }
    steps
}
