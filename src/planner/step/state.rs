//! One step as it stands, and its position.

use std::{ops::Range, sync::Arc};

use super::{
    claim_sizes::ClaimSizes,
    context::{Context, Direction},
    deadline::Deadline,
    record::Record,
    stops::Stops,
};
use crate::{
    planner::{
        objects::{
            Annotations, Hindrance, Identity, Ownership, Pod, Pods, Workload,
            readiness::{Problem, Unready},
        },
        protocol::{Action, Decision, Stall, Stranded, Wait, Why, plugin_command},
        render::Target,
    },
    resource::{Checked, Gate, GatesOn, Outage, Partition, Scope, StepSpec, StepState, StepStatus},
};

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

/// Where a step's target comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    AsSpecified,
    /// From the revision that a rollback goes to.
    Restored,
    /// That revision has no such step.
    LeftAlone,
}

/// Which side of the write a gate is on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Entry,
    Exit,
}

pub(crate) struct Step<'a> {
    pub(super) cx: Context<'a>,
    pub index: usize,
    pub spec: &'a StepSpec,
    pub target: Target,
    pub role: Role,
    /// Its StatefulSet, if there is one that we may write to.
    pub workload: Option<&'a Arc<Workload>>,
    /// The claim on a StatefulSet of its name that we may not write to.
    pub obstacle: Option<Ownership>,
    /// Why it cannot be held, if it is a reference.
    pub hindrance: Option<Hindrance>,
    /// It is a reference that has had its turn, and our hold still keeps pods from its template.
    pub(super) has_held_pods: bool,
    pub readiness: Result<(), Unready>,
    /// A pod that blocks a fix, and that we may delete.
    pub stuck_pod: Option<Identity>,
    /// A pod on an abandoned template that the way back has to delete, and may now.
    pub abandoned_pod: Option<Identity>,
    pub stranded: Option<Stranded>,
    /// The write that lowers the request of a claim which is no longer to grow.
    pub excess_request: Option<Action>,
    /// A pod on the template that it carries is in a crash loop, or cannot be pulled or configured.
    pub has_broken_pod: bool,
    /// Its pods, while it goes through them one by one.
    pub(super) pods: Option<Pods<'a>>,
    pub state: StepState,
    /// The rest of its status, as it was last stored.
    pub reported: StepStatus,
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

