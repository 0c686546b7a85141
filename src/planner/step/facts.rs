//! What is known of one step. The other files of this layer find that out, or decide by it.

use std::{ops::Range, sync::Arc};

use super::{
    claim_sizes::ClaimSizes,
    context::{Context, Direction},
    deadline::Deadline,
    position::{Position, Role},
    stops::Stops,
};
use crate::{
    planner::{
        objects::{
            Annotations, Ownership, Pod, Pods, Workload,
            readiness::{Problem, Unready},
        },
        protocol::{Action, Decision, Stall, Stranded, Wait, Why, plugin_command},
        render::Target,
    },
    resource::{Checked, Scope, StepSpec, StepState, StepStatus, WorkloadKind, WorkloadName},
};

pub(crate) struct Step<'a> {
    pub(super) cx: Context<'a>,
    pub index: usize,
    pub spec: &'a StepSpec,
    pub target: Target,
    pub role: Role,
    /// Its workload, if there is one that we may write to.
    pub workload: Option<&'a Arc<Workload>>,
    /// Why it has none, unless that is ours to create.
    pub obstacle: Option<Obstacle>,
    /// Its workload has its target now, and has had its turn for it.
    pub carries_target: bool,
    pub readiness: Result<(), Unready>,
    /// By its counters, or by its pods if they were listed and fewer are ready.
    pub ready_pods: i32,
    /// Its pods, while it goes through them one by one.
    pub(super) pods: Option<Pods<'a>>,
    pub diagnosis: Diagnosis<'a>,
    /// Its pods whose eviction has its turn.
    pub reservations: Vec<Reservation>,
    /// The write that lowers the request of a claim which is no longer to grow.
    pub excess_request: Option<Action>,
    pub state: StepState,
    /// The rest of its status, as it was last stored.
    pub reported: StepStatus,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// Someone else has yet to create it.
    Absent,
    NotOurs(Ownership),
}

/// An eviction that has its turn, and whose updates wait for it.
pub(crate) struct Reservation {
    pub ordinal: i32,
    pub holds_its_step: bool,
    pub holds_others: bool,
}

/// What a look at a step's pods has found.
#[derive(Default)]
pub(crate) struct Diagnosis<'a> {
    /// A pod that blocks a fix, and that we may delete.
    pub stuck_pod: Option<&'a Pod>,
    /// A pod on an abandoned template that the way back has to delete, and may now.
    pub abandoned_pod: Option<&'a Pod>,
    pub stranded: Option<Stranded>,
    /// A pod on the template that it carries is in a crash loop, or cannot be pulled or configured.
    pub has_broken_pod: bool,
    /// The running pods that have yet to pass `onStart`.
    pub starting: Vec<Starting<'a>>,
    /// Another will have to, once it runs.
    pub has_pod_to_start: bool,
}

pub(crate) struct Starting<'a> {
    pub pod: &'a Pod,
    pub scope: Scope,
    pub problem: Problem,
    /// What would help it on.
    pub action: Option<Action>,
    /// The step is not ready without it.
    pub is_awaited: bool,
}

impl<'a> Diagnosis<'a> {
    pub fn awaited_starts(&self) -> impl Iterator<Item = &Starting<'a>> {
        self.starting.iter().filter(|starting| starting.is_awaited)
    }
}

impl<'a> Step<'a> {
    /// A step whose workload has not been looked at.
    pub fn new(
        cx: Context<'a>,
        index: usize,
        spec: &'a StepSpec,
        (target, role): (Target, Role),
        mut stored: StepStatus,
    ) -> Self {
        Self {
            cx,
            index,
            spec,
            readiness: Err(Unready::Missing(WorkloadName::of(&target.name).kind)),
            target,
            role,
            workload: None,
            obstacle: None,
            carries_target: false,
            ready_pods: 0,
            pods: None,
            diagnosis: Diagnosis::default(),
            reservations: Vec::new(),
            excess_request: None,
            state: std::mem::take(&mut stored.state),
            reported: stored,
        }
    }

    pub fn kind(&self) -> WorkloadKind {
        WorkloadName::of(&self.target.name).kind
    }

    /// The indices of the steps that roll together with it, its own too.
    pub fn group(&self) -> Range<usize> {
        self.cx.chain.spec.group_of(self.index)
    }

    pub fn position(&self) -> Position {
        match (&self.readiness, self.state.cache.in_flight) {
            _ if self.role == Role::LeftAlone => Position::LeftAlone,
            _ if self.is_skipped() && (self.carries_target || self.obstacle == Some(Obstacle::Absent)) => {
                Position::Skipped
            }
            (_, true) if !self.carries_target => Position::Superseded,
            (_, false) if !self.carries_target => Position::Waiting,
            (Ok(()), _) if self.was_done_with_target() && !self.owes_abort() => Position::Done,
            (Ok(()), _) => Position::AtGate,
            (Err(Unready::Paused { .. }), _) => Position::Paused,
            (Err(_), true) => Position::Rolling,
            (Err(_), false) => Position::Degraded,
        }
    }

    /// A rollback ignores a `skip` from before it began, which could take two steps down at once.
    pub fn is_skipped(&self) -> bool {
        let gates = &self.state.decisions.gates;
        if self.cx.direction == Direction::Rollback { gates.skipped_back } else { gates.skipped }
    }

