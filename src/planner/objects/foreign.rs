//! The labels and annotations by which Helm, Argo CD, Flux and other appliers claim an object, or spare it.

use crate::resource::keys;

/// `kubectl apply --prune` deletes only what has this annotation.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const APPLY_SET: &str = "applyset.kubernetes.io/part-of";
pub const KAPP_APP: &str = "kapp.k14s.io/app";
pub const KPT_INVENTORY: &str = "config.k8s.io/owning-inventory";

/// An annotation that keeps a tool from deleting an object that leaves its manifests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub key: &'static str,
    pub value: &'static str,
}

impl Guard {
    pub const HELM: Self = Self { key: "helm.sh/resource-policy", value: "keep" };
    pub const ARGO: Self = Self { key: "argocd.argoproj.io/sync-options", value: "Prune=false,Delete=false" };
    /// Keeps what Argo CD has spared from counting as out of sync.
    pub const ARGO_IN_SYNC: Self = Self { key: "argocd.argoproj.io/compare-options", value: "IgnoreExtraneous" };
    pub const FLUX: Self = Self { key: "kustomize.toolkit.fluxcd.io/prune", value: "disabled" };
    /// What `protect` sets.
    pub const ALL: [Self; 4] = [Self::HELM, Self::ARGO, Self::ARGO_IN_SYNC, Self::FLUX];
}

/// Whether a label or annotation is a tool's claim on an object. Pasted into a template, it would make Helm or Argo CD
/// take the workload for theirs.
pub fn marks_ownership(key: &str) -> bool {
    const CLAIMS: [&str; 8] = [
        keys::PREFIX,
        LAST_APPLIED,
        "meta.helm.sh/",
        "postrenderer.helm.sh/",
        "argocd.argoproj.io/tracking-id",
        "argocd.argoproj.io/instance",
        "kustomize.toolkit.fluxcd.io/name",
        "helm.toolkit.fluxcd.io/name",
    ];
    CLAIMS.iter().any(|prefix| key.starts_with(prefix))
}

/// The same for claims that 0.1.0 did not know, and that therefore count in a template's digest.
pub fn is_digested_ownership(key: &str) -> bool {
    [APPLY_SET, KAPP_APP, KPT_INVENTORY].contains(&key)
}
