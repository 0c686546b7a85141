//! Until when this process may write.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// No write begins this close to the end of the Lease.
pub(crate) const LEASE_MARGIN: Duration = Duration::from_secs(5);

/// When the Lease ends, if there is one.
#[derive(Clone, Default)]
pub(crate) struct Tenure(Arc<Mutex<Limit>>);

#[derive(Clone, Copy, Default)]
enum Limit {
    #[default]
    Unlimited,
    Until(Instant),
    Ended,
}

impl Tenure {
    pub fn until(end: Instant) -> Self {
        Self(Arc::new(Mutex::new(Limit::Until(end))))
    }

    /// The time within which a write that begins now has to land, if one may begin.
    pub fn time_left(&self) -> Option<Duration> {
        match *self.0.lock() {
            Limit::Unlimited => Some(Duration::MAX),
            Limit::Until(end) => {
                Some(end.saturating_duration_since(Instant::now())).filter(|left| *left > LEASE_MARGIN)
            }
            Limit::Ended => None,
        }
    }

    pub fn end(&self) {
        *self.0.lock() = Limit::Ended;
    }

    pub fn extend(&self, end: Instant) {
        if let Limit::Until(old) = &mut *self.0.lock() {
            *old = end;
        }
    }
}
