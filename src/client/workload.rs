//! Reading workloads of either kind.

use kube::api::ListParams;
use serde::de::DeserializeOwned;

use super::{Cluster, Error, Kind};
use crate::{
    planner::{Pod, ReplicaSet, Workload},
    resource::{RolloutChain, WorkloadKind, WorkloadName},
};

impl Cluster {
    pub(crate) async fn workload<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Error> {
        let WorkloadName { kind, name } = WorkloadName::of(key);
        self.get(kind.into(), name).await
    }

    /// Those that have a chain's label. Someone who has no Deployments in it needs no right to list them.
    pub(crate) async fn workloads_of(&self, chain: &RolloutChain) -> Result<Vec<Workload>, Error> {
        let mut all = self.labelled_for(Kind::StatefulSet, chain.name()).await?;
        let mut stored = chain.status.iter().flat_map(|status| &status.steps);
        if chain.spec.references().any(|reference| reference.kind == Some(WorkloadKind::Deployment))
            || stored.any(|step| step.deployment.is_some())
        {
            all.extend(self.labelled_for::<Workload>(Kind::Deployment, chain.name()).await?);
        }
        Ok(all)
    }

    /// The pods that a workload's selector matches.
    pub(crate) async fn pods_of(&self, workload: &Workload) -> Result<Vec<Pod>, Error> {
        let selected = ListParams::default().labels(&workload.selector);
        let pods = self.list(Kind::Pod, &selected).await?;
        Ok(match workload.kind {
            WorkloadKind::StatefulSet => pods,
            // After the pods, so that none has a ReplicaSet that is too new for the listing.
            WorkloadKind::Deployment => {
                ReplicaSet::pods_of(workload, &self.list(Kind::ReplicaSet, &selected).await?, pods)
            }
        })
    }
}

impl From<WorkloadKind> for Kind {
    fn from(kind: WorkloadKind) -> Self {
        match kind {
            WorkloadKind::StatefulSet => Self::StatefulSet,
            WorkloadKind::Deployment => Self::Deployment,
        }
    }
}
