//! From the objects in an admission request to the object that is stored.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    status::StatusWrite,
    write::{Held, Write},
};
use crate::{
    planner::{
        objects::{Hold, Pod, UpdateStrategy, Workload, fields_of_others},
        render::{condition, hold_patch, overlay},
    },
    resource::{RolloutChain, WorkloadName, keys},
};

/// One write of a StatefulSet.
pub struct Review {
    /// As it is stored. For a creation, that is an empty one.
    pub old: Workload,
    new: Workload,
    old_object: Value,
    object: Value,
}

#[derive(Debug, PartialEq)]
pub enum Admitted {
    AsItIs,
    /// This object is stored in its place.
    Changed(Value),
    /// The same, and its pods wait. The writer is told so.
    Held(Value, String),
    Refused(String),
    /// An eviction has to be asked for again.
    NotYet(String),
    /// It is refused too, which tells whoever sent it that we were asked.
    Probe,
}

impl Admitted {
    /// The answer to every write of a chain that the registration lets through to us.
    pub fn exec_without_rights() -> Self {
        Self::Refused(
            "to write an exec hook, or aim one at another StatefulSet, you need the right to create pods/exec in this \
             namespace; ask for that, or use http or a Job"
                .into(),
        )
    }

    /// The registration goes by names alone, so the StatefulSet may not be that of any `chain`.
    pub fn scale_down(workload: &str, chain: Option<&RolloutChain>) -> Self {
        let has_hook = |chain: &RolloutChain| {
            chain.spec.steps.iter().any(|step| step.decommissions() && step.workload(chain.name()) == workload)
        };
        if !chain.is_some_and(has_hook) {
            return Self::AsItIs;
        }
        Self::Refused(format!(
            "the pods of StatefulSet {workload} have a decommission hook, so only its RolloutChain removes any; \
             set the smaller replicas in the step's template"
        ))
    }
}

impl Review {
    pub fn new(old_object: Option<Value>, object: Value) -> serde_json::Result<Self> {
        let old = old_object.as_ref().map(Workload::deserialize).transpose()?.unwrap_or_default();
        Ok(Self { old, new: Workload::deserialize(&object)?, old_object: old_object.unwrap_or_default(), object })
    }

    pub fn is_probe(&self) -> bool {
        self.object.pointer("/metadata/labels").is_some_and(|labels| labels.get(keys::PROBE).is_some())
    }

    /// Our own write to a reference takes no field, or its owner's next server-side apply would end in a conflict.
    pub fn own_update(mut self) -> Admitted {
        overlay(&mut self.object, json!({"metadata": {"managedFields": fields_of_others(&self.old_object)}}));
        // Another webhook may take any write to inject something into the pod template.
        let (new, changes_template) = (&self.new, self.changes("/spec/template"));
        let is_held = new.hold.is_some() && new.hold_partition().is_none_or(|all| new.partition() == all);
        let Some(chain) = new.chain.clone().filter(|_| changes_template && !is_held) else {
            return Admitted::Changed(self.object);
        };
        let hold = new.hold.as_deref().cloned().unwrap_or_else(|| Hold::of_partition(new.own_partition()));
        let partition = new.hold_partition();
        self.hold(&chain, &Held { partition, hold })
    }

