//! Waiting for things to happen, and not to.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

const PATIENCE: Duration = Duration::from_secs(45);
const POLL: Duration = Duration::from_millis(60);

/// Waits until `probe` holds.
#[track_caller]
pub fn eventually(what: &str, mut probe: impl FnMut() -> bool) {
    let start = Instant::now();
    while !probe() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        // Polling is much of the API server's load.
        sleep((start.elapsed() / 8).clamp(POLL, POLL * 5));
    }
}

/// Checks that `probe` keeps holding for long enough that the operator would have acted.
#[track_caller]
pub fn stays(what: &str, mut probe: impl FnMut() -> bool) {
    let start = Instant::now();
    // Longer than the operator waits before it looks at pods.
    while start.elapsed() < Duration::from_secs(3) {
        assert!(probe(), "it should have stayed true that {what}");
        sleep(POLL * 3);
    }
}
