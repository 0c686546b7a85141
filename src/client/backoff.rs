//! How long to wait after failures in a row.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// Doubles from about `first` up to `longest`, with jitter so that callers do not all come back together.
pub(crate) fn backoff(first: Duration, longest: Duration, failures: u32) -> Duration {
    // The jitter adds up to as much again.
    let delays = ExponentialBuilder::new().with_min_delay(first / 2).with_max_delay(longest / 2).with_jitter();
    delays.without_max_times().build().nth(failures.min(16) as usize).unwrap_or(longest)
}
