//! The look at the cluster that keeps `wrap` from getting a live StatefulSet deleted.

use std::env;

use kube::api::ListParams;
use serde_json::Value;

use super::name;
use crate::{
    cli::{
        Error,
        applier::{Applier, Object},
        arguments::ConnectionFlags,
        session::Session,
        warn,
    },
    client::Kind,
};

/// A StatefulSet that is folded leaves the manifests, and the tool that applies them would delete it. So a look that
/// does not finish fails, unless there is no cluster to look at.
pub(super) async fn refuse_if_pruned(
    flags: &ConnectionFlags,
    namespace: Option<String>,
    folded: &[&Value],
) -> Result<(), Error> {
    let live = match look(flags, namespace.as_deref().or(flags.namespace.as_deref()), folded).await {
        Ok(live) => live,
        Err(Error::NoConfig) => {
            warn(
                "could not look for live StatefulSets that need `protect` first (no cluster is configured); --offline does not try",
            );
            return Ok(());
        }
        Err(error) => {
            return Err(Error::Refused(format!(
                "{error}; to wrap without looking at the live StatefulSets, pass --offline"
            )));
        }
    };
    let at_risk = live.iter().filter_map(|Object { metadata }| {
        let applier = Applier::all_of(metadata).find(|applier| applier.would_prune(metadata))?;
        Some((applier, metadata.namespace.as_deref()?, metadata.name.as_deref()?))
    });
    let at_risk: Vec<_> = at_risk.collect();
    let Some((applier, namespace, _)) = at_risk.first() else { return Ok(()) };
    let names =
        at_risk.iter().filter(|(_, other, _)| other == namespace).map(|(.., name)| *name).collect::<Vec<_>>().join(" ");
    Err(Error::Refused(format!(
        "{applier} would delete the live StatefulSets once they leave its manifests; first run `kubectl rolloutchain protect -n {namespace} {names}`, \
         or pass -n if these manifests are for another namespace"
    )))
}

/// Manifests often name no namespace, and a post-renderer is not told Helm's. Then every namespace counts.
async fn look(flags: &ConnectionFlags, namespace: Option<&str>, folded: &[&Value]) -> Result<Vec<Object>, Error> {
    let scope = Session::open(&as_helm_would(flags)?).await?.cluster.within(namespace);
    let mut live = Vec::new();
    for set in folded {
        let selector = format!("metadata.name={}", name(set));
        live.extend(match scope.list(Kind::StatefulSet, &ListParams::default().fields(&selector)).await {
            Err(error) if error.code() == Some(403) && namespace.is_none() => {
                return Err(Error::Refused(
                    "the manifests name no namespace, and you may not look in all; pass -n".into(),
                ));
            }
            sets => sets?,
        });
    }
    Ok(live)
}

/// Helm's variables can send the manifests to another cluster than kubectl's.
fn as_helm_would(flags: &ConnectionFlags) -> Result<ConnectionFlags, Error> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let mut flags = flags.clone();
    if flags.kubeconfig.context.is_none() && flags.kubeconfig.kubeconfig.is_none() {
        if variable("HELM_KUBEAPISERVER").is_some() {
            return Err(Error::Refused(
                "HELM_KUBEAPISERVER names the cluster; name it here with --context or --kubeconfig".into(),
            ));
        }
        flags.kubeconfig.context = variable("HELM_KUBECONTEXT");
    }
    Ok(flags)
}
