//! `plan`: what applying a chain would do.

mod change;

use std::{path::Path, sync::Arc};

use console::style;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use self::change::Change;
use super::{
    Error, say,
    session::{FIELD_MANAGER, Session, WholeChain},
    size, warn,
};
use crate::{
    client::{Cluster, Kind, Patch},
    planner::{Cached, Installation, NoWebhook, Preview, Reconcile, Registered, Replies, Windows, warnings},
    resource::{RolloutChain, WorkloadName, keys, plain},
    yaml,
};

pub(super) async fn run(session: &Session, file: &Path) -> Result<(), Error> {
    let mut chains = yaml::load(file)?;
    chains.retain(|object| yaml::text(object, "/kind") == Some("RolloutChain"));
    if chains.is_empty() {
        return Err(Error::Refused("the input has no RolloutChain; `wrap` makes one of StatefulSets".into()));
    }
    session.require_crd().await?;
    let mut refused = 0;
    for object in &chains {
        let cluster = session.cluster.within(yaml::text(object, "/metadata/namespace").or(Some(&session.namespace)));
        size::check(object)?;
        let chain = as_stored(&cluster, object).await?;
        // Under the operator's name, so that the server merges as it would for the operator.
        let cluster = cluster.managed_by(keys::FIELD_MANAGER);
        refused += describe(&cluster, &chain, preview(&cluster, &chain).await?).await?;
    }
    if refused == 0 {
        Ok(())
    } else {
        Err(Error::Refused("applying this would stall the chain, with nothing changed".into()))
    }
}

/// The chain as the server would store it: checked, defaulted, and with the status that it has now.
async fn as_stored(cluster: &Cluster, object: &Value) -> Result<Arc<RolloutChain>, Error> {
    let name =
        yaml::text(object, "/metadata/name").ok_or_else(|| Error::Refused("the chain has no metadata.name".into()))?;
    let chain: WholeChain = if let Some(live) = cluster.get::<Value>(Kind::Chain, name).await? {
        let mut spec = set_by_hand(&live);
        spec.extend(object.get("spec").and_then(Value::as_object).cloned().unwrap_or_default());
        let replace = json!([{"op": "replace", "path": "/spec", "value": spec}]);
        cluster.dry_run().patch(Kind::Chain, name, Patch::Json(&replace)).await?
    } else {
        cluster.dry_run().create(Kind::Chain, object).await?
    };
    Ok(Arc::new(chain.into()))
}

/// The fields of a live spec that an apply leaves alone if its file lacks them, such as `restartAt` after `restart`.
fn set_by_hand(live: &Value) -> Map<String, Value> {
    const HANDS: [&str; 3] = [FIELD_MANAGER, "kubectl-patch", "kubectl-edit"];
    let entries = live.pointer("/metadata/managedFields").and_then(Value::as_array).into_iter().flatten();
    let by_hand = entries.filter(|entry| yaml::text(entry, "/manager").is_some_and(|name| HANDS.contains(&name)));
    let mut spec = live.get("spec").and_then(Value::as_object).cloned().unwrap_or_default();
    spec.retain(|field, _| {
        by_hand.clone().any(|entry| entry.pointer(&format!("/fieldsV1/f:spec/f:{field}")).is_some())
    });
    spec
}

async fn preview(cluster: &Cluster, chain: &Arc<RolloutChain>) -> Result<Preview, Error> {
    let workloads = cluster.workloads_of(chain).await?.into_iter().map(Arc::new).collect();
    let needs_webhook = chain.spec.steps.iter().any(|step| step.workload_ref.is_some() || step.has_exec_hook());
    let probed = if needs_webhook { cluster.probe_webhook(Registered::Whole).await } else { Ok(()) };
    // Our user may have no right to the probe.
    let no_webhook = probed.err().filter(|why| !matches!(why, NoWebhook::Untested(_)));
    let cached = Cached { chain: chain.clone(), workloads, jobs: Vec::new() };
    let mut reconcile =
        Reconcile::new(cached, Replies::default(), Installation { has_prometheus: true, no_webhook, guards: None });
    loop {
        match reconcile.preview(Timestamp::now()) {
            Ok(preview) => return Ok(preview),
            Err(question) => {
                let fact = cluster.ask(chain, &question).await?;
                reconcile.learn(fact.ok_or_else(|| Error::Refused("the chain was deleted meanwhile".into()))?);
            }
        }
    }
}

/// Prints a preview, and returns how many steps are refused.
async fn describe(cluster: &Cluster, chain: &RolloutChain, preview: Preview) -> Result<usize, Error> {
    let order = if preview.unwinds { ", restored last to first without gates" } else { "" };
    let suspended = if chain.spec.suspend { ", once it is resumed" } else { "" };
    say(format_args!("{}: revision {}{order}{suspended}", style(chain.name()).bold(), preview.revision))?;
    for warning in warnings(chain) {
        warn(&warning.to_string());
    }
    Windows::at(&chain.spec.windows, Timestamp::now()).map_err(|why| Error::Refused(plain(&why.to_string())))?;
    if let Some(windows) = super::picture::windows(chain, Timestamp::now()).filter(|_| !preview.unwinds) {
        say(format_args!("  {windows}"))?;
    }
    let mut refused = 0;
    for (step, spec) in preview.steps.into_iter().zip(&chain.spec.steps) {
        let gates: Vec<_> = step.gates.iter().map(ToString::to_string).collect();
        let gates = if gates.is_empty() { String::new() } else { format!("; gates: {}", gates.join(", ")) };
        let outcome = match step.change {
            Ok(None) if let Some(reference) = &spec.workload_ref => {
                Ok(change::of_reference(cluster, &reference.key(), step.workload.as_deref(), spec).await?)
            }
            Ok(None) => Ok(Change { summary: "unchanged".into(), ..Change::default() }),
            Ok(Some(manifest)) => {
                change::of(cluster, &manifest, spec, step.has_stops).await?.map_err(|refusal| refusal.to_string())
            }
            Err((reason, message)) => Err(format!("{}: {message}", <&str>::from(reason))),
        };
        match outcome {
            Ok(Change { summary, route, diff }) => {
                say(format_args!("  {}: {summary}{gates}", style(&step.name).bold()))?;
                route.iter().try_for_each(|line| say(format_args!("    {}", plain(line))))?;
                step.claims.iter().try_for_each(|(claim, size)| say(change::of_claim(claim, size)))?;
                step.remark.iter().try_for_each(|remark| say(format_args!("    {}", plain(remark))))?;
                diff.iter().try_for_each(say)?;
            }
            Err(why) => {
                refused += 1;
                say(format_args!("  {}: {} {}", style(&step.name).bold(), style("refused,").red(), plain(&why)))?;
            }
        }
    }
    for (name, is_deleted) in &preview.dropped {
        let fate = if *is_deleted { "deleted" } else { "released and keeps running" };
        say(format_args!("  {} has no step any more, and is {fate}", WorkloadName::of(name)))?;
    }
    Ok(refused)
}
