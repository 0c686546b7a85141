//! An owner that keeps writing templates.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::json;

use crate::Api;

/// Checks that every write to `db-a` during `disturb` is taken, and held.
pub fn under_writes(api: &Api, disturb: impl FnOnce()) {
    struct Over<'a>(&'a AtomicBool);
    impl Drop for Over<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            for number in (0..).take_while(|number| *number < 3 || !is_over.load(Relaxed)) {
                // A dry run meets no earlier hold, so each has to be held by itself.
                let path = "statefulset/db-a?dryRun=All";
                let template =
                    json!({"spec": {"template": {"metadata": {"annotations": {"write": number.to_string()}}}}});
                let stored = api.request(http::Method::PATCH, path, &template).unwrap();
                assert_eq!(stored["spec"]["updateStrategy"]["rollingUpdate"]["partition"], i32::MAX);
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
        });
        let _over = Over(&is_over);
        disturb();
    });
}
