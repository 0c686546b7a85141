//! The `MutatingWebhookConfiguration`. Its conditions keep every write from us that we would leave alone, so that an
//! operator that is down or slow is in nobody else's way.

use std::collections::BTreeSet;

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use thiserror::Error;

use super::{
    conditions::{CHANGES_TEMPLATE, Conditions, annotation, is_bypassed, is_ours, is_unchanged, label},
    guards::Guards,
};
use crate::{
    planner::{objects::Identity, render::overlay},
    resource::{Digest, keys},
};

/// The StatefulSet controller has a few workers for the whole cluster, and each waits this long for a webhook that hangs.
const STATUS_SECONDS: u32 = 1;
const OPTIONAL_SECONDS: u32 = 2;
const REQUIRED_SECONDS: u32 = 5;
const EVICTION_SECONDS: u32 = 10;
/// A CEL expression can have 100,000 characters.
const NAMES_A_WEBHOOK: usize = 500;

/// Where the API server finds the webhook.
#[derive(Clone, Debug)]
pub enum Endpoint {
    Url(String),
    Service { namespace: String, name: String },
}

/// How much is registered. The probe comes first, so that a webhook that cannot be reached refuses nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registered {
    Probe,
    Whole,
    /// The same, with the guards that have this digest.
    Guards(Digest),
}

impl Registered {
    /// The name of its probe, which the API server quotes.
    pub fn probe(self) -> &'static str {
        match self {
            Self::Probe => "reachable.rolloutchain.dev",
            Self::Whole => "registered.rolloutchain.dev",
            Self::Guards(_) => "guards.rolloutchain.dev",
        }
    }

    /// What the probe's label says.
    fn token(self) -> String {
        if let Self::Guards(digest) = self { digest.suffix() } else { "true".into() }
    }
}

/// Why the webhook is not in force.
#[derive(Clone, Debug, Default, PartialEq, Eq, Error)]
pub enum NoWebhook {
    #[default]
    #[error(
        "the operator runs without its admission webhook; set the chart's value webhook.enabled, or pass --webhook-url"
    )]
    NotServed,
    #[error(
        "the admission webhook is not registered; apply the operator's chart or install.yaml again, \
         or with watchNamespace have an admin run `kubectl rolloutchain register-webhook`"
    )]
    NotRegistered,
    #[error(
        "an admin has registered the webhook for this namespace, and the operator may not add StatefulSets to it; \
         install the operator without watchNamespace"
    )]
    CannotGuard,
    #[error("the API server cannot reach the admission webhook; let it connect to the operator's webhook port ({0})")]
    Unreachable(String),
    #[error("the admission webhook cannot be set up or tested ({0})")]
    Untested(String),
}

pub struct Registration<'a> {
    /// The one namespace that the operator watches.
    pub watched: Option<&'a str>,
    pub endpoint: &'a Endpoint,
    /// PEM.
    pub authorities: &'a str,
    /// The operator's namespace, whose deletion takes the registration along.
    pub home: Option<&'a Identity>,
    /// A new StatefulSet has no label of ours, so in these namespaces we are asked about all.
    pub with_chains: &'a BTreeSet<String>,
    pub guards: &'a Guards,
}

