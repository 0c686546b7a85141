//! The parts of the API server's JSON that StatefulSets, pods and Jobs share.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Deserializer, de::IgnoredAny};

use super::identity::{Identity, Version};

/// An object's metadata. `managedFields` is most of it, and is read only as `F`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Metadata<F: Default = IgnoredAny> {
    name: String,
    uid: String,
    resource_version: Version,
    owner_references: Vec<OwnerReference>,
    pub namespace: String,
    pub generation: i64,
    pub creation_timestamp: Timestamp,
    #[serde(deserialize_with = "time_or_never")]
    pub deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: i64,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub managed_fields: F,
}

impl<F: Default> Metadata<F> {
    pub fn identity(&self) -> Identity {
        Identity { name: self.name.clone(), uid: self.uid.clone(), version: self.resource_version.clone() }
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }
}

/// A grace period can be long enough to end past the year 9999.
fn time_or_never<'de, D: Deserializer<'de>>(time: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<String>::deserialize(time)?.map(|text| text.parse().unwrap_or(Timestamp::MAX)))
}

/// A pod's or Job's condition, or a container's state.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct State {
    r#type: String,
    status: String,
    pub reason: String,
    pub message: String,
    pub exit_code: i32,
    pub last_transition_time: Option<Timestamp>,
}

impl State {
    pub fn is(&self, kind: &str, status: &str) -> bool {
        self.r#type == kind && self.status == status
    }
}
