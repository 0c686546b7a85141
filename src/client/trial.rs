//! Dry runs: whether the API server would take a template or a hook.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cluster, Error, Kind, Patch};
use crate::{
    planner::{Hook, Manifest, Refusal, Workload, after_handover, pod_probe},
    resource::Digest,
};

/// The first minor version of Kubernetes that validates a StatefulSet's pod spec.
const VALIDATES_POD_SPECS: u32 = 34;

/// A template that the server accepts.
pub struct Trial {
    /// The StatefulSet as it would be.
    pub object: Value,
    /// The digest of the fields that we would own. None if the template is valid only once others' fields are gone.
    pub fields: Option<Digest>,
}

impl Cluster {
    /// What the StatefulSet would be after this write, or why the server refuses it.
    pub async fn try_manifest(&self, manifest: &Manifest) -> Result<Result<Trial, Refusal>, Error> {
        let merged = self.try_merged(manifest).await;
        let outcome = merged.as_ref().ok().and_then(|object| Workload::deserialize(object).ok());
        if let Some(Err(refusal)) = outcome.as_ref().map(|outcome| manifest.check_outcome(outcome)) {
            return Ok(Err(refusal));
        }
        // Merged with fields that we will remove first, a good template can be invalid and a bad one valid.
        let judged = match merged {
            Ok(_) if manifest.handover.misleads_dry_run() => self.try_alone(manifest).await,
            Err(error) if error.is_invalid() && manifest.base.is_some() => self.try_alone(manifest).await,
            merged => merged,
        };
        match judged {
            Ok(object) => Ok(Ok(Trial { object, fields: outcome.and_then(|outcome| outcome.fields.digest) })),
            Err(error) => self.explain(manifest, error).await.map(Err),
        }
    }

    /// The StatefulSet before this write, if there is one, and after it.
    pub(crate) async fn effect(&self, manifest: &Manifest) -> Result<Result<(Option<Value>, Value), Refusal>, Error> {
        let live: Option<Value> = self.get(Kind::StatefulSet, &manifest.target.name).await?;
        Ok(self.try_manifest(manifest).await?.map(|Trial { object, .. }| match live {
            Some(live) => (Some(live.clone()), after_handover(manifest, &live, object)),
            None => (None, object),
        }))
    }

    /// The template, applied over what others have set.
    pub(crate) async fn try_merged(&self, manifest: &Manifest) -> Result<Value, Error> {
        let object = manifest.object();
        let object = if manifest.base.is_none() { without_blocking_owner(object) } else { object };
        self.try_patch(&manifest.target.name, Patch::Apply(&object)).await
    }

    /// The template, in place of all that the StatefulSet has.
    pub(crate) async fn try_alone(&self, manifest: &Manifest) -> Result<Value, Error> {
        let object = manifest.object();
        let parts = ["/metadata/labels", "/metadata/annotations", "/spec"];
        let replace = json!(parts.map(|path| json!({"op": "add", "path": path, "value": object.pointer(path)})));
        self.try_patch(&manifest.target.name, Patch::Json(&replace)).await
    }

    async fn try_patch(&self, name: &str, patch: Patch<'_>) -> Result<Value, Error> {
        let object = self.dry_run().patch(Kind::StatefulSet, name, patch).await?;
        if self.minor_version().await? >= VALIDATES_POD_SPECS {
            return Ok(object);
        }
        let Some(flaw) = self.pod_flaw(&object).await? else { return Ok(object) };
        // A webhook may complete the pods, by adding a volume say. Then what runs now has the same flaw.
        match self.get(Kind::StatefulSet, name).await? {
            Some(live) if runs_its_template(&live) && self.pod_flaw(&live).await?.as_ref() == Some(&flaw) => Ok(object),
            _ => Err(Error::Answered { what: format!("patch statefulsets {name}"), code: 422, message: flaw }),
        }
    }

    /// What is wrong with a StatefulSet's pod spec. An older server says so only of a Job's.
    async fn pod_flaw(&self, set: &Value) -> Result<Option<String>, Error> {
        match self.dry_run().create::<Value>(Kind::Job, &pod_probe(set)).await {
            Err(Error::Answered { code: 422, message, .. }) => {
                let flaw = message.split_once(" is invalid: ").map(|(_, flaw)| flaw);
                Ok(flaw.filter(|flaw| flaw.trim_start_matches('[').starts_with("spec.template.spec")).map(Into::into))
            }
            Err(error @ (Error::Unreachable { .. } | Error::Unreadable(_) | Error::Answered { code: 429, .. })) => {
                Err(error)
            }
            // Validation comes before the policies and quotas for Jobs, which say nothing of a StatefulSet.
            _ => Ok(None),
        }
    }

    async fn minor_version(&self) -> Result<u32, Error> {
        let ask = async || {
            let version = self.client.apiserver_version().await;
            let minor = version.map_err(|error| Error::new("get the server's version".into(), error))?.minor;
            Ok(minor.trim_end_matches('+').parse().unwrap_or(0))
        };
        self.version.get_or_try_init(ask).await.copied()
    }

    /// Whether the server would take a hook's Job.
    pub(super) async fn try_hook(&self, hook: &Hook) -> Result<Result<(), Refusal>, Error> {
        match self.dry_run().create::<Value>(Kind::Job, &without_blocking_owner(hook.object())).await {
            // A name is looked up only once the object has passed validation.
            Err(error) if !error.is_conflict() => error.into_refusal().map(Err),
            _ => Ok(Ok(())),
        }
    }

    /// Why a write of this manifest was refused, with the field named, or the error again if it may pass.
    pub async fn explain(&self, manifest: &Manifest, error: Error) -> Result<Refusal, Error> {
        let refusal = error.into_refusal()?;
        if !refusal.is_about_immutable_fields() {
            return Ok(refusal);
        }
        let live = self.get(Kind::StatefulSet, &manifest.target.name).await?;
        Ok(live.map_or(refusal, |live| Refusal::immutable(&manifest.object(), &live)))
    }
}

fn runs_its_template(set: &Value) -> bool {
    Workload::deserialize(set).is_ok_and(|workload| workload.is_observed() && workload.status.updated_replicas > 0)
}

/// OpenShift lets only those set `blockOwnerDeletion` who may change a chain's finalizers, and a user of `plan` may not.
fn without_blocking_owner(mut object: Value) -> Value {
    if let Some(blocks) = object.pointer_mut("/metadata/ownerReferences/0/blockOwnerDeletion") {
        *blocks = false.into();
    }
    object
}
