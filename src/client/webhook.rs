//! Registering the webhook, and finding out whether the API server calls it.

use serde::{Deserialize, de::IgnoredAny};

use super::{Cluster, Error, Kind, Patch};
use crate::planner::{Identity, NoWebhook, Registered, Registration};

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Identified {
    pub metadata: Identity,
}

impl Cluster {
    pub async fn identify_namespace(&self, name: &str) -> Result<Identity, Error> {
        let namespace: Option<Identified> = self.within(None).get(Kind::Namespace, name).await?;
        Ok(namespace.ok_or_else(|| Error::Outdated(format!("namespace {name}")))?.metadata)
    }

    /// Gives the configuration as it is afterwards.
    pub async fn register(&self, registration: &Registration<'_>, extent: Registered) -> Result<Identity, Error> {
        let (name, object) = (Registration::name(registration.watched), registration.object(extent));
        let stored: Identified = self.within(None).patch(Kind::Webhook, &name, Patch::Apply(&object)).await?;
        Ok(stored.metadata)
    }

    /// Whether the API server acts on so much of a registration, for this namespace.
    pub async fn probe_webhook(&self, extent: Registered) -> Result<(), NoWebhook> {
        let is_about = |message: &str, extent: Registered| message.contains(&format!("webhook \"{}\"", extent.probe()));
        match self.dry_run().create::<IgnoredAny>(Kind::StatefulSet, &Registration::probe(extent)).await {
            Err(Error::Answered { code: 403, message, .. }) if is_about(&message, extent) => Ok(()),
            Err(Error::Answered { code, message, .. })
                if [Registered::Probe, Registered::Whole, extent].iter().any(|any| is_about(&message, *any)) =>
            {
                let cause = message.rsplit("failed to call webhook: ").next().unwrap_or_default();
                Err(if code == 403 { NoWebhook::NotRegistered } else { NoWebhook::Unreachable(cause.into()) })
            }
            Ok(_) | Err(Error::Answered { code: 422, .. }) => Err(NoWebhook::NotRegistered),
            Err(error) => Err(NoWebhook::Untested(error.to_string())),
        }
    }
}
