//! What a StatefulSet's whole object tells, beyond what the cache holds.

use serde_json::Value;
use thiserror::Error;

use super::{fields::applier_of_partition, foreign::LAST_APPLIED, volume_claim::sizes_of};
use crate::resource::{Sizes, keys};

const ROLLING_UPDATE: &str = "/spec/updateStrategy/rollingUpdate";

/// The rest of a StatefulSet.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// What its claim templates request.
    pub sizes: Sizes,
    pub hindrance: Option<Hindrance>,
}

/// Why a hold would not last, or would override someone.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum Hindrance {
    #[error(
        "the manifest that {0} applies sets updateStrategy.rollingUpdate.partition, which would lift the hold; remove that field"
    )]
    NamesPartition(String),
    #[error(
        "the manifest that kubectl applies has updateStrategy.rollingUpdate: null, which would lift the hold; remove that line"
    )]
    ClearsRollingUpdate,
    #[error(
        "it has a partition of {0}, and the chain would roll the pods below that; finish that rollout, and remove the partition"
    )]
    HasPartition(i64),
    #[error("its updateStrategy is {0}, and the operator knows only RollingUpdate and OnDelete; use one of those")]
    UnknownStrategy(Box<str>),
}

impl Inspection {
    /// Reads a StatefulSet as the API server gives it.
    pub fn of(live: &Value) -> Self {
        let text = |map: &str, key: &str| live.pointer(map)?.get(key)?.as_str();
        let is_referenced = text("/metadata/labels", keys::REFERENCED).is_some();
        let applied = text("/metadata/annotations", LAST_APPLIED).and_then(|manifest| manifest.parse::<Value>().ok());
        let partition = live.pointer(ROLLING_UPDATE).and_then(|rolling| rolling.get("partition")?.as_i64());
        let hindrance =
            match (applier_of_partition(live), applied.as_ref().and_then(|applied| applied.pointer(ROLLING_UPDATE))) {
                _ if text("/spec/updateStrategy", "type") == Some("OnDelete") => None,
                (Some(manager), _) => Some(Hindrance::NamesPartition(manager)),
                (_, Some(Value::Null)) => Some(Hindrance::ClearsRollingUpdate),
                (_, Some(rolling)) if rolling.get("partition").is_some() => {
                    Some(Hindrance::NamesPartition("kubectl".into()))
                }
                _ => partition.filter(|partition| *partition > 0 && !is_referenced).map(Hindrance::HasPartition),
            };
        let sizes = live.pointer("/spec/volumeClaimTemplates").map(sizes_of).unwrap_or_default();
        Self { sizes, hindrance }
    }
}
