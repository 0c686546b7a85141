//! What the registration has to cover, given the chains that there are.

use std::collections::{BTreeSet, HashMap};

use crate::{controller::informer::ChainRef, planner::Guards, resource::RolloutChain};

#[derive(Default)]
pub(in crate::controller) struct Coverage {
    /// Those that have had a chain in this term.
    pub(super) namespaces: BTreeSet<String>,
    /// Only of the chains that have any.
    guards: HashMap<ChainRef, Guards>,
}

impl Coverage {
    /// Takes in a chain as it is now, or that it has gone. Says whether that has changed anything.
    pub fn note(&mut self, reference: &ChainRef, chain: Option<&RolloutChain>) -> bool {
        let is_new = reference.namespace.clone().is_some_and(|namespace| self.namespaces.insert(namespace));
        let guards = chain.map(Guards::of).filter(|guards| !guards.is_empty());
        let before = match guards.clone() {
            Some(guards) => self.guards.insert(reference.clone(), guards),
            None => self.guards.remove(reference),
        };
        is_new || before != guards
    }

    pub(super) fn guards(&self) -> Guards {
        let mut all = Guards::default();
        self.guards.values().for_each(|guards| all.add(guards));
        all
    }
}
