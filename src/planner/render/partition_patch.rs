//! All that we write to a referenced workload: our metadata, its partition or `paused`, and the annotation of `restartAt`.
//!
//! It is a merge patch. An apply would take with it whatever an earlier apply of ours had set.

use serde_json::{Value, json};

use super::overlay::overlay;
use crate::{
    planner::objects::{Annotations, Hold, Identity, UpdateStrategy, Workload},
    resource::{WorkloadKind, WorkloadName, keys},
};

/// One write to a referenced StatefulSet.
#[derive(Clone, Debug)]
pub struct PartitionPatch {
    /// The copy that it was decided on.
    pub workload: Identity,
    pub chain: String,
    pub step: String,
    /// What it has afterwards.
    pub strategy: UpdateStrategy,
    pub hold: Option<Hold>,
    /// A stop of its canary is ahead.
    pub is_before_stop: bool,
    pub is_reference: bool,
    pub purpose: Purpose,
}

/// Whose partition a write leaves.
#[derive(Clone, Copy)]
pub(crate) enum Setting {
    /// Ours, in place of its own.
    Held {
        partition: i32,
        own: Option<i32>,
    },
    Own(Option<i32>),
}

/// What a write to a referenced StatefulSet is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It joins the chain.
    Take,
    /// The same, while Kubernetes is replacing its pods.
    TakeLate,
    /// The same, where it had a template in this chain. Our fields and owner reference go in the same write, since they
    /// would get in its new owner's way.
    TakeOver,
    /// Its pod template gets this `restartAt`.
    Restart(String),
    /// Its turn begins, as this says.
    Start(Annotations),
    /// No more pods go or come up new for now.
    Pause,
    /// This pod goes, or all that are left.
    LetGo(Option<String>),
    /// No pod is left to hold back.
    GiveBack,
    /// It leaves the chain. This one is also for a step with a template.
    Lift,
}

impl PartitionPatch {
    pub(crate) fn new(workload: &Workload, chain: &str, step: &str, purpose: Purpose, setting: Setting) -> Self {
        let (partition, hold) = match setting {
            Setting::Held { partition, own } => (
                Some(partition),
                Some(Hold { own_partition: own, ..workload.hold.as_deref().cloned().unwrap_or_default() }),
            ),
            Setting::Own(own) => (own, None),
        };
        let strategy = match &workload.strategy {
            UpdateStrategy::Rolling | UpdateStrategy::Partitioned(_) => UpdateStrategy::of("", partition),
            other => other.clone(),
        };
        let is_reference = purpose != Purpose::Lift || workload.has_reference_label;
        Self {
            workload: workload.id.clone(),
            chain: chain.into(),
            step: step.into(),
            strategy,
            hold,
            is_before_stop: false,
            is_reference,
            purpose,
        }
    }

    /// Another merge patch, with this one on top. It is refused if the StatefulSet has changed.
    pub fn on_top_of(&self, mut patch: Value) -> Value {
        let mut add = |more| overlay(&mut patch, more);
        let hold = self.hold.as_ref().map(Hold::annotation);
        let annotations = json!({keys::HOLD: hold, keys::BEFORE_STOP: self.is_before_stop.then_some("true")});
        add(json!({"metadata": {"resourceVersion": self.workload.version.0, "annotations": annotations}}));
        if self.is_reference {
            let labels = json!({keys::CHAIN: self.chain, keys::STEP: self.step, keys::REFERENCED: keys::BY_OWNER});
            add(json!({"metadata": {"labels": labels}}));
        }
        let kind = WorkloadName::of(&self.workload.name).kind;
        match self.strategy {
            UpdateStrategy::Partitioned(partition) => add(json!({"spec": hold_patch(kind, Some(partition))})),
            UpdateStrategy::Rolling => add(json!({"spec": hold_patch(kind, None)})),
            UpdateStrategy::OnDelete | UpdateStrategy::Unknown(_) => {}
        }
        match &self.purpose {
            Purpose::Start(annotations) => add(json!({"metadata": {"annotations": annotations.to_map()}})),
            Purpose::Restart(time) => {
                add(json!({"spec": {"template": {"metadata": {"annotations": {keys::RESTARTED_AT: time}}}}}));
            }
            _ => {}
        }
        patch
    }
}

/// What gives a spec this partition, or none. OnDelete is refused beside the block that a hold has left.
pub(crate) fn hold_patch(kind: WorkloadKind, partition: Option<i32>) -> Value {
    match kind {
        WorkloadKind::StatefulSet => {
            json!({"updateStrategy": {"rollingUpdate": partition.map(|partition| json!({"partition": partition}))}})
        }
        WorkloadKind::Deployment => json!({"paused": (partition > Some(0)).then_some(true)}),
    }
}
