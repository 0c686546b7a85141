//! Hooks: the Jobs that run before and after a step.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    context::Context,
    identity::Identity,
    stamp::owner_reference,
    step::StepState,
    wire::{Metadata, State},
};
use crate::resource::{Digest, Gate, Json, RolloutChain, keys};

/// One run of one hook.
#[derive(Clone, Debug)]
pub struct Hook {
    /// The Job's name. It is fixed by the chain, step, gate, revision and retry, so a crash cannot start a second.
    pub name: String,
    /// Before or After.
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
    pub(super) fn new(cx: Context, step: &StepState, gate: Gate) -> Option<Self> {
        let spec = match gate {
            Gate::Before => step.spec.before.clone()?,
            Gate::After => step.spec.after.clone()?,
            _ => return None,
        };
        let (child, revision) = (&step.target.name, cx.revision);
        let unique = Digest::of([cx.chain.uid(), child, &cx.retries.to_string()]).suffix();
        let suffix = format!("-{gate}-r{revision}-{unique}");
        // A Job's name becomes a label on its pods, and with an index after it their host name.
        let prefix: String = child.chars().take(63_usize.saturating_sub(suffix.len() + longest_index(&spec))).collect();
        let (chain, chain_uid) = (cx.chain.name().into(), cx.chain.uid().into());
        Some(Self { name: prefix + &suffix, gate, spec, revision, chain, chain_uid, step: step.spec.name.clone() })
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

/// A hook's Job, cut down to what decisions need.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Wire")]
pub struct Job {
    /// Which copy this is.
    pub id: Identity,
    /// The UID of its controller.
    pub owner: Option<String>,
    /// The revision that it ran for.
    pub revision: i64,
    /// The step that it ran for.
    pub step: String,
    /// When it was created.
    pub created: Timestamp,
    /// It is going, with its pods.
    pub deleting: bool,
    /// How it went.
    pub state: JobState,
}

impl Job {
    /// Anyone can copy our label onto a Job, as a backup of one does.
    pub(super) fn is_of(&self, chain: &RolloutChain) -> bool {
        self.owner.as_deref() == Some(chain.uid())
    }

    /// Whether a pod of it may be running.
    pub(super) fn is_active(&self) -> bool {
        self.state == JobState::Running || self.deleting
    }

    /// How long it may still run, once no step waits for its result: until its own step's deadline.
    pub(super) fn time_left(&self, cx: Context) -> Duration {
        let step = cx.chain.spec.steps.iter().find(|step| step.name == self.step);
        // The API server's clock may be ahead of ours.
        cx.chain.deadline(step).saturating_sub(cx.now.duration_since(self.created).try_into().unwrap_or_default())
    }
}

/// How a Job went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobState {
    /// It has not ended.
    Running,
    /// It is complete.
    Succeeded,
    /// It gave up, and why.
    Failed(String),
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
    #[serde(default)]
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    conditions: Vec<State>,
}

impl From<Wire> for Job {
    fn from(Wire { metadata, status }: Wire) -> Self {
        let condition = |kind| status.conditions.iter().find(|condition| condition.is(kind, "True"));
        Self {
            owner: metadata.controller().map(|owner| owner.uid.clone()),
            revision: metadata.annotations.get(keys::REVISION).and_then(|text| text.parse().ok()).unwrap_or_default(),
            step: metadata.labels.get(keys::STEP).cloned().unwrap_or_default(),
            created: metadata.creation_timestamp,
            deleting: metadata.deletion_timestamp.is_some(),
            state: match (condition("Failed"), condition("Complete")) {
                (Some(failed), _) => JobState::Failed(format!("{}: {}", failed.reason, failed.message)),
                (None, Some(_)) => JobState::Succeeded,
                (None, None) => JobState::Running,
            },
            id: metadata.identity(),
        }
    }
}
