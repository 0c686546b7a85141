//! Hooks: what runs around a step or a pod, and at a stop; and the Job for one that is a Job spec.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    planner::objects::owner_reference,
    resource::{Call, Digest, Gate, Json, RolloutChain, Scope, StepSpec, keys},
};

/// One run of one hook.
#[derive(Clone, Debug)]
pub struct Hook {
    /// The Job's name. It is fixed by the chain, step, scope, gate, revision and retry, so a crash cannot start a second.
    pub name: String,
    pub gate: Gate,
    pub spec: Json,
    pub revision: i64,
    pub step: String,
    pub scope: Scope,
    /// The address of the pod that it runs for.
    pub(crate) pod_ip: String,
    workload: String,
    chain: String,
    chain_uid: String,
}

impl Hook {
    pub(crate) fn new(
        chain: &RolloutChain,
        step: &StepSpec,
        (scope, gate): (Scope, Gate),
        revision: i64,
        retries: i32,
    ) -> Option<Self> {
        let spec = step.gates(scope).hook(gate)?.clone();
        let workload = step.workload(chain.name());
        let (place, which) = match scope {
            Scope::Step => (String::new(), None),
            Scope::Stop { number, pods } => (format!("-stop{number}"), Some(pods.to_string())),
            Scope::Pod { ordinal, disruption } => (format!("-{ordinal}"), Some(disruption.to_string())),
        };
        let unique = Digest::of([chain.uid(), &workload, &retries.to_string()].into_iter().chain(which.as_deref()));
        let suffix = format!("{place}-{gate}-r{revision}-{}", unique.suffix()).replace("-on", "-").to_lowercase();
        // A Job's name becomes a label on its pods, and with an index after it their host name.
        let room = 63_usize.saturating_sub(suffix.len() + longest_index(&spec));
        Some(Self {
            name: workload.replace(['/', '.'], "-").chars().take(room).chain(suffix.chars()).collect(),
            gate,
            spec,
            revision,
            step: step.name.clone(),
            scope,
            pod_ip: String::new(),
            workload,
            chain: chain.name().into(),
            chain_uid: chain.uid().into(),
        })
    }

    /// None if it is a Job. Only a pod can be called.
    pub(crate) fn call(&self) -> Option<Call> {
        self.scope.ordinal().and_then(|_| Call::of(&self.spec))
    }

    fn pod(&self) -> Option<String> {
        self.scope.ordinal().map(|ordinal| format!("{}-{ordinal}", self.workload))
    }

    fn variables(&self) -> Vec<Value> {
        let variables = [
            ("CHAIN", Some(self.chain.clone())),
            ("STEP", Some(self.step.clone())),
            ("REVISION", Some(self.revision.to_string())),
            ("HOOK", Some(self.gate.to_string())),
            ("STATEFULSET", (self.scope != Scope::Step).then(|| self.workload.clone())),
            ("POD", self.pod()),
            ("POD_IP", self.pod().map(|_| self.pod_ip.clone())),
        ];
        let variable =
            |(name, value): (_, Option<_>)| Some(json!({"name": format!("ROLLOUTCHAIN_{name}"), "value": value?}));
        variables.into_iter().filter_map(variable).collect()
    }

    /// The Job, with what it runs for in every container's environment.
    pub fn object(&self) -> Value {
        let variables = self.variables();
        let pod = self.pod().map(|pod| (keys::POD, pod));
        let on_start = (self.gate == Gate::OnStart).then(|| (keys::ON_START, "true".into()));
        let annotations: BTreeMap<_, _> =
            [(keys::REVISION, self.revision.to_string())].into_iter().chain(pod).chain(on_start).collect();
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
                "annotations": annotations,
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
