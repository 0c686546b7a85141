//! Keeping the webhook registered, and knowing whether it is in force.

use std::{collections::BTreeSet, pin::pin, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, future::ready};
use kube::{
    api::ObjectMeta,
    runtime::watcher::{Config, Event},
};
use serde::{Deserialize, de::IgnoredAny};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tracing::{info, warn};

use super::{Coverage, Webhook};
use crate::{
    client::{self, Cluster, Identified, Kind, Watched, backoff},
    planner::{Guards, Identity, NoWebhook, Registered, Registration},
};

/// A new registration or Service takes a moment to work, and an API server has its bad moments. No chain stalls for those.
const PATIENCE: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Without the right to watch a registration, only a probe can tell that it has gone.
const UNWATCHED_PROBE: Duration = Duration::from_mins(1);

pub(in crate::controller) struct Registrar<'a> {
    pub webhook: &'a Webhook,
    pub cluster: Cluster,
    /// The one namespace that the operator watches.
    pub watched: Option<&'a str>,
    pub coverage: watch::Receiver<Coverage>,
}

#[derive(Deserialize)]
struct Configuration {
    metadata: ObjectMeta,
    #[serde(default)]
    webhooks: Vec<IgnoredAny>,
}

impl Configuration {
    /// Argo CD takes an object with an owner for a child, and would leave it behind in an uninstall.
    fn may_have_owner(&self) -> bool {
        let mut managers = self.metadata.managed_fields.iter().flatten().filter_map(|entry| entry.manager.as_ref());
        !managers.any(|manager| manager.starts_with("argocd"))
    }
}

enum Attempt {
    /// It is in force, as this copy has it.
    Ours(Identity),
    /// An admin has registered it.
    Theirs,
    /// It is not in force, and only a person can change that.
    Missing,
    Failed(NoWebhook),
}

impl Registrar<'_> {
    /// Tells `report` why the webhook is not in force, or that it is and with which guards, whenever that changes. It never
    /// returns.
    pub async fn run(mut self, report: impl Fn(Option<NoWebhook>, Option<Arc<Guards>>)) {
        let (mut authorities, mut changes) = (self.webhook.certificates.authorities.subscribe(), pin!(self.changes()));
        let (mut reported, mut failures, mut failing_since) = (None, 0, None);
        let mut recent_edits = 0;
        loop {
            let trusted = authorities.borrow_and_update().clone();
            let (with_chains, guards) = {
                let coverage = self.coverage.borrow_and_update();
                (coverage.namespaces.clone(), Arc::new(coverage.guards()))
            };
            let attempt = self
                .attempt(&trusted, &with_chains, &guards)
                .await
                .unwrap_or_else(|error| Attempt::Failed(NoWebhook::Untested(error.to_string())));
            let (why, is_sure) = match &attempt {
                Attempt::Ours(_) | Attempt::Theirs => (None, true),
                Attempt::Missing => (Some(NoWebhook::NotRegistered), true),
                Attempt::Failed(why) => {
                    (Some(why.clone()), failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE)
                }
            };
            // The words of a failed call differ each time.
            let kind = why.as_ref().map(std::mem::discriminant);
            let guards = matches!(attempt, Attempt::Ours(_)).then_some(guards);
            if is_sure && reported != Some((kind, guards.clone())) {
                match &why {
                    None => info!("the admission webhook is in force"),
                    Some(why) => warn!("{why}"),
                }
                report(why.clone(), guards.clone());
                reported = Some((kind, guards));
            }
            (failures, failing_since) = if why.is_some() { (failures + 1, failing_since) } else { (0, None) };

            let longest = if is_sure { LONGEST_PAUSE } else { PATIENCE / 15 };
            let next_look = async {
                match attempt {
                    Attempt::Ours(ours) => {
                        let written = Instant::now();
                        changes.by_ref().any(|live| ready(live.is_none_or(|live| live != ours))).await;
                        // Each write makes every API server load its webhooks again.
                        recent_edits = if written.elapsed() > LONGEST_PAUSE { 0 } else { recent_edits + 1 };
                        sleep(backoff(FIRST_PAUSE, LONGEST_PAUSE, 2 * recent_edits)).await;
                    }
                    Attempt::Theirs => sleep(UNWATCHED_PROBE).await,
                    Attempt::Missing | Attempt::Failed(_) => sleep(backoff(FIRST_PAUSE, longest, failures)).await,
                }
            };
            tokio::select! {
                () = next_look => {}
                Ok(()) = authorities.changed() => {}
                Ok(()) = self.coverage.changed() => {}
            }
        }
    }

    async fn attempt(
        &self,
        authorities: &str,
        with_chains: &BTreeSet<String>,
        guards: &Guards,
    ) -> Result<Attempt, client::Error> {
        let Self { webhook: Webhook { endpoint, home, .. }, cluster, watched, .. } = self;
        let probed = cluster.within(watched.or(Some(home)));
        let live = match cluster.within(None).get::<Configuration>(Kind::Webhook, &Registration::name(*watched)).await {
            Err(error) if error.code() == Some(403) => {
                return Ok(match probed.probe_webhook(Registered::Whole).await {
                    Ok(()) => Attempt::Theirs,
                    Err(NoWebhook::NotRegistered) => Attempt::Missing,
                    Err(why) => Attempt::Failed(why),
                });
            }
            live => live?,
        };
        let home = cluster.identify_namespace(home).await?;
        let home = live.as_ref().is_none_or(Configuration::may_have_owner).then_some(&home);
        let registration = Registration { watched: *watched, endpoint, authorities, home, with_chains, guards };
        // What is in force stays so, even if it names an endpoint that has gone.
        if live.as_ref().is_none_or(|live| live.webhooks.len() <= 1) {
            match cluster.register(&registration, Registered::Probe).await {
                // The chart gives no right to create it, so that it stays removed.
                Err(error) if error.code() == Some(403) && live.is_none() => return Ok(Attempt::Missing),
                registered => registered?,
            };
            if let Err(why) = probed.probe_webhook(Registered::Probe).await {
                return Ok(Attempt::Failed(why));
            }
        }
        let ours = cluster.register(&registration, registration.extent()).await?;
        Ok(probed.probe_webhook(registration.extent()).await.map_or_else(Attempt::Failed, |()| Attempt::Ours(ours)))
    }

    /// Each copy of the configuration, or none when it may have gone.
    fn changes(&self) -> impl Stream<Item = Option<Identity>> + use<> {
        let only_ours = Config::default().fields(&format!("metadata.name={}", Registration::name(self.watched)));
        let watch = self.cluster.within(None).watch::<Identified>(Kind::Webhook, only_ours);
        watch.filter(|change| ready(change.is_news())).map(|change| match change {
            Watched::Event(Event::Apply(live)) => live.item.map(|live| live.metadata),
            _ => None,
        })
    }
}
