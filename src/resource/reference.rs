//! Steps whose workload someone else writes: `workloadRef`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    digest::Digest,
    status::is_default,
    workload_name::{WorkloadKind, WorkloadName},
};

const DNS_SUBDOMAIN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";

/// A StatefulSet or Deployment in the chain's namespace that someone else writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.?kind.orValue('') == 'Deployment' || size(self.name) <= 52 && !self.name.contains('.')",
    "message": "the name of a StatefulSet can have at most 52 characters, and no dot",
}]))]
pub struct WorkloadRef {
    /// Its name.
    #[schemars(length(min = 1, max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub name: String,
    /// apps/v1, if given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["apps/v1"]))]
    pub api_version: Option<String>,
    /// StatefulSet, which is the default, or Deployment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<WorkloadKind>,
}

impl WorkloadRef {
    /// What the workload goes by in its chain.
    pub fn key(&self) -> String {
        WorkloadName { kind: self.kind.unwrap_or_default(), name: &self.name }.key()
    }
}

/// The wait for an owner to finish writing its StatefulSets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Settle {
    /// A hash of the chain's generation and the pod templates, as they were last seen.
    pub digest: Digest,
    /// When they will have been unchanged for long enough. Absent once they have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// The chain's release when the last wait ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
}

/// What we remember of a referenced StatefulSet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ReferenceState {
    /// Its `updateRevision`, which names its pod template. This outlives it, so that its deletion is no new revision.
    pub revision: String,
    /// All the revision names of that template, if Kubernetes has given it several. The chain knows it by the first.
    #[serde(skip_serializing_if = "is_default")]
    pub names: Vec<String>,
    /// The chain's `restartAt` when the step was added, which is not meant for it.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_restart: Option<String>,
}

impl ReferenceState {
    /// The revision name by which the chain knows its pod template.
    pub(crate) fn template(&self) -> &str {
        self.names.first().unwrap_or(&self.revision)
    }
}
