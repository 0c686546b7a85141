//! Creating a StatefulSet again around the pods that its deletion has left.
//!
//! They restart unless its pod template is the very same, with all that others had added. So it is created with that
//! template, under a manager of its own. We then apply ours over it, and leave the rest to nobody.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Actor, apply::workload};
use crate::{
    client::{Error, Kind, Patch},
    planner::{Manifest, Workload, orphaned_template, without_manager},
    resource::keys::RECREATE_MANAGER,
};

/// The StatefulSet controller writes a new StatefulSet's status a few times.
const MOST_CONFLICTS: usize = 8;

impl Actor<'_> {
    /// None if it has left nothing behind that can be used.
    pub(super) async fn recreate_around_pods(&self, manifest: &Manifest) -> Result<Option<Workload>, Error> {
        let (name, mut ours) = (&manifest.target.name, manifest.object());
        let Some(template) = self.orphaned_template(name, &ours).await? else { return Ok(None) };
        let mut whole = ours.clone();
        whole.get_mut("spec").and_then(Value::as_object_mut).map(|spec| spec.insert("template".into(), template));
        let created = match self.cluster.clone().managed_by(RECREATE_MANAGER).create(Kind::StatefulSet, &whole).await {
            Err(error) if error.is_invalid() => return Ok(None),
            created => workload(&created?)?,
        };

        ours.get_mut("metadata")
            .and_then(Value::as_object_mut)
            .map(|metadata| metadata.insert("uid".into(), json!(created.id.uid)));
        let mut live: Value = self.patch(name, Patch::Apply(&ours)).await?;
        for _ in 0..MOST_CONFLICTS {
            match self.patch(name, Patch::Merge(&without_manager(&live, RECREATE_MANAGER))).await {
                Err(error) if error.is_conflict() => {
                    live = self.cluster.get(Kind::StatefulSet, name).await?.ok_or(error)?;
                }
                done => return done.map(Some),
            }
        }
        // The manager then counts as a former author, whose fields the next template takes over.
        workload(&live).map(Some)
    }

    async fn orphaned_template(&self, name: &str, object: &Value) -> Result<Option<Value>, Error> {
        let selector = object.pointer("/spec/selector").and_then(|selector| LabelSelector::deserialize(selector).ok());
        let Some(selector) = selector.and_then(|selector| Selector::try_from(selector).ok()) else { return Ok(None) };
        match self.cluster.list(Kind::ControllerRevision, &ListParams::default().labels(&selector.to_string())).await {
            // The selector may be invalid.
            Err(error) if error.code() == Some(400) => Ok(None),
            revisions => Ok(orphaned_template(name, &revisions?)),
        }
    }
}
