//! Whose gates: the step's own, a stop's or a pod's.

use serde::{Deserialize, Serialize};

use super::{
    PodCount,
    gates::{Gate, Gates},
    spec::StepSpec,
};

/// Where in a step some gates stand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    #[default]
    Step,
    /// At a stop of its canary.
    Stop {
        /// From 1.
        number: usize,
        /// What tells it from the stop that had this number before an edit.
        pods: PodCount,
    },
    Pod {
        ordinal: i32,
        /// What tells this time from the others, since a pod may go twice in one revision.
        #[serde(rename = "visit")]
        disruption: u32,
    },
}

impl Scope {
    /// All pods have the same gates, so this one can stand for them.
    pub(crate) const ANY_POD: Self = Self::Pod { ordinal: 0, disruption: 0 };

    pub fn ordinal(self) -> Option<i32> {
        if let Self::Pod { ordinal, .. } = self { Some(ordinal) } else { None }
    }

    pub fn stop(self) -> Option<usize> {
        if let Self::Stop { number, .. } = self { Some(number) } else { None }
    }

    /// The path from a step to one of these gates.
    pub(crate) fn field(self, gate: impl std::fmt::Display) -> String {
        match self {
            Self::Step => gate.to_string(),
            Self::Stop { number, .. } => format!("canary[{}].{gate}", number.saturating_sub(1)),
            Self::Pod { .. } => format!("pods.{gate}"),
        }
    }
}

impl StepSpec {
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
                after: pods.after.as_ref(),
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
