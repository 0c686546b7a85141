//! What is remembered on a StatefulSet while its pods wait for their turn.

use serde::{Deserialize, Serialize};

/// The largest partition, under which no pod changes.
pub(crate) const HOLD: i32 = i32::MAX;

/// It goes in the same write as the partition that it explains, and so into any backup of that.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// The partition of whoever wrote it. None if they had no `rollingUpdate` block.
    pub own_partition: Option<i32>,
    /// Its `updateRevision` before the write that began the hold, if that was known.
    pub update_revision: Option<String>,
    /// What its pods run, if its status names an older revision. Under OnDelete that never advances.
    pub current_revision: Option<String>,
}

impl Hold {
    pub(crate) fn of_partition(own_partition: Option<i32>) -> Self {
        Self { own_partition, ..Self::default() }
    }

    pub(crate) fn annotation(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}
