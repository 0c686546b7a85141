//! The transitions of a step whose StatefulSet someone else writes.

use super::Memory;
use crate::{
    planner::objects::{HOLD, Workload},
    resource::{Reference, Settings},
};

impl Memory {
    pub(in crate::planner::step) fn note_driver(&mut self, is_referenced: bool, restart_at: Option<&String>) {
        let ledger = &mut self.0.ledger;
        let first = || Box::new(Reference { earlier_restart: restart_at.cloned(), ..Reference::default() });
        ledger.reference = is_referenced.then(|| ledger.reference.take().unwrap_or_else(first));
        if is_referenced {
            // These are about a template of ours.
            (ledger.partition, ledger.baseline, ledger.checked) = (None, None, None);
        }
    }

    pub(in crate::planner::step) fn note_inspection(&mut self, workload: &Workload, settings: Settings) {
        if let Some(known) = &mut self.0.ledger.reference {
            known.settings = settings;
            if !workload.status.update_revision.is_empty() {
                known.revision.clone_from(&workload.status.update_revision);
            }
        }
    }

    /// From now on, a lower partition is someone else's doing.
    pub(in crate::planner::step) fn note_hold(&mut self, workload: &Workload) {
        if let Some(known) = &mut self.0.ledger.reference {
            known.is_held =
                !workload.is_on_delete() && (known.is_held || workload.partition() == HOLD && workload.chain.is_some());
        }
    }

    /// We lower the partition, or the StatefulSet is another.
    pub(super) fn forget_hold(&mut self) {
        self.0.ledger.reference.iter_mut().for_each(|known| known.is_held = false);
    }
}
