//! Keeping only what we read of an object.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;
use tracing::error;

use crate::resource::keys;

/// A namespace and a name.
pub(crate) type Key = (String, String);

/// An object, read as the smaller `T`. One that cannot be read does not fail the list that it is in.
pub(crate) struct Lean<T> {
    pub key: Key,
    pub chain: Option<String>,
    pub item: Option<T>,
    pub(super) version: String,
}

#[derive(Deserialize)]
struct Head {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Metadata {
    name: String,
    namespace: String,
    resource_version: String,
    labels: BTreeMap<String, String>,
}

impl<T: DeserializeOwned> Lean<T> {
    pub(super) fn read(text: &str) -> serde_json::Result<Self> {
        let Metadata { name, namespace, resource_version, mut labels } = serde_json::from_str::<Head>(text)?.metadata;
        // A bookmark has no name, and nothing to read.
        let item = (!name.is_empty()).then(|| serde_json::from_str(text)).and_then(|item| {
            item.inspect_err(|error| error!(namespace, name, %error, "ignoring an unreadable object")).ok()
        });
        Ok(Self { key: (namespace, name), chain: labels.remove(keys::CHAIN), item, version: resource_version })
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Lean<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(serde::de::Error::custom)
    }
}
