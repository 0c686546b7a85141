//! The limit on concurrent reconciles. It is ours and not the runner's, so that one that waits for Prometheus can step
//! aside.

use std::num::NonZeroU16;

use tokio::sync::{Semaphore, SemaphorePermit};

pub(super) struct Slots {
    free: Semaphore,
    count: u16,
}

pub(super) type Slot<'a> = Option<SemaphorePermit<'a>>;

impl Slots {
    pub fn new(count: NonZeroU16) -> Self {
        Self { free: Semaphore::new(count.get().into()), count: count.get() }
    }

    pub async fn take(&self) -> Slot<'_> {
        self.free.acquire().await.ok()
    }

    /// Returns once no reconcile is under way.
    pub async fn drain(&self) {
        drop(self.free.acquire_many(self.count.into()).await);
    }
}
