//! Rendering a workload for server-side apply.

use serde_json::{Map, Value, json};

use super::{refusal::Refusal, target::Target};
use crate::{
    planner::objects::{ChainMetadata, Handover, Hold, Identity, UpdateStrategy, Workload, owner_reference},
    resource::keys,
};

/// One write of a template to a StatefulSet.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// What it should carry.
    pub target: Target,
    /// What makes it ours.
    pub metadata: ChainMetadata,
    /// The size to write, which a rollback or a re-creation may set against the template's.
    pub replicas: Option<i32>,
    /// The copy that this write was decided on, or none to create it.
    pub base: Option<Identity>,
    /// What has to change hands first.
    pub handover: Handover,
    /// The partition to write against the template's.
    pub(crate) partition: Option<i32>,
    /// What becomes of the hold that it finds. An apply can only overwrite that annotation, which nobody owns.
    pub hold: Option<OnHold>,
    /// A stop of its canary is ahead.
    pub is_before_stop: bool,
    /// Whether others' fields may be in the way.
    pub(crate) live_state: LiveState,
    present_size: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OnHold {
    Keep(Hold),
    Lift,
}

/// What a write finds on its StatefulSet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiveState {
    /// Nothing that we know to be in the way.
    Clear,
    /// Someone has changed this very template.
    Edited,
    /// The dry run found that others' fields would make the template invalid.
    Obstructed,
    /// It was deleted, and its pods may still run.
    Deleted,
}

impl Manifest {
    pub(crate) fn new(
        target: Target,
        metadata: ChainMetadata,
        replicas: Option<i32>,
        workload: Option<&Workload>,
        live_state: LiveState,
    ) -> Self {
        let handover = workload.map_or_else(Handover::default, |workload| {
            // With the template unchanged nothing needs to go, and after a restore the wrong fields might.
            let changes = workload.annotations.as_ref().is_none_or(|annotations| annotations.template != target.digest);
            Handover {
                absorb: workload.fields.former_author && changes,
                disown_replicas: workload.fields.replicas && replicas.is_none(),
                disown_restart: workload.fields.restart && target.restart_at.is_none(),
                to_on_delete: matches!(workload.strategy, UpdateStrategy::Partitioned(_)) && target.is_on_delete(),
                from_reference: workload.has_reference_label,
            }
        });
        let (base, present_size) = workload.map(|workload| (workload.id.clone(), workload.replicas)).unzip();
        let hold = workload.and_then(|workload| workload.hold.as_ref()).map(|_| OnHold::Lift);
        Self {
            target,
            metadata,
            replicas,
            base,
            handover,
            partition: None,
            hold,
            is_before_stop: false,
            live_state,
            present_size,
        }
    }

    #[cfg(feature = "internals")]
    pub fn partition(&self) -> Option<i32> {
        self.partition
    }

    /// The object for a dry run, with no precondition. It names its size, which without a handover might fall to 1.
    pub fn object(&self) -> Value {
        let mut spec = self.spec();
        if let Some(size) = self.present_size {
            spec.entry("replicas").or_insert(json!(size));
        }
        self.render(Map::new(), &spec)
    }

    /// The object, refused unless the StatefulSet is still exactly `base`.
    pub fn fenced(&self, base: Option<&Identity>) -> Value {
        let fence = match base {
            // Without the UID, an apply would bring a deleted object back.
            Some(base) => object(json!({"uid": base.uid, "resourceVersion": base.version.0})),
            // No StatefulSet has version 1, so this creates one and can never take someone else's.
            None => object(json!({"resourceVersion": "1"})),
        };
        self.render(fence, &self.spec())
    }

