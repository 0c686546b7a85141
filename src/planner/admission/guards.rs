//! The StatefulSets whose evictions and scale-downs the webhook is asked about. Those requests carry no labels, so the
//! registration has to name each.

use std::collections::BTreeSet;

use crate::{
    planner::render::check_name,
    resource::{Digest, RolloutChain, StepSpec},
};

/// Each is `<namespace>/<name>`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Guards {
    pub(super) evictions: BTreeSet<String>,
    pub(super) scale_downs: BTreeSet<String>,
}

impl Guards {
    pub fn of(chain: &RolloutChain) -> Self {
        let named = |is_guarded: &dyn Fn(&StepSpec) -> bool| {
            let steps = chain.spec.steps.iter().filter(|step| is_guarded(step) && !chain.is_deleting());
            let names = steps.map(|step| step.workload(chain.name())).filter(|name| check_name(name).is_ok());
            names.map(|name| format!("{}/{name}", chain.namespace())).collect()
        };
        Self { evictions: named(&|_| chain.spec.guard_evictions), scale_downs: named(&StepSpec::decommissions) }
    }

    pub fn is_empty(&self) -> bool {
        self.evictions.is_empty() && self.scale_downs.is_empty()
    }

    pub fn add(&mut self, more: &Self) {
        self.evictions.extend(more.evictions.iter().cloned());
        self.scale_downs.extend(more.scale_downs.iter().cloned());
    }

    pub(crate) fn covers(&self, needed: &Self) -> bool {
        self.evictions.is_superset(&needed.evictions) && self.scale_downs.is_superset(&needed.scale_downs)
    }

    pub(super) fn digest(&self) -> Digest {
        Digest::of([&self.evictions, &self.scale_downs].map(|names| Digest::of(names).bytes()))
    }
}
