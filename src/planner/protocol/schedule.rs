//! What each step does or waits for, as one plan finds it.

use super::{
    action::Action,
    reason::{Stall, Wait, Why},
};
use crate::resource::Gate;

/// One step's part, or the chain's own.
pub(crate) struct Decision {
    /// The step's index.
    pub step: Option<usize>,
    pub why: Why,
    /// The gate that it stands at, and what that waits for.
    pub gate: Option<(Gate, Wait)>,
    /// The stop or pod whose gate that is, as the beginning of a message.
    pub place: String,
    pub action: Option<Action>,
}

impl Decision {
    pub fn new(step: Option<usize>, why: impl Into<Why>) -> Self {
        Self { step, why: why.into(), gate: None, place: String::new(), action: None }
    }

    pub fn is_stall(&self) -> bool {
        matches!(self.why, Why::Stall(_))
    }

    pub fn message(&self) -> String {
        format!("{}{}", self.place, self.why)
    }

    /// Whether it only waits for its step's pods.
    pub fn awaits_pods(&self) -> bool {
        let (Why::Wait(wait) | Why::Stall(Stall::Deadline(wait))) = &self.why else { return false };
        self.action.is_none() && matches!(wait, Wait::Pods(_) | Wait::Queued { .. } | Wait::Degraded { .. })
    }

    pub fn doing(self, action: impl Into<Option<Action>>) -> Self {
        Self { action: action.into(), ..self }
    }
}

/// A decision for each step that is at work. The first speaks for the chain. With none, the chain is Ready.
#[derive(Default)]
pub(crate) struct Schedule(Vec<Decision>);

impl Schedule {
    /// In the order of the steps, with a stall ahead of the rest.
    pub fn in_order(mut decisions: Vec<Decision>) -> Self {
        decisions.sort_by_key(|decision| decision.step);
        Self(decisions).stalls_first()
    }

    /// A stall speaks for the chain.
    pub fn stalls_first(mut self) -> Self {
        self.0.sort_by_key(|decision| !decision.is_stall());
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn current(&self) -> Option<&Decision> {
        self.0.first()
    }

    pub fn of(&self, step: usize) -> Option<&Decision> {
        self.0.iter().find(|decision| decision.step == Some(step))
    }

    pub fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.0.iter()
    }

    pub fn map(self, change: impl FnMut(Decision) -> Decision) -> Self {
        self.0.into_iter().map(change).collect()
    }

    /// The same, for a change that may have a question.
    pub fn try_map<E>(self, change: impl FnMut(Decision) -> Result<Decision, E>) -> Result<Self, E> {
        self.0.into_iter().map(change).collect()
    }

    /// The first decision with something to do. A plan has one action, and the others come in the plans after it.
    pub fn acting(&self) -> Option<&Decision> {
        self.0.iter().find(|decision| decision.action.is_some())
    }

    /// An eviction speaks for a chain that has nothing else to say, or if it has stalled.
    pub fn with_eviction(mut self, eviction: Option<Decision>) -> Self {
        let eviction = eviction.filter(|eviction| eviction.is_stall() || self.is_empty());
        self.0.splice(..0, eviction);
        self
    }

    /// The same schedule, with another reason for the chain.
    pub fn explained(mut self, step: Option<usize>, why: impl Into<Why>) -> Self {
        match self.0.first_mut() {
            Some(current) => (current.step, current.why, current.place) = (step, why.into(), String::new()),
            None => self.0.push(Decision::new(step, why)),
        }
        self
    }
}

impl From<Decision> for Schedule {
    fn from(decision: Decision) -> Self {
        Self(vec![decision])
    }
}

impl FromIterator<Decision> for Schedule {
    fn from_iter<I: IntoIterator<Item = Decision>>(decisions: I) -> Self {
        Self(decisions.into_iter().collect())
    }
}