    /// Whether the StatefulSet that came of this write counts as written. If not, it would be written for ever.
    pub fn check_outcome(&self, outcome: &Workload) -> Result<(), Refusal> {
        if let Some(asked) = self.target.replicas.and(self.replicas).filter(|asked| *asked != outcome.replicas) {
            return Err(Refusal::Resized { asked, admitted: outcome.replicas });
        }
        if self.partition.is_some_and(|asked| asked != outcome.partition()) {
            let cause =
                "an admission webhook changes its partition, by which the chain lets its pods go one by one; exempt it";
            return Err(Refusal::Invalid(cause.into()));
        }
        let ChainMetadata { chain, step, annotations, .. } = &self.metadata;
        let found = (outcome.chain.as_ref(), outcome.step.as_ref(), outcome.annotations.as_ref());
        if found == (Some(chain), Some(step), Some(annotations)) { Ok(()) } else { Err(Refusal::Unmarked) }
    }

    fn render(&self, mut metadata: Map<String, Value>, spec: &Map<String, Value>) -> Value {
        let given = &self.target.template.metadata;
        let (mut labels, mut annotations) = (object(json!(given.labels)), object(json!(given.annotations)));
        labels.extend(object(json!(self.metadata.labels())));
        annotations.extend(object(json!(self.metadata.annotations.to_map())));
        annotations.extend(self.is_before_stop.then(|| (keys::BEFORE_STOP.into(), "true".into())));
        annotations.extend(self.hold.as_ref().map(|on_hold| {
            let hold = if let OnHold::Keep(hold) = on_hold { hold.annotation() } else { String::new() };
            (keys::HOLD.into(), hold.into())
        }));
        metadata.extend(object(json!({"name": self.target.name, "labels": labels, "annotations": annotations})));
        if self.metadata.owned {
            let owner = owner_reference(&self.metadata.chain, &self.metadata.annotations.chain_uid);
            metadata.insert("ownerReferences".into(), json!([owner]));
        }
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": spec})
    }

    fn spec(&self) -> Map<String, Value> {
        let mut spec: Map<String, Value> = self.target.template.spec.parse().unwrap_or_default();
        // A null would claim the field, and reset it to 1.
        spec.retain(|name, value| name != "replicas" || !value.is_null());
        if let Some(replicas) = self.replicas {
            spec.insert("replicas".into(), json!(replicas));
        }
        if let Some(partition) = self.partition
            && let Some(rolling) = ["updateStrategy", "rollingUpdate"].into_iter().try_fold(&mut spec, inner)
        {
            rolling.insert("partition".into(), json!(partition));
        }
        if let Some(time) = &self.target.restart_at
            && let Some(annotations) = ["template", "metadata", "annotations"].into_iter().try_fold(&mut spec, inner)
        {
            annotations.insert(keys::RESTARTED_AT.into(), json!(time));
        }
        if let Some(pod) = spec.get_mut("template").and_then(|template| template.get_mut("spec")?.as_object_mut()) {
            name_service_account(pod);
        }
        spec
    }
}

/// The server fills `serviceAccountName` and its old alias from each other, and nobody owns the copy. Left alone, it
/// would bring back an account that the template has dropped or changed (kubernetes/kubernetes#108208).
fn name_service_account(pod: &mut Map<String, Value>) {
    let given = |field| pod.get(field).filter(|name| !name.is_null() && *name != "").cloned();
    match (given("serviceAccountName"), given("serviceAccount")) {
        (Some(_), _) => None,
        (None, Some(alias)) => pod.insert("serviceAccountName".into(), alias),
        (None, None) => pod.insert("serviceAccount".into(), json!("")),
    };
}

fn object(value: Value) -> Map<String, Value> {
    if let Value::Object(fields) = value { fields } else { Map::new() }
}

/// The object under `name`, made if absent or null. Anything else there is left for the API server to refuse.
fn inner<'a>(outer: &'a mut Map<String, Value>, name: &str) -> Option<&'a mut Map<String, Value>> {
    let field = outer.entry(name).or_insert(Value::Null);
    if field.is_null() {
        *field = json!({});
    }
    field.as_object_mut()
}