    pub fn creation<'c>(mut self, chains: impl IntoIterator<Item = &'c RolloutChain>) -> Admitted {
        let found = chains.into_iter().find_map(|chain| Some((chain.name(), Held::on_creation(chain, &self.new)?)));
        let Some((chain, (step, held))) = found else { return Admitted::AsItIs };
        let labels = json!({keys::CHAIN: chain, keys::STEP: step.name, keys::REFERENCED: keys::BY_OWNER});
        overlay(&mut self.object, json!({"metadata": {"labels": labels}}));
        self.hold(chain, &held)
    }

    pub fn update(mut self) -> Admitted {
        let Some(chain) = self.old.chain.clone() else { return Admitted::AsItIs };
        let write = Write {
            old: &self.old,
            new: &self.new,
            changes_template: self.changes("/spec/template"),
            changes_max_unavailable: self.changes("/spec/updateStrategy/rollingUpdate/maxUnavailable"),
        };
        let (held, begins_to_wait) = (write.held(), write.changes_template || self.old.hold.is_none());
        self.keep_our_metadata();
        match held {
            None => Admitted::Changed(self.object),
            Some(held) => match self.hold(&chain, &held) {
                // Flux applies the same manifest again and again.
                Admitted::Held(object, _) if !begins_to_wait => Admitted::Changed(object),
                admitted => admitted,
            },
        }
    }

    /// Whether to ask if its chain still exists. A hold in place stays, since its chain may be restored. Of the many
    /// status writes, it is enough to ask for the one that answers a new spec.
    pub fn depends_on_chain(&self, is_status: bool) -> bool {
        self.old.hold.is_none() && (!is_status || self.status_write().answers_new_spec())
    }

    pub fn needs_pods(&self) -> bool {
        self.status_write().needs_pods()
    }

    fn changes(&self, path: &str) -> bool {
        self.old_object.pointer(path) != self.object.pointer(path)
    }

    fn status_write(&self) -> StatusWrite<'_> {
        StatusWrite { old: &self.old, new: &self.new.status }
    }

    pub fn status(mut self, pods: &[Pod]) -> Admitted {
        let write = StatusWrite { old: &self.old, new: &self.new.status };
        if let Some(kept) = write.counters(pods) {
            let status = json!({"currentRevision": kept.current_revision, "currentReplicas": kept.current_replicas});
            overlay(&mut self.object, json!({"status": status}));
        }
        if write.is_reconciling() && self.new.reconciling.is_none() {
            let message = self.old.reconciling.as_deref().map(Into::into);
            let message =
                message.unwrap_or_else(|| condition::first_message(self.old.chain.as_deref().unwrap_or_default()));
            let others = self.object.pointer("/status/conditions").and_then(Value::as_array).into_iter().flatten();
            let conditions: Value = others.cloned().chain([condition::reconciling(&message)]).collect();
            overlay(&mut self.object, json!({"status": {"conditions": conditions}}));
        }
        Admitted::Changed(self.object)
    }

    /// `kubectl replace` drops them, and a manifest that was exported brings old ones.
    fn keep_our_metadata(&mut self) {
        // A Deployment that gets here with a `bypass` has it from an undo.
        let is_ours = |key: &String| key.starts_with(keys::PREFIX) && (key != keys::BYPASS || self.new.is_deployment());
        for map in ["labels", "annotations"] {
            let path = format!("/metadata/{map}");
            if let Some(written) = self.object.pointer_mut(&path).and_then(Value::as_object_mut) {
                written.retain(|key, _| !is_ours(key));
            }
            let mut ours = self.old_object.pointer(&path).and_then(Value::as_object).cloned().unwrap_or_default();
            ours.retain(|key, _| is_ours(key) && key != keys::BYPASS);
            overlay(&mut self.object, json!({"metadata": {map: ours}}));
        }
    }

    fn hold(mut self, chain: &str, Held { partition, hold }: &Held) -> Admitted {
        let name = &self.new.id.name;
        if let UpdateStrategy::Unknown(strategy) = &self.new.strategy {
            return Admitted::Refused(format!(
                "RolloutChain {chain} cannot hold the pods of StatefulSet {name} under the strategy {strategy}; \
                 use RollingUpdate or OnDelete, or annotate it with {}=true",
                keys::BYPASS
            ));
        }
        let spec = hold_patch(self.new.kind, *partition);
        overlay(&mut self.object, json!({"metadata": {"annotations": {keys::HOLD: hold.annotation()}}, "spec": spec}));
        let mut warning = format!("RolloutChain {chain} holds the pods of {} until its turn", WorkloadName::of(name));
        if self.new.is_deployment() {
            warning += "; Helm waits for that only if a StatefulSet changes too, or the chain is in the release with spec.release";
        }
        Admitted::Held(self.object, warning)
    }
}
