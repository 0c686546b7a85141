//! The `MutatingWebhookConfiguration`. Its conditions keep every write from us that we would leave alone, so that an
//! operator that is down or slow is in nobody else's way.

use std::collections::BTreeSet;

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use thiserror::Error;

use crate::{
    planner::{objects::Identity, render::overlay},
    resource::keys,
};

/// The StatefulSet controller has a few workers for the whole cluster, and each waits this long for a webhook that hangs.
const STATUS_SECONDS: u32 = 1;
const OPTIONAL_SECONDS: u32 = 2;
const REQUIRED_SECONDS: u32 = 5;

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
}

impl Registered {
    /// The name of its probe, which the API server quotes.
    pub fn probe(self) -> &'static str {
        match self {
            Self::Probe => "reachable.rolloutchain.dev",
            Self::Whole => "registered.rolloutchain.dev",
        }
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
}

impl Registration<'_> {
    /// The name of the configuration.
    pub fn name(watched: Option<&str>) -> String {
        watched.map_or_else(|| "rolloutchain".into(), |watched| format!("rolloutchain-{watched}"))
    }

    /// The name of the Secret with its key.
    pub fn secret(watched: Option<&str>) -> String {
        Self::name(watched) + "-webhook"
    }

    /// What a dry run creates to find out whether the API server calls us. We refuse it, and so does validation.
    pub fn probe() -> Value {
        let metadata = json!({"name": "rolloutchain-probe", "labels": {keys::PROBE: "true"}});
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata})
    }

    pub fn object(&self, extent: Registered) -> Value {
        let probe =
            json!({"name": extent.probe(), "objectSelector": labelled(keys::PROBE), "rules": rules("CREATE", "")});
        let mut webhooks = vec![self.webhook(probe, "Fail", OPTIONAL_SECONDS)];
        if extent == Registered::Whole {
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
    fn for_updates(&self) -> [Value; 4] {
        let Conditions { is_ours, is_guarded, restarts_pods, lifts_hold, drops_label, misleads, drops_condition } =
            Conditions::new();
        let own_write = format!("{is_ours} && !request.dryRun && {} != ''", label("object", keys::REFERENCED));
        [
            ("hold", "", "Fail", REQUIRED_SECONDS, format!("{is_guarded} && ({restarts_pods} || {lifts_hold})")),
            ("metadata", "", "Ignore", OPTIONAL_SECONDS, format!("{is_guarded} && {drops_label} || {own_write}")),
            ("status", "/status", "Fail", STATUS_SECONDS, format!("{is_guarded} && {misleads}")),
            ("condition", "/status", "Ignore", STATUS_SECONDS, format!("{is_guarded} && {drops_condition}")),
        ]
        .map(|(name, subresource, on_failure, seconds, expression)| {
            let webhook = json!({
                "name": format!("{name}.rolloutchain.dev"),
                "objectSelector": labelled(keys::CHAIN),
                "rules": rules("UPDATE", subresource),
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
            "rules": rules("CREATE", ""),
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
            "object.?spec.?steps.orValue([]).exists(step, ['before', 'onStart', 'after'].exists(hook, \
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
            restarts_pods: format!(
                "object.spec.template != oldObject.spec.template || {reaches_more} && {may_have_outdated_pods}"
            ),
            lifts_hold: format!(
                "{has_hold} && (object.spec.updateStrategy != oldObject.spec.updateStrategy || {changes_hold} || {drops_label})"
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

fn rules(operation: &str, subresource: &str) -> Value {
    let resource = format!("statefulsets{subresource}");
    json!([{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]}])
}

fn labelled(key: &str) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": "Exists"}]})
}

fn among(namespaces: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}]})
}
