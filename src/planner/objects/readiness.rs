//! When a workload is ready, and if not, why.
//!
//! `currentRevision == updateRevision` is no part of it: that is true too early after a revert, and never true under
//! OnDelete or a partition.

use thiserror::Error;

use super::{
    pod::{Pod, Trouble},
    workload::{UpdateStrategy, Workload},
};
use crate::resource::{Trust, WorkloadKind};

#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum Unready {
    #[error("the {0} does not exist")]
    Missing(WorkloadKind),
    #[error("the {0} is being deleted")]
    Deleting(WorkloadKind),
    #[error("the {0} controller has not seen generation {1} yet")]
    NotObserved(WorkloadKind, i64),
    #[error("its ReplicaSet cannot create pods ({0})")]
    ReplicaFailure(Box<str>),
    #[error("its new pods are there, and {0} more have yet to go")]
    OldPodsLeft(i32),
    #[error("its owner has paused it with a template waiting; the chain goes on once it is resumed: {resume}")]
    PausedByOwner { resume: String },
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
    #[error("{have} of {want} pods are updated, and all are ready")]
    Paused { have: i32, want: i32 },
    #[error("it has no pods, so its gates cannot judge the new template; scale it up, or go on without them: {skip}")]
    NoPods { skip: String },
    #[error("pod {pod} {problem}")]
    Pod { pod: String, problem: Problem },
}

#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum Problem {
    #[error("does not exist")]
    Missing,
    #[error("cannot be created ({0})")]
    Refused(String),
    #[error("cannot be replaced ({0})")]
    NotReplaced(String),
    #[error("is terminating")]
    Terminating,
    #[error("is not ready")]
    NotReady,
    #[error("{}", describe(.0))]
    Troubled(Trouble),
    #[error("has started, and {why}")]
    Starting { why: String, has_failed: bool },
    #[error("is still on the old template")]
    Outdated,
    #[error("is outside the StatefulSet's ordinals, and has yet to go")]
    Surplus,
    #[error("runs the abandoned {0} below the partition, and is to be replaced")]
    Abandoned(String),
    #[error("runs the abandoned {image}, and the strategy is OnDelete; delete it: {command}")]
    AwaitsDeletion { image: String, command: String },
    #[error("{problem}, and the other pods wait for it; to replace them all the same, without gates: {command}")]
    HoldsBack { problem: Box<Problem>, command: String },
    #[error("is stuck on a superseded template and blocks the update; delete it: {0}")]
    Stuck(String),
    #[error("{problem} on an earlier template, and blocks the update; if it will not recover, delete it: {command}")]
    Blocking { problem: Box<Problem>, command: String },
}

impl Unready {
    /// Whether it is for a pod's `onStart` hook.
    pub(crate) fn is_starting(&self) -> bool {
        matches!(self, Self::Pod { problem: Problem::Starting { .. }, .. })
    }

    /// The same without the advice to delete a pod.
    pub(crate) fn without_advice(self) -> Self {
        match self {
            Self::Pod { pod, problem: Problem::Blocking { problem, .. } } => Self::Pod { pod, problem: *problem },
            unready => unready,
        }
    }
}

impl Problem {
    pub(crate) fn of_unready(pod: &Pod) -> Self {
        pod.trouble.clone().map_or(Self::NotReady, Self::Troubled)
    }
}

pub(crate) fn describe(Trouble { reason, message }: &Trouble) -> String {
    if reason == "Error" {
        return format!("has failed ({message})");
    }
    let state = if reason == "Unschedulable" { "is" } else { "is in" };
    if message.is_empty() { format!("{state} {reason}") } else { format!("{state} {reason} ({message})") }
}

/// The whole rule. `pods` lists them, and is called only where the counters cannot tell.
pub fn judge<'a, E>(
    workload: &Workload,
    counters: Trust,
    pods: impl FnOnce() -> Result<&'a [Pod], E>,
) -> Result<Result<(), Unready>, E> {
    Ok(match by_counters(workload) {
        Ok(()) if needs_pods(workload, counters) => by_pods(workload, pods()?),
        verdict => verdict,
    })
}

/// What the StatefulSet's own status says. That is the whole answer unless [`needs_pods`].
pub fn by_counters(workload: &Workload) -> Result<(), Unready> {
    let (status, want) = (&workload.status, workload.replicas);
    let to_update = want.saturating_sub(workload.partition());
    if workload.deleting {
        Err(Unready::Deleting(workload.kind))
    } else if !workload.is_observed() {
        Err(Unready::NotObserved(workload.kind, workload.generation))
    } else if workload.is_deployment() {
        deployment_by_counters(workload)
    } else if status.replicas > want {
        Err(Unready::ScalingDown { have: status.replicas, want })
    } else if status.replicas < want || status.ready_replicas != want {
        Err(Unready::NotReady { have: status.ready_replicas, want })
    } else if status.available_replicas != want {
        Err(Unready::NotAvailable { have: status.available_replicas, want })
    } else if status.updated_replicas >= to_update {
        Ok(())
    } else if workload.strategy == UpdateStrategy::OnDelete {
        Err(Unready::AwaitingDeletion { have: status.updated_replicas, want })
    } else {
        Err(Unready::NotUpdated { have: status.updated_replicas, want: to_update })
    }
}

