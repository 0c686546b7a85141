//! `undo`: putting an earlier revision's templates back into the spec.

use console::style;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    Error,
    applier::{Applier, Object},
    diff::diff,
    say,
    session::Session,
    steer, warn,
};
use crate::{
    client::{Kind, Patch},
    planner::{Snapshot, Target},
    resource::{Outcome, RolloutChain, StepSpec, WorkloadName, WorkloadRef},
    yaml,
};

pub(super) async fn run(session: &Session, name: &str, to: Option<i64>, dry_run: bool) -> Result<(), Error> {
    let chain = session.chain(name).await?;
    let (revision, stored) = choose(session, &chain, to).await?;
    refuse_across_a_switch(&chain, revision, &stored)?;
    refuse_for_references(session, &chain, &stored).await?;
    let snapshot = never_smaller(&chain, stored.clone());
    let steps = restored(&chain, snapshot.steps);
    let patch = json!([
        {"op": "test", "path": "/metadata/generation", "value": chain.generation()},
        {"op": "replace", "path": "/spec/steps", "value": steps},
        {"op": "add", "path": "/spec/restartAt", "value": snapshot.restart_at},
    ]);
    let cluster = if dry_run { session.cluster.dry_run() } else { session.cluster.clone() };
    cluster.patch::<IgnoredAny>(Kind::Chain, name, Patch::Json(&patch)).await?;

    show(&chain, &steps, &stored)?;
    for (applier, advice) in
        Applier::all_of(&chain.metadata).filter_map(|applier| Some((applier, applier.how_to_undo()?)))
    {
        warn(&format!("{applier} manages this chain, and will put its own templates back; {advice}"));
    }
    if dry_run {
        say(format_args!("chain {name} would have the templates of revision {revision} again (dry run)"))
    } else {
        say(format_args!("chain {name} has the templates of revision {revision} again"))
    }
}

/// The revision asked for, or else the last completed one that would change something.
async fn choose(session: &Session, chain: &RolloutChain, to: Option<i64>) -> Result<(i64, Snapshot), Error> {
    let refused =
        |problem: String| Error::Refused(format!("{problem}; see `kubectl rolloutchain history {}`", chain.name()));
    let status = steer::status(chain)?;
    let present = Target::digest_of_set(&Target::of_chain(chain));
    let mut same = None;
    for old in status
        .history
        .iter()
        .rev()
        .filter(|old| to.map_or(old.outcome == Some(Outcome::Completed), |number| old.revision == number))
    {
        let snapshot = session.cluster.read_snapshot(&old.controller_revision).await?;
        let snapshot =
            snapshot.ok_or_else(|| refused(format!("the templates of revision {} are not stored", old.revision)))?;
        let differs = to.is_some() || old.digest != present;
        if differs && to.is_none() && never_smaller(chain, snapshot.clone()).digest(chain) == present {
            // Going further back unasked would downgrade the database in place of shrinking it.
            return Err(refused(format!(
                "the chain already has the templates of revision {}, but for a larger size, which undo keeps; \
                 lower replicas in the chain, or pass --to-revision",
                old.revision
            )));
        }
        if differs {
            return Ok((old.revision, snapshot));
        }
        same = same.or((old.revision != status.revision).then_some(old.revision));
    }
    Err(refused(match (to, same) {
        (Some(number), _) => format!("revision {number} is not kept"),
        (None, Some(same)) => {
            format!("the chain already has the templates of revision {same}, and no completed revision has others")
        }
        (None, None) => "no earlier revision was completed".into(),
    }))
}

/// The old spec would take a StatefulSet from its new owner, or leave it to one that has gone.
fn refuse_across_a_switch(chain: &RolloutChain, revision: i64, old: &Snapshot) -> Result<(), Error> {
    let has_switched = |step: &&StepSpec| {
        old.step(chain, &step.workload(chain.name()))
            .is_some_and(|was| was.template.is_some() != step.template.is_some())
    };
    chain.spec.steps.iter().find(has_switched).map_or(Ok(()), |step| {
        Err(Error::Refused(format!(
            "step {} has switched between template and workloadRef since revision {revision}; apply the old pod template \
             in the way that its StatefulSet is written now",
            step.name
        )))
    })
}

