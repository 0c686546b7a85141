//! When a chain may restart pods.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{RolloutChain, duration::Duration, keys, schema::not_zero};

/// A time that comes again and again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// When it opens, as in a CronJob: `0 2 * * 1-5` is 02:00 on weekdays.
    #[schemars(length(min = 1, max = 256))]
    pub schedule: String,
    /// How long it stays open.
    #[schemars(transform = not_zero)]
    pub duration: Duration,
    /// The schedule's time zone, such as Europe/Berlin. UTC by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
}

impl RolloutChain {
    /// The revision that is not to wait for a window.
    pub(crate) fn opened_revision(&self) -> Option<i64> {
        self.annotation(keys::OPEN_WINDOW)?.parse::<u32>().ok().map(Into::into)
    }
}
