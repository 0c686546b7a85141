//! What a write would do to running pods, from the StatefulSet before it and a dry run.

use serde::Deserialize;
use serde_json::{Value, json};

use super::manifest::Manifest;
use crate::planner::objects::{Workload, keep_pull_policies};

/// A dry run cannot hand fields over first, so it drops some that the real write leaves.
pub fn after_handover(manifest: &Manifest, live: &Value, mut outcome: Value) -> Value {
    let annotations =
        live.pointer("/spec/template/metadata/annotations").and_then(Value::as_object).into_iter().flatten();
    for (key, time) in annotations.filter(|(key, _)| key.ends_with("/restartedAt")) {
        let metadata = outcome.pointer_mut("/spec/template/metadata").and_then(Value::as_object_mut);
        if let Some(kept) =
            metadata.and_then(|metadata| metadata.entry("annotations").or_insert(json!({})).as_object_mut())
        {
            kept.entry(key).or_insert_with(|| time.clone());
        }
    }
    keep_pull_policies(&mut outcome, live, &manifest.object());
    outcome
}

/// How many running pods give way to others: for a new pod template, a lower partition or other ordinals.
pub fn replaced_pods(live: &Value, outcome: &Value) -> i32 {
    let [before, after] = [live, outcome].map(|object| Workload::deserialize(object).unwrap_or_default());
    let staying = before.replicas.min(after.replicas);
    let reached = (staying - after.partition()).max(0);
    let outdated = if live.pointer("/spec/template") == outcome.pointer("/spec/template") {
        // The updated pods are the highest, so a scale-down takes them first.
        reached - (before.status.updated_replicas - (before.replicas - staying)).clamp(0, reached)
    } else {
        reached
    };
    let has_all_pods = before.is_observed() && before.status.replicas >= before.replicas;
    let is_same =
        live.pointer("/spec/template") == outcome.pointer("/spec/template") && before.partition() <= after.partition();
    let moved = before.first_ordinal.abs_diff(after.first_ordinal).try_into().unwrap_or(i32::MAX).min(staying);
    // Pods that are missing are not outdated.
    moved.max(if is_same && !has_all_pods { 0 } else { outdated })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With three pods, of which `updated` have its template.
    fn set((image, replicas, partition, start): (&str, i32, i32, i32), updated: i32) -> Value {
        json!({
            "metadata": {"name": "db-a"},
            "spec": {
                "replicas": replicas,
                "selector": {},
                "ordinals": {"start": start},
                "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": partition}},
                "template": {"spec": {"containers": [{"image": image}]}},
            },
            "status": {"replicas": 3, "updatedReplicas": updated},
        })
    }

    #[test]
    fn only_a_new_pod_template_a_lower_partition_or_other_ordinals_replace_pods() {
        for (before, updated, after, replaced) in [
            (("v1", 3, 0, 0), 3, ("v1", 3, 0, 0), 0),
            (("v1", 3, 0, 0), 3, ("v1", 5, 0, 0), 0),
            (("v1", 3, 0, 0), 3, ("v1", 1, 0, 0), 0),
            (("v1", 3, 0, 0), 3, ("v2", 3, 0, 0), 3),
            (("v1", 3, 0, 0), 3, ("v2", 1, 0, 0), 1),
            (("v1", 3, 0, 0), 3, ("v2", 3, 3, 0), 0),
            (("v2", 3, 2, 0), 1, ("v2", 3, 0, 0), 2),
            (("v1", 3, 0, 0), 3, ("v1", 3, 0, 2), 2),
        ] {
            assert_eq!(replaced_pods(&set(before, updated), &set(after, updated)), replaced, "{before:?} to {after:?}");
        }
    }
}
