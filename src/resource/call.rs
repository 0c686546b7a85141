//! The hooks that are no Job: a command in the pod, or an HTTP request to it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::json;
use strum::Display;

use super::{
    duration::Duration,
    json::Json,
    schema::{name_property, not_zero, refuse_ttl, require},
};

const USUAL_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

/// Like a probe, it is repeated until it succeeds.
#[derive(Clone, Debug)]
pub enum Call {
    Exec(Exec),
    Http(Http),
}

/// A command that runs in the pod, again and again until it exits with 0. Needs the chart's value rbac.exec.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Exec {
    /// The program and its arguments. There is no shell unless this names one.
    #[schemars(length(min = 1))]
    pub command: Vec<String>,
    /// The pod's first container by default.
    #[schemars(length(min = 1, max = 63))]
    pub container: Option<String>,
    /// How long one attempt may take: 10s by default, and at most 5m.
    #[schemars(transform = not_zero, transform = short)]
    pub timeout: Option<Duration>,
}

/// A request to the pod's IP, sent again and again until it is answered with 2xx. `${POD}` in the path, a header's value or the body is the pod's name.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Http {
    /// A number, or the name of a container's port.
    #[schemars(extend("minimum" = 1, "maximum" = 65535, "maxLength" = 15))]
    pub port: IntOrString,
    /// With any query. `/` by default.
    #[schemars(length(max = 4096), regex(pattern = "^/[!-~]*$"))]
    pub path: Option<String>,
    /// GET by default.
    #[schemars(regex(pattern = "^[A-Z]{1,16}$"))]
    pub method: Option<String>,
    /// HTTP by default. As with a probe, the certificate of HTTPS is not verified.
    pub scheme: Option<Scheme>,
    /// Values by name.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Text, sent as it is. Give its Content-Type in the headers.
    pub body: Option<String>,
    /// How long one attempt may take: 10s by default, and at most 5m.
    #[schemars(transform = not_zero, transform = short)]
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "lowercase")]
pub enum Scheme {
    #[default]
    Http,
    Https,
}

/// What the schema knows of a hook under `pods`.
#[derive(Deserialize, JsonSchema)]
#[schemars(transform = one_kind)]
pub(super) struct PodHook {
    exec: Option<Exec>,
    http: Option<Http>,
}

impl Call {
    /// None if the hook is a Job spec.
    pub(crate) fn of(hook: &Json) -> Option<Self> {
        let PodHook { exec, http } = hook.parse().ok()?;
        exec.map(Self::Exec).or(http.map(Self::Http))
    }

    pub(crate) fn is_exec(&self) -> bool {
        matches!(self, Self::Exec(_))
    }

    pub(crate) fn timeout(&self) -> std::time::Duration {
        let (Self::Exec(Exec { timeout, .. }) | Self::Http(Http { timeout, .. })) = self;
        timeout.map_or(USUAL_TIMEOUT, |timeout| timeout.0)
    }
}

/// Nothing else happens to its chain during an attempt.
fn short(schema: &mut Schema) {
    let message = "one attempt can take at most 5m; have the hook fail sooner, since it is repeated";
    require(schema, "duration(self) <= duration('5m')", message);
}

fn one_kind(schema: &mut Schema) {
    schema.insert("x-kubernetes-preserve-unknown-fields".into(), json!(true));
    refuse_ttl(schema);
    name_property(schema, "template", "object", "The pod template of a Job spec.");
    name_property(schema, "timeout", "string", "Not allowed here, but in exec or http.");
    require(schema, "!has(self.timeout)", "put timeout inside exec or http");
    let kinds = "(has(self.exec) ? 1 : 0) + (has(self.http) ? 1 : 0) + (has(self.template) ? 1 : 0) <= 1";
    require(schema, kinds, "a hook is one of exec, http and a Job spec");
}
