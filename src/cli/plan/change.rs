//! What one write would do to a StatefulSet and its pods.

use console::style;
use serde::Deserialize;
use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use crate::{
    cli::Error,
    client::{Cluster, Kind},
    planner::{Child, Manifest, Refusal, Strategy, keep_pull_policies},
    resource::{keys, plain},
    yaml,
};

/// One write, in a few words and as a diff.
pub(super) struct Change {
    pub summary: String,
    pub diff: Vec<String>,
}

/// What the server would make of a manifest, or why it refuses it.
pub(super) async fn of(cluster: &Cluster, manifest: &Manifest) -> Result<Result<Change, Refusal>, Error> {
    let name = &manifest.target.name;
    let new = match cluster.try_manifest(manifest).await? {
        Ok(trial) => trial.object,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let Some(live) = cluster.get::<Value>(Kind::STATEFUL_SET, name).await? else {
        let size = new.pointer("/spec/replicas").unwrap_or(&Value::Null);
        let summary = format!("creates StatefulSet {name} of size {size}");
        return Ok(Ok(Change { summary, diff: diff("", &comparable(&new)) }));
    };
    let mut new = after_handover(&live, new);
    keep_pull_policies(&mut new, &live, &manifest.object());
    Ok(Ok(Change { summary: summarise(&live, &new), diff: diff(&comparable(&live), &comparable(&new)) }))
}

fn summarise(live: &Value, new: &Value) -> String {
    let [before, after] = [live, new].map(|object| Child::deserialize(object).unwrap_or_default());
    let restarting = before.replicas.min(after.replicas) - after.partition();
    let pods = match after.strategy {
        _ if live.pointer("/spec/template") == new.pointer("/spec/template") || restarting <= 0 => {
            "no pod restarts".into()
        }
        Strategy::OnDelete => "pods change only when deleted (OnDelete)".into(),
        _ if restarting == 1 => "1 pod restarts".into(),
        _ => format!("{restarting} pods restart"),
    };
    let verb = if before.stamp.is_some() { "updates" } else { "adopts" };
    let scale = if before.replicas == after.replicas {
        String::new()
    } else {
        format!(", scales from {} to {}", before.replicas, after.replicas)
    };
    format!("{verb} StatefulSet {}, {pods}{scale}", before.id.name)
}

/// A dry run cannot hand fields over first, so it drops the restart annotations that the real write leaves.
fn after_handover(live: &Value, mut new: Value) -> Value {
    let annotations =
        live.pointer("/spec/template/metadata/annotations").and_then(Value::as_object).into_iter().flatten();
    for (key, time) in annotations.filter(|(key, _)| key.ends_with("/restartedAt")) {
        let metadata = new.pointer_mut("/spec/template/metadata").and_then(Value::as_object_mut);
        if let Some(kept) =
            metadata.and_then(|metadata| metadata.entry("annotations").or_insert(json!({})).as_object_mut())
        {
            kept.entry(key).or_insert_with(|| time.clone());
        }
    }
    new
}

/// A StatefulSet without what changes in every write.
fn comparable(object: &Value) -> String {
    let [labels, annotations] = ["/metadata/labels", "/metadata/annotations"].map(|path| {
        let mut map = object.pointer(path).and_then(Value::as_object).cloned().unwrap_or_default();
        map.retain(|key, _| !key.starts_with(keys::PREFIX) && !key.ends_with("/last-applied-configuration"));
        map
    });
    yaml::for_reading(&json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": object.get("spec")}))
}

fn diff(old: &str, new: &str) -> Vec<String> {
    let diff = TextDiff::from_lines(old, new);
    let mut lines = Vec::new();
    for hunk in diff.grouped_ops(2) {
        lines.extend((!lines.is_empty()).then(|| format!("    {}", style("…").dim())));
        lines.extend(hunk.iter().flat_map(|operation| diff.iter_changes(operation)).map(|change| {
            let line = style(plain(&format!("{} {}", change.tag(), change.value().trim_end())));
            let line = match change.tag() {
                ChangeTag::Delete => line.red(),
                ChangeTag::Insert => line.green(),
                ChangeTag::Equal => line.dim(),
            };
            format!("    {line}")
        }));
    }
    lines
}
