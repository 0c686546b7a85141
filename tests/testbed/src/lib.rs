//! A real Kubernetes control plane on loopback, for the tests, the demo and the benchmark.
//!
//! etcd, the API server and the controller manager are the real programs; only the kubelet is simulated. Calls block,
//! so that a test reads top to bottom, and those meant for tests panic with what went wrong.

#![expect(clippy::missing_panics_doc, reason = "panicking is how a test fails")]

mod api;
mod audit;
mod balancer;
pub mod chains;
mod cluster;
mod command;
pub mod endpoint;
mod history;
mod kubelet;
mod operator;
mod process;
pub mod programs;
mod proxy;
mod scene;
pub mod storage;
mod terminal;
mod tls;
mod wait;
mod writes;

use std::{path::PathBuf, sync::LazyLock};

pub use api::{Api, Refused};
pub use audit::Request;
pub use balancer::Balancer;
pub use cluster::Cluster;
pub use command::{Output, outside_cargo, run};
pub use history::{Change, History, Subject};
pub use kubelet::{Kubelet, Rules};
pub use operator::{Operator, binary};
pub use process::{Process, free_port};
pub use proxy::{Fault, Proxy};
pub use scene::Scene;
pub use terminal::Recording;
pub use tls::serve_tls;
pub use wait::{eventually, stays};
pub use writes::{held_during, under_writes};

static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().expect("a Tokio runtime"));

/// Runs a future to its end on the testbed's runtime.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// Serves HTTP on a free loopback port until the process ends, and returns its URL.
pub fn serve(routes: axum::Router) -> String {
    let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("a free port");
    let url = format!("http://{}", listener.local_addr().expect("its address"));
    let listener = axum::serve::ListenerExt::tap_io(listener, |socket| drop(socket.set_nodelay(true)));
    RUNTIME.spawn(axum::serve(listener, routes).into_future());
    url
}

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    let testbed = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    testbed.ancestors().nth(2).expect("the testbed is in tests/").join(path)
}

/// The objects in a YAML stream.
pub fn documents(yaml: &str) -> Vec<serde_json::Value> {
    let documents = serde_yaml::Deserializer::from_str(yaml).map(serde::Deserialize::deserialize);
    documents.map(|document| document.expect("valid YAML")).filter(serde_json::Value::is_object).collect()
}

/// The objects in a YAML file of the repository.
pub fn load(path: &str) -> Vec<serde_json::Value> {
    documents(&std::fs::read_to_string(repository(path)).unwrap_or_else(|error| panic!("{path}: {error}")))
}
