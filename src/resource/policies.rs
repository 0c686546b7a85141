//! The choices that a spec offers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// When a larger size is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ScaleUp {
    /// With the rest of the template.
    InTurn,
    /// At once.
    Immediate,
}

/// How steps that never had a StatefulSet get one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Creation {
    /// Each once those before it are done.
    InOrder,
    /// Without waiting for each other.
    Together,
}

/// Which changes of a step have to pass its gates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GatesOn {
    /// All, including creation and adoption.
    AnyChange,
    /// Those that replace running pods.
    PodChange,
}

/// What to do with a pod that blocks a fix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StuckPods {
    /// Delete it.
    #[default]
    Replace,
    /// Leave it, and name it in the status.
    Keep,
}

/// Which StatefulSets go with their chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    /// Those that it created, and not those that it adopted.
    #[default]
    DeleteCreated,
    /// All.
    Delete,
    /// None.
    Orphan,
}

/// What to do when a revision fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    /// Stay there.
    #[default]
    Halt,
    /// Go back to the last completed revision.
    Rollback,
}
