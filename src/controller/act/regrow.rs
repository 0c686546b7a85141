//! Creating a StatefulSet anew for `growVolumes`, with every field that it had and each field's owner.

use kube::api::DeleteParams;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Actor, apply::workload, only_if_unchanged};
use crate::{
    client::{Error, Kind, Patch},
    planner::{Fact, Identity, former_owners},
    resource::{Regrowth, keys::REGROW_MANAGER},
};

impl Actor<'_> {
    pub(super) async fn orphan(&self, old: &Identity, regrowth: &Regrowth) -> Result<Fact, Error> {
        let live = self.whole(old).await?;
        // A policy that has come since might never let it back. Admission comes before the name is looked up.
        match self
            .cluster
            .dry_run()
            .create::<IgnoredAny>(Kind::StatefulSet, &regrowth.successor(self.chain, &live))
            .await
        {
            Err(error) if !error.is_conflict() && !error.to_string().contains("exceeded quota") => return Err(error),
            _ => {}
        }
        // An earlier try may have left a copy, perhaps of an older version.
        let kept = self.copy(regrowth).await?.map(|kept| workload(&kept)).transpose()?;
        if kept.as_ref().is_some_and(|kept| kept.id != *old) {
            self.cluster.delete(Kind::ControllerRevision, &regrowth.copy_name(), &DeleteParams::default()).await?;
        }
        if kept.is_none_or(|kept| kept.id != *old) {
            self.cluster
                .create_canonical::<IgnoredAny>(Kind::ControllerRevision, &regrowth.copy(self.chain, &live))
                .await?;
        }
        self.cluster.delete(Kind::StatefulSet, &old.name, &only_if_unchanged(old, DeleteParams::orphan())).await?;
        Ok(Fact::Changed(old.name.clone()))
    }

    async fn copy(&self, regrowth: &Regrowth) -> Result<Option<Value>, Error> {
        let revision: Option<Value> = self.cluster.get(Kind::ControllerRevision, &regrowth.copy_name()).await?;
        Ok(revision.and_then(|mut revision| Some(revision.get_mut("data")?.take())))
    }

    pub(super) async fn restore(&self, regrowth: &Regrowth) -> Result<Fact, Error> {
        let name = &regrowth.stateful_set;
        let copy = self.copy(regrowth).await?;
        let mut live: Option<Value> = self.cluster.get(Kind::StatefulSet, name).await?;
        if let Some(old) = &copy {
            if live.as_ref().map(workload).transpose()?.is_some_and(|live| live.id.uid == regrowth.uid && live.deleting)
            {
                return Err(Error::Outdated(format!("StatefulSet {name}")));
            }
            if live.is_none() {
                let creator = self.cluster.clone().managed_by(REGROW_MANAGER);
                live = Some(creator.create(Kind::StatefulSet, &regrowth.successor(self.chain, old)).await?);
            }
            if live.as_ref().is_some_and(is_as_created) {
                live = Some(self.patch(name, Patch::Merge(&former_owners(old))).await?);
            }
            self.cluster.delete(Kind::ControllerRevision, &regrowth.copy_name(), &DeleteParams::default()).await?;
        }
        Ok(Fact::Restored(name.clone(), live.as_ref().map(workload).transpose()?))
    }
}

fn is_as_created(live: &Value) -> bool {
    let mut entries = live.pointer("/metadata/managedFields").and_then(Value::as_array).into_iter().flatten();
    entries.any(|entry| entry.get("manager").is_some_and(|manager| manager == REGROW_MANAGER))
}
