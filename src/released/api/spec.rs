use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::status::RolloutChainStatus;
use crate::{
    released::twin::{Twin, twins},
    resource::{
        self as living, Approval, Check, DeletionPolicy, Duration, Json, OnFailure, StuckPods, Template,
        schema::{DNS_LABEL, not_zero, without_ttl},
        spec::{default_progress_deadline, default_revision_history_limit},
    },
};

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rolloutchain.dev",
    version = "v1alpha1",
    kind = "RolloutChain",
    shortname = "chain",
    namespaced,
    status = "RolloutChainStatus",
    doc = "A RolloutChain owns several StatefulSets, and hands each its new template only when those before it are ready.",
    printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
    printcolumn = r#"{"name": "Step", "type": "string", "jsonPath": ".status.currentStep"}"#,
    printcolumn = r#"{"name": "Done", "type": "string", "jsonPath": ".status.progress"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Revision", "type": "integer", "priority": 1, "jsonPath": ".status.revision"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "priority": 1, "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "they are independent switches of the resource")]
pub struct RolloutChainSpec {
    #[schemars(length(min = 1, max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub steps: Vec<Step>,
    #[serde(default)]
    pub suspend: bool,
    #[serde(default = "default_progress_deadline")]
    #[schemars(transform = not_zero)]
    pub progress_deadline: Duration,
    #[serde(default)]
    pub stuck_pods: StuckPods,
    #[serde(default)]
    pub adopt: bool,
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    #[serde(default)]
    pub prune: bool,
    #[serde(default)]
    pub hold_while_degraded: bool,
    #[serde(default)]
    pub on_failure: OnFailure,
    #[serde(default = "default_revision_history_limit")]
    #[schemars(range(min = 0, max = 100), extend("format" = "int32"))]
    pub revision_history_limit: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), extend("format" = "date-time"))]
    pub restart_at: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    #[schemars(length(min = 1, max = 63), regex(pattern = DNS_LABEL))]
    pub name: String,
    pub template: Template,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = not_zero)]
    pub progress_deadline: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = without_ttl)]
    pub before: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = without_ttl)]
    pub after: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak: Option<Duration>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub checks: Vec<Check>,
}

impl Step {
    pub fn stateful_set(&self, chain: &str) -> String {
        let given = self.template.metadata.name.clone().filter(|name| !name.is_empty());
        given.unwrap_or_else(|| [chain, &self.name].join("-"))
    }
}

impl RolloutChain {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }

    pub fn finalizers(&self) -> &[String] {
        self.metadata.finalizers.as_deref().unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn deadline(&self, step: Option<&Step>) -> std::time::Duration {
        step.and_then(|step| step.progress_deadline).unwrap_or(self.spec.progress_deadline).0
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    pub fn current_status(&self) -> Option<&RolloutChainStatus> {
        self.status.as_ref().filter(|status| status.observed_generation == self.generation())
    }
}

twins!(RolloutChain, [metadata], [spec, status], []);
twins!(
    RolloutChainSpec,
    [
        suspend,
        progress_deadline,
        stuck_pods,
        adopt,
        deletion_policy,
        prune,
        hold_while_degraded,
        on_failure,
        revision_history_limit,
        restart_at
    ],
    [steps],
    [creation, settle, release, max_parallel, scale_up, grow_volumes]
);

impl Twin for Step {
    type Living = living::Step;

    fn thaw(self) -> Self::Living {
        let Self { name, template, progress_deadline, approval, before, after, soak, checks } = self;
        let template = Some(template);
        living::Step { name, template, progress_deadline, approval, before, after, soak, checks, ..Default::default() }
    }

    fn freeze(living: Self::Living) -> Self {
        let living::Step { name, template, progress_deadline, approval, before, after, soak, checks, .. } = living;
        Self { name, template: template.unwrap_or_default(), progress_deadline, approval, before, after, soak, checks }
    }
}
