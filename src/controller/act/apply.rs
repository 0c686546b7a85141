//! Writing a template. As a rule that is one request; the rest is for fields that have to change hands first.

use serde::Deserialize;
use serde_json::Value;

use super::Actor;
use crate::{
    client::{Error, Kind, Patch},
    planner::{Edits, Fact, FieldRemoval, Identity, LiveState, Manifest, Workload},
};

impl Actor<'_> {
    pub(super) async fn apply(&self, manifest: &Manifest) -> Result<Fact, Error> {
        let outcome = match self.write(manifest).await {
            Ok((workload, edits)) => manifest.check_outcome(&workload).map(|()| (workload, edits)),
            Err(error) => Err(self.cluster.explain(manifest, error).await?),
        };
        Ok(match outcome {
            Ok((workload, None)) => Fact::Applied(workload),
            Ok((workload, Some(edits))) => Fact::PutBack(workload, edits),
            Err(refusal) => Fact::Verdict(manifest.target.name.clone(), manifest.target.digest, Err(refusal)),
        })
    }

    async fn write(&self, manifest: &Manifest) -> Result<(Workload, Option<Edits>), Error> {
        if manifest.live_state == LiveState::Deleted
            && let Some(workload) = self.recreate_around_pods(manifest).await?
        {
            return Ok((workload, None));
        }
        let base = manifest.base.as_ref();
        let needs_care = manifest.handover.is_needed() || manifest.live_state != LiveState::Clear;
        if let Some(base) = base.filter(|_| needs_care) {
            return self.write_with_care(manifest, base).await;
        }
        match (self.patch(&manifest.target.name, Patch::Apply(&manifest.fenced(base))).await, base) {
            // Someone has added a field since the dry run.
            (Err(error), Some(base)) if error.is_invalid() => self.write_with_care(manifest, base).await,
            (reply, _) => Ok((reply?, None)),
        }
    }

    async fn write_with_care(&self, manifest: &Manifest, base: &Identity) -> Result<(Workload, Option<Edits>), Error> {
        let before = self.whole(base).await?;
        let handed_over = self.hand_over(manifest, before.clone()).await?;
        let cleared = self.clear_the_way(manifest, handed_over.clone()).await?;
        let base = workload(&cleared)?.id;
        let after: Value = self.patch(&base.name, Patch::Apply(&manifest.fenced(Some(&base)))).await?;
        let edits = match manifest.live_state {
            LiveState::Edited => Edits::between(&before, &after),
            _ if cleared == handed_over => None,
            _ => Edits::of_others(&handed_over, &after),
        };
        Ok((workload(&after)?, edits))
    }

    async fn hand_over(&self, Manifest { handover, target, .. }: &Manifest, live: Value) -> Result<Value, Error> {
        if !handover.is_needed() {
            return Ok(live);
        }
        let listed = match handover.listing_apply(&live) {
            Some(all) => Some(self.cluster.dry_run().patch(Kind::StatefulSet, &target.name, Patch::Apply(&all)).await?),
            None => None,
        };
        self.patch(&target.name, Patch::Merge(&handover.patch(&live, listed.as_ref()))).await
    }

    /// Takes over no more of others' fields than it needs for a valid result.
    async fn clear_the_way(&self, manifest: &Manifest, mut live: Value) -> Result<Value, Error> {
        if manifest.live_state == LiveState::Edited {
            live = self.remove_fields(FieldRemoval::Replacements, manifest, live).await?;
        }
        for removal in [FieldRemoval::Rivals, FieldRemoval::Everything] {
            match self.cluster.try_merged(manifest).await {
                Err(error) if error.is_invalid() => {}
                merged => return merged.map(|_| live),
            }
            // If the template is refused by itself too, others' fields are not the cause, and stay.
            self.cluster.try_alone(manifest).await?;
            live = self.remove_fields(removal, manifest, live).await?;
        }
        Ok(live)
    }

    async fn remove_fields(&self, removal: FieldRemoval, manifest: &Manifest, live: Value) -> Result<Value, Error> {
        match removal.patch(&live, &manifest.object()) {
            Some(patch) => self.patch(&manifest.target.name, Patch::Merge(&patch)).await,
            None => Ok(live),
        }
    }

    pub(super) async fn patch<T: serde::de::DeserializeOwned>(&self, name: &str, patch: Patch<'_>) -> Result<T, Error> {
        self.cluster.patch(Kind::StatefulSet, name, patch).await
    }
}

pub(super) fn workload(object: &Value) -> Result<Workload, Error> {
    Workload::deserialize(object).map_err(Error::Unreadable)
}
