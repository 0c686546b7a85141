//! Until when this process may write. It is asked before every action.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Clone)]
pub(super) struct Tenure(Arc<Mutex<Term>>);

#[derive(Clone, Copy)]
enum Term {
    Unlimited,
    Until(Instant),
    Ended,
}

impl Tenure {
    pub fn unlimited() -> Self {
        Self(Arc::new(Mutex::new(Term::Unlimited)))
    }

    pub fn until(end: Instant) -> Self {
        Self(Arc::new(Mutex::new(Term::Until(end))))
    }

    pub fn holds(&self) -> bool {
        match *self.0.lock() {
            Term::Unlimited => true,
            Term::Until(end) => Instant::now() < end,
            Term::Ended => false,
        }
    }

    pub fn end(&self) {
        *self.0.lock() = Term::Ended;
    }

    pub fn extend(&self, end: Instant) {
        if let Term::Until(old) = &mut *self.0.lock() {
            *old = end;
        }
    }
}
