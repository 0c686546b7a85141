//! What the user asks of one step.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Approval, Call, Check, Duration, Gate, Gates, GatesOn, Json, PodsSpec, Scope, Stop, WorkloadRef,
    pod_by_pod::rising,
    schema::{DNS_LABEL, job_spec, named_list, not_zero},
};

/// One workload, and the gates around its update.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.template) != has(self.workloadRef)", "message": "a step needs either a template or a workloadRef, and not both"},
    {"rule": "!has(self.onAbort) || has(self.before)", "message": "onAbort undoes the before hook, so the step needs one"},
    {
        "rule": "self.?workloadRef.?kind.orValue('') != 'Deployment' || !has(self.pods) && size(self.?canary.orValue([])) == 0",
        "message": "a Deployment cannot have canary or pods, since its controller chooses the pods; use its own maxSurge and maxUnavailable",
    },
    {
        "rule": "!has(self.workloadRef) || !has(self.pods) || !has(self.pods.decommission)",
        "message": "pods.decommission needs a template that sets replicas: with a workloadRef, the chain could not tell that the owner had gone back to the larger size",
    },
    {
        "rule": "!has(self.template) || !has(self.pods) || !has(self.pods.last) && self.pods.?maxUnavailable.orValue(1) == 1 || self.template.spec.?updateStrategy.?type.orValue('') == 'OnDelete'",
        "message": "pods.last and a pods.maxUnavailable above 1 need updateStrategy.type: OnDelete, since RollingUpdate replaces one pod at a time from the highest",
    },
]))]
pub struct StepSpec {
    /// The step's name: lower-case letters, digits and dashes, unique in the chain.
    #[schemars(length(min = 1, max = 63), regex(pattern = DNS_LABEL))]
    pub name: String,
    /// The StatefulSet, which the chain writes.
    pub template: Option<Template>,
    /// In place of a template: a StatefulSet or Deployment that Helm, Flux, Argo CD or anyone else keeps writing. The chain holds its pods back until its turn.
    pub workload_ref: Option<Box<WorkloadRef>>,
    /// Neighbouring steps with the same group may roll together, up to maxParallel. The next step waits for them all.
    #[schemars(length(min = 1, max = 63), regex(pattern = DNS_LABEL))]
    pub group: Option<String>,
    /// Overrides the chain's progressDeadline for this step.
    #[schemars(transform = not_zero)]
    pub progress_deadline: Option<Duration>,
    /// Manual waits for the annotation `rolloutchain.dev/approve=<step>@<status.revision>` before anything else.
    pub approval: Option<Approval>,
    /// A Job spec. The Job must succeed before the StatefulSet is touched.
    #[schemars(transform = job_spec)]
    pub before: Option<Json>,
    /// A Job spec. The Job runs once the StatefulSet is ready, and must succeed.
    #[schemars(transform = job_spec)]
    pub after: Option<Json>,
    /// How long the StatefulSet must stay ready. Starts again when a pod loses readiness.
    pub soak: Option<Duration>,
    /// Prometheus queries that must hold throughout the soak, or once without one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), transform = named_list)]
    pub checks: Vec<Check>,
    /// A Job spec that undoes `before`. It runs once the step is back on its old template, if `before` had started and `after` will now not run.
    #[schemars(transform = job_spec)]
    pub on_abort: Option<Json>,
    /// When the step has to pass its gates: on `AnyChange` of its template, which is the default, or only on a `PodChange` that replaces running pods.
    pub gates_on: Option<GatesOn>,
    /// Stops on the way through the step's pods, each with gates of its own. They apply when running pods are replaced, and not on the way back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), transform = rising)]
    pub canary: Vec<Stop>,
    /// Lets the step's pods go one by one, each while the others are available. Under OnDelete the operator deletes them. `{}` is enough.
    pub pods: Option<Box<PodsSpec>>,
}

