//! Backing off when someone keeps changing what we put back. Each round may restart pods.

use std::time::Duration;

use jiff::Timestamp;

use crate::planner::objects::Edits;
use crate::resource::Digest;

/// The same edit is put back at once this many times.
const FREE_ROUNDS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
const OVER_AFTER: Duration = Duration::from_mins(15);

/// One edit of one template, put back once or more in a row. A restart of the operator forgets it.
#[derive(Clone, Debug)]
pub(crate) struct EditConflict {
    pub edits: Edits,
    pub rounds: u32,
    template: Digest,
    last: Timestamp,
}

impl EditConflict {
    pub fn after_round(before: Option<Self>, edits: Edits, template: Digest, now: Timestamp) -> Self {
        let same = before.filter(|before| before.edits == edits && before.template == template);
        Self { rounds: same.map_or(1, |before| before.rounds.saturating_add(1)), edits, template, last: now }
    }

    pub fn is_over(&self, now: Timestamp) -> bool {
        self.last.checked_add(OVER_AFTER).is_ok_and(|end| end <= now)
    }

    /// Until when this template is not to be put back, if that is still ahead.
    pub fn paused_until(&self, template: Digest, now: Timestamp) -> Option<Timestamp> {
        let pause = FIRST_PAUSE * 2_u32.pow(self.rounds.checked_sub(FREE_ROUNDS)?.min(8));
        self.last.checked_add(pause.min(LONGEST_PAUSE)).ok().filter(|until| self.template == template && *until > now)
    }
}
