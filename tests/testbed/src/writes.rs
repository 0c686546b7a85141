//! An owner that keeps writing templates.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::json;

use crate::Api;

/// Checks that every write to `db-a` during `disturb` is taken, and held.
pub fn under_writes(api: &Api, disturb: impl FnOnce()) {
    let held = held_during(api, disturb);
    assert!(!held.contains(&false), "{held:?}");
}

/// Checks only that each is taken, and says whether it was held. The last comes after `disturb`.
pub fn held_during(api: &Api, disturb: impl FnOnce()) -> Vec<bool> {
    struct Over<'a>(&'a AtomicBool);
    impl Drop for Over<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    let write = |number: usize| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        // A dry run meets no earlier hold, so each has to be held by itself.
        let template = json!({"spec": {"template": {"metadata": {"annotations": {"write": number.to_string()}}}}});
        let stored = api.request(http::Method::PATCH, "statefulset/db-a?dryRun=All", &template).unwrap();
        stored["spec"]["updateStrategy"]["rollingUpdate"]["partition"] == i32::MAX
    };
    std::thread::scope(|threads| {
        let writer = threads.spawn(|| {
            let numbers = (0..).take_while(|number| *number < 3 || !is_over.load(Relaxed));
            numbers.chain([usize::MAX]).map(write).collect()
        });
        let over = Over(&is_over);
        disturb();
        drop(over);
        writer.join().unwrap()
    })
}
