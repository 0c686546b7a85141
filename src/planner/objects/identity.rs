//! Which copy of which object: what every precondition is made of.

use std::cmp::Ordering;

use serde::Deserialize;

use crate::resource::RolloutChain;

/// A `resourceVersion`. Those of one resource type are decimal numbers that rise with every write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Version(pub String);

impl Version {
    pub(crate) fn of_chain(chain: &RolloutChain) -> Self {
        Self(chain.metadata.resource_version.clone().unwrap_or_default())
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self.0.len(), &self.0).partial_cmp(&(other.0.len(), &other.0))
    }
}

/// One copy of one object. A write that names it fails if the object has changed since.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub name: String,
    pub uid: String,
    #[serde(rename = "resourceVersion")]
    pub version: Version,
}
