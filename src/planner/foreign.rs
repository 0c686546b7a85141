//! The labels and annotations by which Helm, Argo CD and Flux claim an object, or spare it.

use crate::resource::keys;

/// An annotation that keeps a tool from deleting an object that leaves its manifests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    /// The annotation's key.
    pub key: &'static str,
    /// Its value.
    pub value: &'static str,
}

impl Guard {
    /// Helm's.
    pub const HELM: Self = Self { key: "helm.sh/resource-policy", value: "keep" };
    /// Argo CD's.
    pub const ARGO: Self = Self { key: "argocd.argoproj.io/sync-options", value: "Prune=false,Delete=false" };
    /// Keeps what Argo CD has spared from counting as out of sync.
    pub const ARGO_IN_SYNC: Self = Self { key: "argocd.argoproj.io/compare-options", value: "IgnoreExtraneous" };
    /// Flux's.
    pub const FLUX: Self = Self { key: "kustomize.toolkit.fluxcd.io/prune", value: "disabled" };
    /// What `protect` sets.
    pub const ALL: [Self; 4] = [Self::HELM, Self::ARGO, Self::ARGO_IN_SYNC, Self::FLUX];
}

/// Whether a label or annotation is a tool's claim on an object. Pasted into a template, it would make Helm or Argo CD
/// take the child for theirs.
pub fn is_claim(key: &str) -> bool {
    const CLAIMS: [&str; 8] = [
        keys::PREFIX,
        "kubectl.kubernetes.io/last-applied-configuration",
        "meta.helm.sh/",
        "postrenderer.helm.sh/",
        "argocd.argoproj.io/tracking-id",
        "argocd.argoproj.io/instance",
        "kustomize.toolkit.fluxcd.io/name",
        "helm.toolkit.fluxcd.io/name",
    ];
    CLAIMS.iter().any(|prefix| key.starts_with(prefix))
}
