//! Rolls out several StatefulSets in order. Data flows one way: observe → plan → act.
//!
//! This crate is two programs, and its modules are private to them:
//!
//! - `resource` is the `RolloutChain` resource.
//! - `planner` makes every decision, with no client, async or clock.
//! - `yaml` reads and writes manifests.
//! - `client` has the calls to the API server that both programs make.
//! - `controller` watches the cluster and carries the decisions out.
//! - [`cli`] is the kubectl plugin.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

pub mod cli;
mod client;
mod controller;
mod planner;
mod resource;
mod yaml;

use std::process::ExitCode;

pub use controller::main as operator_main;

/// Runs a program on one thread, which is plenty for one that waits on the API server.
pub fn block_on(program: impl Future<Output = ExitCode>) -> std::io::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let code = runtime.block_on(program);
    // A credential plugin may still be waiting for a person.
    runtime.shutdown_background();
    Ok(code)
}

/// The private modules, for this repository's own tests and tools. They change without notice.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::{planner::*, resource::*};

    pub const VERSION: &str = env!("CARGO_PKG_VERSION");
}
