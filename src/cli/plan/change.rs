//! What one write would do to a StatefulSet and its pods.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    cli::{Error, diff::diff},
    client::Cluster,
    planner::{Manifest, Pod, Refusal, UpdateStrategy, VolumeClaim, Workload, bytes, replaced_pods, route},
    resource::{Gate, Scope, StepSpec, WorkloadName, keys, plain},
    yaml,
};

/// One write: in a few words, pod by pod if it goes so, and as a diff.
#[derive(Default)]
pub(super) struct Change {
    pub summary: String,
    pub route: Vec<String>,
    pub diff: Vec<String>,
}

/// What the server would make of a manifest, or why it refuses it.
pub(super) async fn of(
    cluster: &Cluster,
    manifest: &Manifest,
    step: &StepSpec,
    has_stops: bool,
) -> Result<Result<Change, Refusal>, Error> {
    let (live, new) = match cluster.effect(manifest).await? {
        Ok(effect) => effect,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let diff = diff(&live.as_ref().map(comparable).unwrap_or_default(), &comparable(&new));
    let Some(live) = live else {
        let (name, size) = (&manifest.target.name, new.pointer("/spec/replicas").unwrap_or(&Value::Null));
        return Ok(Ok(Change {
            summary: format!("creates StatefulSet {name} of size {size}"),
            route: Vec::new(),
            diff,
        }));
    };
    let mut lines = Vec::new();
    if step.goes_pod_by_pod() {
        let outcome = Workload::deserialize(&new).unwrap_or_default();
        let (pods, changes_pods) =
            (cluster.pods_of(&outcome).await?, live.pointer("/spec/template") != new.pointer("/spec/template"));
        lines = itinerary(step, &route(step, outcome, pods, changes_pods, has_stops), has_stops);
    }
    Ok(Ok(Change { summary: summarise(&live, &new, step), route: lines, diff }))
}

/// Whether a referenced StatefulSet can be held. One that cannot is refused before it comes to this.
pub(super) async fn of_reference(
    cluster: &Cluster,
    name: &str,
    workload: Option<&Workload>,
    step: &StepSpec,
) -> Result<Change, Error> {
    let name = WorkloadName::of(name);
    let Some(workload) = workload else {
        return Ok(Change {
            summary: format!("{name} does not exist, and is held when it appears"),
            ..Change::default()
        });
    };
    let state = match (workload.hold_partition().is_none(), &workload.chain) {
        (true, _) if step.goes_pod_by_pod() => "is OnDelete, and the chain deletes its pods in its turn",
        (true, _) => "is OnDelete, and its pods wait for someone to delete them",
        (false, _) if workload.is_deployment() && workload.floor() > 0 => "is paused by its owner, and stays so",
        (false, Some(_)) if workload.is_held() => "is held",
        (false, Some(_)) => "is held when it changes",
        (false, None) => "can be held, and no pod restarts for that",
    };
    let pods = cluster.pods_of(workload).await?;
    let is_outdated =
        |pod: &&Pod| pod.owner.as_ref() == Some(&workload.id.uid) && pod.revision != workload.status.update_revision;
    let waiting = match pods.iter().filter(is_outdated).filter(|_| workload.may_have_outdated_pods()).count() {
        0 => String::new(),
        1 => "; 1 pod waits for its template".into(),
        count => format!("; {count} pods wait for its template"),
    };
    let order = if step.goes_pod_by_pod() {
        route(step, workload.under(workload.floor()), pods, false, true)
    } else {
        Vec::new()
    };
    Ok(Change { summary: format!("{name} {state}{waiting}"), route: itinerary(step, &order, true), diff: Vec::new() })
}

pub(super) fn of_claim(claim @ VolumeClaim { id, request, .. }: &VolumeClaim, size: &str) -> String {
    let change = if bytes(request) < bytes(size) {
        format!("grows from {request} to {size}")
    } else if let Some(lower) = claim.lower_request(size) {
        format!("requests {lower} in place of {request}")
    } else {
        format!("keeps {request}")
    };
    format!("    claim {} {}", id.name, plain(&change))
}

/// The order of the pods and stops, and then the gates of each.
fn itinerary(step: &StepSpec, route: &[String], is_judged: bool) -> Vec<String> {
    let gates = |scope: Scope| {
        let title = match scope {
            Scope::Step => None,
            Scope::Stop { number, pods } => is_judged.then(|| format!("stop {number}, at {pods}")),
            Scope::Pod { .. } => Some("each pod".into()),
        };
        let runs = |gate: &Gate| step.gates(scope).has(*gate) && (is_judged || step.gates(scope).hook(*gate).is_some());
        let order = if scope.stop().is_some() {
            Gate::AT_STOP.into()
        } else {
            [&[Gate::Before, Gate::OnStart], Gate::ON_EXIT].concat()
        };
        let names: Vec<_> = order.into_iter().filter(runs).map(|gate| gate.to_string()).collect();
        title.filter(|_| !names.is_empty()).map(|title| format!("{title}: {}", names.join(", ")))
    };
    let order = format!("order: {}", route.join(", "));
    [order].into_iter().chain(step.scopes().filter_map(gates)).filter(|_| !route.is_empty()).collect()
}

fn summarise(live: &Value, new: &Value, step: &StepSpec) -> String {
    let [before, after] = [live, new].map(|object| Workload::deserialize(object).unwrap_or_default());
    let pods = match (replaced_pods(live, new), after.strategy) {
        (0, _) => "no pod restarts".into(),
        (_, UpdateStrategy::OnDelete) if before.first_ordinal == after.first_ordinal && !step.goes_pod_by_pod() => {
            "pods change only when deleted (OnDelete)".into()
        }
        (1, _) => "1 pod restarts".into(),
        (restarting, _) => format!("{restarting} pods restart"),
    };
    let verb = if before.annotations.is_some() { "updates" } else { "adopts" };
    let scale = if before.replicas == after.replicas {
        String::new()
    } else if step.decommissions() && after.replicas < before.replicas {
        format!(", decommissions its pods one by one from {} to {}", before.replicas, after.replicas)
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
