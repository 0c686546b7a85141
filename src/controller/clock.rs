//! The planner's time, which a jump of the wall clock does not move.

use std::{sync::OnceLock, time::Instant};

use jiff::Timestamp;

/// The wall clock when it was first asked, plus the time that has truly passed. Soaks and deadlines are stored as times
/// of day, so that another process can go on with them.
#[derive(Default)]
pub(super) struct Clock(OnceLock<(Timestamp, Instant)>);

impl Clock {
    /// To the millisecond, which keeps the times in a status readable.
    pub fn now(&self) -> Timestamp {
        let (wall, start) = self.0.get_or_init(|| (Timestamp::now(), Instant::now()));
        let now = wall.checked_add(start.elapsed()).unwrap_or(Timestamp::MAX);
        Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
    }
}
