//! Hooks: the Jobs that run before and after a step.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    planner::objects::owner_reference,
    resource::{Digest, Gate, Json, RolloutChain, Step, keys},
};

/// One run of one hook.
#[derive(Clone, Debug)]
pub struct Hook {
    /// The Job's name. It is fixed by the chain, step, gate, revision and retry, so a crash cannot start a second.
    pub name: String,
    /// Before, After or Abort.
    pub gate: Gate,
    /// The Job's spec.
    pub spec: Json,
    /// The revision that it runs for.
    pub revision: i64,
    /// The step's name.
    pub step: String,
    chain: String,
    chain_uid: String,
}

impl Hook {
    pub(crate) fn new(chain: &RolloutChain, step: &Step, gate: Gate, revision: i64, retries: i32) -> Option<Self> {
        let spec = match gate {
            Gate::Before => step.before.clone()?,
            Gate::After => step.after.clone()?,
            Gate::Abort => step.on_abort.clone()?,
            _ => return None,
        };
        let child = step.stateful_set(chain.name());
        let unique = Digest::of([chain.uid(), &child, &retries.to_string()]).suffix();
        let suffix = format!("-{gate}-r{revision}-{unique}").replace("onAbort", "abort");
        // A Job's name becomes a label on its pods, and with an index after it their host name.
        let prefix: String = child.chars().take(63_usize.saturating_sub(suffix.len() + longest_index(&spec))).collect();
        let (chain, chain_uid) = (chain.name().into(), chain.uid().into());
        Some(Self { name: prefix + &suffix, gate, spec, revision, chain, chain_uid, step: step.name.clone() })
    }

    /// The Job, with the chain, step, revision and hook in every container's environment.
    pub fn object(&self) -> Value {
        let revision = self.revision.to_string();
        let variables =
            [("CHAIN", &self.chain), ("STEP", &self.step), ("REVISION", &revision), ("HOOK", &self.gate.to_string())]
                .map(|(name, value)| json!({"name": format!("ROLLOUTCHAIN_{name}"), "value": value}));
        let mut spec: Value = self.spec.parse().unwrap_or_default();
        for list in ["/template/spec/initContainers", "/template/spec/containers"] {
            let containers = spec.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            for container in containers.filter_map(Value::as_object_mut) {
                match container.entry("env").or_insert(Value::Null) {
                    env @ Value::Null => *env = json!(variables),
                    // First, so that the hook's own variables can refer to them.
                    Value::Array(env) => drop(env.splice(..0, variables.clone())),
                    _ => {}
                }
            }
        }
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {
                "name": self.name,
                "labels": {keys::CHAIN: self.chain, keys::STEP: self.step},
                "annotations": {keys::REVISION: revision},
                "ownerReferences": [owner_reference(&self.chain, &self.chain_uid)],
            },
            "spec": spec,
        })
    }
}

/// The length of `-<index>` for the last pod of an Indexed Job.
fn longest_index(spec: &Json) -> usize {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Completions {
        completion_mode: String,
        completions: Option<u32>,
    }
    let indexed = spec.parse::<Completions>().ok().filter(|spec| spec.completion_mode == "Indexed");
    indexed.map_or(0, |spec| format!("-{}", spec.completions.unwrap_or(1).saturating_sub(1)).len())
}
