//! The names of our labels, annotations and finalizer. Stored objects carry them, so they never change.

/// What every key of ours starts with.
pub const PREFIX: &str = "rolloutchain.dev/";
/// The operator's name in `managedFields`.
pub const FIELD_MANAGER: &str = "rolloutchain";
/// Its names for creating a StatefulSet again, with fields that are not all its own.
pub const RECREATE_MANAGER: &str = "rolloutchain-recreate";
pub const REGROW_MANAGER: &str = "rolloutchain-regrow";
/// Holds a chain until its StatefulSets are deleted or released.
pub const FINALIZER: &str = "rolloutchain.dev/teardown";

/// Label: the chain that a StatefulSet, Job or ControllerRevision belongs to.
pub const CHAIN: &str = "rolloutchain.dev/chain";
/// Label: the step that a StatefulSet or Job belongs to.
pub const STEP: &str = "rolloutchain.dev/step";
/// Label: someone else writes this StatefulSet.
pub const REFERENCED: &str = "rolloutchain.dev/referenced";
/// Its value.
pub const BY_OWNER: &str = "owner";
/// Its value in 0.2.0, which held a StatefulSet even at rest.
pub const ALWAYS_HELD: &str = "true";
/// On a Job, `true`: it is an `onStart` hook, which other hooks and fixes do not wait for.
pub const ON_START: &str = "rolloutchain.dev/on-start";
/// Label on a pod template: these are the pods of the operator itself.
pub const OPERATOR: &str = "rolloutchain.dev/operator";
/// Label: a dry run that tests whether the API server calls our webhook.
pub const PROBE: &str = "rolloutchain.dev/probe";

/// On a chain, `<step>@<revision>`: opens a manual approval. `<step>/<n>@<revision>` opens that of a stop.
pub const APPROVE: &str = "rolloutchain.dev/approve";
/// On a chain, `<step>@<revision>`: goes past the step, ready or not.
pub const SKIP: &str = "rolloutchain.dev/skip";
/// What ends a skip that is for evictions alone.
pub const FOR_DRAIN: &str = "#drain";
/// On a chain, `<revision>`: that revision does not wait for a window.
pub const OPEN_WINDOW: &str = "rolloutchain.dev/open-window";
/// On a chain: `Signatures`, as JSON. Only the webhook writes it.
pub const SIGNATURES: &str = "rolloutchain.dev/signatures";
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
/// On a workload whose pods wait for their turn: a `Hold`, as JSON. Empty is none.
pub const HOLD: &str = "rolloutchain.dev/hold";
/// On a workload, `true`: a stop of its canary is ahead, even if all its pods are new.
pub const BEFORE_STOP: &str = "rolloutchain.dev/before-stop";
/// On a workload, `true`: the webhook lets every write to it through.
pub const BYPASS: &str = "rolloutchain.dev/bypass";
/// On a Job: the pod whose hook it is.
pub const POD: &str = "rolloutchain.dev/pod";
/// On a pod template: the chain's `restartAt`.
pub const RESTARTED_AT: &str = "rolloutchain.dev/restartedAt";

/// The type and the reason of our condition on a referenced StatefulSet.
pub const RECONCILING: &str = "Reconciling";
pub const WAITING_FOR_CHAIN: &str = "WaitingForChain";
