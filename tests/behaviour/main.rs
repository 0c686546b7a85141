//! The operator's behaviour, against a real API server and StatefulSet controller and under the chart's RBAC rules.
//!
//! One file a behaviour. Each test has a namespace and an operator of its own, and its chain is called `db`.

mod aborting;
mod adoption;
mod approvals;
mod bad_input;
mod calls;
mod canary;
mod change_control;
mod changes_of_mind;
mod chart;
mod checks;
mod clock;
mod coming_back;
mod completion;
mod connection;
mod containment;
mod decommission;
mod degraded;
mod deployments;
mod drains;
mod failover;
mod faults;
mod gates;
mod going_back;
mod groups;
mod hand_edits;
mod hold;
mod hooks;
mod integrations;
mod kills;
mod kustomize;
mod leaving;
mod lifting;
mod listing;
mod metrics;
mod neighbours;
mod new_pods;
mod order;
mod owners;
mod plugin;
mod pod_by_pod;
mod pod_gates;
mod pruning;
mod public_charts;
mod quiet;
mod recipes;
mod recovery;
mod references;
mod reloaders;
mod rollback;
mod scaling;
mod stale_counters;
mod start_up;
mod status;
mod stuck_pods;
mod switching;
mod tutorial;
mod uninstalling;
mod verdicts;
mod volumes;
mod waiters;
mod waiting;
mod webhook;
mod wrap;

/// What nearly every test uses.
mod prelude {
    pub use serde_json::{Value, json};
    pub use testbed::{Fault, Operator, Scene, chains::*, eventually, stays};

    pub const ABC: [&str; 3] = ["db-a", "db-b", "db-c"];
    pub const AB: [&str; 2] = ["db-a", "db-b"];
}
