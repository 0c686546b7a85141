//! The `MutatingWebhookConfiguration`. Its conditions keep every write from us that we would leave alone, so that an
//! operator that is down or slow is in nobody else's way.

use std::collections::BTreeSet;

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use thiserror::Error;

use super::guards::Guards;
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
const CHANGES_TEMPLATE: &str = "object.spec.template != oldObject.spec.template";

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
    /// Where the API server sends the scale-downs that are to be refused. It may send the same write to be held.
    pub const SCALE_DOWN_PATH: &'static str = "/scale-down";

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
            webhooks.push(self.for_chains());
        }
        let owner =
            |home: &Identity| json!({"apiVersion": "v1", "kind": "Namespace", "name": home.name, "uid": home.uid});
        let owners: Vec<_> = self.home.into_iter().map(owner).collect();
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": Self::name(self.watched), "ownerReferences": owners},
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
        [
            (
                "hold",
                &["statefulsets"][..],
                "Fail",
                REQUIRED_SECONDS,
                format!("{is_guarded} && ({restarts_pods} || {lifts_hold})"),
            ),
            (
                "pause",
                &["deployments"],
                "Fail",
                REQUIRED_SECONDS,
                format!("{is_guarded} && ({CHANGES_TEMPLATE} || {resumes})"),
            ),
            ("metadata", both, "Ignore", OPTIONAL_SECONDS, format!("{is_guarded} && {drops_label} || {own_write}")),
            ("status", status, "Fail", STATUS_SECONDS, format!("{is_guarded} && {misleads}")),
            ("condition", status, "Ignore", STATUS_SECONDS, format!("{is_guarded} && {drops_condition}")),
        ]
        .map(|(name, resources, on_failure, seconds, expression)| {
            let webhook = json!({
                "name": format!("{name}.rolloutchain.dev"),
                "objectSelector": labelled(keys::CHAIN),
                "rules": rules("UPDATE", resources),
                "matchConditions": [{"name": "concerns-us", "expression": expression}],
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
    fn for_chains(&self) -> Value {
        let same = |field| format!("step.?{field} == old.?{field}");
        let is_unchanged =
            ["name", "workloadRef", "template.?metadata.?name", "pods[?hook].?exec"].map(same).join(" && ");
        let writes_exec = format!(
            "object.?spec.?steps.orValue([]).exists(step, ['before', 'onStart', 'after', 'decommission'].exists(hook, \
             step.?pods[?hook].?exec.?command.hasValue() && (oldObject == null || \
             object.spec.?adopt.orValue(false) && !oldObject.spec.?adopt.orValue(false) || \
             !oldObject.spec.steps.exists(old, {is_unchanged}))))"
        );
        let may_exec = "authorizer.group('').resource('pods').subresource('exec').namespace(request.namespace).check('create').allowed()";
        let rule = json!({
            "apiGroups": ["rolloutchain.dev"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["rolloutchains"],
        });
        let webhook = json!({
            "name": "exec-needs-the-right-to-exec.rolloutchain.dev",
            "rules": [rule],
            "matchConditions": [{"name": "concerns-us", "expression": format!("{writes_exec} && !{may_exec}")}],
        });
        self.webhook(webhook, "Fail", OPTIONAL_SECONDS)
    }

    fn for_evictions(&self) -> Vec<Value> {
        let rule =
            json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]});
        let webhook = self.webhook(json!({"rules": [rule], "sideEffects": "NoneOnDryRun"}), "Fail", EVICTION_SECONDS);
        let workload = "request.name.substring(0, request.name.lastIndexOf('-'))";
        naming(&self.guards.evictions, ("eviction", &webhook), workload, "request.name.matches('-[0-9]+$')")
    }

    /// The API server sends us only those to refuse.
    fn for_scale_downs(&self) -> Vec<Value> {
        let rules = rules("UPDATE", &["statefulsets", "statefulsets/scale"]);
        let mut webhook = self.webhook(json!({"rules": rules}), "Fail", OPTIONAL_SECONDS);
        let client = match self.endpoint {
            Endpoint::Url(url) => json!({"url": format!("{}{}", url.trim_end_matches('/'), Self::SCALE_DOWN_PATH)}),
            Endpoint::Service { .. } => json!({"service": {"path": Self::SCALE_DOWN_PATH}}),
        };
        overlay(&mut webhook, json!({"clientConfig": client}));
        let [new, old] = ["object", "oldObject"].map(|object| {
            (format!("{object}.spec.?replicas.orValue(0)"), format!("{object}.spec.?ordinals.?start.orValue(0)"))
        });
        let removes_pods =
            format!("!{} && !{} && ({} < {} || {} != {})", is_ours(), is_bypassed(), new.0, old.0, new.1, old.1);
        naming(&self.guards.scale_downs, ("scale-down", &webhook), "request.name", &removes_pods)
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

/// CEL about an update. Each may let more through to us than `write` and `status` act on, and never less.
struct Conditions {
    is_ours: String,
    /// It is someone else's write to a chain's StatefulSet, which is neither going nor exempt.
    is_guarded: String,
    restarts_pods: String,
    lifts_hold: String,
    /// For a Deployment: it would lift a hold, or let pods go that its owner had kept.
    resumes: String,
    drops_label: String,
    /// As it is, this status would tell a waiter that the rollout is over, or give a held pod the new template.
    misleads: String,
    drops_condition: String,
}

impl Conditions {
    fn new() -> Self {
        let partition = |object| format!("{object}.spec.updateStrategy.?rollingUpdate.?partition.orValue(0)");
        let is_on_delete = |object| format!("{object}.spec.updateStrategy.type == 'OnDelete'");
        let is_reconciling = |object| {
            format!(
                "{object}.status.?conditions.orValue([]).exists(c, c.?reason.orValue('') == '{}')",
                keys::WAITING_FOR_CHAIN
            )
        };
        let (was_reconciling, old_partition) = (is_reconciling("oldObject"), partition("oldObject"));
        let (old_hold, own_partition) =
            (annotation("oldObject", keys::HOLD), annotation("oldObject", keys::OWN_PARTITION));
        let (old_chain, referenced) = (label("oldObject", keys::CHAIN), label("oldObject", keys::REFERENCED));

        let has_hold = format!("({old_hold} != '' || {referenced} == '{}')", keys::ALWAYS_HELD);
        let is_held =
            format!("{old_partition} > 0 && ({has_hold} || !({own_partition} in ['', string({old_partition})]))");
        let keeps_current_revision = format!("({is_held} || {} == 'true')", annotation("oldObject", keys::BEFORE_STOP));
        let reaches_more = format!(
            "!({}) && ({} || {} < {old_partition})",
            is_on_delete("object"),
            is_on_delete("oldObject"),
            partition("object")
        );
        let may_have_outdated_pods = "(oldObject.status.?observedGeneration.orValue(0) < oldObject.metadata.generation || \
             oldObject.status.?updatedReplicas.orValue(0) < oldObject.status.replicas || \
             oldObject.status.?updatedReplicas.orValue(0) < oldObject.spec.replicas)";
        let drops_label = format!("{} != {old_chain}", label("object", keys::CHAIN));
        let changes_hold = format!("{} != {old_hold}", annotation("object", keys::HOLD));
        let moves = |field| format!("object.status.?{field} != oldObject.status.?{field}");
        Self {
            is_ours: is_ours(),
            is_guarded: format!(
                "!{} && !{} && {old_chain} != '' && !has(oldObject.metadata.deletionTimestamp)",
                is_ours(),
                is_bypassed()
            ),
            restarts_pods: format!("{CHANGES_TEMPLATE} || {reaches_more} && {may_have_outdated_pods}"),
            lifts_hold: format!(
                "{has_hold} && (object.spec.updateStrategy != oldObject.spec.updateStrategy || {changes_hold} || {drops_label})"
            ),
            resumes: format!(
                "oldObject.spec.?paused.orValue(false) && !object.spec.?paused.orValue(false) && \
                 ({has_hold} || {may_have_outdated_pods}) || {has_hold} && ({changes_hold} || {drops_label})"
            ),
            misleads: format!(
                "({referenced} != '' && ({has_hold} || {was_reconciling}) && {} || {keeps_current_revision} && {})",
                moves("observedGeneration"),
                moves("currentRevision")
            ),
            drops_condition: format!("{was_reconciling} && !{}", is_reconciling("object")),
            drops_label,
        }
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

/// By its field manager, since the operator may share a user with its admin. To borrow that gains no more than `bypass` does.
fn is_ours() -> String {
    let managers = json!([keys::FIELD_MANAGER, keys::RECREATE_MANAGER, keys::REGROW_MANAGER]);
    format!("(request.options.?fieldManager.orValue('') in {managers})")
}

fn is_bypassed() -> String {
    format!("({} == 'true')", annotation("object", keys::BYPASS))
}

fn label(object: &str, key: &str) -> String {
    format!("{object}.metadata.?labels[?'{key}'].orValue('')")
}

fn annotation(object: &str, key: &str) -> String {
    format!("{object}.metadata.?annotations[?'{key}'].orValue('')")
}

fn rules(operation: &str, resources: &[&str]) -> Value {
    json!([{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": [operation], "resources": resources}])
}

fn labelled(key: &str) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": "Exists"}]})
}

fn among(namespaces: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}]})
}
