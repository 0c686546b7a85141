//! The limit on concurrent reconciles. It is ours and not the applier's, so that one that waits can step aside.

use std::{collections::HashMap, num::NonZeroU16, pin::pin, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{RwLock, RwLockReadGuard, Semaphore, SemaphorePermit};

/// A request that takes longer is taken to wait for a webhook.
const PATIENCE: Duration = Duration::from_millis(200);
/// Past this many slow reconciles a namespace gets no more started, so that it leaves the applier's places to others.
pub(super) const MOST_SLOW_IN_A_NAMESPACE: u16 = 64;

pub(super) struct Slots {
    free: Semaphore,
    slow: Mutex<HashMap<String, u16>>,
    running: RwLock<()>,
}

/// One reconcile's leave to run.
pub(super) struct Slot<'a> {
    slots: &'a Slots,
    namespace: &'a str,
    permit: Option<SemaphorePermit<'a>>,
    is_slow: bool,
    _running: RwLockReadGuard<'a, ()>,
}

impl Slots {
    pub fn new(count: NonZeroU16) -> Self {
        Self { free: Semaphore::new(count.get().into()), slow: Mutex::default(), running: RwLock::default() }
    }

    /// Waits for a slot. None if the namespace has to come back later.
    pub async fn take<'a>(&'a self, namespace: &'a str) -> Option<Slot<'a>> {
        let permit = self.free.acquire().await.ok();
        let has_room = self.slow.lock().get(namespace).is_none_or(|slow| *slow < MOST_SLOW_IN_A_NAMESPACE);
        let running = self.running.read().await;
        has_room.then(|| Slot { slots: self, namespace, permit, is_slow: false, _running: running })
    }

    /// Returns once no reconcile is under way.
    pub async fn drain(&self) {
        drop(self.running.write().await);
    }
}

impl Slot<'_> {
    /// Lets another reconcile start. This one goes on to its end.
    pub fn step_aside(&mut self) {
        self.permit = None;
    }

    /// Waits for a reply, and steps aside if that takes long.
    pub async fn wait_for<T>(&mut self, reply: impl Future<Output = T>) -> T {
        let mut reply = pin!(reply);
        if let Ok(reply) = tokio::time::timeout(PATIENCE, &mut reply).await {
            return reply;
        }
        if self.permit.take().is_some() {
            self.is_slow = true;
            *self.slots.slow.lock().entry(self.namespace.into()).or_default() += 1;
        }
        reply.await
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut slow = self.slots.slow.lock();
        if let Some(count) = slow.get_mut(self.namespace).filter(|_| self.is_slow) {
            *count -= 1;
            slow.retain(|_, count| *count > 0);
        }
    }
}
