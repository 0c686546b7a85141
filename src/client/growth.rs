//! Raising a claim's request, and whether the API server would let us.

use std::collections::BTreeMap;

use kube::api::ListParams;
use serde_json::json;

use super::{Cluster, Error, Kind, Patch};
use crate::{
    planner::{CannotGrow, Refusal, VolumeClaim, bytes},
    resource::Sizes,
};

impl Cluster {
    /// Refused if the claim has changed, so that a request of someone else's is never lowered.
    pub(crate) async fn grow(&self, claim: &VolumeClaim, size: &str) -> Result<VolumeClaim, Error> {
        let spec = json!({"resources": {"requests": {"storage": size}}});
        let patch = json!({"metadata": {"resourceVersion": claim.id.version.0}, "spec": spec});
        self.patch(Kind::Claim, &claim.id.name, Patch::Merge(&patch)).await
    }

    /// The first StatefulSet with a claim that cannot grow, if any.
    pub(super) async fn try_growth(&self, sets: &[(String, Sizes)]) -> Result<Result<(), (String, CannotGrow)>, Error> {
        let claims: Vec<VolumeClaim> = match (self.list(Kind::Claim, &ListParams::default()).await, sets.first()) {
            (Err(error), Some((set, _))) if error.code() == Some(403) => {
                return Ok(Err((set.clone(), CannotGrow::NoRights)));
            }
            (claims, _) => claims?,
        };
        let mut added = BTreeMap::<&str, f64>::new();
        for (set, sizes) in sets {
            for claim in &claims {
                let Some(size) = claim.size_in(set, sizes).filter(|size| bytes(&claim.request) < bytes(size)) else {
                    continue;
                };
                let added = added.entry(&claim.class).or_default();
                if let Some(why) = self.try_claim(claim, size, *added).await? {
                    return Ok(Err((set.clone(), why)));
                }
                *added += bytes(size) - bytes(&claim.request);
            }
        }
        Ok(Ok(()))
    }

    /// A dry run uses up no quota. So a second one asks for what the claims before it would have `added`, too.
    async fn try_claim(&self, claim: &VolumeClaim, size: &str, added: f64) -> Result<Option<CannotGrow>, Error> {
        let refused = |refusal| Some(CannotGrow::Refused(claim.id.name.clone(), refusal));
        match self.dry_run().grow(claim, size).await.map_err(Error::into_refusal) {
            Err(Ok(refusal)) => return Ok(refused(refusal)),
            Err(Err(error)) if error.code() == Some(403) => return Ok(Some(CannotGrow::NoRights)),
            Err(Err(error)) => return Err(error),
            Ok(_) if added == 0.0 => return Ok(None),
            Ok(_) => {}
        }
        Ok(match self.dry_run().grow(claim, &format!("{:.0}", bytes(size) + added)).await {
            Err(Error::Answered { message, .. }) if message.contains("exceeded quota") => {
                refused(Refusal::Invalid(format!("together with the others, {message}")))
            }
            _ => None,
        })
    }
}
