//! Carrying out one action. Every write for a chain is made here, and none is decided here.

mod apply;
mod recreate;
mod regrow;

use kube::api::{DeleteParams, Preconditions};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};

use super::{calls::Calls, prometheus::Prometheus};
use crate::{
    client::{Cluster, Error, Kind, LeanChain, Patch},
    planner::{Action, Edits, Fact, Hook, Identity, PartitionPatch, Purpose, Question, condition, release_patch},
    resource::{RolloutChain, WorkloadName},
};

pub(super) struct Actor<'a> {
    pub cluster: &'a Cluster,
    pub chain: &'a RolloutChain,
    pub prometheus: Option<&'a Prometheus>,
    pub calls: &'a Calls,
}

impl Actor<'_> {
    /// What came of the action, or nothing if the chain is gone.
    pub async fn perform(&self, action: &Action) -> Result<Option<Fact>, Error> {
        let cluster = self.cluster;
        Ok(Some(match action {
            Action::Ask(Question::Checks(queries)) if let Some(prometheus) = self.prometheus => {
                Fact::Checks(prometheus.check_all(queries).await)
            }
            Action::Ask(question) => return cluster.ask(self.chain, question).await,
            Action::WriteStatus(status, version) => {
                let patch = json!([
                    {"op": "replace", "path": "/metadata/resourceVersion", "value": version.0},
                    {"op": "add", "path": "/status", "value": status},
                ]);
                return self.patch_chain(Patch::Status(&patch)).await;
            }
            Action::SetFinalizers(finalizers, version) => {
                let patch = json!({"metadata": {"resourceVersion": version.0, "finalizers": finalizers}});
                let chain = self.patch_chain(Patch::Merge(&patch)).await?;
                // The reply to removing our finalizer can still show it.
                return Ok(chain.filter(|fact| !self.chain.is_deleting() || matches!(fact, Fact::ChainChanged)));
            }
            Action::Apply(manifest) | Action::SetPartition(manifest, _) => Box::pin(self.apply(manifest)).await?,
            Action::Patch(patch) => self.patch_partition(patch).await?,
            Action::SetCondition(workload, message) => {
                self.patch_workload(workload, Patch::StrategicStatus(&condition::patch(workload, message.as_deref())))
                    .await?
            }
            Action::Scale { workload, replicas, .. } => self.scale(workload, *replicas).await?,
            Action::GrowClaim(claim, size) => Fact::Claim(cluster.grow(claim, size).await?),
            Action::Orphan(workload, regrowth, _) => Box::pin(self.orphan(workload, regrowth)).await?,
            Action::Restore(regrowth) => Box::pin(self.restore(regrowth)).await?,
            Action::SetMetadata(workload, metadata) => {
                self.patch_workload(workload, Patch::Strategic(&metadata.patch(workload))).await?
            }
            Action::Release(workload) => {
                let patch = release_patch(&self.whole(workload).await?, self.chain.uid());
                self.patch_workload(workload, Patch::Merge(&patch)).await?
            }
            Action::Delete(workload) => {
                cluster
                    .delete(Kind::StatefulSet, &workload.name, &only_if_unchanged(workload, DeleteParams::foreground()))
                    .await?;
                Fact::Changed(workload.name.clone())
            }
            Action::DeletePod { workload, pod, .. } => {
                cluster.delete(Kind::Pod, &pod.name, &only_if_unchanged(pod, DeleteParams::background())).await?;
                Fact::PodDeleted(workload.clone(), pod.uid.clone())
            }
            Action::Call(attempt) => {
                Fact::Called(attempt.id.clone(), Box::pin(self.calls.make(cluster, attempt)).await)
            }
            Action::CreateJob(hook) => self.create_job(hook).await?,
            Action::DeleteJob(job) => {
                let name = &job.id.name;
                cluster.delete(Kind::Job, name, &only_if_unchanged(&job.id, DeleteParams::foreground())).await?;
                Fact::Job(name.clone(), cluster.get(Kind::Job, name).await?)
            }
            Action::CreateControllerRevision(archive) => {
                match cluster.create_canonical::<IgnoredAny>(Kind::ControllerRevision, &archive.object()).await {
                    Err(error) if !error.is_conflict() => return Err(error),
                    _ => Fact::Snapshot(archive.name.clone(), Some(archive.snapshot.clone())),
                }
            }
            Action::DeleteControllerRevision(name) => {
                cluster.delete(Kind::ControllerRevision, name, &DeleteParams::default()).await?;
                Fact::Snapshot(name.clone(), None)
            }
        }))
    }

    async fn patch_chain(&self, patch: Patch<'_>) -> Result<Option<Fact>, Error> {
        match self.cluster.patch(Kind::Chain, self.chain.name(), patch).await {
            Err(error) if error.is_not_found() => Ok(None),
            // The reconcile goes on, so that a chain that is touched often does not lose its dry runs each time.
            Err(error) if error.is_conflict() => Ok(Some(Fact::ChainChanged)),
            reply => Ok(LeanChain::into_fact(reply?, self.chain)),
        }
    }

    async fn patch_workload(&self, workload: &Identity, patch: Patch<'_>) -> Result<Fact, Error> {
        Ok(Fact::Workload(workload.name.clone(), Some(self.patch_existing(workload, patch).await?)))
    }

    async fn patch_existing<T: DeserializeOwned>(&self, workload: &Identity, patch: Patch<'_>) -> Result<T, Error> {
        let WorkloadName { kind, name } = WorkloadName::of(&workload.name);
        self.cluster
            .patch(kind.into(), name, patch)
            .await
            .map_err(|error| if error.is_not_found() { outdated(workload) } else { error })
    }

    async fn scale(&self, workload: &Identity, replicas: i32) -> Result<Fact, Error> {
        // To tell whether someone else had set the smaller size.
        let before = self.whole(workload).await?;
        let patch = json!({"metadata": {"resourceVersion": workload.version.0}, "spec": {"replicas": replicas}});
        let after: Value = self.patch_existing(workload, Patch::Merge(&patch)).await?;
        let scaled = apply::workload(&after)?;
        if scaled.replicas != replicas {
            return Err(Error::Overruled(workload.name.clone(), scaled.replicas));
        }
        Ok(match Edits::of_others(&before, &after) {
            Some(edits) => Fact::ScaledBack(scaled, edits),
            None => Fact::Workload(workload.name.clone(), Some(scaled)),
        })
    }

    async fn patch_partition(&self, patch: &PartitionPatch) -> Result<Fact, Error> {
        let workload = &patch.workload;
        let first = match patch.purpose {
            Purpose::TakeOver => release_patch(&self.whole(workload).await?, self.chain.uid()),
            _ => json!({}),
        };
        Ok(Fact::Applied(self.patch_existing(workload, Patch::Merge(&patch.on_top_of(first))).await?))
    }

    /// The whole of the copy that a decision was made on.
    async fn whole(&self, workload: &Identity) -> Result<Value, Error> {
        let live: Option<Value> = self.cluster.workload(&workload.name).await?;
        let is_same = |live: &Value| {
            live.get("metadata").is_some_and(|id| {
                Identity::deserialize(id)
                    .is_ok_and(|id| (id.uid, id.version) == (workload.uid.clone(), workload.version.clone()))
            })
        };
        live.filter(is_same).ok_or_else(|| outdated(workload))
    }

    async fn create_job(&self, hook: &Hook) -> Result<Fact, Error> {
        let job = match self.cluster.create(Kind::Job, &hook.object()).await {
            Ok(job) => Some(job),
            Err(error) if error.is_conflict() => self.cluster.get(Kind::Job, &hook.name).await?,
            Err(error) => return Ok(Fact::HookVerdict(hook.spec.digest(), Err(error.into_refusal()?))),
        };
        Ok(Fact::Job(hook.name.clone(), job))
    }
}

fn only_if_unchanged(object: &Identity, params: DeleteParams) -> DeleteParams {
    params.preconditions(Preconditions {
        uid: Some(object.uid.clone()),
        resource_version: Some(object.version.0.clone()),
    })
}

fn outdated(workload: &Identity) -> Error {
    Error::Outdated(WorkloadName::of(&workload.name).to_string())
}
