//! Where a step stands.

/// Where a step stands on its way to its target. The schedule and the status both go by this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Position {
    /// It needs a write, and perhaps its entry gates first.
    Waiting,
    /// It needs a write, and an earlier one is still in flight.
    Superseded,
    /// It carries its target, and has not been ready since that was written.
    Rolling,
    /// It carries its target and all its pods are ready, between two of them or at a stop.
    Paused,
    /// It carries its target and is ready, with exit gates to pass.
    AtGate,
    /// It carries its target and has been ready on it, and is not now.
    Degraded,
    Done,
    /// It carries its target, and the chain was told to go past it.
    Skipped,
    /// It is newer than the revision that a rollback goes to, and a rollback deletes nothing.
    LeftAlone,
}

impl Position {
    pub fn needs_write(self) -> bool {
        matches!(self, Self::Waiting | Self::Superseded)
    }

    /// Whether the chain has nothing more to do or wait for here.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Skipped | Self::LeftAlone)
    }
}

/// What a rollback makes of a step's target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    AsSpecified,
    /// From the revision that a rollback goes to.
    Restored,
    /// That revision has no such step, or the step is still on it with an addition waiting.
    LeftAlone,
}

/// Whether every earlier step is finished when a step is written. The workload keeps this, in case the status is lost.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    InTurn,
    /// A fix, a re-creation or the way back.
    OutOfTurn,
}
