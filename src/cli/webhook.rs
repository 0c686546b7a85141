//! `register-webhook`: what an operator for one namespace has no right to do for itself.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::api::DeleteParams;
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep};

use super::{Error, say, session::Session};
use crate::{
    client::{Authority, Cluster, Kind},
    planner::{Endpoint, Guards, NoWebhook, Registered, Registration},
};

const PATIENCE: Duration = Duration::from_secs(10);

/// All but the authority's key is our own, so nothing that the operator could write gets the admin's rights.
pub(super) async fn register(
    Session { namespace, cluster }: &Session,
    service: &str,
    watched: Option<&str>,
) -> Result<(), Error> {
    let watched = watched.unwrap_or(namespace);
    let secret = Registration::secret(Some(watched));
    let stored: Option<Secret> = cluster.get(Kind::Secret, &secret).await?;
    let authority = stored.as_ref().and_then(Authority::read).ok_or_else(|| {
        Error::Refused(format!(
            "namespace {namespace} has no Secret {secret} with a key; start the operator first, and pass its namespace as -n and its watchNamespace as --watched"
        ))
    })?;
    let registration = Registration {
        watched: Some(watched),
        endpoint: &Endpoint::Service { namespace: namespace.clone(), name: service.into() },
        authorities: &authority.pem(),
        home: Some(&cluster.identify_namespace(namespace).await?),
        with_chains: &BTreeSet::new(),
        guards: &Guards::default(),
    };
    // An earlier registration stays whole, even if it no longer works.
    if cluster.within(None).get::<IgnoredAny>(Kind::Webhook, &Registration::name(Some(watched))).await?.is_none() {
        let name = cluster.register(&registration, Registered::Probe).await?.name;
        if let Err(why) = reach(&cluster.within(Some(watched))).await {
            cluster.within(None).delete(Kind::Webhook, &name, &DeleteParams::default()).await?;
            return Err(Error::Refused(format!("nothing is registered, because {why}")));
        }
    }
    let name = cluster.register(&registration, Registered::Whole).await?.name;
    say(format_args!("registered MutatingWebhookConfiguration {name}; delete it when you uninstall the operator"))
}

/// The API server takes a moment to act on a registration.
async fn reach(cluster: &Cluster) -> Result<(), NoWebhook> {
    let started = Instant::now();
    loop {
        match cluster.probe_webhook(Registered::Probe).await {
            Err(NoWebhook::NotRegistered) if started.elapsed() < PATIENCE => sleep(PATIENCE / 50).await,
            verdict => return verdict,
        }
    }
}
