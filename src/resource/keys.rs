//! The names of our labels, annotations and finalizer. Stored objects carry them, so they never change.

/// What every key of ours starts with.
pub const PREFIX: &str = "rolloutchain.dev/";
/// The operator's name in `managedFields`.
pub const FIELD_MANAGER: &str = "rolloutchain";
/// Holds a chain until its StatefulSets are deleted or released.
pub const FINALIZER: &str = "rolloutchain.dev/teardown";

/// Label: the chain that a StatefulSet, Job or ControllerRevision belongs to.
pub const CHAIN: &str = "rolloutchain.dev/chain";
/// Label: the step that a StatefulSet or Job belongs to.
pub const STEP: &str = "rolloutchain.dev/step";
/// Label: someone else writes this StatefulSet, and its partition is ours. The admission policy selects by it.
pub const REFERENCED: &str = "rolloutchain.dev/referenced";

/// On a chain, `<step>@<revision>`: opens a manual approval. `<step>/<n>@<revision>` opens that of a stop.
pub const APPROVE: &str = "rolloutchain.dev/approve";
/// On a chain, `<step>@<revision>`: goes past the step, ready or not.
pub const SKIP: &str = "rolloutchain.dev/skip";
/// On a chain, any new value: runs what failed again.
pub const RETRY: &str = "rolloutchain.dev/retry";

/// On a workload: the digest of the template last written to it.
pub const TEMPLATE: &str = "rolloutchain.dev/template";
/// On a workload or Job: the chain's revision that it was written for.
pub const REVISION: &str = "rolloutchain.dev/revision";
/// On a workload: the chain's generation that it was written for.
pub const GENERATION: &str = "rolloutchain.dev/generation";
/// On a workload: whose generation that was. A restored chain counts from 1 again.
pub const CHAIN_UID: &str = "rolloutchain.dev/chain-uid";
/// On a workload: how many times a template was written to it.
pub const WRITES: &str = "rolloutchain.dev/writes";
/// On a workload: whether it existed before the chain took it.
pub const ADOPTED: &str = "rolloutchain.dev/adopted";
/// On a workload: whether its template has gates left to pass.
pub const GATED: &str = "rolloutchain.dev/gated";
/// On a workload: whether every earlier step was done or skipped when it was written.
pub const IN_TURN: &str = "rolloutchain.dev/in-turn";
/// On a workload whose partition we move: its template's own.
pub const OWN_PARTITION: &str = "rolloutchain.dev/own-partition";
/// On a Job: the pod whose hook it is.
pub const POD: &str = "rolloutchain.dev/pod";
/// On a pod template: the chain's `restartAt`.
pub const RESTARTED_AT: &str = "rolloutchain.dev/restartedAt";
