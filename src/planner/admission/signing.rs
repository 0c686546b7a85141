//! Putting the name of whoever approves, skips, opens a window or removes an approval into the write that does it.

use serde::Deserialize;
use serde_json::{Value, json};
use strum::VariantArray;

use super::mutation::Admitted;
use crate::{
    planner::render::overlay,
    resource::{Gate, Override, Phase, RolloutChain, Scope, Signature, Signatures, StepPhase, StepSpec, keys},
};

/// The chain as it is stored. What the write itself says of names is dropped.
pub fn sign(old: Option<&Value>, mut new: Value, user: &str) -> Admitted {
    let text = |chain: &Value, path: &str| chain.pointer(path).and_then(Value::as_str).map(String::from);
    let annotation =
        |chain: &Value, key: &str| text(chain, &format!("/metadata/annotations/{}", key.replace('/', "~1")));
    let signed = old.map(|old| {
        let uid = text(old, "/metadata/uid").unwrap_or_default();
        let mut signatures = Signatures::read(annotation(old, keys::SIGNATURES).as_deref(), &uid);
        for action in Override::VARIANTS {
            let value = match action.annotation() {
                Some(key) => annotation(&new, key).filter(|value| Some(value) != annotation(old, key).as_ref()),
                None => removed_approvals(old, &new),
            };
            signatures.last.extend(value.map(|value| (*action, Signature { value, user: user.into() })));
        }
        signatures
    });
    if let Some(annotations) = new.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.remove(keys::SIGNATURES);
    }
    if let Some(signed) = signed.filter(|signed| !signed.last.is_empty()) {
        overlay(&mut new, json!({"metadata": {"annotations": {keys::SIGNATURES: json!(signed).to_string()}}}));
    }
    Admitted::Changed(new)
}

/// Those that the present revision has yet to get, and no longer needs. A chain that cannot be read is refused later.
fn removed_approvals(old: &Value, new: &Value) -> Option<String> {
    let (old, new) = (RolloutChain::deserialize(old).ok()?, RolloutChain::deserialize(new).ok()?);
    let status = old.status.as_ref().filter(|status| status.phase != Some(Phase::Ready))?;
    let mut removed = Vec::new();
    for step in &old.spec.steps {
        let workload = step.workload(old.name());
        let is_pending = |phase| !matches!(phase, StepPhase::Done | StepPhase::Skipped);
        let Some(stored) = status.steps.iter().find(|stored| stored.workload() == workload && is_pending(stored.phase))
        else {
            continue;
        };
        let gates = &stored.state.decisions.gates;
        let is_given = |scope: Scope| {
            scope.stop().map_or(gates.passed.contains(&Gate::Approval), |stop| gates.approved_stops.contains(&stop))
        };
        let same = new.spec.steps.iter().find(|other| other.workload(old.name()) == workload);
        let is_kept = |scope| same.is_some_and(|same| approvals(same).any(|kept| is_same_place(kept, scope)));
        let gone = approvals(step).filter(|scope| !is_given(*scope) && !is_kept(*scope));
        removed.extend(gone.map(|scope| step.approval_name(scope)));
    }
    (!removed.is_empty()).then(|| format!("{}@{}", removed.join(","), status.revision))
}

fn approvals(step: &StepSpec) -> impl Iterator<Item = Scope> {
    step.scopes().filter(|scope| step.gates(*scope).has(Gate::Approval))
}

/// A stop gets another number when one before it goes.
fn is_same_place(one: Scope, other: Scope) -> bool {
    match (one, other) {
        (Scope::Stop { pods, .. }, Scope::Stop { pods: others, .. }) => pods == others,
        _ => one == other,
    }
}
