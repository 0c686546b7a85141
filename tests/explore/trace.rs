//! With `TRACE` set, a digest of every plan in every history. A change that keeps the behaviour keeps the digest.

use std::{cell::Cell, sync::LazyLock};

use rolloutchain::internals::{Digest, Plan};

static IS_WANTED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("TRACE").is_some());

thread_local! {
    static TRACE: Cell<(u64, Option<Digest>)> = Cell::default();
}

pub fn note(plan: &Plan) {
    if *IS_WANTED {
        let (plans, digest) = TRACE.get();
        TRACE.set((plans + 1, Some(Digest::of([format!("{digest:?}{plan:?}")]))));
    }
}

pub fn print(seed: u64) {
    if let (plans, Some(digest)) = TRACE.take() {
        println!("trace of seed {seed}: {plans} plans, {digest}");
    }
}
