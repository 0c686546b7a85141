//! The living planner, spoken to as in 0.1.0.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{
    objects::Job,
    protocol::{Action, Fact, Question, StandIn},
};
use crate::{
    planner::{self as living, Child, Manifest, Observed},
    released::{
        api::{Gate, RolloutChain, RolloutChainStatus, StallReason},
        twin::Twin,
    },
    resource,
};

#[derive(Clone, Debug)]
pub struct Cached {
    pub chain: Arc<RolloutChain>,
    pub children: Vec<Arc<Child>>,
    pub jobs: Vec<Arc<Job>>,
}

#[derive(Clone, Debug)]
pub enum Plan {
    Act(Action),
    Defer(Duration),
    Wait(Option<Duration>),
}

#[derive(Debug)]
pub struct Preview {
    pub revision: i64,
    pub unwinds: bool,
    pub steps: Vec<StepPreview>,
    pub dropped: Vec<String>,
}

#[derive(Debug)]
pub struct StepPreview {
    pub name: String,
    pub change: Result<Option<Box<Manifest>>, (StallReason, String)>,
    pub gates: Vec<Gate>,
}

#[derive(Clone, Debug, Default)]
pub struct Receipts {
    living: living::Receipts,
    /// The last status, if it had fields that a frozen one cannot store. The planner would write them for ever.
    whole_status: Option<resource::RolloutChainStatus>,
}

#[derive(Clone, Debug)]
pub struct Pass {
    living: living::Pass,
    chain: Arc<RolloutChain>,
    whole_status: Option<resource::RolloutChainStatus>,
}

pub fn settled_status(chain: &RolloutChain) -> Option<&RolloutChainStatus> {
    chain.status.as_ref().filter(|_| living::settled_status(&chain.clone().thaw()).is_some())
}

pub fn plan(chain: &RolloutChain, observed: &Observed, now: Timestamp) -> Plan {
    Plan::freeze(living::plan(&chain.clone().thaw(), observed, now)).unwrap_or_else(|answer| {
        let mut observed = observed.clone();
        observed.learn(*answer);
        plan(chain, &observed, now)
    })
}

fn thaw(chain: &RolloutChain, whole_status: Option<&resource::RolloutChainStatus>) -> Arc<resource::RolloutChain> {
    let whole = whole_status.cloned().filter(|whole| chain.status == Some(Twin::freeze(whole.clone())));
    let chain = chain.clone().thaw();
    Arc::new(resource::RolloutChain { status: whole.or(chain.status), ..chain })
}

impl Plan {
    fn freeze(plan: living::Plan) -> Result<Self, StandIn> {
        Ok(match plan {
            living::Plan::Act(action) => Self::Act(Action::freeze(action)?),
            living::Plan::Defer(delay) => Self::Defer(delay),
            living::Plan::Wait(wake) => Self::Wait(wake),
        })
    }
}

impl Receipts {
    pub fn is_empty(&self) -> bool {
        self.living.is_empty() && self.whole_status.is_none()
    }
}

impl Pass {
    pub fn new(
        Cached { chain, children, jobs }: Cached,
        Receipts { living, whole_status }: Receipts,
        has_prometheus: bool,
    ) -> Self {
        let jobs = jobs.iter().map(|job| Arc::new(job.thaw_for(chain.uid()))).collect();
        let cached = living::Cached { chain: thaw(&chain, whole_status.as_ref()), children, jobs };
        let living = living::Pass::new(cached, living, has_prometheus);
        Self { chain: Twin::freeze(living.chain().clone()), living, whole_status }
    }

    pub fn chain(&self) -> &Arc<RolloutChain> {
        &self.chain
    }

    pub fn next(&mut self, now: Timestamp) -> Plan {
        let plan = self.living.next(now);
        if let living::Plan::Act(living::Action::WriteStatus(status, _)) = &plan {
            self.whole_status =
                Some((**status).clone()).filter(|whole| RolloutChainStatus::freeze(whole.clone()).thaw() != *whole);
        }
        Plan::freeze(plan).unwrap_or_else(|answer| {
            self.living.learn(*answer);
            self.next(now)
        })
    }

    pub fn preview(&self, now: Timestamp) -> Result<Preview, Question> {
        let living::Preview { revision, unwinds, steps, dropped } =
            match self.living.preview(now).map_err(Question::freeze) {
                Ok(preview) => preview,
                Err(Ok(question)) => return Err(question),
                Err(Err(answer)) => {
                    let mut informed = self.clone();
                    informed.living.learn(*answer);
                    return informed.preview(now);
                }
            };
        let steps = steps.into_iter().map(|living::StepPreview { name, change, gates, .. }| {
            let change = change.map_err(|(reason, message)| (Twin::freeze(reason), message));
            StepPreview { name, change, gates: Twin::freeze(gates) }
        });
        Ok(Preview { revision, unwinds, steps: steps.collect(), dropped })
    }

    pub fn learn(&mut self, fact: Fact) {
        let fact = match fact {
            Fact::Chain(chain) => {
                self.chain = chain;
                living::Fact::Chain(thaw(&self.chain, self.whole_status.as_ref()))
            }
            fact => fact.thaw(self.chain.uid()),
        };
        self.living.learn(fact);
    }

    pub fn finish(self) -> Receipts {
        Receipts { living: self.living.finish(), whole_status: self.whole_status }
    }
}
