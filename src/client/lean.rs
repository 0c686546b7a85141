//! Keeping only what we read of an object.

use std::{borrow::Cow, collections::BTreeMap};

use kube::{
    Resource,
    api::{ApiResource, DynamicObject, ObjectMeta},
    core::DynamicResourceScope,
};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;
use tracing::error;

use crate::resource::keys;

/// A namespace and a name.
pub(crate) type Key = (String, String);

/// An object, read as the smaller `T`. One that cannot be read does not fail the list that it is in.
#[derive(Clone, Debug)]
pub(crate) struct Lean<T> {
    pub key: Key,
    pub chain: Option<String>,
    pub item: Option<T>,
    /// Only the resource version, which is all that kube's watcher reads.
    metadata: Box<ObjectMeta>,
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
    resource_version: Option<String>,
    labels: BTreeMap<String, String>,
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Lean<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        let head: Head = serde_json::from_str(text).map_err(serde::de::Error::custom)?;
        let Metadata { name, namespace, resource_version, mut labels } = head.metadata;
        let item = serde_json::from_str(text)
            .inspect_err(|error| error!(namespace, name, %error, "ignoring an unreadable object"));
        let metadata = Box::new(ObjectMeta { resource_version, ..ObjectMeta::default() });
        Ok(Self { key: (namespace, name), chain: labels.remove(keys::CHAIN), item: item.ok(), metadata })
    }
}

impl<T> Resource for Lean<T> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
