//! What has come of the attempts at an `exec` or `http` hook. A restart of the operator forgets it, and tries again at once.

use std::time::Duration;

use jiff::Timestamp;
use thiserror::Error;

use crate::{planner::admission::NoWebhook, resource::elapsed};

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const LONGEST_PERIOD: Duration = Duration::from_secs(10);
/// Longer than any attempt takes.
const SUCCESS_KEPT: Duration = Duration::from_mins(10);

/// Why an attempt has failed. It quotes neither standard output nor a body, which may hold secrets.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum CallFailure {
    #[error("exit code {code}{}{last_error}", if last_error.is_empty() { "" } else { ": " })]
    Exit { code: String, last_error: String },
    #[error("HTTP {0}")]
    Status(http::StatusCode),
    #[error("no answer within its timeout of {0:?}")]
    TimedOut(Duration),
    #[error("{0}")]
    Undelivered(String),
    #[error("{0} hooks are under way already")]
    Crowded(u16),
    #[error("exec needs the webhook, which checks the rights of whoever writes it, and {0}")]
    Unguarded(NoWebhook),
}

#[derive(Clone, Debug)]
pub(crate) struct Attempts {
    pub outcome: Result<(), CallFailure>,
    first: Timestamp,
    last: Timestamp,
    /// The chain has not come to rest since. Its other work goes first, however long the attempt took.
    pub is_fresh: bool,
}

impl Attempts {
    pub fn with_another(before: Option<&Self>, outcome: Result<(), CallFailure>, begun: Timestamp) -> Self {
        Self { outcome, first: before.map_or(begun, |before| before.first), last: begun, is_fresh: true }
    }

    /// A success counts until it has surely been stored, and a failure until the next attempt is due.
    pub fn is_needed(&self, now: Timestamp) -> bool {
        self.outcome.is_ok() && elapsed(self.last, now) < SUCCESS_KEPT || self.pause_left(now).is_some()
    }

    /// How long until the next attempt, if one is to come and that is not now.
    pub fn pause_left(&self, now: Timestamp) -> Option<Duration> {
        let period = (elapsed(self.first, self.last) / 30).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        let left = period.saturating_sub(elapsed(self.last, now));
        (self.outcome.is_err() && (self.is_fresh || !left.is_zero())).then_some(left)
    }
}
