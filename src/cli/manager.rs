//! Helm, Argo CD and Flux: whether one manages an object, and `protect`, which keeps them from pruning it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use strum::{Display, VariantArray};

use super::{Error, say, session::Session};
use crate::{
    client::{Kind, Patch},
    planner::foreign::Guard,
};

#[derive(Clone, Copy, Display, VariantArray)]
pub(super) enum Manager {
    Helm,
    #[strum(to_string = "Argo CD")]
    Argo,
    Flux,
}

/// Any object, for its metadata.
#[derive(Deserialize)]
pub(super) struct Object {
    pub metadata: ObjectMeta,
}

impl Manager {
    pub fn all_of(metadata: &ObjectMeta) -> impl Iterator<Item = Self> {
        let has = |key: &str| {
            [&metadata.labels, &metadata.annotations].into_iter().flatten().any(|map| map.contains_key(key))
        };
        let written_by =
            |name| metadata.managed_fields.iter().flatten().any(|entry| entry.manager.as_deref() == Some(name));
        Self::VARIANTS.iter().copied().filter(move |manager| match manager {
            Self::Helm => has("meta.helm.sh/release-name"),
            Self::Argo => {
                has("argocd.argoproj.io/tracking-id")
                    || has("argocd.argoproj.io/instance")
                    || written_by("argocd-controller")
            }
            Self::Flux => has("kustomize.toolkit.fluxcd.io/name"),
        })
    }

    /// Whether it deletes the object once that leaves its manifests.
    pub fn would_prune(self, metadata: &ObjectMeta) -> bool {
        let guard = match self {
            Self::Helm => Guard::HELM,
            Self::Argo => Guard::ARGO,
            Self::Flux => Guard::FLUX,
        };
        // Argo CD's second option is about deleting the whole application.
        let needed = guard.value.split(',').next();
        !options(metadata, guard.key).any(|option| Some(option) == needed)
    }

    pub fn how_to_undo(self) -> &'static str {
        match self {
            Self::Helm => "use `helm rollback` to make this last. Helm 4 now needs --force-conflicts once",
            Self::Argo | Self::Flux => "revert the commit to make this last",
        }
    }
}

/// An annotation, as a comma-separated list.
fn options<'a>(metadata: &'a ObjectMeta, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let value = metadata.annotations.as_ref().and_then(|annotations| annotations.get(key));
    value.into_iter().flat_map(|value| value.split(',')).map(str::trim)
}

/// The annotation's new value. Argo CD's are lists, whose other options stay.
fn guarded(metadata: &ObjectMeta, guard: Guard) -> String {
    let is_list = matches!(guard, Guard::ARGO | Guard::ARGO_IN_SYNC);
    let is_other = |option: &&str| is_list && !guard.value.contains(option.split('=').next().unwrap_or(option));
    options(metadata, guard.key).filter(is_other).chain([guard.value]).collect::<Vec<_>>().join(",")
}

pub(super) async fn protect(session: &Session, names: &[String]) -> Result<(), Error> {
    // All are looked up first, so that a typo changes nothing.
    let mut found = Vec::new();
    for name in names.iter().map(|name| name.rsplit('/').next().unwrap_or(name)) {
        let Some(Object { metadata }) = session.cluster.get(Kind::STATEFUL_SET, name).await? else {
            return Err(Error::Refused(format!(
                "there is no StatefulSet {name} in namespace {}; pass -n",
                session.namespace
            )));
        };
        found.push((name, metadata));
    }
    for (name, metadata) in found {
        let annotations: BTreeMap<_, _> = Guard::ALL.map(|guard| (guard.key, guarded(&metadata, guard))).into();
        let patch = json!({"metadata": {"annotations": annotations}});
        session.cluster.patch::<IgnoredAny>(Kind::STATEFUL_SET, name, Patch::Merge(&patch)).await?;
        say(format_args!("StatefulSet {name} protected"))?;
    }
    Ok(())
}
