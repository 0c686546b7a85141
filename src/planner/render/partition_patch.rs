//! All that we write to a referenced StatefulSet: our metadata, its partition, and the annotation of `restartAt`.
//!
//! It is a merge patch. An apply would take with it whatever an earlier apply of ours had set.

use serde_json::{Map, Value, json};

use crate::{
    planner::objects::{Annotations, Identity, Workload},
    resource::keys,
};

/// One write to a referenced StatefulSet.
#[derive(Clone, Debug)]
pub struct PartitionPatch {
    /// The copy that it was decided on.
    pub workload: Identity,
    pub chain: String,
    pub step: String,
    /// None under OnDelete.
    pub partition: Option<i32>,
    pub purpose: Purpose,
}

/// What a write to a referenced StatefulSet is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The chain takes hold of it.
    Take,
    /// The same, where it had a template in this chain. Our fields and owner reference go in the same write, since they
    /// would get in its new owner's way.
    TakeOver,
    /// Its turn is over, or its template has changed in its turn.
    HoldAgain,
    /// Someone has lifted the hold.
    PutBack,
    /// Its pod template gets this `restartAt`.
    Restart(String),
    /// Its turn begins, as this says.
    Start(Annotations),
    /// This pod goes, or all that are left.
    LetGo(Option<String>),
    /// It leaves the chain. This one is also for a step with a template.
    Lift,
}

impl PartitionPatch {
    pub(crate) fn new(workload: &Workload, chain: &str, step: &str, purpose: Purpose, partition: i32) -> Self {
        let partition = workload.hold_partition().map(|_| partition);
        Self { workload: workload.id.clone(), chain: chain.into(), step: step.into(), partition, purpose }
    }

    /// Another merge patch, with this one on top.
    pub fn along_with(&self, mut other: Value) -> Value {
        json_patch::merge(&mut other, &self.body());
        other
    }

    /// The merge patch, refused if the StatefulSet has changed.
    pub fn body(&self) -> Value {
        let mut metadata = Map::from_iter([("resourceVersion".into(), json!(self.workload.version.0))]);
        if self.purpose != Purpose::Lift {
            let labels = json!({keys::CHAIN: self.chain, keys::STEP: self.step, keys::REFERENCED: "true"});
            metadata.insert("labels".into(), labels);
        }
        let mut spec = Map::new();
        if let Some(partition) = self.partition {
            spec.insert("updateStrategy".into(), json!({"rollingUpdate": {"partition": partition}}));
        }
        match &self.purpose {
            Purpose::Start(annotations) => _ = metadata.insert("annotations".into(), json!(annotations.to_map())),
            Purpose::Restart(time) => {
                spec.insert("template".into(), json!({"metadata": {"annotations": {keys::RESTARTED_AT: time}}}));
            }
            _ => {}
        }
        json!({"metadata": metadata, "spec": spec})
    }
}
