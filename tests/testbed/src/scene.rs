//! One test's world: a namespace of its own in the shared cluster, and an operator for it.

mod commands;
mod observe;
mod webhook;

use std::{
    ops::Deref,
    path::PathBuf,
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::{Api, Cluster, Operator, Proxy, Rules, eventually};

static SHARED: LazyLock<Cluster> = LazyLock::new(start_cluster);
/// For the tests that disturb the control plane, one at a time, so that the others need not wait for them.
static SPARE: LazyLock<Cluster> = LazyLock::new(start_cluster);
static TURN_ON_SPARE: Mutex<()> = Mutex::new(());

fn start_cluster() -> Cluster {
    Cluster::start().unwrap_or_else(|error| panic!("no cluster: {error:#}"))
}

/// Derefs to the API in its namespace. Methods without a name to go by are about the chain `db`.
pub struct Scene {
    pub cluster: &'static Cluster,
    pub operator: Option<Operator>,
    /// The operator's kubeconfig.
    pub account: PathBuf,
    pub flags: Vec<String>,
    api: Api,
    alone: Option<MutexGuard<'static, ()>>,
}

impl Deref for Scene {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Scene {
    /// A scene with its operator running.
    #[expect(clippy::new_without_default, reason = "it starts processes")]
    pub fn new() -> Self {
        Self::unattended().attended()
    }

    /// The same with its webhook in force, which a reference needs. That costs the API server time, so others go without.
    pub fn admitting() -> Self {
        let mut scene = Self::unattended();
        scene.allow_webhook();
        scene.attended()
    }

    /// From its next start on, the operator serves its webhook.
    pub fn allow_webhook(&mut self) {
        if self.flags.iter().all(|flag| !flag.starts_with("--webhook")) {
            self.flags.push(Operator::allow_webhook(self.cluster, &self.namespace, false));
        }
    }

    /// The webhook's configuration, as `Api` names it.
    pub fn registration(&self) -> String {
        format!("mutatingwebhookconfiguration/rolloutchain-{}", self.namespace)
    }

    /// A scene whose operator has not been started.
    pub fn unattended() -> Self {
        Self::build(&SHARED, None)
    }

    /// A scene that has a cluster to itself, so that it may freeze or restart the control plane.
    pub fn alone() -> Self {
        Self::build(&SPARE, Some(TURN_ON_SPARE.lock())).attended()
    }

    /// A scene on a cluster of the caller's, whose operator has not been started.
    pub fn on(cluster: &'static Cluster) -> Self {
        Self::build(cluster, None)
    }

    /// A second handle on a scene, with an operator of its own that has not been started.
    pub fn on_the_same_namespace(other: &Self) -> Self {
        let (account, flags, api) = (other.account.clone(), other.flags.clone(), other.api.clone());
        Self { cluster: other.cluster, operator: None, account, flags, api, alone: None }
    }

    /// A scene whose operator talks through a proxy.
    pub fn proxied() -> (Self, Proxy) {
        let mut scene = Self::unattended();
        let proxy = Proxy::start(&scene.account);
        scene.account.clone_from(&proxy.kubeconfig);
        (scene.attended(), proxy)
    }

    /// A scene in which this chain has been rolled out.
    #[track_caller]
    pub fn with(chain: &Value) -> Self {
        let scene = Self::new();
        scene.roll_out(chain);
        scene
    }

    fn build(cluster: &'static Cluster, alone: Option<MutexGuard<'static, ()>>) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let namespace = format!("test-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let api = cluster.namespace(&namespace);
        let account = Operator::account(cluster, &namespace, false);
        Self { cluster, operator: None, account, flags: vec![format!("--namespace={namespace}")], api, alone }
    }

    fn attended(mut self) -> Self {
        if std::env::var_os("TESTBED_WEBHOOK").is_some() {
            self.allow_webhook();
        }
        self.restart_operator();
        self
    }

    /// Kills the operator, if it runs, and starts another.
    pub fn restart_operator(&mut self) {
        self.operator = None;
        let lag = std::env::var("TESTBED_LAG").ok().map(|most| most.parse().expect("TESTBED_LAG in milliseconds"));
        let account = lag.map_or(self.account.clone(), |most| Proxy::lagging(&self.account, most).kubeconfig);
        self.operator = Some(Operator::start(&account, &self.flags));
    }

    pub fn operator(&self) -> &Operator {
        self.operator.as_ref().expect("a running operator")
    }

    pub fn steer(&self, change: impl FnOnce(&mut Rules)) {
        self.cluster.kubelet.steer(&self.namespace, change);
    }

    /// New pods whose names start so do not turn ready until [`Scene::heal`].
    pub fn hold(&self, prefix: &str) {
        self.steer(|rules| rules.held.extend([prefix.into()]));
    }

    /// Makes a pod unready until [`Scene::heal`]. Waits for its StatefulSet to say so, and for a running operator to
    /// have seen that: its watch on chains may be ahead of that on StatefulSets.
    pub fn take_down(&self, pod: &str) {
        self.steer(|rules| rules.down.extend([pod.into()]));
        let name = pod.rsplit_once('-').expect("a pod's name").0;
        eventually("the pod counts as down", || {
            let (set, status) = (self.get(&format!("statefulset/{name}")), self.status());
            let ready = set["status"]["readyReplicas"].as_i64().unwrap_or(0);
            let mut steps = status["steps"].as_array().into_iter().flatten();
            let is_seen = steps.any(|step| step["statefulSet"] == name && step["readyReplicas"] == ready);
            set["spec"]["replicas"] != ready && (is_seen || self.operator.is_none())
        });
    }

    /// Puts every pod on this image into a crash loop until [`Scene::heal`].
    pub fn crash(&self, image: &str) {
        self.steer(|rules| rules.crashing.extend([image.into()]));
    }

    pub fn heal(&self) {
        self.steer(|rules| {
            *rules = Rules { pace: rules.pace, is_on_loopback: rules.is_on_loopback, ..Rules::default() }
        });
    }

    pub fn annotate(&self, name: &str, value: &str) {
        self.patch("chain/db", &json!({"metadata": {"annotations": {format!("rolloutchain.dev/{name}"): value}}}));
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        if self.alone.is_some() {
            self.cluster.thaw_controllers();
        }
        let log = self.operator.take().map(|operator| operator.process.log()).unwrap_or_default();
        // The API server goes through every configuration for every write.
        self.request(http::Method::DELETE, &self.registration(), &Value::Null).ok();
        if std::thread::panicking() {
            let chains = self.request(http::Method::GET, "chain", &Value::Null).unwrap_or_default();
            let statuses: Vec<_> =
                chains["items"].as_array().into_iter().flatten().take(3).map(|chain| &chain["status"]).collect();
            eprintln!("the operator's log:\n{log}\nthe statuses:\n{}", json!(statuses));
        } else if self.alone.is_none() {
            // A missing verb must fail a test even where the operator gets by without it. A restarted API server
            // forbids everything for a moment, so a scene that may restart it is exempt.
            assert!(
                !log.contains("cannot ") || !log.contains("system:serviceaccount"),
                "the chart's rules fall short:\n{log}"
            );
        }
    }
}