impl Registration<'_> {
    /// Where the API server sends the scale-downs. It may send the same write to be held.
    pub const SCALE_DOWN_PATH: &'static str = "/scale-down";
    /// Where it sends the writes to a chain that are to be signed.
    pub const SIGN_PATH: &'static str = "/sign";

    /// All of it.
    pub fn extent(&self) -> Registered {
        if self.guards.is_empty() { Registered::Whole } else { Registered::Guards(self.guards.digest()) }
    }

    /// The name of the configuration.
    pub fn name(watched: Option<&str>) -> String {
        watched.map_or_else(|| "rolloutchain".into(), |watched| format!("rolloutchain-{watched}"))
    }

    /// The name of the Secret with its key.
    pub fn secret(watched: Option<&str>) -> String {
        Self::name(watched) + "-webhook"
    }

    /// What a dry run creates to find out whether the API server calls us. We refuse it, and so does validation.
    pub fn probe(extent: Registered) -> Value {
        let metadata = json!({"name": "rolloutchain-probe", "labels": {keys::PROBE: extent.token()}});
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata})
    }

    pub fn object(&self, extent: Registered) -> Value {
        let probe = |extent: Registered, selector| {
            let probe = json!({"name": extent.probe(), "objectSelector": selector, "rules": rules("CREATE", &["statefulsets"])});
            self.webhook(probe, "Fail", OPTIONAL_SECONDS)
        };
        let mut webhooks = Vec::new();
        if let Registered::Guards(_) = extent {
            webhooks.push(probe(extent, json!({"matchLabels": {keys::PROBE: extent.token()}})));
            webhooks.extend(self.for_evictions());
            webhooks.extend(self.for_scale_downs());
        }
        if extent == Registered::Probe {
            webhooks.push(probe(extent, labelled(keys::PROBE)));
        } else {
            webhooks.push(probe(Registered::Whole, labelled(keys::PROBE)));
            webhooks.extend(self.for_updates());
            webhooks.extend(self.for_creations());
            webhooks.push(self.for_exec_hooks());
            webhooks.extend(self.for_signatures());
        }
        let owner =
            |home: &Identity| json!({"apiVersion": "v1", "kind": "Namespace", "name": home.name, "uid": home.uid});
        let owners: Vec<_> = self.home.into_iter().map(owner).collect();
        // AKS would otherwise add to every `namespaceSelector`, and we would take that out again.
        let annotations = json!({"admissions.enforcer/disabled": "true"});
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": Self::name(self.watched), "annotations": annotations, "ownerReferences": owners},
            "webhooks": webhooks,
        })
    }

    /// They are called in this order, and each sees what the one before has made of the object.
    fn for_updates(&self) -> [Value; 5] {
        let Conditions {
            is_ours,
            is_guarded,
            restarts_pods,
            lifts_hold,
            resumes,
            drops_label,
            misleads,
            drops_condition,
        } = Conditions::new();
        let own_write = format!("{is_ours} && !request.dryRun && {} != ''", label("object", keys::REFERENCED));
        let (both, status) = (&["statefulsets", "deployments"][..], &["statefulsets/status"][..]);
        let hold = format!("{is_guarded} && ({restarts_pods} || {lifts_hold})");
        let pause = format!("{is_guarded} && ({CHANGES_TEMPLATE} || {resumes})");
        [
            ("hold", &["statefulsets"][..], "Fail", REQUIRED_SECONDS, hold),
            ("pause", &["deployments"], "Fail", REQUIRED_SECONDS, pause),
            ("metadata", both, "Ignore", OPTIONAL_SECONDS, format!("{is_guarded} && {drops_label} || {own_write}")),
            ("status", status, "Fail", STATUS_SECONDS, format!("{is_guarded} && {misleads}")),
            ("condition", status, "Ignore", STATUS_SECONDS, format!("{is_guarded} && {drops_condition}")),
        ]
        .map(|(name, resources, on_failure, seconds, expression)| {
            let webhook = json!({
                "name": format!("{name}.rolloutchain.dev"),
                // A selector costs the API server far less than CEL does.
                "objectSelector": labelled(if name == "condition" { keys::REFERENCED } else { keys::CHAIN }),
                "rules": rules("UPDATE", resources),
                "matchConditions": [{"name": "concerns-us", "expression": expression}],
                // To see what a later webhook makes of our own write.
                "reinvocationPolicy": if name == "metadata" { "IfNeeded" } else { "Never" },
            });
            self.webhook(webhook, on_failure, seconds)
        })
    }

    fn for_creations(&self) -> Option<Value> {
        let namespaces: Vec<_> =
            self.watched.map_or_else(|| self.with_chains.iter().map(String::as_str).collect(), |watched| vec![watched]);
        let webhook = json!({
            "name": "create.rolloutchain.dev",
            "namespaceSelector": among(&namespaces),
            "rules": rules("CREATE", &["statefulsets"]),
            "matchConditions": [{"name": "concerns-us", "expression": format!("!{} && !{}", is_ours(), is_bypassed())}],
        });
        (!namespaces.is_empty()).then(|| self.webhook(webhook, "Ignore", OPTIONAL_SECONDS))
    }

    /// The API server itself finds out whether a write of an `exec` hook is allowed, and sends us only those to refuse.
    fn for_exec_hooks(&self) -> Value {
        let is_unchanged = is_unchanged(&["pods[?hook].?exec"]);
        let writes_exec = format!(
            "object.?spec.?steps.orValue([]).exists(step, ['before', 'onStart', 'after', 'decommission'].exists(hook, \
             step.?pods[?hook].?exec.?command.hasValue() && (oldObject == null || \
             object.spec.?adopt.orValue(false) && !oldObject.spec.?adopt.orValue(false) || \
             !oldObject.spec.steps.exists(old, {is_unchanged}))))"
        );
        let may_exec = "authorizer.group('').resource('pods').subresource('exec').namespace(request.namespace).check('create').allowed()";
        let webhook = json!({
            "name": "exec-needs-the-right-to-exec.rolloutchain.dev",
            "rules": rules_for_chains(&["CREATE", "UPDATE"]),
            "matchConditions": [{"name": "concerns-us", "expression": format!("{writes_exec} && !{may_exec}")}],
        });
        self.webhook(webhook, "Fail", OPTIONAL_SECONDS)
    }

    /// A restore from backup must not need us, and the names that it brings never count.
    fn for_signatures(&self) -> [Value; 2] {
        let is_set = |key| format!("!({} in ['', {}])", annotation("object", key), annotation("oldObject", key));
        let sets_one = [keys::APPROVE, keys::SKIP, keys::OPEN_WINDOW, keys::SIGNATURES].map(is_set).join(" || ");
        let may_drop_approval = format!(
            "oldObject.?status.?phase.orValue('') != 'Ready' && oldObject.spec.steps.exists(old, \
             (has(old.approval) || old.?canary.orValue([]).exists(stop, has(stop.approval))) && \
             !object.?spec.?steps.orValue([]).exists(step, {}))",
            is_unchanged(&["approval", "canary"])
        );
        [
            ("sign", "UPDATE", "Fail", format!("{sets_one} || {may_drop_approval}")),
            ("unsign", "CREATE", "Ignore", format!("{} != ''", annotation("object", keys::SIGNATURES))),
        ]
        .map(|(name, operation, on_failure, expression)| {
            let webhook = json!({
                "name": format!("{name}.rolloutchain.dev"),
                "clientConfig": self.at(Self::SIGN_PATH),
                "rules": rules_for_chains(&[operation]),
                "matchConditions": [{"name": "concerns-us", "expression": expression}],
            });
            self.webhook(webhook, on_failure, REQUIRED_SECONDS)
        })
    }

    fn for_evictions(&self) -> Vec<Value> {
        let rule =
            json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]});
        let webhook = self.webhook(json!({"rules": [rule], "sideEffects": "NoneOnDryRun"}), "Fail", EVICTION_SECONDS);
        let workload = "request.name.substring(0, request.name.lastIndexOf('-'))";
        naming(&self.guards.evictions, ("eviction", &webhook), workload, "request.name.matches('-[0-9]+$')")
    }

    fn for_scale_downs(&self) -> Vec<Value> {
        let rules = rules("UPDATE", &["statefulsets", "statefulsets/scale"]);
        let webhook = json!({"rules": rules, "clientConfig": self.at(Self::SCALE_DOWN_PATH)});
        let webhook = self.webhook(webhook, "Fail", OPTIONAL_SECONDS);
        let [new, old] = ["object", "oldObject"].map(|object| {
            (format!("{object}.spec.?replicas.orValue(0)"), format!("{object}.spec.?ordinals.?start.orValue(0)"))
        });
        let removes_pods =
            format!("!{} && !{} && ({} < {} || {} != {})", is_ours(), is_bypassed(), new.0, old.0, new.1, old.1);
        naming(&self.guards.scale_downs, ("scale-down", &webhook), "request.name", &removes_pods)
    }

    fn at(&self, path: &str) -> Value {
        match self.endpoint {
            Endpoint::Url(url) => json!({"url": format!("{}{path}", url.trim_end_matches('/'))}),
            Endpoint::Service { .. } => json!({"service": {"path": path}}),
        }
    }

    fn webhook(&self, particulars: Value, on_failure: &str, seconds: u32) -> Value {
        let authorities = ByteString(self.authorities.into());
        let client = match self.endpoint {
            Endpoint::Url(url) => json!({"url": url, "caBundle": authorities}),
            Endpoint::Service { namespace, name } => {
                json!({"service": {"namespace": namespace, "name": name}, "caBundle": authorities})
            }
        };
        let mut webhook = json!({
            "admissionReviewVersions": ["v1"],
            "clientConfig": client,
            "failurePolicy": on_failure,
            "sideEffects": "None",
            "timeoutSeconds": seconds,
        });
        if let Some(watched) = self.watched {
            overlay(&mut webhook, json!({"namespaceSelector": among(&[watched])}));
        }
        overlay(&mut webhook, particulars);
        webhook
    }
}

