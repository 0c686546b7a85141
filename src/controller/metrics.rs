//! What `/metrics` and `/readyz` show.

mod per_chain;

use std::{
    fmt,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use futures::{Stream, StreamExt, stream};
use http::StatusCode;
use prometheus::{Histogram, HistogramOpts, IntCounterVec, IntGauge, Opts, Registry, TextEncoder, core::Collector};

use super::informer::LeaderCache;
use crate::planner::Event;

const RECONCILE_BUCKETS: [f64; 9] = [0.001, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 5.0, 15.0];
const ADMISSION_BUCKETS: [f64; 8] = [0.0005, 0.001, 0.002, 0.005, 0.02, 0.1, 0.5, 1.0];
const ROLLOUT_BUCKETS: [f64; 11] = [1.0, 5.0, 15.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 14400.0, 86400.0];

pub(super) struct Metrics {
    registry: Registry,
    reconciles: IntCounterVec,
    reconcile_duration: Histogram,
    rollouts: IntCounterVec,
    rollout_duration: Histogram,
    step_duration: Histogram,
    requests: IntCounterVec,
    admissions: IntCounterVec,
    admission_duration: Histogram,
    webhook_in_force: IntGauge,
    leader: IntGauge,
    cache: LeaderCache,
    ready: AtomicBool,
}

impl Metrics {
    pub fn new(cache: LeaderCache) -> prometheus::Result<Self> {
        let registry = Registry::new();
        let counter = |name, help, labels: &[&str], results: &[&str]| {
            let counter = IntCounterVec::new(Opts::new(name, help), labels)?;
            // A series that starts at 1 hides its first increase.
            for result in results {
                counter.with_label_values(&[result]).reset();
            }
            register(&registry, counter)
        };
        let histogram = |name, help, buckets: &[f64]| {
            register(&registry, Histogram::with_opts(HistogramOpts::new(name, help).buckets(buckets.into()))?)
        };
        let build = Opts::new("rolloutchain_build_info", "Always 1, labelled with the operator's version.");
        register(&registry, IntGauge::with_opts(build.const_label("version", env!("CARGO_PKG_VERSION")))?)?.set(1);
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        Ok(Self {
            reconciles: counter(
                "rolloutchain_reconciles_total",
                "Reconciles, by result.",
                &["result"],
                &["success", "conflict", "error"],
            )?,
            reconcile_duration: histogram(
                "rolloutchain_reconcile_duration_seconds",
                "How long a reconcile took.",
                &RECONCILE_BUCKETS,
            )?,
            rollouts: counter(
                "rolloutchain_rollouts_total",
                "Revisions that came to an end or stalled, by result.",
                &["result"],
                &["completed", "superseded", "stalled", "rolled_back"],
            )?,
            rollout_duration: histogram(
                "rolloutchain_rollout_duration_seconds",
                "From a new revision to Ready.",
                &ROLLOUT_BUCKETS,
            )?,
            step_duration: histogram(
                "rolloutchain_step_duration_seconds",
                "From a step's write to its being done.",
                &ROLLOUT_BUCKETS,
            )?,
            requests: counter(
                "rolloutchain_api_requests_total",
                "Requests to the API server, by verb and HTTP status.",
                &["verb", "code"],
                &[],
            )?,
            admissions: counter(
                "rolloutchain_admissions_total",
                "Requests to the admission webhook, by result.",
                &["result"],
                &["allowed", "held", "refused", "postponed", "probe", "error"],
            )?,
            admission_duration: histogram(
                "rolloutchain_admission_duration_seconds",
                "How long the admission webhook took to answer.",
                &ADMISSION_BUCKETS,
            )?,
            webhook_in_force: register(
                &registry,
                IntGauge::new(
                    "rolloutchain_webhook_in_force",
                    "1 on the leader while the API server calls the admission webhook.",
                )?,
            )?,
            leader: register(
                &registry,
                IntGauge::new("rolloutchain_leader", "1 while this process reconciles, 0 while it stands by.")?,
            )?,
            cache,
            ready: AtomicBool::default(),
            registry,
        })
    }

    pub fn set_ready(&self, ready: bool) {
        self.ready.store(ready, Ordering::Relaxed);
    }

    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    pub fn set_webhook_in_force(&self, is_in_force: bool) {
        self.webhook_in_force.set(is_in_force.into());
    }

    /// Only the leader can tell.
    pub fn lacks_webhook(&self) -> bool {
        self.leader.get() > self.webhook_in_force.get()
    }

    pub fn set_leader(&self, is_leader: bool) {
        self.leader.set(is_leader.into());
        self.set_webhook_in_force(false);
    }

    pub fn count_request(&self, verb: &str, code: Option<StatusCode>) {
        self.requests.with_label_values(&[verb, code.as_ref().map_or("error", StatusCode::as_str)]).inc();
    }

    pub fn count_reconcile(&self, result: &str, took: Duration) {
        self.reconciles.with_label_values(&[result]).inc();
        self.reconcile_duration.observe(took.as_secs_f64());
    }

    pub fn count_admission(&self, result: &str, took: Duration) {
        self.admissions.with_label_values(&[result]).inc();
        self.admission_duration.observe(took.as_secs_f64());
    }

    pub fn count_event(&self, event: &Event) {
        let result = match event {
            Event::RolloutCompleted { took, .. } => {
                self.rollout_duration.observe(took.as_secs_f64());
                "completed"
            }
            Event::RolloutSuperseded(_) => "superseded",
            Event::RollingBack { .. } => "rolled_back",
            Event::Stalled { .. } => "stalled",
            Event::StepDone { took: Some(took), .. } => return self.step_duration.observe(took.as_secs_f64()),
            _ => return,
        };
        self.rollouts.with_label_values(&[result]).inc();
    }

    pub fn render(&self) -> prometheus::Result<impl Stream<Item = Result<String, fmt::Error>> + use<>> {
        let own = TextEncoder::new().encode_to_string(&self.registry.gather())?;
        Ok(stream::iter([Ok(own)]).chain(per_chain::render(self.cache.chains())))
    }
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, collector: C) -> prometheus::Result<C> {
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
