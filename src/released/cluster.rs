//! Calls to the API server, each with a deadline.

use super::protocol::{Fact, Question};
pub use crate::client::{Cluster, DEADLINE, Error, Kind, LeanChain, Patch, Trial, root_cause};
use crate::resource::RolloutChain;

/// When a connection counts as dead.
pub const LONGEST_SILENCE: std::time::Duration = std::time::Duration::from_secs(90);

impl Cluster {
    /// The answer, or nothing if the chain is gone.
    pub async fn answer(&self, chain: &RolloutChain, question: &Question) -> Result<Option<Fact>, Error> {
        Ok(self.ask(chain, &question.clone().into()).await?.and_then(Fact::freeze))
    }
}

impl LeanChain {
    /// This copy as a fact about `chain`, unless it is another chain of the same name.
    pub fn news_of(self, chain: &RolloutChain) -> Option<Fact> {
        self.into_fact(chain).and_then(Fact::freeze)
    }
}
