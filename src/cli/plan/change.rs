//! What one write would do to a StatefulSet and its pods.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    cli::{Error, diff::diff},
    client::Cluster,
    planner::{Child, Manifest, Refusal, Strategy, replaced_pods},
    resource::keys,
    yaml,
};

/// One write, in a few words and as a diff.
pub(super) struct Change {
    pub summary: String,
    pub diff: Vec<String>,
}

/// What the server would make of a manifest, or why it refuses it.
pub(super) async fn of(cluster: &Cluster, manifest: &Manifest) -> Result<Result<Change, Refusal>, Error> {
    Ok(cluster.effect(manifest).await?.map(|(live, new)| {
        let (name, size) = (&manifest.target.name, new.pointer("/spec/replicas").unwrap_or(&Value::Null));
        let summary = live
            .as_ref()
            .map_or_else(|| format!("creates StatefulSet {name} of size {size}"), |live| summarise(live, &new));
        Change { summary, diff: diff(&live.as_ref().map(comparable).unwrap_or_default(), &comparable(&new)) }
    }))
}

fn summarise(live: &Value, new: &Value) -> String {
    let [before, after] = [live, new].map(|object| Child::deserialize(object).unwrap_or_default());
    let pods = match (replaced_pods(live, new), after.strategy) {
        (0, _) => "no pod restarts".into(),
        (_, Strategy::OnDelete) if before.first_ordinal == after.first_ordinal => {
            "pods change only when deleted (OnDelete)".into()
        }
        (1, _) => "1 pod restarts".into(),
        (restarting, _) => format!("{restarting} pods restart"),
    };
    let verb = if before.stamp.is_some() { "updates" } else { "adopts" };
    let scale = if before.replicas == after.replicas {
        String::new()
    } else {
        format!(", scales from {} to {}", before.replicas, after.replicas)
    };
    format!("{verb} StatefulSet {}, {pods}{scale}", before.id.name)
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
