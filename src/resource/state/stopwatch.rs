//! A clock that survives a restart.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::resource::{elapsed, is_default};

/// A clock that can be stopped. Its stored form changes only when it starts or stops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stopwatch {
    #[serde(skip_serializing_if = "is_default")]
    counted_millis: u64,
    #[serde(skip_serializing_if = "is_default")]
    running_since: Option<Timestamp>,
}

impl Stopwatch {
    pub fn elapsed(&self, now: Timestamp) -> Duration {
        let running = self.running_since.map(|since| elapsed(since, now));
        Duration::from_millis(self.counted_millis).saturating_add(running.unwrap_or_default())
    }

    pub fn is_running(&self) -> bool {
        self.running_since.is_some()
    }

    /// Takes back what it has counted since `from`, and counts again from `until`.
    pub(crate) fn excuse(&mut self, from: Timestamp, until: Timestamp, now: Timestamp) {
        if self.running_since.is_none_or(|since| since <= now) {
            self.counted_millis = self.elapsed(from.min(now)).as_millis().try_into().unwrap_or(u64::MAX);
        }
        self.running_since = Some(until);
    }

    /// Until when it does not count, if that is still ahead.
    pub(crate) fn excused_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.running_since.filter(|since| *since > now)
    }

    /// Starts or stops it, unless it is so already.
    pub fn set_running(&mut self, running: bool, now: Timestamp) {
        if running != self.is_running() {
            self.counted_millis = self.elapsed(now).as_millis().try_into().unwrap_or(u64::MAX);
            self.running_since = running.then_some(now);
        }
    }
}
