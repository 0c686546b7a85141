//! Steps whose StatefulSet someone else writes: `workloadRef`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{digest::Digest, schema::DNS_LABEL, status::is_default};

/// A StatefulSet in the chain's namespace that someone else writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadRef {
    /// Its name.
    #[schemars(length(min = 1, max = 52), regex(pattern = DNS_LABEL))]
    pub name: String,
    /// apps/v1, if given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["apps/v1"]))]
    pub api_version: Option<String>,
    /// StatefulSet, if given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["StatefulSet"]))]
    pub kind: Option<String>,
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
