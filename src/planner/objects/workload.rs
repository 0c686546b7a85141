//! A StatefulSet or Deployment, cut down to what decisions need. The cache holds nothing else of it.
//!
//! A Deployment that is paused reads as one under the largest partition, and any other as one with none.

use std::ops::Range;

use serde::Deserialize;

use super::{
    fields::OwnedFields,
    hold::{HOLD, Hold},
    identity::Identity,
    metadata::Annotations,
};
use crate::resource::{RolloutChain, WorkloadKind};

/// One that a chain owns or names.
#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is about another thing")]
pub struct Workload {
    pub kind: WorkloadKind,
    /// Its name here is [what it goes by](crate::resource::WorkloadName).
    pub id: Identity,
    pub generation: i64,
    pub deleting: bool,
    pub controller: Option<Controller>,
    /// Our chain label.
    pub chain: Option<String>,
    /// Our step label.
    pub step: Option<String>,
    /// It has our label for a `workloadRef`.
    pub has_reference_label: bool,
    pub hold: Option<Box<Hold>>,
    /// A stop of its canary is ahead.
    pub is_before_stop: bool,
    /// The webhook lets every write to it through.
    pub is_bypassed: bool,
    /// The message of our condition `Reconciling`, if it has that.
    pub reconciling: Option<Box<str>>,
    /// Some of its pods run its template under an earlier revision name, and only a hold keeps them running.
    pub has_renamed_pods: bool,
    /// Our annotations.
    pub annotations: Option<Annotations>,
    /// What `managedFields` says.
    pub fields: OwnedFields,
    /// Its pods' label selector, as a query.
    pub selector: String,
    pub replicas: i32,
    /// `spec.ordinals.start`.
    pub first_ordinal: i32,
    pub strategy: UpdateStrategy,
    /// Its `podManagementPolicy` is Parallel.
    pub is_parallel: bool,
    pub min_ready_seconds: i32,
    /// Our restart annotation on its pod template.
    pub restarted_at: Option<Box<str>>,
    /// Those of its pod template.
    pub images: Box<str>,
    /// Its pods are the operator's own.
    pub is_operator: bool,
    /// Why a Deployment's ReplicaSet cannot create or delete pods.
    pub replica_failure: Option<Box<str>>,
    pub status: Counters,
}

/// The object that controls a StatefulSet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Controller {
    /// Its kind and name, for messages.
    pub title: String,
    pub uid: String,
}

/// How a StatefulSet replaces its pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum UpdateStrategy {
    /// RollingUpdate without a `rollingUpdate` block, where `currentReplicas` stands in for the partition.
    #[default]
    Rolling,
    /// RollingUpdate, of the pods from this index up.
    Partitioned(i32),
    /// It does not: someone has to delete them.
    OnDelete,
    /// One of a later Kubernetes, such as `Recreate`.
    Unknown(Box<str>),
}

impl UpdateStrategy {
    /// The strategy of this `type`, with the partition of its `rollingUpdate` block if it has one.
    pub(crate) fn of(kind: &str, partition: Option<i32>) -> Self {
        match kind {
            "" | "RollingUpdate" => partition.map_or(Self::Rolling, Self::Partitioned),
            "OnDelete" => Self::OnDelete,
            unknown => Self::Unknown(unknown.into()),
        }
    }
}

/// A StatefulSet's status. An absent counter is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Counters {
    pub observed_generation: i64,
    pub replicas: i32,
    pub ready_replicas: i32,
    pub available_replicas: i32,
    pub current_replicas: i32,
    pub updated_replicas: i32,
    pub current_revision: String,
    pub update_revision: String,
}

/// Whose a StatefulSet is, as one chain sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    Ours,
    /// Nobody's, so it may be adopted.
    Nobody,
    /// That of the named controller or chain.
    Other(String),
}

impl Workload {
    pub fn is_deployment(&self) -> bool {
        self.kind == WorkloadKind::Deployment
    }

    /// Whether it has fewer ready pods than it should.
    pub(crate) fn is_down(&self) -> bool {
        self.status.ready_replicas < self.replicas
    }

    /// Whose it is. Our labels without an owner count, as after a restore from backup.
    pub(crate) fn ownership_by(&self, chain: &RolloutChain) -> Ownership {
        match (&self.controller, &self.chain) {
            (Some(controller), _) if controller.uid == chain.uid() => Ownership::Ours,
            (Some(controller), _) => Ownership::Other(controller.title.clone()),
            (None, Some(label)) if label == chain.name() => Ownership::Ours,
            (None, Some(label)) => Ownership::Other(format!("RolloutChain {label}")),
            (None, None)
                if self.annotations.as_ref().is_some_and(|annotations| annotations.chain_uid == chain.uid()) =>
            {
                Ownership::Ours
            }
            (None, None) => Ownership::Nobody,
        }
    }

