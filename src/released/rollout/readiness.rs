//! When a StatefulSet is ready, and if not, why.

use thiserror::Error;

use super::objects::Pod;
pub use crate::planner::readiness::needs_pods;
use crate::{
    planner::{
        Child, Trouble,
        readiness::{self as living, Problem as LivingProblem, Unready as LivingUnready, describe},
    },
    released::twin::{Twin, convert},
};

#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum Unready {
    #[error("the StatefulSet does not exist")]
    Missing,
    #[error("the StatefulSet is being deleted")]
    Deleting,
    #[error("the StatefulSet controller has not seen generation {0} yet")]
    NotObserved(i64),
    #[error("scaling down from {have} to {want} pods")]
    ScalingDown { have: i32, want: i32 },
    #[error("{have} of {want} pods are ready")]
    NotReady { have: i32, want: i32 },
    #[error("{have} of {want} pods have been ready for minReadySeconds")]
    NotAvailable { have: i32, want: i32 },
    #[error("{have} of {want} pods are updated")]
    NotUpdated { have: i32, want: i32 },
    #[error("{have} of {want} pods are updated; the strategy is OnDelete, so delete the others when you are ready")]
    AwaitingDeletion { have: i32, want: i32 },
    #[error("pod {pod} {problem}")]
    Pod { pod: String, problem: Problem },
}

#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum Problem {
    #[error("does not exist")]
    Missing,
    #[error("cannot be created ({0})")]
    Refused(String),
    #[error("is terminating")]
    Terminating,
    #[error("is not ready")]
    NotReady,
    #[error("{}", describe(.0))]
    Troubled(Trouble),
    #[error("is still on the old template")]
    Outdated,
    #[error("is outside the StatefulSet's ordinals, and has yet to go")]
    Surplus,
    #[error("is stuck on a superseded template and blocks the update; delete it: {0}")]
    Stuck(String),
    #[error("{problem} on an earlier template, and blocks the update; if it will not recover, delete it: {command}")]
    Blocking { problem: Box<Problem>, command: String },
}

pub fn by_counters(child: &Child) -> Result<(), Unready> {
    living::by_counters(child).map_err(freeze)
}

pub fn by_pods(child: &Child, pods: &[Pod]) -> Result<(), Unready> {
    living::by_pods(child, &pods.to_vec().thaw()).map_err(freeze)
}

fn freeze(unready: LivingUnready) -> Unready {
    convert!(unready, LivingUnready => Unready, [
        Missing {}, Deleting {}, NotObserved(generation), ScalingDown { have, want }, NotReady { have, want },
        NotAvailable { have, want }, NotUpdated { have, want }, AwaitingDeletion { have, want }
    ],
        LivingUnready::Paused { have, want } => Unready::NotUpdated { have, want },
        LivingUnready::Pod { pod, problem } => {
            let problem = convert!(problem, LivingProblem => Problem, [Missing {}, Terminating {}, Troubled(trouble), Outdated {}, Surplus {}],
                _ => Problem::NotReady,
            );
            Unready::Pod { pod, problem }
        }
    )
}
