//! `history`.

use jiff::Timestamp;
use serde_json::Value;

use super::{Error, picture, say, session::Session};
use crate::{
    planner::Snapshot,
    resource::{Override, SignedOverride, Template, plain},
};

pub(super) async fn show(session: &Session, name: &str) -> Result<(), Error> {
    let status = session.chain(name).await?.status.unwrap_or_default();
    say(format_args!("{:<9} {:<8} {:<12} CHANGES", "REVISION", "AGE", "OUTCOME"))?;
    let mut previous = None;
    for revision in &status.history {
        let snapshot = session.cluster.read_snapshot(&revision.controller_revision).await?;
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
        for signed in &revision.overrides {
            say(format_args!(
                "{:9} {:<8} {}",
                "",
                picture::between(signed.at, Timestamp::now()),
                plain(&told(signed))
            ))?;
        }
        previous = snapshot.or(previous);
    }
    Ok(())
}

fn told(SignedOverride { action, subject, by, .. }: &SignedOverride) -> String {
    let did = match action {
        Override::Approved => "approved ",
        Override::Skipped => "skipped ",
        Override::OpenedWindow => "opened the window",
        Override::RemovedApproval => "removed the approval of ",
    };
    format!("{} {did}{}", by.as_deref().unwrap_or("someone"), subject.as_deref().unwrap_or_default())
}

/// The steps that differ from the revision before.
fn changes(old: Option<&Snapshot>, new: &Snapshot) -> String {
    let before = old.map_or(&[][..], |old| &old.steps);
    let changed = new.steps.iter().flat_map(|step| {
        let was = before.iter().find(|was| was.name == step.name).and_then(|was| was.template.as_ref());
        match (&step.template, &step.workload_ref) {
            (Some(template), _) => change(&step.name, was, template),
            (None, reference) => Vec::from_iter(
                reference.as_ref().and_then(|reference| change_of_reference(&step.name, &reference.key(), old, new)),
            ),
        }
    });
    let dropped = before.iter().filter(|was| new.steps.iter().all(|step| step.name != was.name));
    let restarted = old.is_some_and(|old| new.restart_at.is_some() && old.restart_at != new.restart_at);
    let parts = changed.chain(dropped.map(|was| format!("-{}", was.name)));
    let release = new.release.as_ref().map(|release| format!("(release {release})"));
    parts.chain(restarted.then(|| "restart".into())).chain(release).collect::<Vec<_>>().join(" ")
}

/// Revisions that 0.2.0 stored have no images, and go by the StatefulSet's name for the template.
fn change_of_reference(name: &str, workload: &str, old: Option<&Snapshot>, new: &Snapshot) -> Option<String> {
    let revision =
        new.references.get(workload).filter(|is| old.and_then(|old| old.references.get(workload)) != Some(is))?;
    Some(match new.images.get(workload) {
        None => format!("{name}@{revision}"),
        same if same == old.and_then(|old| old.images.get(workload)) => format!("{name}:template"),
        Some(images) => format!("{name}={images}"),
    })
}

/// New images as `step=image`, a new size as `step:replicas=3`, and anything else by its field.
fn change(name: &str, was: Option<&Template>, template: &Template) -> Vec<String> {
    let spec = |template: &Template| template.spec.parse::<Value>().unwrap_or_default();
    let new = spec(template);
    let Some((was, old)) = was.map(|was| (was, spec(was))) else { return vec![format!("{name}={}", images(&new))] };
    let fields: std::collections::BTreeSet<_> =
        [&old, &new].into_iter().filter_map(Value::as_object).flat_map(|spec| spec.keys()).collect();
    let value = |spec: &Value, field: &str| spec.get(field).cloned().unwrap_or_default();
    let changed =
        fields.into_iter().filter(|field| value(&old, field) != value(&new, field)).map(|field| match field.as_str() {
            "template" if images(&old) != images(&new) => format!("{name}={}", images(&new)),
            "replicas" if !value(&new, field).is_null() => format!("{name}:replicas={}", value(&new, field)),
            field => format!("{name}:{field}"),
        });
    changed.chain((was.metadata != template.metadata).then(|| format!("{name}:metadata"))).collect()
}

fn images(spec: &Value) -> String {
    let containers = spec.pointer("/template/spec/containers").and_then(Value::as_array).into_iter().flatten();
    containers.filter_map(|container| container.get("image")?.as_str()).collect::<Vec<_>>().join(",")
}
