//! Taking a step pod by pod: `canary` and `pods`.

use std::{borrow::Cow, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    call::PodHook,
    duration::Duration,
    gates::{Approval, Check},
    json::Json,
    schema::{job_spec, named_list},
};

/// A stop on the way through a step's pods. Its gates run in this order: after, soak with checks, approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.after) || has(self.soak) || has(self.approval) || has(self.checks) && size(self.checks) > 0",
    "message": "a stop needs a gate: after, soak, checks or approval",
}]))]
pub struct Stop {
    /// How many pods run the new template at this stop, in all: a count, or a percentage that is rounded up.
    pub pods: PodCount,
    /// A Job spec. The Job runs once all the step's pods are ready, and must succeed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = job_spec)]
    pub after: Option<Json>,
    /// How long all the step's pods must stay ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak: Option<Duration>,
    /// Prometheus queries that must hold throughout the soak, or once without one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), transform = named_list)]
    pub checks: Vec<Check>,
    /// Manual waits for the annotation `rolloutchain.dev/approve=<step>/<stop>@<status.revision>`. Stops count from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
}

/// The order of a step's pods, and the gates around each.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodsSpec {
    /// The pods that go at the very end, such as the leader. Their labels are read afresh for each pod. OnDelete only.
    pub last: Option<LabelSelector>,
    /// How many pods may be unavailable at once; 1 by default. More is for OnDelete only.
    #[schemars(range(min = 1, max = 100), extend("format" = "int32"))]
    pub max_unavailable: Option<u32>,
    /// Must succeed before a ready pod is replaced: `exec`, `http` or a Job spec.
    #[schemars(with = "Option<PodHook>")]
    pub before: Option<Json>,
    /// Runs whenever a pod's containers have started, before it has to be ready, and must succeed: `exec`, `http` or a Job spec.
    #[schemars(with = "Option<PodHook>")]
    pub on_start: Option<Json>,
    /// Runs once the new pod is ready, and must succeed: `exec`, `http` or a Job spec.
    #[schemars(with = "Option<PodHook>")]
    pub after: Option<Json>,
    /// Must succeed before a smaller replicas in the template removes a pod: `exec`, `http` or a Job spec. Others can then no longer scale the StatefulSet down.
    #[schemars(with = "Option<PodHook>")]
    pub decommission: Option<Json>,
    /// How long the new pod must stay ready.
    pub soak: Option<Duration>,
    /// Prometheus queries that must hold throughout the soak, or once without one. `${POD}` is the pod's name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), transform = named_list)]
    pub checks: Vec<Check>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "IntOrString", into = "IntOrString")]
pub enum PodCount {
    Exactly(u32),
    /// This many in a hundred, rounded up.
    Percent(u8),
}

impl PodCount {
    pub fn of(self, replicas: usize) -> usize {
        match self {
            Self::Exactly(count) => replicas.min(count as usize),
            Self::Percent(percent) => replicas.saturating_mul(percent.into()).div_ceil(100),
        }
    }
}

impl fmt::Display for PodCount {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exactly(1) => write!(formatter, "1 pod"),
            Self::Exactly(count) => write!(formatter, "{count} pods"),
            Self::Percent(percent) => write!(formatter, "{percent}% of the pods"),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum IntOrString {
    Int(u32),
    String(String),
}

impl TryFrom<IntOrString> for PodCount {
    type Error = String;

    fn try_from(value: IntOrString) -> Result<Self, String> {
        match value {
            IntOrString::Int(count) => Ok(Self::Exactly(count)),
            IntOrString::String(text) => {
                let percent = text.strip_suffix('%').and_then(|number| number.parse().ok());
                percent.map(Self::Percent).ok_or_else(|| format!("{text:?} is not a percentage such as 50%"))
            }
        }
    }
}

impl From<PodCount> for IntOrString {
    fn from(count: PodCount) -> Self {
        match count {
            PodCount::Exactly(count) => Self::Int(count),
            PodCount::Percent(percent) => Self::String(format!("{percent}%")),
        }
    }
}

impl JsonSchema for PodCount {
    fn schema_name() -> Cow<'static, str> {
        "PodCount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "minimum": 1,
            "maximum": i32::MAX,
            "maxLength": 4,
            "pattern": "^([1-9][0-9]?|100)%$",
        })
    }
}

/// Counts rise, and so do percentages. How the two compare depends on the size, which may be an autoscaler's.
pub(super) fn rising(schema: &mut Schema) {
    // The API server prices `split` as if the text could be megabytes long, and would refuse the CRD.
    let percent = "size(stop.pods) == 2 ? int(stop.pods.charAt(0)) : size(stop.pods) == 3 ? int(stop.pods.charAt(0)) * 10 + int(stop.pods.charAt(1)) : 100";
    let rules = [("int", "int(stop.pods)"), ("string", percent)]
        .map(|(kind, number)| format!("self.filter(stop, type(stop.pods) == {kind}).map(stop, {number}).isSorted()"));
    schema.insert("x-kubernetes-list-type".into(), json!("map"));
    schema.insert("x-kubernetes-list-map-keys".into(), json!(["pods"]));
    let message = "each stop must have more pods than the one before it, since pods counts them in all";
    schema
        .insert("x-kubernetes-validations".into(), json!(rules.map(|rule| json!({"rule": rule, "message": message}))));
}

#[cfg(test)]
mod tests {
    use super::PodCount::{Exactly, Percent};

    #[test]
    fn a_percentage_is_rounded_up_and_no_count_exceeds_the_size() {
        let counts = [Exactly(2), Exactly(9), Percent(1), Percent(50), Percent(100)];
        assert_eq!(counts.map(|count| count.of(5)), [2, 5, 1, 3, 5]);
    }
}
