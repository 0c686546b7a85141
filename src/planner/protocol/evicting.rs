//! Why the budget has no room for a pod, and what else an eviction may wait for.

use thiserror::Error;

use crate::planner::objects::readiness::Problem;

#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub(crate) enum NoRoom {
    #[error("pod {pod} of step {step} is down, or about to be")]
    Behind { step: String, pod: String },
    #[error("the pods of step {0} are changing")]
    Changing(String),
    #[error("another step comes first")]
    OutOfTurn,
}

#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub(crate) enum Evicting {
    #[error(transparent)]
    Budget(NoRoom),
    #[error("pods.last selects it, so the other pods go first")]
    Last,
    #[error("its turn has ended unused, and it gets another when it is asked for again")]
    NotAsked,
    #[error("{0}")]
    Hook(String),
    #[error("it may go now")]
    Allowed,
    #[error("its turn is ending unused")]
    Expiring,
    #[error("its StatefulSet has to be created again first")]
    Orphaned,
    #[error("the pod in its place {0}")]
    Replacement(Problem),
}

impl Evicting {
    /// The step whose pods are in its way.
    pub fn waits_for(&self) -> Option<&String> {
        match self {
            Self::Budget(NoRoom::Behind { step, .. } | NoRoom::Changing(step)) => Some(step),
            _ => None,
        }
    }
}