/// One that is paused stays as it is, with any pods that it had surged by.
fn deployment_by_counters(workload: &Workload) -> Result<(), Unready> {
    let (status, want) = (&workload.status, workload.replicas);
    let unready = if status.ready_replicas < want {
        Unready::NotReady { have: status.ready_replicas, want }
    } else if status.available_replicas < want {
        Unready::NotAvailable { have: status.available_replicas, want }
    } else if workload.partition() > 0 {
        return Ok(());
    } else if status.updated_replicas < want {
        Unready::NotUpdated { have: status.updated_replicas, want }
    } else if status.replicas > want {
        Unready::OldPodsLeft(status.replicas - want)
    } else {
        return Ok(());
    };
    Err(workload.replica_failure.clone().map_or(unready, Unready::ReplicaFailure))
}

fn deployment_by_pods(workload: &Workload, pods: &[Pod]) -> Result<(), Unready> {
    let have = pods.iter().filter(|pod| pod.is_healthy()).count().try_into().unwrap_or(i32::MAX);
    let is_paused = workload.partition() > 0;
    let unready = pods.iter().filter(|pod| !pod.ready && !pod.terminating).min_by_key(|pod| pod.trouble.is_none());
    let old = pods.iter().find(|pod| pod.revision != workload.status.update_revision && !is_paused);
    let (pod, problem) = match (unready, old) {
        _ if is_paused && have >= workload.replicas => return Ok(()),
        (Some(pod), _) => (pod, Problem::of_unready(pod)),
        _ if have < workload.replicas => return Err(Unready::NotReady { have, want: workload.replicas }),
        (None, Some(pod)) => (pod, if pod.terminating { Problem::Terminating } else { Problem::Outdated }),
        (None, None) => return Ok(()),
    };
    Err(Unready::Pod { pod: pod.id.name.clone(), problem })
}

/// Whether the counters can add up with the wrong pods: under a partition, or when the ordinals have moved at any
/// time since it was last ready.
pub fn needs_pods(workload: &Workload, counters: Trust) -> bool {
    workload.partition() > 0 || counters != Trust::From(workload.first_ordinal)
}

/// What the pods say. The pod named is the one most likely to be the cause.
pub fn by_pods(workload: &Workload, pods: &[Pod]) -> Result<(), Unready> {
    if workload.is_deployment() {
        return deployment_by_pods(workload, pods);
    }
    let blame = |pod: &Pod, problem| Err(Unready::Pod { pod: pod.id.name.clone(), problem });
    let unready = pods.iter().filter(|pod| !pod.ready && !pod.terminating);
    if let Some(pod) =
        unready.min_by_key(|pod| (!workload.ordinals().contains(&pod.ordinal), pod.trouble.is_none(), pod.ordinal))
    {
        return blame(pod, Problem::of_unready(pod));
    }
    if let Some(pod) = pods.iter().find(|pod| pod.terminating) {
        return blame(pod, Problem::Terminating);
    }
    if let Some(ordinal) = workload.ordinals().find(|ordinal| pods.iter().all(|pod| pod.ordinal != *ordinal)) {
        return Err(Unready::Pod { pod: workload.pod_name(ordinal), problem: Problem::Missing });
    }
    if let Some(pod) = pods.iter().find(|pod| !workload.ordinals().contains(&pod.ordinal)) {
        return blame(pod, Problem::Surplus);
    }
    match pods.iter().rfind(|pod| workload.updates(pod.ordinal) && pod.revision != workload.status.update_revision) {
        Some(pod) => blame(pod, Problem::Outdated),
        None => Ok(()),
    }
}

/// A number that rises when a pod turns updated and ready, or a scale-down removes one.
///
/// The counters do not say which pods are both, so this takes the lower bound.
pub(crate) fn progress_score(workload: &Workload) -> i64 {
    let status = &workload.status;
    let [all, ready, updated, want] =
        [status.replicas, status.ready_replicas, status.updated_replicas, workload.replicas].map(i64::from);
    // A Deployment has more pods than it wants throughout its update.
    updated + ready - all - if workload.is_deployment() { 0 } else { 2 * (all - want).max(0) }
}

/// The same by the pods: one for each that is ready where it should be, less one for each that is yet to go.
pub(crate) fn pod_score(workload: &Workload, pods: &[Pod], is_abandoned: impl Fn(&Pod) -> bool) -> i64 {
    let score = |pod: &Pod| {
        let is_outdated = workload.updates(pod.ordinal) && pod.revision != workload.status.update_revision;
        if workload.ordinals().contains(&pod.ordinal) {
            i64::from(pod.is_healthy() && !is_outdated && !is_abandoned(pod))
        } else {
            -1
        }
    };
    pods.iter().map(score).sum()
}