/// Only its owner can give a referenced StatefulSet its old template.
async fn refuse_for_references(session: &Session, chain: &RolloutChain, old: &Snapshot) -> Result<(), Error> {
    let mut references = chain.spec.references().map(WorkloadRef::key);
    let Some(name) =
        references.find(|name| old.references.get(name).is_some_and(|was| was != chain.referenced_revision(name)))
    else {
        return Ok(());
    };
    let set: Option<Object> = session.cluster.workload(&name).await?;
    let advice = set.and_then(|set| Applier::whom_to_ask(&set.metadata));
    Err(Error::Refused(format!(
        "the chain does not write {}; {}. The chain then takes the pods back in order",
        WorkloadName::of(&name),
        advice.unwrap_or_else(|| "apply its old manifest".into())
    )))
}

/// Pods that were added since may hold data, or be what keeps the service up.
fn never_smaller(chain: &RolloutChain, snapshot: Snapshot) -> Snapshot {
    let steps = || chain.status.iter().flat_map(|status| &status.steps);
    snapshot.at_least(chain, |name| steps().find(|step| step.workload() == name)?.replicas)
}

fn show(chain: &RolloutChain, steps: &[StepSpec], stored: &Snapshot) -> Result<(), Error> {
    let name = |step: &StepSpec| step.workload(chain.name());
    let text = |step: &StepSpec| yaml::for_reading(&json!(step.template));
    for step in steps {
        let present = chain.spec.steps.iter().find(|present| name(present) == name(step));
        let size = Target::of_step(chain.name(), step, None).replicas;
        let kept = size
            .zip(stored.template(chain, &name(step)).and_then(|old| old.replicas))
            .filter(|(size, old)| size != old);
        let kept = kept
            .map(|(size, old)| format!("; keeps its {size} pods, though that revision had {old}"))
            .unwrap_or_default();
        let lines = diff(&present.map(text).unwrap_or_default(), &text(step));
        let summary = match (present, lines.is_empty()) {
            (None, _) => "comes back",
            (_, true) => "unchanged",
            (_, false) => "changes",
        };
        say(format_args!("  {}: {summary}{kept}", style(&step.name).bold()))?;
        lines.iter().try_for_each(say)?;
    }
    for dropped in chain.spec.steps.iter().filter(|present| steps.iter().all(|step| name(step) != name(present))) {
        let fate =
            if chain.spec.prune && dropped.template.is_some() { "deleted" } else { "released and keeps running" };
        say(format_args!("  {}: is dropped, and its workload is {fate}", style(&dropped.name).bold()))?;
    }
    if stored.restart_at.is_some() && stored.restart_at != chain.spec.restart_at {
        say("  restartAt goes back too, which restarts the steps that have had the later one")?;
    }
    Ok(())
}

/// The old templates. Names, gates and order are no part of a revision, so a step that is still there keeps its own.
fn restored(chain: &RolloutChain, old: Vec<StepSpec>) -> Vec<StepSpec> {
    let is_same = |one: &StepSpec, other: &StepSpec| one.workload(chain.name()) == other.workload(chain.name());
    let mut steps = chain.spec.steps.clone();
    steps.retain(|step| old.iter().any(|was| is_same(was, step)));
    for (position, was) in old.into_iter().enumerate() {
        match steps.iter_mut().find(|step| is_same(&was, step)) {
            Some(step) => {
                if let (Some(present), Some(old)) = (&mut step.template, was.template) {
                    let name = present.metadata.name.take();
                    *present = old;
                    present.metadata.name = name;
                }
            }
            None => steps.insert(position.min(steps.len()), was),
        }
    }
    steps
}
