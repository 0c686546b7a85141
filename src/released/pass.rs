//! The living planner, spoken to as in 0.1.0.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::protocol::{Action, Fact, Job, Question};
use crate::{
    planner::{self as living, Child, Observed, Preview, Receipts},
    resource::RolloutChain,
};

/// What the informers hold for one chain.
#[derive(Clone, Debug)]
pub struct Cached {
    /// The chain.
    pub chain: Arc<RolloutChain>,
    /// The StatefulSets with its label.
    pub children: Vec<Arc<Child>>,
    /// The Jobs with its label.
    pub jobs: Vec<Arc<Job>>,
}

/// What to do next.
#[derive(Clone, Debug)]
pub enum Plan {
    /// Do this, then plan again.
    Act(Action),
    /// Nothing but a status that can wait this long. [`Pass`] keeps the time.
    Defer(Duration),
    /// Nothing, until something changes or this much time has passed.
    Wait(Option<Duration>),
}

impl Plan {
    fn freeze(plan: living::Plan) -> Result<Self, Box<living::Fact>> {
        Ok(match plan {
            living::Plan::Act(action) => Self::Act(Action::freeze(action)?),
            living::Plan::Defer(delay) => Self::Defer(delay),
            living::Plan::Wait(wake) => Self::Wait(wake),
        })
    }
}

/// Decides the next action. The same arguments always give the same plan.
pub fn plan(chain: &RolloutChain, observed: &Observed, now: Timestamp) -> Plan {
    Plan::freeze(living::plan(chain, observed, now)).unwrap_or_else(|answer| {
        let mut observed = observed.clone();
        observed.learn(*answer);
        plan(chain, &observed, now)
    })
}

/// One reconcile of one chain: call [`Pass::next`], do what it says, [`Pass::learn`] the result, and repeat.
#[derive(Clone, Debug)]
pub struct Pass(living::Pass);

impl Pass {
    /// Starts from the caches, as far as the receipts of earlier passes allow.
    pub fn new(Cached { chain, children, jobs }: Cached, receipts: Receipts, has_prometheus: bool) -> Self {
        let jobs = jobs.iter().map(|job| Arc::new(job.thaw(&chain))).collect();
        Self(living::Pass::new(living::Cached { chain, children, jobs }, receipts, has_prometheus))
    }

    /// The newest copy of the chain.
    pub fn chain(&self) -> &Arc<RolloutChain> {
        self.0.chain()
    }

    /// The next thing to do.
    pub fn next(&mut self, now: Timestamp) -> Plan {
        Plan::freeze(self.0.next(now)).unwrap_or_else(|answer| {
            self.0.learn(*answer);
            self.next(now)
        })
    }

    /// What rolling out the chain would do, or what has to be found out first.
    pub fn preview(&self, now: Timestamp) -> Result<Preview, Question> {
        self.0.preview(now).or_else(|question| {
            let answer = Question::freeze(question).map_or_else(Ok, Err)?;
            let mut informed = self.clone();
            informed.0.learn(*answer);
            informed.preview(now)
        })
    }

    /// Takes in what came of the last action.
    pub fn learn(&mut self, fact: Fact) {
        self.0.learn(fact.thaw(self.0.chain()));
    }

    /// Ends the pass, at any point.
    pub fn finish(self) -> Receipts {
        self.0.finish()
    }
}