impl<'a> Step<'a> {
    /// A step whose StatefulSet has not been looked at.
    pub(super) fn unobserved(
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
            target,
            role,
            workload: None,
            obstacle: None,
            hindrance: None,
            has_held_pods: false,
            readiness: Err(Unready::Missing),
            stuck_pod: None,
            abandoned_pod: None,
            stranded: None,
            excess_request: None,
            has_broken_pod: false,
            pods: None,
            state: std::mem::take(&mut stored.state),
            reported: stored,
        }
    }

    /// The indices of the steps that roll together with it, its own too.
    pub fn group(&self) -> Range<usize> {
        self.cx.chain.spec.group_of(self.index)
    }

    pub fn position(&self) -> Position {
        match (self.readiness.is_ok(), self.state.cache.in_flight) {
            _ if self.role == Role::LeftAlone => Position::LeftAlone,
            _ if self.is_absent() && self.is_skipped() => Position::Skipped,
            (_, true) if !self.carries_target() => Position::Superseded,
            (_, false) if !self.carries_target() => Position::Waiting,
            _ if self.is_skipped() => Position::Skipped,
            (true, _) if self.was_done_with_target() && !self.owes_abort() => Position::Done,
            (true, _) => Position::AtGate,
            (false, _) if self.is_paused() => Position::Paused,
            (false, true) => Position::Rolling,
            (false, false) => Position::Degraded,
        }
    }

    /// A rollback ignores a `skip` from before it began, which could take two steps down at once.
    pub fn is_skipped(&self) -> bool {
        if self.cx.direction == Direction::Rollback {
            self.state.decisions.gates.skipped_back
        } else {
            self.state.decisions.gates.skipped
        }
    }

    /// Whether it has fewer ready pods than it should. A step that is yet to be created has not.
    pub fn is_down(&self) -> bool {
        self.workload.map_or(self.state.cache.written.is_some(), |workload| workload.is_down())
    }

    /// Whether it went down on a write for a revision that has been given up since, and not by itself.
    pub fn was_broken_by_superseded_release(&self) -> bool {
        let is_superseded = |annotations: &Annotations| {
            let is_given_up = annotations.revision < self.cx.revision || self.cx.direction != Direction::Forward;
            is_given_up && Some(annotations.revision) > self.cx.completed
        };
        // A template that has been done counts as the cause only if a pod cannot start on it.
        let is_its_doing = |outage: Outage| match outage.template {
            None => false,
            template => {
                template != self.state.cache.done_with || self.has_broken_pod && template == self.state.cache.written
            }
        };
        // A revert has given every pod the template that it was done with, so no release is to blame.
        let is_restored = self.state.cache.written == self.state.cache.done_with
            && !self.has_broken_pod
            && self.workload.is_some_and(|workload| workload.is_observed() && !workload.may_have_outdated_pods());
        self.live_annotations().is_some_and(is_superseded)
            && self.state.cache.outage.map_or(!is_restored, is_its_doing)
            && !self.has_only_come_back()
    }

    /// Whether a pod that is down may have the step's template waiting behind it.
    pub(super) fn may_need_fix(&self) -> bool {
        self.carries_target()
            && self.workload.is_some_and(|workload| workload.is_down() && workload.may_have_outdated_pods())
    }

    /// Whether its pods are all ready, and only a person can get it further.
    pub fn awaits_deletion(&self) -> bool {
        matches!(
            self.readiness,
            Err(Unready::AwaitingDeletion { .. } | Unready::Pod { problem: Problem::AwaitsDeletion { .. }, .. })
        ) && !self.is_down()
    }

    pub(super) fn is_paused(&self) -> bool {
        matches!(self.readiness, Err(Unready::Paused { .. }))
    }

    /// Whether it is a reference to a StatefulSet that does not exist.
    pub fn is_absent(&self) -> bool {
        self.spec.is_referenced() && self.workload.is_none() && self.obstacle.is_none()
    }

    /// Whether we create it, or have, and it has never been done.
    pub fn is_new(&self) -> bool {
        let cache = &self.state.cache;
        let has_no_past = |workload: &Arc<Workload>| {
            (!cache.adopted || self.spec.is_referenced())
                && (cache.good_revisions.is_empty() || workload.generation == 1)
        };
        cache.done_with.is_none() && !self.is_absent() && self.workload.is_none_or(has_no_past)
    }

    /// Whether our only write to its StatefulSet was to create it again, on a template that it was done with.
    pub fn has_only_come_back(&self) -> bool {
        self.workload.is_some_and(|workload| workload.generation == 1)
            && self.state.cache.written == self.state.cache.done_with
    }

    /// What our last write left on its StatefulSet.
    fn live_annotations(&self) -> Option<&Annotations> {
        self.workload?.annotations.as_ref()
    }

    pub fn unready(&self) -> Unready {
        self.readiness.clone().err().unwrap_or(Unready::Missing)
    }

    pub fn was_written_for_this_revision(&self) -> bool {
        self.live_annotations().is_some_and(|annotations| annotations.revision == self.cx.revision)
    }

    pub fn was_written_out_of_turn(&self) -> bool {
        self.live_annotations().is_some_and(|annotations| !annotations.in_turn)
    }

    /// Whether its target is what we last wrote to it, whatever others have done to it since.
    pub fn was_given_target(&self) -> bool {
        self.state.cache.written == Some(self.target.digest)
    }

    pub fn was_done_with_target(&self) -> bool {
        self.state.cache.done_with == Some(self.target.digest)
    }

    /// What the API server said when it accepted the target, if it has.
    pub fn checked(&self) -> Option<Checked> {
        self.state.cache.checked.filter(|checked| checked.template == self.target.digest)
    }

    /// Whether its StatefulSet has its target now.
    pub fn carries_target(&self) -> bool {
        let Some(workload) = self.workload.filter(|_| self.was_given_target()) else { return false };
        if self.spec.is_referenced() {
            return !self.has_held_pods;
        }
        // Over the fields that we last wrote, our template is valid. So a dry run that finds it obstructed has found an edit.
        let is_obstructed = matches!(self.cx.observed.verdict(&self.target.name, self.target.digest), Some(Ok(None)));
        let is_edited = self
            .checked()
            .and_then(|checked| checked.fields)
            .is_some_and(|fields| workload.fields.digest != Some(fields));
        !is_obstructed
            && !is_edited
            && self.has_partition(workload)
            && self.size(&self.target).is_none_or(|size| size == workload.replicas)
    }

    pub(super) fn has_partition(&self, workload: &Workload) -> bool {
        self.state.decisions.partition.is_none_or(|partition| match partition {
            Partition::Lowered(partition) => workload.partition() == partition,
            Partition::Raising if self.goes_pod_by_pod() => workload.partition() >= self.target.partition(),
            Partition::Raising => workload.partition() == self.target.partition(),
        })
    }

    /// Whether we let its pods go one by one. A skipped step is left to Kubernetes.
    pub(super) fn goes_pod_by_pod(&self) -> bool {
        self.spec.goes_pod_by_pod() && !self.is_skipped() && self.role != Role::LeftAlone
    }

    /// The size that it should have on a template. None leaves it to an autoscaler.
    pub(super) fn size(&self, target: &Target) -> Option<i32> {
        let last = self.reported.replicas;
        match target.replicas {
            asked @ Some(_) if self.cx.direction == Direction::Rollback => asked.max(last),
            asked @ Some(_) => asked,
            None => last.filter(|_| self.workload.is_none()),
        }
    }

    /// The gates that it has on one side, in the order they run.
    pub(super) fn gates(&self, side: Side) -> impl Iterator<Item = Gate> + use<> {
        let gates = self.spec.gates(Scope::Step);
        let order: &[Gate] = match side {
            Side::Entry => &[Gate::Approval, Gate::Before],
            Side::Exit => &[Gate::After, Gate::Soak, Gate::Checks],
        };
        order.iter().copied().filter(|gate| gates.has(*gate)).collect::<Vec<_>>().into_iter()
    }

    /// Those of them that it has yet to pass.
    pub(super) fn gates_owed(&self, side: Side) -> impl Iterator<Item = Gate> {
        let is_repair = side == Side::Entry && self.was_given_target();
        let owes =
            self.cx.direction == Direction::Forward && !self.was_done_with_target() && !is_repair && !self.is_exempt();
        let abort = (side == Side::Exit && self.owes_abort()).then_some(Gate::Abort);
        let volumes = (side == Side::Entry && self.owes_growth()).then_some(Gate::Volumes);
        self.gates(side)
            .filter(move |gate| owes && !self.state.decisions.gates.passed.contains(gate))
            .chain(abort)
            .chain(volumes)
    }

    /// Whether `gatesOn` lets its write by without gates. Once written, its stamp says so, for later revisions too.
    fn is_exempt(&self) -> bool {
        let annotations = self.live_annotations().filter(|annotations| annotations.template == self.target.digest);
        self.spec.gates_on == Some(GatesOn::PodChange)
            && (self.state.decisions.gates.replaces_pods == Some(false)
                || annotations.is_some_and(|annotations| !annotations.gated))
    }

    /// Whether its `before` had started for a template that it is no longer going to.
    fn is_aborted(&self) -> bool {
        let is_back = |from| {
            self.cx.direction != Direction::Forward || from == Some(self.target.digest) && self.was_done_with_target()
        };
        self.state
            .decisions
            .before_hook
            .as_ref()
            .is_some_and(|before| before.unconfirmed.is_none() && is_back(before.from))
    }

    pub fn owes_abort(&self) -> bool {
        self.spec.on_abort.is_some() && self.is_aborted() && !self.is_skipped()
    }

    /// Whether its `before` had started, its `after` will not run, and no `onAbort` makes up for that.
    pub fn has_missed_after(&self) -> bool {
        let is_left = self.is_aborted() || self.is_skipped();
        let had_after = self
            .state
            .decisions
            .before_hook
            .as_ref()
            .is_some_and(|before| before.has_after && before.unconfirmed.is_none());
        had_after && is_left && !self.owes_abort()
    }

    /// The gates that it will be taken through, on both sides.
    pub fn gates_ahead(&self) -> impl Iterator<Item = Gate> {
        self.gates_owed(Side::Entry).chain(self.gates_owed(Side::Exit)).filter(|_| !self.is_skipped())
    }

    /// Notes that a ready step is done with what it carries, unless that has gates to pass.
    pub(super) fn finish_unless_gated(&mut self) {
        let Some(workload) = self.workload.filter(|_| self.readiness.is_ok()) else { return };
        let Some(annotations) =
            workload.annotations.as_ref().filter(|annotations| self.state.cache.written == Some(annotations.template))
        else {
            return;
        };
        let is_done = if self.was_given_target() && self.role != Role::LeftAlone {
            self.carries_target() && self.gates_owed(Side::Exit).next().is_none()
        } else {
            // A reference that waits for its turn has the new template already, which has proven nothing.
            !annotations.gated && !self.spec.is_referenced() && self.state.decisions.pod_rollout.is_none()
        };
        if is_done {
            Record::new(&mut self.state, workload).note_done(annotations.template);
        }
    }

    /// kubectl can miss the deletion of a pod that comes back at once, and would then wait for ever.
    pub(super) fn delete_command(&self, pod: &Pod) -> String {
        format!("kubectl -n {} delete pod {} --wait=false", self.cx.chain.namespace(), pod.id.name)
    }

    pub fn deadline(&self) -> Deadline {
        let is_for_pods = match self.readiness {
            Ok(()) => false,
            // One that is yet to be created only waits for its turn.
            Err(Unready::Missing) => self.is_absent() || self.is_down(),
            Err(_) => !self.awaits_deletion() && !self.is_paused(),
        };
        Deadline::new(self.cx, self.spec, &self.state, is_for_pods)
    }

    pub(super) fn stops(&self) -> Stops {
        if self.is_on_trial() { Stops::ahead(self.spec, &self.state.decisions) } else { Stops::default() }
    }

    pub fn claim_sizes(&self) -> ClaimSizes<'_> {
        ClaimSizes::new(self.state.cache.volumes.as_deref(), &self.target, self.cx.chain.spec.grow_volumes)
    }

    /// Waits for its pods, until its deadline.
    pub fn await_pods(&self) -> Decision {
        self.wait_until_deadline(Wait::Pods(self.unready()))
    }

    pub(super) fn wait_until_deadline(&self, why: Wait) -> Decision {
        if self.deadline().is_missed() { self.decision(Stall::Deadline(why)) } else { self.decision(why) }
    }

    /// For a step in flight that something else is `waiting` for. It says until when, and how to go on.
    pub fn keep_waiting(&self, waiting: String) -> Decision {
        let unready = Box::new(self.unready());
        self.decision(Wait::Queued { unready, waiting, until: self.deadline().end(), skip: self.skip_command() })
    }

    pub fn await_pods_for(&self, held: &Self) -> Decision {
        self.wait_until_deadline(Wait::Degraded {
            unready: Box::new(self.unready()),
            held: held.spec.name.clone(),
            skip: self.cx.chain.spec.hold_while_degraded.is_none().then(|| self.skip_command()),
        })
    }

    pub fn skip_command(&self) -> String {
        format!("{} {}", plugin_command(self.cx.chain, "skip"), self.spec.name)
    }

    pub fn decision(&self, why: impl Into<Why>) -> Decision {
        Decision::new(Some(self.index), why)
    }
}