    /// Whether it has fewer ready pods than it should. A step that is yet to be created has not.
    pub fn is_down(&self) -> bool {
        self.workload.map_or(self.state.cache.written.is_some(), |workload| self.ready_pods < workload.replicas)
    }

    /// Whether a pod that is down may have the step's template waiting behind it.
    pub(super) fn may_need_fix(&self) -> bool {
        self.carries_target
            && self.workload.is_some_and(|workload| workload.is_down() && workload.may_have_outdated_pods())
    }

    /// Whether its pods are all ready, and only a person can get it further.
    pub fn awaits_deletion(&self) -> bool {
        matches!(
            self.readiness,
            Err(Unready::AwaitingDeletion { .. } | Unready::Pod { problem: Problem::AwaitsDeletion { .. }, .. })
        ) && !self.is_down()
    }

    /// What our last write left on its workload.
    pub fn annotations(&self) -> Option<&'a Annotations> {
        self.workload?.annotations.as_ref()
    }

    /// Whether its target is what we last wrote to it, whatever others have done to it since.
    pub fn was_given_target(&self) -> bool {
        self.state.cache.was_given(self.target.digest)
    }

    pub fn was_done_with_target(&self) -> bool {
        self.state.cache.is_done_with(self.target.digest)
    }

    /// What the API server said when it accepted the target, if it has.
    pub fn checked(&self) -> Option<Checked> {
        self.state.cache.checked.filter(|checked| checked.template == self.target.digest)
    }

    /// Soaks, checks and stops judge a new template. The way back and putting back a hand edit have none to judge.
    pub fn is_on_trial(&self) -> bool {
        self.cx.direction == Direction::Forward && !self.was_done_with_target()
    }

    /// Whether we let its pods go one by one. A skipped step is left to Kubernetes.
    pub(super) fn goes_pod_by_pod(&self) -> bool {
        self.is_paced() && !self.is_skipped() && self.role != Role::LeftAlone
    }

    /// Whether its spec asks for that, or the windows do: its controller would go on past their end while we are down.
    pub(super) fn is_paced(&self) -> bool {
        let rolls_by_itself = || {
            let has_partition = self.workload.is_none_or(|workload| workload.hold_partition().is_some());
            self.kind() == WorkloadKind::StatefulSet && has_partition && !self.target.is_on_delete()
        };
        self.spec.goes_pod_by_pod() || !self.cx.chain.spec.windows.is_empty() && rolls_by_itself()
    }

    /// Whether it is on its way through its pods now.
    pub fn is_in_pod_rollout(&self) -> bool {
        self.pods.is_some()
    }

    /// Whether its `before` had started for a template that it is no longer going to.
    pub fn is_aborted(&self) -> bool {
        let is_back = |from| {
            self.cx.direction != Direction::Forward || from == Some(self.target.digest) && self.was_done_with_target()
        };
        let before = self.state.decisions.before_hook.as_ref();
        before.is_some_and(|before| before.unconfirmed.is_none() && is_back(before.from))
    }

    pub fn owes_abort(&self) -> bool {
        self.spec.on_abort.is_some() && self.is_aborted() && !self.is_skipped()
    }

    pub fn deadline(&self) -> Deadline {
        let is_for_pods = match self.readiness {
            Ok(()) | Err(Unready::Paused { .. }) => false,
            // One that is yet to be created only waits for its turn.
            Err(Unready::Missing(_)) => self.obstacle == Some(Obstacle::Absent) || self.is_down(),
            Err(_) => !self.awaits_deletion(),
        };
        Deadline::new(self.cx, self.spec, &self.state, is_for_pods)
    }

    pub(super) fn stops(&self) -> Stops {
        if self.is_on_trial() { Stops::ahead(self.spec, &self.state.decisions) } else { Stops::default() }
    }

    pub(super) fn has_stops_ahead(&self) -> bool {
        !self.stops().0.is_empty()
    }

    pub fn claim_sizes(&self) -> ClaimSizes<'_> {
        ClaimSizes::new(self.state.cache.volumes.as_deref(), &self.target, self.cx.chain.spec.grow_volumes)
    }

    pub fn unready(&self) -> Unready {
        self.readiness.clone().err().unwrap_or(Unready::Missing(self.kind()))
    }

    pub fn skip_command(&self) -> String {
        format!("{} {}", plugin_command(self.cx.chain, "skip"), self.spec.name)
    }

    pub fn decision(&self, why: impl Into<Why>) -> Decision {
        Decision::new(Some(self.index), why)
    }

    /// Waits for its pods, until its deadline.
    pub fn await_pods(&self) -> Decision {
        self.wait_until_deadline(Wait::Pods(self.unready()))
    }

    pub(super) fn wait_until_deadline(&self, why: Wait) -> Decision {
        let has_failed =
            matches!(why.unready(), Some(Unready::Pod { problem: Problem::Starting { has_failed: true, .. }, .. }));
        if has_failed || self.deadline().is_missed() { self.decision(Stall::Deadline(why)) } else { self.decision(why) }
    }

    /// For a step in flight that something else is `waiting` for. It says until when, and how to go on.
    pub fn keep_waiting(&self, waiting: String) -> Decision {
        let unready = Box::new(self.unready());
        self.decision(Wait::Queued { unready, waiting, until: self.deadline().end(), skip: self.skip_command() })
    }
}
