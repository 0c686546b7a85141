//! Letting kube's watcher keep only what we read of an object.

use std::{borrow::Cow, collections::BTreeMap, fmt::Debug, marker::PhantomData};

use k8s_openapi::{NamespaceResourceScope, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::Resource;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;
use tracing::error;

use crate::resource::keys;

/// A namespace and a name.
pub(crate) type Key = (String, String);

pub(crate) trait Watchable:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Send + 'static
{
}
impl<K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Send + 'static> Watchable for K {}

pub(crate) trait Item: DeserializeOwned + Clone + Debug + Send + 'static {}
impl<T: DeserializeOwned + Clone + Debug + Send + 'static> Item for T {}

/// An object of kind `K`, read as the smaller `T`. One that cannot be read does not fail the list that it is in.
#[derive(Clone, Debug)]
pub(crate) struct Lean<K, T> {
    metadata: ObjectMeta,
    pub chain: Option<String>,
    pub item: Option<T>,
    kind: PhantomData<K>,
}

impl<K, T> Lean<K, T> {
    pub fn key(&self) -> Key {
        (self.metadata.namespace.clone().unwrap_or_default(), self.metadata.name.clone().unwrap_or_default())
    }
}

impl<'de, K: Watchable, T: Item> Deserialize<'de> for Lean<K, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
            #[serde(default)]
            labels: BTreeMap<String, String>,
        }
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let head: Head = serde_json::from_str(text.get()).map_err(serde::de::Error::custom)?;
        let Metadata { name, namespace, resource_version, mut labels } = head.metadata;
        let item = serde_json::from_str(text.get())
            .inspect_err(|error| error!(kind = %K::kind(&()), namespace, name, %error, "ignoring an unreadable object"))
            .ok();
        let metadata = ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() };
        Ok(Self { metadata, chain: labels.remove(keys::CHAIN), item, kind: PhantomData })
    }
}

impl<K: Watchable, T> Resource for Lean<K, T> {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