/// Copies of a webhook that together are called for these StatefulSets alone. `workload` is CEL for the one in a request.
fn naming(all: &BTreeSet<String>, (kind, webhook): (&str, &Value), workload: &str, condition: &str) -> Vec<Value> {
    let all: Vec<_> = all.iter().collect();
    let copy = |(names, number): (&[&String], u32)| {
        let mut namespaces: Vec<_> = names.iter().filter_map(|name| name.split('/').next()).collect();
        namespaces.dedup();
        let expression = format!("{condition} && request.namespace + '/' + {workload} in {}", json!(names));
        let mut webhook = webhook.clone();
        let particulars = json!({
            "name": format!("{kind}-{number}.rolloutchain.dev"),
            "namespaceSelector": among(&namespaces),
            "matchConditions": [{"name": "concerns-us", "expression": expression}],
        });
        overlay(&mut webhook, particulars);
        webhook
    };
    all.chunks(NAMES_A_WEBHOOK).zip(1..).map(copy).collect()
}

fn rules(operation: &str, resources: &[&str]) -> Value {
    json!([{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": [operation], "resources": resources}])
}

fn rules_for_chains(operations: &[&str]) -> Value {
    json!([{"apiGroups": ["rolloutchain.dev"], "apiVersions": ["*"], "operations": operations, "resources": ["rolloutchains"]}])
}

fn labelled(key: &str) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": "Exists"}]})
}

fn among(namespaces: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}]})
}
