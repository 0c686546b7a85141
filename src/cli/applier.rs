//! The tools that apply manifests: whether one would prune an object, and `protect`, which keeps them all from it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use strum::{Display, VariantArray};

use super::{Error, say, session::Session};
use crate::{
    client::{Kind, Patch},
    planner::foreign::{APPLY_SET, Guard, KAPP_APP, KPT_INVENTORY, LAST_APPLIED},
    resource::keys,
};

#[derive(Clone, Copy, Display, VariantArray)]
pub(super) enum Applier {
    Helm,
    #[strum(to_string = "Argo CD")]
    Argo,
    Flux,
    #[strum(to_string = "kapp")]
    Kapp,
    #[strum(to_string = "kpt or Config Sync")]
    Kpt,
    #[strum(to_string = "`kubectl apply --prune --applyset`")]
    ApplySet,
    #[strum(to_string = "`kubectl apply --prune`")]
    Kubectl,
}

/// What keeps an applier from pruning an object.
enum Protection {
    Add(Guard),
    /// It has no such annotation, so the label or annotation by which it finds the object has to go.
    Remove(&'static str),
}

/// Any object, for its metadata.
#[derive(Deserialize)]
pub(super) struct Object {
    pub metadata: ObjectMeta,
}

impl Applier {
    pub fn all_of(metadata: &ObjectMeta) -> impl Iterator<Item = Self> {
        let has = |key| has(metadata, key);
        let written_by =
            |name| metadata.managed_fields.iter().flatten().any(|entry| entry.manager.as_deref() == Some(name));
        Self::VARIANTS.iter().copied().filter(move |applier| match applier {
            Self::Helm => has("meta.helm.sh/release-name"),
            Self::Argo => {
                has("argocd.argoproj.io/tracking-id")
                    || has("argocd.argoproj.io/instance")
                    || written_by("argocd-controller")
            }
            Self::Flux => has("kustomize.toolkit.fluxcd.io/name"),
            Self::Kapp => has(KAPP_APP),
            Self::Kpt => has(KPT_INVENTORY),
            Self::ApplySet => has(APPLY_SET),
            Self::Kubectl => has(LAST_APPLIED),
        })
    }

    fn protection(self) -> Protection {
        match self {
            Self::Helm => Protection::Add(Guard::HELM),
            Self::Argo => Protection::Add(Guard::ARGO),
            Self::Flux => Protection::Add(Guard::FLUX),
            Self::Kapp => Protection::Add(Guard { key: "kapp.k14s.io/delete-strategy", value: "orphan" }),
            Self::Kpt => Protection::Add(Guard { key: "cli-utils.sigs.k8s.io/on-remove", value: "keep" }),
            Self::ApplySet => Protection::Remove(APPLY_SET),
            Self::Kubectl => Protection::Remove(LAST_APPLIED),
        }
    }

    /// Whether it deletes an object of its own once that leaves its manifests.
    pub fn would_prune(self, metadata: &ObjectMeta) -> bool {
        let Protection::Add(guard) = self.protection() else { return true };
        // Argo CD's second option is about deleting the whole application.
        let needed = guard.value.split(',').next();
        // These remember what they applied, and a chain's workload has left that list already.
        !has(metadata, keys::CHAIN) && !options(metadata, guard.key).any(|option| Some(option) == needed)
    }

    /// How to have an object's owner put its old manifest back. Flux's objects may be a Helm release's too.
    pub fn whom_to_ask(metadata: &ObjectMeta) -> Option<String> {
        let in_git = Self::all_of(metadata).find(|applier| matches!(applier, Self::Argo | Self::Flux | Self::Kpt));
        let in_git = in_git.or(has(metadata, "helm.toolkit.fluxcd.io/name").then_some(Self::Flux));
        let release = || metadata.annotations.as_ref()?.get("meta.helm.sh/release-name");
        in_git
            .map(|applier| format!("{applier} does, so revert the commit"))
            .or_else(|| release().map(|release| format!("Helm does, so run `helm rollback {release}`")))
    }

    /// What to do in place of editing a chain that it manages, if it would undo the edit.
    pub fn how_to_undo(self) -> Option<&'static str> {
        match self {
            Self::Helm => Some("use `helm rollback` to make this last. Helm 4 now needs --force-conflicts once"),
            Self::Argo | Self::Flux | Self::Kpt => Some("revert the commit to make this last"),
            Self::Kapp | Self::ApplySet | Self::Kubectl => None,
        }
    }
}

fn has(metadata: &ObjectMeta, key: &str) -> bool {
    [&metadata.labels, &metadata.annotations].into_iter().flatten().any(|map| map.contains_key(key))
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
        let Some(Object { metadata }) = session.cluster.get(Kind::StatefulSet, name).await? else {
            return Err(Error::Refused(format!(
                "there is no StatefulSet {name} in namespace {}; pass -n",
                session.namespace
            )));
        };
        found.push((name, metadata));
    }
    for (name, metadata) in found {
        session.cluster.patch::<IgnoredAny>(Kind::StatefulSet, name, Patch::Merge(&protecting(&metadata))).await?;
        say(format_args!("StatefulSet {name} protected"))?;
    }
    Ok(())
}

/// The merge patch. Helm, Argo CD and Flux get their annotations even where we see no sign of them.
fn protecting(metadata: &ObjectMeta) -> Value {
    let (mut labels, mut annotations) = (BTreeMap::new(), BTreeMap::new());
    for protection in
        Guard::ALL.map(Protection::Add).into_iter().chain(Applier::all_of(metadata).map(Applier::protection))
    {
        match protection {
            Protection::Add(guard) => _ = annotations.insert(guard.key, Some(guarded(metadata, guard))),
            Protection::Remove(key) => {
                labels.insert(key, Value::Null);
                annotations.insert(key, None);
            }
        }
    }
    json!({"metadata": {"labels": labels, "annotations": annotations}})
}
