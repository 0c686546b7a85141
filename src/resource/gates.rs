//! Gates are one mechanism at three scopes: the step, a stop of its canary, and each of its pods.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use super::{duration::Duration, json::Json};

/// What a step, a stop or a pod passes besides readiness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Gate {
    /// A person's word.
    Approval,
    /// A hook before the write.
    Before,
    /// A hook once a pod's containers run.
    #[strum(to_string = "onStart")]
    OnStart,
    /// A hook once ready.
    After,
    /// Time spent ready.
    Soak,
    /// Prometheus queries.
    Checks,
    /// A Job on the way back, in place of `After`.
    #[strum(to_string = "onAbort")]
    Abort,
    /// The claims grow, last before the write.
    Volumes,
    /// A hook before a scale-down removes a pod.
    Decommission,
}

/// When each gate runs, and in what order.
impl Gate {
    /// Before a step's write.
    pub(crate) const ON_ENTRY: &[Self] = &[Self::Approval, Self::Before];
    /// Once a step or a pod is ready on a new template. These judge what that does.
    pub(crate) const ON_EXIT: &[Self] = &[Self::After, Self::Soak, Self::Checks];
    pub(crate) const AT_STOP: &[Self] = &[Self::After, Self::Soak, Self::Checks, Self::Approval];
    /// Once a pod is ready on a template that needs no judging, as on the way back.
    pub(crate) const AFTER_POD: &[Self] = &[Self::After];
}

/// A Prometheus query that holds when it returns a non-empty vector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    /// The check's name in messages.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// PromQL, such as `sum(rate(errors_total[1m])) < 5`.
    #[schemars(length(min = 1, max = 4096))]
    pub query: String,
}

/// Who lets a step start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    /// A person, once for each revision.
    Manual,
}

/// The gates of one scope, as the spec gives them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Gates<'a> {
    pub approval: Option<Approval>,
    pub before: Option<&'a Json>,
    pub on_start: Option<&'a Json>,
    pub after: Option<&'a Json>,
    pub on_abort: Option<&'a Json>,
    pub decommission: Option<&'a Json>,
    pub soak: Option<Duration>,
    pub checks: &'a [Check],
}

impl<'a> Gates<'a> {
    pub fn has(self, gate: Gate) -> bool {
        match gate {
            Gate::Approval => self.approval.is_some(),
            Gate::Before | Gate::OnStart | Gate::After | Gate::Abort | Gate::Decommission => self.hook(gate).is_some(),
            Gate::Volumes => false,
            Gate::Soak => self.soak.is_some(),
            Gate::Checks => !self.checks.is_empty(),
        }
    }

    /// Those of these that it has.
    pub fn among(self, gates: &[Gate]) -> impl Iterator<Item = Gate> {
        gates.iter().copied().filter(move |gate| self.has(*gate))
    }

    pub fn is_empty(self) -> bool {
        !Gate::VARIANTS.iter().any(|gate| self.has(*gate))
    }

    /// The spec of a gate that is a hook.
    pub fn hook(self, gate: Gate) -> Option<&'a Json> {
        match gate {
            Gate::Before => self.before,
            Gate::OnStart => self.on_start,
            Gate::After => self.after,
            Gate::Abort => self.on_abort,
            Gate::Decommission => self.decommission,
            Gate::Approval | Gate::Soak | Gate::Checks | Gate::Volumes => None,
        }
    }

    pub fn hooks(self) -> impl Iterator<Item = (Gate, &'a Json)> {
        Gate::VARIANTS.iter().filter_map(move |gate| Some((*gate, self.hook(*gate)?)))
    }
}