    /// Whether it was there before the chain. Without our annotations we cannot tell, so it is kept safe.
    pub fn is_adopted(&self) -> bool {
        self.annotations.as_ref().is_none_or(|annotations| annotations.adopted)
    }

    /// Whether the status describes the present spec.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.generation
    }

    /// How many of the lowest pods an update leaves alone.
    pub fn partition(&self) -> i32 {
        match self.strategy {
            UpdateStrategy::Partitioned(partition) => partition,
            UpdateStrategy::Rolling | UpdateStrategy::OnDelete | UpdateStrategy::Unknown(_) => 0,
        }
    }

    /// The partition in its `rollingUpdate` block, if it has one.
    pub(crate) fn written_partition(&self) -> Option<i32> {
        matches!(self.strategy, UpdateStrategy::Partitioned(_)).then(|| self.partition())
    }

    /// The same, as it would be without our doing.
    pub(crate) fn own_partition(&self) -> Option<i32> {
        let of_template = self.annotations.as_ref().and_then(|annotations| annotations.own_partition);
        of_template.or_else(|| self.hold.as_ref().map_or(self.written_partition(), |hold| hold.own_partition))
    }

    /// Whether it is a StatefulSet that, left as its owner wrote it, picks a new pod's template by `currentReplicas`. While its
    /// status waits for the webhook, it would bring the same pod back old, and delete it, again and again.
    pub(crate) fn lacks_own_partition(&self) -> bool {
        !self.is_deployment() && self.hold_partition().is_some() && self.own_partition().is_none()
    }

    /// The lowest that we take its partition.
    pub fn floor(&self) -> i32 {
        self.own_partition().unwrap_or(0)
    }

    /// Whether a partition of ours keeps pods from its template.
    pub(crate) fn is_held(&self) -> bool {
        self.partition() > self.floor()
    }

    /// Whether a pod that is added has to come up on the template from before.
    pub(crate) fn keeps_current_revision(&self) -> bool {
        self.is_held() || self.is_before_stop
    }

    /// As it would be under another partition.
    pub(crate) fn under(&self, partition: i32) -> Self {
        let strategy =
            self.hold_partition().map_or(UpdateStrategy::OnDelete, |_| UpdateStrategy::Partitioned(partition));
        Self { strategy, ..self.clone() }
    }

    /// The partition that would keep all its pods as they are. Under OnDelete they stay by themselves.
    pub(crate) fn hold_partition(&self) -> Option<i32> {
        (self.strategy != UpdateStrategy::OnDelete).then_some(HOLD)
    }

    /// The lowest that keeps the pod with this ordinal. Those above it stay on the new template, even if they are evicted.
    pub(crate) fn partition_above(&self, ordinal: i32) -> i32 {
        if self.is_deployment() { HOLD } else { ordinal - self.first_ordinal + 1 }
    }

    /// Whether its controller replaces an outdated pod with this ordinal by itself.
    pub(crate) fn replaces(&self, ordinal: i32) -> bool {
        self.hold_partition().is_some() && self.updates(ordinal)
    }

    pub(crate) fn has_all_available(&self) -> bool {
        [self.status.replicas, self.status.ready_replicas, self.status.available_replicas] == [self.replicas; 3]
    }

    /// Whether a pod may be on another template than the present one, or come back on one. A terminating pod looks so too.
    pub(crate) fn may_have_outdated_pods(&self) -> bool {
        let status = &self.status;
        status.updated_replicas < status.replicas
            || self.hold_partition().is_some() && status.current_revision != status.update_revision
    }

    /// The same, or its status is too old to tell.
    pub(crate) fn may_be_behind(&self) -> bool {
        !self.is_observed() || self.may_have_outdated_pods()
    }

    /// Whether we have never written its template, or have let go of that.
    pub(crate) fn is_written_by_others(&self) -> bool {
        self.controller.is_none() && self.fields.digest.is_none()
    }

    /// The ordinals that it should have pods for.
    pub fn ordinals(&self) -> Range<i32> {
        self.first_ordinal..self.first_ordinal.saturating_add(self.replicas)
    }

    pub(crate) fn pod_name(&self, ordinal: i32) -> String {
        format!("{}-{ordinal}", self.id.name)
    }

    /// Whether an update reaches the pod with this ordinal.
    pub fn updates(&self, ordinal: i32) -> bool {
        ordinal >= self.first_ordinal.saturating_add(self.partition())
    }
}
