//! The half of a step's state that follows from what was seen.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{progress::Progress, stopwatch::Stopwatch};
use crate::resource::{Digest, ReferenceState, Volumes, is_default};

/// More than any StatefulSet has pods on at once.
const GOOD_REVISIONS_KEPT: usize = 10;

/// It is stored after the next action, so that it does not delay a hand-off. A crash may lose its last changes.
#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[expect(clippy::struct_excessive_bools, reason = "each is about another thing")]
pub struct StepCache {
    /// The UID of the StatefulSet, while one exists.
    pub uid: Option<String>,
    /// Its count of our writes. When either changes, a new flight has begun.
    pub writes: i64,
    /// The template that it last carried. This outlives it, so that it can be created again.
    pub written: Option<Digest>,
    /// It existed before the chain took it.
    pub adopted: bool,
    /// It has not been ready since our last write.
    pub in_flight: bool,
    /// That write was a rollback's.
    pub is_restored: bool,
    /// The template with which the step was last done.
    pub done_with: Option<Digest>,
    pub good_revisions: GoodRevisions,
    #[serde(rename = "firstOrdinal")]
    pub counters: Trust,
    /// The size that it had, if it has been given more pods and no template since it was last ready.
    pub grown_from: Option<i32>,
    /// Under `pods.decommission`, the size at which all its pods were last ready.
    pub ready_size: Option<i32>,
    /// The pods above that size that have been seen running.
    pub started_additions: BTreeSet<i32>,
    /// The last template that the API server accepted.
    pub checked: Option<Checked>,
    /// The hooks that the API server accepted.
    pub checked_hooks: Vec<Digest>,
    /// The last start of each ordinal that has passed `onStart`. None until the pods have been seen with that hook set.
    pub started: Option<Vec<(i32, u32)>>,
    #[serde(flatten)]
    pub progress: Progress,
    /// It is unready through no write of the rollout under way, and has not been ready since.
    pub outage: Option<Outage>,
    /// Its StatefulSet, if someone else writes that.
    pub reference: Option<Box<ReferenceState>>,
    /// The `updateRevision` of its pod template, while what others have added to that waits for its turn.
    pub addition: Option<String>,
    /// The annotation `hold` of its StatefulSet, which has to outlive that.
    pub hold: Option<Box<str>>,
    /// How much of the time since `heldSince` no window was open.
    pub held_outside_windows: Stopwatch,
    /// Its StatefulSet has the annotation `bypass`.
    pub is_bypassed: bool,
    /// Its StatefulSet's claim templates, under `growVolumes`.
    pub volumes: Option<Box<Volumes>>,
}

/// Whether a StatefulSet's counters tell that it has the right pods.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "i32", into = "i32")]
pub enum Trust {
    /// They do while its `ordinals.start` is this, as when it was last ready.
    From(i32),
    /// Its size or ordinals have changed, so they can add up with the wrong pods until it is next ready.
    Lost,
}

impl Default for Trust {
    fn default() -> Self {
        Self::From(0)
    }
}

impl From<i32> for Trust {
    fn from(stored: i32) -> Self {
        if stored < 0 { Self::Lost } else { Self::From(stored) }
    }
}

impl From<Trust> for i32 {
    fn from(trust: Trust) -> Self {
        if let Trust::From(first_ordinal) = trust { first_ordinal } else { -1 }
    }
}

/// A template that the API server accepted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub template: Digest,
    /// The revision that brought it.
    pub revision: i64,
    /// The digest of the fields that we own once it is applied. Whoever changes one takes it from us.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: Option<Digest>,
}

/// How things stood when a step lost its readiness.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    /// The template that it carried, if that was ours.
    #[serde(skip_serializing_if = "is_default")]
    pub template: Option<Digest>,
    /// The chain's revision.
    pub revision: i64,
}

/// The StatefulSet's own revisions with which the step was done, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GoodRevisions(Box<[String]>);

impl GoodRevisions {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn contains(&self, revision: &String) -> bool {
        self.0.contains(revision)
    }

    pub(crate) fn ends_with(&self, revision: &String) -> bool {
        self.0.last() == Some(revision)
    }

    pub(crate) fn add(&mut self, revision: &String) {
        if !revision.is_empty() && !self.ends_with(revision) {
            let others: Vec<_> = self.0.iter().filter(|known| *known != revision).collect();
            let surplus = (others.len() + 1).saturating_sub(GOOD_REVISIONS_KEPT);
            self.0 = others.into_iter().skip(surplus).chain([revision]).cloned().collect();
        }
    }
}

impl StepCache {
    /// An addition makes another template of it, here and in the next.
    pub(crate) fn was_given(&self, template: Digest) -> bool {
        self.written == Some(template) && self.addition.is_none()
    }

    pub(crate) fn is_done_with(&self, template: Digest) -> bool {
        self.done_with == Some(template) && self.addition.is_none()
    }

    /// Whether we have written to the workload with this UID, even if `kubectl replace` has taken our metadata off it.
    pub(crate) fn has_written_to(&self, uid: &String) -> bool {
        self.uid.as_ref() == Some(uid) && self.writes > 0
    }

    /// Whether this many ready pods are as many as it had before it was given more.
    pub(crate) fn is_only_growing(&self, ready: i32) -> bool {
        self.grown_from.is_some_and(|size| size > 0 && ready >= size)
    }
}
