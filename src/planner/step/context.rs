//! What every decision in one plan shares.

use jiff::Timestamp;

use crate::planner::{
    objects::Windows,
    protocol::{Action, EditConflict, Observed, Wait},
};
use crate::resource::{Digest, Regrowth, RolloutChain, RolloutChainStatus};

/// Which way the steps are going.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    /// To the spec, first to last, through the gates.
    Forward,
    /// To the spec, which went back to the last completed revision: last to first, without the steps' own gates or stops.
    Revert,
    /// The same, but away from the spec, which failed.
    Rollback,
}

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub chain: &'a RolloutChain,
    pub observed: &'a Observed,
    pub now: Timestamp,
    pub revision: i64,
    /// When that revision began.
    pub began: Timestamp,
    /// The last revision that was completed, if any.
    pub completed: Option<i64>,
    pub retries: i32,
    pub direction: Direction,
    /// Until when it waits for an owner to finish writing. The steps' targets are then no revision yet.
    pub settling_until: Option<Timestamp>,
    /// Always open for the way back, and for a revision that someone has opened them for.
    pub windows: Windows,
}

impl<'a> Context<'a> {
    pub fn new(chain: &'a RolloutChain, observed: &'a Observed, status: &RolloutChainStatus, now: Timestamp) -> Self {
        let direction = match (&status.rollback, status.reverting) {
            (Some(_), _) => Direction::Rollback,
            (None, true) => Direction::Revert,
            (None, false) => Direction::Forward,
        };
        let began = status.history.last().map_or(now, |present| present.started_at);
        let is_exempt = direction != Direction::Forward && status.outcome().is_none()
            || chain.opened_revision() == Some(status.revision);
        // One that cannot be read stalls the chain.
        let windows = Windows::at(&chain.spec.windows, now).ok().filter(|_| !is_exempt);
        Self {
            windows: windows.unwrap_or(Windows::Open(None)),
            chain,
            observed,
            now,
            revision: status.revision,
            began,
            completed: status.last_completed().map(|completed| completed.revision),
            retries: status.retries,
            direction,
            settling_until: status.settling_until(),
        }
    }

    pub fn outside_window(&self) -> Option<Wait> {
        Some(Wait::outside_window(self.chain, self.windows.closed_until()?))
    }

    /// Whether no update may take another ready pod down.
    pub fn is_stopped(&self) -> bool {
        self.chain.spec.suspend || self.windows.closed_until().is_some()
    }

    /// The StatefulSet that the stored status says is being created anew.
    pub fn regrowing(&self) -> Option<&'a Regrowth> {
        self.chain.status.as_ref()?.regrowing.as_ref()
    }

    /// The conflict over a workload's template, and until when we do not put that back, if that is still ahead.
    pub fn edit_conflict(&self, workload: &str, template: Digest) -> Option<(&'a EditConflict, Timestamp)> {
        let conflict = self.observed.edit_conflicts.get(workload)?;
        Some((conflict, conflict.paused_until(template, self.now)?))
    }

    /// Under `holdWhileDegraded: true`, a step that is down may go before those that it keeps waiting.
    pub fn lets_down_step_go_first(&self) -> bool {
        self.chain.spec.hold_while_degraded == Some(true)
    }

    /// Whether this request is not waiting out the pause after a failure.
    pub fn can_try(&self, action: &Action) -> bool {
        self.observed.failing_request(action, self.now).is_none()
    }
}
