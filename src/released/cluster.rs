//! Calls to the API server, each with a deadline.

#![expect(deprecated, reason = "it speaks in the frozen planner's types")]

use std::sync::Arc;

use serde::{Deserialize, de::DeserializeOwned};

use super::{
    api::RolloutChain,
    rollout::{Fact, Pod, Question, Snapshot},
    twin::Twin,
};
pub use crate::client::{Cluster, DEADLINE, Error, Kind, Patch, Trial, root_cause};
use crate::{client, planner::Child};

pub const LONGEST_SILENCE: std::time::Duration = std::time::Duration::from_secs(90);

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "client::LeanChain")]
pub struct LeanChain(pub RolloutChain);

impl From<client::LeanChain> for LeanChain {
    fn from(chain: client::LeanChain) -> Self {
        Self(Twin::freeze(chain.0))
    }
}

impl LeanChain {
    pub fn news_of(self, chain: &RolloutChain) -> Option<Fact> {
        (self.0.uid() == chain.uid()).then(|| Fact::Chain(Arc::new(self.0)))
    }
}

impl Cluster {
    pub async fn answer(&self, chain: &RolloutChain, question: &Question) -> Result<Option<Fact>, Error> {
        Ok(self.ask(&chain.clone().thaw(), &question.clone().thaw()).await?.and_then(Fact::freeze))
    }

    pub async fn labelled<T: DeserializeOwned>(&self, kind: Kind, chain: &RolloutChain) -> Result<Vec<T>, Error> {
        self.labelled_for(kind, chain.name()).await
    }

    pub async fn pods(&self, child: &Child) -> Result<Vec<Pod>, Error> {
        self.pods_of(child).await.map(Twin::freeze)
    }

    pub async fn snapshot(&self, name: &str) -> Result<Option<Snapshot>, Error> {
        self.read_archive(name).await.map(Twin::freeze)
    }
}