/// A StatefulSet's metadata and spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Template {
    /// The StatefulSet's name, labels and annotations.
    #[serde(default, skip_serializing_if = "TemplateMetadata::is_empty")]
    pub metadata: TemplateMetadata,
    /// Any StatefulSet spec; see `kubectl explain statefulset.spec`. Fields left out belong to others, such as replicas under an autoscaler.
    pub spec: Json,
}

/// The metadata that a step may set on its StatefulSet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// The StatefulSet's name, of at most 52 characters. Defaults to `<chain>-<step>`. A new name is a new StatefulSet.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub name: Option<String>,
    /// Labels for the StatefulSet itself, not its pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the StatefulSet itself, not its pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl StepSpec {
    /// What this step's workload goes by, which is the step's identity.
    pub fn workload(&self, chain: &str) -> String {
        let own = self.template.as_ref().and_then(|template| template.metadata.name.clone());
        let given = self.workload_ref.as_deref().map(WorkloadRef::key).or(own).filter(|name| !name.is_empty());
        given.unwrap_or_else(|| [chain, &self.name].join("-"))
    }

    /// Whether we let its pods go one by one.
    pub fn goes_pod_by_pod(&self) -> bool {
        self.pods.is_some() || !self.canary.is_empty()
    }

    /// How many of its pods may then be down at once.
    pub(crate) fn most_unavailable(&self) -> usize {
        self.pods.as_ref().and_then(|pods| pods.max_unavailable).map_or(1, |most| most as usize)
    }

    pub(crate) fn has_pod_gates(&self) -> bool {
        !self.gates(Scope::ANY_POD).is_empty()
    }

    pub(crate) fn decommissions(&self) -> bool {
        self.gates(Scope::ANY_POD).has(Gate::Decommission)
    }

    pub(crate) fn has_exec_hook(&self) -> bool {
        self.gates(Scope::ANY_POD).hooks().filter_map(|(_, hook)| Call::of(hook)).any(|call| call.is_exec())
    }

    pub(crate) fn stops(&self) -> impl Iterator<Item = Scope> {
        self.canary.iter().zip(1..).map(|(stop, number)| Scope::Stop { number, pods: stop.pods })
    }

    pub(crate) fn scopes(&self) -> impl Iterator<Item = Scope> {
        let pod = self.pods.as_ref().map(|_| Scope::ANY_POD);
        [Scope::Step].into_iter().chain(self.stops()).chain(pod)
    }

    pub(crate) fn gates(&self, scope: Scope) -> Gates<'_> {
        let gates = match scope {
            Scope::Step => Some(Gates {
                approval: self.approval,
                before: self.before.as_ref(),
                after: self.after.as_ref(),
                on_abort: self.on_abort.as_ref(),
                soak: self.soak,
                checks: &self.checks,
                ..Gates::default()
            }),
            Scope::Stop { number, .. } => self.canary.get(number.wrapping_sub(1)).map(|stop| Gates {
                approval: stop.approval,
                after: stop.after.as_ref(),
                soak: stop.soak,
                checks: &stop.checks,
                ..Gates::default()
            }),
            Scope::Pod { .. } => self.pods.as_ref().map(|pods| Gates {
                before: pods.before.as_ref(),
                on_start: pods.on_start.as_ref(),
                after: pods.after.as_ref(),
                decommission: pods.decommission.as_ref(),
                soak: pods.soak,
                checks: &pods.checks,
                ..Gates::default()
            }),
        };
        gates.unwrap_or_default()
    }

    /// What the `approve` annotation calls the step, or one of its stops.
    pub(crate) fn approval_name(&self, scope: Scope) -> String {
        scope.stop().map_or_else(|| self.name.clone(), |number| format!("{}/{number}", self.name))
    }

    /// What `approve` can name: the step, and those of its stops that wait for a person.
    pub(crate) fn approvals(&self) -> impl Iterator<Item = String> {
        self.scopes().filter(|scope| self.gates(*scope).has(Gate::Approval)).map(|scope| self.approval_name(scope))
    }

    pub(crate) fn all_gates(&self) -> impl Iterator<Item = Gates<'_>> {
        self.scopes().map(|scope| self.gates(scope))
    }
}

impl TemplateMetadata {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
