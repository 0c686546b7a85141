//! Reading a [`Workload`] from the API server's JSON.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::core::Selector;
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::Value;

use super::{
    containers::Containers,
    fields::{ManagedFields, OwnedFields, owner_has_rolling_update},
    hold::{HOLD, Hold},
    metadata::Annotations,
    pod_templates::revision_of,
    wire::{Metadata, State},
    workload::{Controller, Counters, UpdateStrategy, Workload},
};
use crate::resource::{WorkloadKind, WorkloadName, abridged, keys};

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata<Vec<ManagedFields>>,
    spec: WireSpec,
    #[serde(default)]
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    #[serde(flatten)]
    counters: Counters,
    conditions: Vec<State>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WireSpec {
    replicas: i32,
    /// Admission comes before validation.
    selector: Option<LabelSelector>,
    ordinals: BTreeMap<String, i32>,
    update_strategy: WireStrategy,
    pod_management_policy: String,
    min_ready_seconds: i32,
    /// Only a Deployment has these two. The items of a list do not say their kind.
    strategy: Option<IgnoredAny>,
    paused: bool,
    template: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireTemplate {
    metadata: ObjectMeta,
    spec: Containers,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WireStrategy {
    r#type: String,
    rolling_update: Option<WireRollingUpdate>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireRollingUpdate {
    partition: i32,
}

impl<'de> Deserialize<'de> for Workload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wire = Wire::deserialize(deserializer)?;
        let Some(_) = wire.spec.strategy else { return Ok(wire.into()) };
        let (is_paused, revision) = (wire.spec.paused, revision_of(&wire.spec.template));
        let failure = wire.status.conditions.iter().find(|condition| condition.is("ReplicaFailure", "True"));
        let replica_failure = failure.map(|condition| abridged(&condition.message).into());
        let mut deployment = Self { kind: WorkloadKind::Deployment, replica_failure, ..wire.into() };
        deployment.id.name = WorkloadName { kind: deployment.kind, name: &deployment.id.name }.key();
        deployment.strategy = UpdateStrategy::of("", is_paused.then_some(HOLD));
        if deployment.is_observed() && deployment.status.updated_replicas >= deployment.status.replicas {
            deployment.status.current_revision.clone_from(&revision);
        }
        deployment.status.update_revision = revision;
        Ok(deployment)
    }
}

impl From<Wire> for Workload {
    fn from(Wire { mut metadata, spec, status }: Wire) -> Self {
        let is_from_0_2 = metadata.labels.get(keys::REFERENCED).is_some_and(|value| value == keys::ALWAYS_HELD);
        let hold = metadata.annotations.get(keys::HOLD).and_then(|hold| serde_json::from_str(hold).ok());
        let hold = hold.or_else(|| {
            is_from_0_2.then(|| Hold::of_partition(owner_has_rolling_update(&metadata.managed_fields).then_some(0)))
        });
        let is_set = |key| metadata.annotations.get(key).is_some_and(|value| value == "true");
        let reconciling = status.conditions.into_iter().find(|condition| condition.reason == keys::WAITING_FOR_CHAIN);
        let WireTemplate { metadata: pod, spec: containers } =
            WireTemplate::deserialize(&spec.template).unwrap_or_default();
        Self {
            kind: WorkloadKind::StatefulSet,
            images: containers.images().into(),
            is_operator: pod.labels.is_some_and(|labels| labels.contains_key(keys::OPERATOR)),
            replica_failure: None,
            hold: hold.map(Box::new),
            is_before_stop: is_set(keys::BEFORE_STOP),
            is_bypassed: is_set(keys::BYPASS),
            reconciling: reconciling.map(|condition| condition.message.into()),
            has_renamed_pods: false,
            id: metadata.identity(),
            generation: metadata.generation,
            deleting: metadata.deletion_timestamp.is_some(),
            controller: metadata
                .controller()
                .map(|owner| Controller { title: format!("{} {}", owner.kind, owner.name), uid: owner.uid.clone() }),
            chain: metadata.labels.remove(keys::CHAIN),
            step: metadata.labels.remove(keys::STEP),
            has_reference_label: metadata.labels.contains_key(keys::REFERENCED),
            annotations: Annotations::read(&metadata.annotations),
            fields: OwnedFields::read(metadata.managed_fields),
            selector: Selector::try_from(spec.selector.unwrap_or_default())
                .map(|selector| selector.to_string())
                .unwrap_or_default(),
            replicas: spec.replicas,
            first_ordinal: spec.ordinals.get("start").copied().unwrap_or_default(),
            strategy: UpdateStrategy::of(
                &spec.update_strategy.r#type,
                spec.update_strategy.rolling_update.map(|rolling| rolling.partition),
            ),
            is_parallel: spec.pod_management_policy == "Parallel",
            min_ready_seconds: spec.min_ready_seconds,
            restarted_at: pod.annotations.unwrap_or_default().remove(keys::RESTARTED_AT).map(Into::into),
            status: status.counters,
        }
    }
}
