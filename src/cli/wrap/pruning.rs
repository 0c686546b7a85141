//! The look at the cluster that keeps `wrap` from getting a live StatefulSet deleted.

use std::time::Duration;

use serde_json::Value;

use super::name;
use crate::{
    cli::{
        Error,
        arguments::Connection,
        manager::{Manager, Object},
        session::Session,
        warn,
    },
    client::{self, Cluster, Kind},
    resource::keys,
};

/// `wrap` needs no cluster, so it does not wait long for one.
const LOOK_FOR: Duration = Duration::from_secs(5);

/// A StatefulSet that is folded leaves the manifests, and the tool that applies them would delete it.
pub(super) async fn refuse_if_pruned(
    connection: &Connection,
    namespace: Option<String>,
    folded: &[&Value],
) -> Result<(), Error> {
    let unchecked = |why: &dyn std::fmt::Display| {
        warn(&format!(
            "could not look for live StatefulSets that need `protect` first ({why}); --offline does not try"
        ));
        Ok(())
    };
    let look = async {
        live(&Session::open(connection).await?, namespace.or_else(|| connection.namespace.clone()), folded).await
    };
    let live = match tokio::time::timeout(LOOK_FOR, look).await {
        Ok(Ok(live)) => live,
        Ok(Err(Error::NoConfig)) => return unchecked(&"no cluster is configured"),
        Ok(Err(Error::Cluster(client::Error::Unreachable { why, .. }))) => return unchecked(&why),
        Err(_) => return unchecked(&"the cluster does not answer"),
        Ok(Err(error)) => {
            return Err(Error::Refused(format!(
                "{error}; to wrap without looking at the live StatefulSets, pass --offline"
            )));
        }
    };
    let at_risk = live
        .iter()
        .filter(|set| set.metadata.labels.iter().all(|labels| !labels.contains_key(keys::CHAIN)))
        .filter_map(|Object { metadata }| {
            let manager = Manager::all_of(metadata).find(|manager| manager.would_prune(metadata))?;
            Some((manager, metadata.namespace.as_deref()?, metadata.name.as_deref()?))
        });
    let at_risk: Vec<_> = at_risk.collect();
    let Some((manager, namespace, _)) = at_risk.first() else { return Ok(()) };
    let names =
        at_risk.iter().filter(|(_, other, _)| other == namespace).map(|(.., name)| *name).collect::<Vec<_>>().join(" ");
    Err(Error::Refused(format!(
        "{manager} would delete the live StatefulSets once they leave its manifests; first run `kubectl rolloutchain protect -n {namespace} {names}`, \
         or pass -n if these manifests are for another namespace"
    )))
}

/// Manifests often name no namespace, and a post-renderer is not told Helm's. Then every namespace counts.
async fn live(session: &Session, namespace: Option<String>, folded: &[&Value]) -> Result<Vec<Object>, Error> {
    let mut live = Vec::new();
    let scope = Cluster::new(session.client.clone(), namespace.clone());
    for set in folded {
        let selector = format!("metadata.name={}", name(set));
        let by_name = [("fieldSelector", &*selector)];
        live.extend(match scope.list(Kind::STATEFUL_SET, &by_name).await {
            Err(error) if error.code() == Some(403) && namespace.is_none() => {
                session.cluster.list(Kind::STATEFUL_SET, &by_name).await?
            }
            sets => sets?,
        });
    }
    Ok(live)
}
