//! A PersistentVolumeClaim, cut down to what growing it needs, and the sizes of claim templates.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{
    fields::ManagedFields,
    identity::Identity,
    wire::{Metadata, State},
};
use crate::resource::{Sizes, abridged};

const STORAGE: &str = "/spec/resources/requests/storage";

/// A claim, as one listing showed it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Wire")]
pub struct VolumeClaim {
    pub id: Identity,
    /// Its storage class.
    pub class: String,
    pub request: String,
    pub capacity: String,
    /// Nobody has changed the request since we did.
    pub is_our_request: bool,
    /// Its volume has grown, and its file system has not. Most drivers grow that under a running pod, and the others
    /// when a pod next mounts it.
    pub awaits_file_system: bool,
    /// What the storage driver says has gone wrong.
    pub trouble: Option<String>,
}

impl VolumeClaim {
    /// The size that it should have, if it is one of this StatefulSet's. A scale-down leaves claims of any ordinal.
    pub fn size_in<'a>(&self, set: &str, sizes: &'a Sizes) -> Option<&'a String> {
        let (prefix, _) = self.id.name.rsplit_once('-').filter(|_| self.ordinal().is_some())?;
        sizes.get(prefix.strip_suffix(set)?.strip_suffix('-')?)
    }

    pub(crate) fn ordinal(&self) -> Option<i32> {
        self.id.name.rsplit('-').next()?.parse().ok()
    }

    /// What to lower its request to, if we have asked for more than `size` and the volume has not grown yet.
    pub(crate) fn lower_request(&self, size: &str) -> Option<String> {
        const MEBIBYTE: f64 = 1024.0 * 1024.0;
        // Kubernetes takes only a request above the capacity.
        let least = format!("{:.0}Mi", (bytes(&self.capacity) / MEBIBYTE).floor() + 1.0);
        let lower = if bytes(size) > bytes(&self.capacity) { size.to_owned() } else { least };
        (self.is_our_request && !self.awaits_file_system && bytes(&lower) < bytes(&self.request)).then_some(lower)
    }
}

/// A quantity in bytes. One that cannot be read is 0, and left for the API server to refuse.
pub fn bytes(quantity: &str) -> f64 {
    let (number, suffix) = quantity.trim().split_at(quantity.trim().trim_end_matches(char::is_alphabetic).len());
    let power =
        |unit: &str| "KMGTPE".find(&unit.to_ascii_uppercase()).and_then(|at| i32::try_from(at + 1).ok()).unwrap_or(0);
    let scale = match suffix.strip_suffix('i') {
        Some(unit) => 1024_f64.powi(power(unit)),
        None if suffix.is_empty() => 1.0,
        None if suffix == "m" => 0.001,
        None => 1000_f64.powi(power(suffix)),
    };
    number.parse::<f64>().map_or(0.0, |number| (number * scale).ceil())
}

/// What a StatefulSet's claim templates request.
pub fn claim_sizes(stateful_set: &Value) -> Sizes {
    stateful_set.pointer("/spec/volumeClaimTemplates").map(sizes_of).unwrap_or_default()
}

/// What these `volumeClaimTemplates` request.
pub(crate) fn sizes_of(templates: &Value) -> Sizes {
    let size = |template: &Value| {
        let storage = template.pointer(STORAGE)?;
        let storage = storage.as_str().map_or_else(|| storage.to_string(), Into::into);
        Some((template.pointer("/metadata/name")?.as_str()?.to_owned(), storage))
    };
    templates.as_array().into_iter().flatten().filter_map(size).collect()
}

/// Gives those of the `volumeClaimTemplates` that are named these sizes.
pub(crate) fn resize(templates: &mut Value, sizes: &Sizes) {
    for template in templates.as_array_mut().into_iter().flatten() {
        let size = template.pointer("/metadata/name").and_then(|name| sizes.get(name.as_str()?));
        if let Some((size, storage)) = size.zip(template.pointer_mut(STORAGE)) {
            *storage = size.clone().into();
        }
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata<Vec<ManagedFields>>,
    spec: WireSpec,
    #[serde(default)]
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WireSpec {
    storage_class_name: String,
    resources: BTreeMap<String, Sizes>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    capacity: Sizes,
    conditions: Vec<State>,
}

impl From<Wire> for VolumeClaim {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let condition = |kind| status.conditions.iter().find(|condition| condition.is(kind, "True"));
        let storage = |sizes: Option<&Sizes>| sizes.and_then(|sizes| sizes.get("storage")).cloned().unwrap_or_default();
        Self {
            id: metadata.identity(),
            request: storage(spec.resources.get("requests")),
            capacity: storage(Some(&status.capacity)),
            class: spec.storage_class_name,
            is_our_request: metadata
                .managed_fields
                .iter()
                .any(|entry| entry.is_ours_at("/f:spec/f:resources/f:requests/f:storage")),
            awaits_file_system: condition("FileSystemResizePending").is_some(),
            trouble: condition("ControllerResizeError")
                .or(condition("NodeResizeError"))
                .map(|error| abridged(&error.message)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_compare_by_their_value() {
        let rising = ["junk", "1500m", "1k", "1Ki", "1e6", "0.5Gi", "1G", "1073741824", "1.5Gi", "1T", "1E", "1Ei"];
        assert!(rising.map(bytes).is_sorted_by(|one, next| one < next));
        assert_eq!(bytes("1024Mi").to_bits(), bytes("1Gi").to_bits());
    }

    #[test]
    fn a_claim_is_a_stateful_sets_by_its_whole_name() {
        let sizes = Sizes::from([("data".into(), "2Gi".into())]);
        let is_ours = |name: &str| {
            VolumeClaim { id: Identity { name: name.into(), ..Identity::default() }, ..VolumeClaim::default() }
                .size_in("db-a", &sizes)
                .is_some()
        };
        assert_eq!(
            ["data-db-a-12", "data-db-a-1-0", "data-db-a-b", "wal-db-a-0", "data-xdb-a-0"].map(is_ours),
            [true, false, false, false, false]
        );
    }
}
