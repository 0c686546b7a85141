//! The reads behind a plan's questions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::ListParams;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Cluster, Error, Kind, LeanChain};
use crate::{
    planner::{CheckResult, Fact, Identity, Question, Snapshot, claim_sizes, pod_templates, replaced_pods},
    resource::{RolloutChain, keys},
};

impl Cluster {
    /// The answer, or nothing if the chain is gone.
    pub(crate) async fn ask(&self, chain: &RolloutChain, question: &Question) -> Result<Option<Fact>, Error> {
        Ok(Some(match question {
            Question::Chain => {
                let reply: Option<LeanChain> = self.get(Kind::Chain, chain.name()).await?;
                return Ok(reply.and_then(|reply| reply.into_fact(chain)));
            }
            Question::Workload(name) => Fact::Workload(name.clone(), self.workload(name).await?),
            Question::ClaimSizes(name) => {
                let live: Option<Value> = self.get(Kind::StatefulSet, name).await?;
                Fact::ClaimSizes(name.clone(), live.as_ref().map(claim_sizes).unwrap_or_default())
            }
            Question::Pods(workload) => Fact::Pods(workload.id.name.clone(), self.pods_of(workload).await?),
            Question::PodTemplates(workload) => {
                let revisions =
                    self.list(Kind::ControllerRevision, &ListParams::default().labels(&workload.selector)).await?;
                Fact::PodTemplates(workload.id.name.clone(), pod_templates(&workload.id.name, &revisions))
            }
            Question::MayExec => Fact::MayExec(self.may_exec().await?),
            Question::Claims => Fact::Claims(self.list(Kind::Claim, &ListParams::default()).await?),
            Question::DryRunGrowth(sets) => Fact::GrowthVerdict(self.try_growth(sets).await?),
            Question::Jobs => Fact::Jobs(self.labelled_for(Kind::Job, chain.name()).await?),
            Question::PodFailure(workload) => {
                Fact::PodFailure(workload.name.clone(), self.pod_failure(workload).await?)
            }
            Question::DryRun(manifest) => {
                let verdict = self.try_manifest(manifest).await?.map(|trial| trial.fields);
                Fact::Verdict(manifest.target.name.clone(), manifest.target.digest, verdict)
            }
            Question::DryRunJob(hook) => Fact::HookVerdict(hook.spec.digest(), self.try_hook(hook).await?),
            Question::Snapshot(name) => Fact::Snapshot(name.clone(), self.read_snapshot(name).await?),
            Question::HookPods(job) => {
                let selector = format!("batch.kubernetes.io/controller-uid={}", job.uid);
                Fact::HookPods(job.name.clone(), self.list(Kind::Pod, &ListParams::default().labels(&selector)).await?)
            }
            Question::ReplacesPods(manifest) => {
                let effect =
                    self.effect(manifest).await?.ok().and_then(|(live, outcome)| Some(replaced_pods(&live?, &outcome)));
                Fact::ReplacesPods(manifest.target.name.clone(), effect != Some(0))
            }
            Question::ControllerRevisions => Fact::ControllerRevisions(self.controller_revisions(chain).await?),
            Question::Crd => Fact::CrdTerminating(self.is_crd_terminating().await?),
            Question::Checks(queries) => {
                let result = CheckResult::Unavailable("the operator has no --prometheus-url".into());
                Fact::Checks(queries.iter().map(|query| (query.clone(), result.clone())).collect())
            }
        }))
    }

    /// The objects that have a chain's label.
    pub(crate) async fn labelled_for<T: DeserializeOwned>(&self, kind: Kind, chain: &str) -> Result<Vec<T>, Error> {
        self.list(kind, &ListParams::default().labels(&format!("{}={chain}", keys::CHAIN))).await
    }

    /// Why a StatefulSet has failed to create, update or delete a pod. Only an Event says so.
    async fn pod_failure(&self, workload: &Identity) -> Result<Option<String>, Error> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        struct Event {
            message: String,
            last_timestamp: Option<String>,
        }
        let selector = format!("involvedObject.uid={},type=Warning", workload.uid);
        let events: Vec<Event> = self.list(Kind::Event, &ListParams::default().fields(&selector)).await?;
        let last = events.iter().max_by_key(|event| &event.last_timestamp).map(|event| event.message.as_str());
        Ok(last.map(|message| message.split_once("failed error: ").map_or(message, |(_, cause)| cause).into()))
    }

    /// The templates in a ControllerRevision. One that holds something else is as good as gone.
    pub(crate) async fn read_snapshot(&self, name: &str) -> Result<Option<Snapshot>, Error> {
        let revision: Option<Value> = self.get(Kind::ControllerRevision, name).await?;
        Ok(revision.and_then(|revision| Snapshot::deserialize(revision.get("data")?).ok()))
    }

    /// Discovery then stops offering `create`. Reading the CRD itself would need a cluster-wide right.
    async fn is_crd_terminating(&self) -> Result<bool, Error> {
        let chains = Kind::Chain.resource();
        let served = self.client.list_api_group_resources(&chains.api_version).await;
        let served = served.map_err(|error| Error::new(format!("discover {}", chains.api_version), error))?;
        let mut verbs =
            served.resources.iter().filter(|served| served.name == chains.plural).flat_map(|served| &served.verbs);
        Ok(!verbs.any(|verb| verb == "create"))
    }

    /// Listed, since a lost status names none.
    async fn controller_revisions(&self, chain: &RolloutChain) -> Result<Vec<String>, Error> {
        #[derive(Deserialize)]
        struct ControllerRevision {
            metadata: ObjectMeta,
        }
        let listed: Vec<ControllerRevision> = self.labelled_for(Kind::ControllerRevision, chain.name()).await?;
        let is_ours =
            |archive: &ObjectMeta| archive.owner_references.iter().flatten().any(|owner| owner.uid == chain.uid());
        Ok(listed
            .into_iter()
            .map(|archive| archive.metadata)
            .filter(is_ours)
            .filter_map(|archive| archive.name)
            .collect())
    }
}
