//! What a write would do to running pods, from the StatefulSet before it and a dry run.

use serde::Deserialize;
use serde_json::{Value, json};

use super::manifest::Manifest;
use crate::planner::objects::{Child, keep_pull_policies};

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
    let [before, after] = [live, outcome].map(|object| Child::deserialize(object).unwrap_or_default());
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
