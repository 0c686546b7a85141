//! Whose gates: the step's own, a stop's or a pod's.

use serde::{Deserialize, Serialize};

use super::PodCount;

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
