//! Whether a step may begin, and whether a pod may go (guarantee 4, and `holdWhileDegraded`).

use super::{facts::Step, pod_gates, source, standing};
use crate::{
    planner::{
        objects::{Pod, Pods, strategy},
        protocol::{Asking, Decision, Wait},
    },
    resource::Stage,
};

/// What the other steps of a chain leave for one of them.
#[derive(Clone, Copy)]
pub(crate) struct Budget<'s, 'a> {
    earlier: &'s [Step<'a>],
    later: &'s [Step<'a>],
    is_its_turn: bool,
}

/// Why a pod may not go now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PodRefusal {
    NotItsTurn,
    AnotherStepIsDown,
    OwesAfterHook,
    /// It has been let go, and the controller has yet to get to it.
    AlreadyGoing,
    TooManyDown,
    ClosedStop,
}

impl<'s, 'a> Budget<'s, 'a> {
    pub fn of(step: &Step, all: &'s [Step<'a>]) -> Self {
        let (earlier, later) = (all.get(..step.index), all.get(step.index + 1..));
        Self { earlier: earlier.unwrap_or_default(), later: later.unwrap_or_default(), is_its_turn: true }
    }

    /// The step at this index, with its budget.
    pub fn split(all: &'s mut [Step<'a>], index: usize) -> Option<(&'s mut Step<'a>, Self)> {
        let (earlier, rest) = all.split_at_mut_checked(index)?;
        let (step, later) = rest.split_first_mut()?;
        Some((step, Self { earlier, later, is_its_turn: true }))
    }

    /// For a step that others wait for, which may lose only the pods that are down already.
    pub fn out_of_turn(self) -> Self {
        Self { is_its_turn: false, ..self }
    }

    /// What a step has to wait for before it begins: another that is down, or one in flight that has yet to finish or stall.
    pub fn wait(self, step: &Step) -> Asking<Option<Decision>> {
        let busy = self.others(step).find(|other| standing::is_busy(other));
        // A step that is down is waited for past its deadline, so it is the truer reason.
        Ok(self
            .wait_while_degraded(step)?
            .or_else(|| Some(busy?.keep_waiting(format!("revision {}", step.cx.revision)))))
    }

    /// Only the first of those two. The way back has its own order.
    pub fn wait_while_degraded(self, step: &Step) -> Asking<Option<Decision>> {
        let is_by_default = step.cx.chain.spec.hold_while_degraded.is_none();
        Ok(self.blockers(step)?.first().map(|down| {
            let (unready, skip) = (Box::new(down.unready()), is_by_default.then(|| down.skip_command()));
            down.wait_until_deadline(Wait::Degraded { unready, held: step.spec.name.clone(), skip })
        }))
    }

    /// The degraded steps that keep this one back. One that has changed comes first, as the likelier cause.
    pub fn blockers(self, step: &Step) -> Asking<Vec<&'s Step<'a>>> {
        // A StatefulSet that has just come back around its pods counts none of them yet.
        let is_down = step.workload.is_none_or(|workload| workload.is_observed() && step.is_down());
        // One that only lacks its added pods has all the others to lose. Two such steps must not wait for each other.
        let holds = |other: &Step| !is_down || standing::is_only_growing(step) && !standing::is_only_growing(other);
        let mut blockers: Vec<_> =
            self.others(step).filter(|other| standing::holds_others(other) && holds(other)).collect();
        // By default a step may still be adopted, or get more pods.
        if !blockers.is_empty() && step.cx.chain.spec.hold_while_degraded.is_none() && !takes_pods_down(step)? {
            blockers.clear();
        }
        blockers.sort_by_key(|other| (!other.is_down(), other.was_done_with_target()));
        Ok(blockers)
    }

    /// Whether a pod may go, for whatever cause. One that is down already always may.
    pub(super) fn allows(self, step: &Step, pod: &Pod) -> Result<(), PodRefusal> {
        if pod.ready && !self.is_its_turn {
            Err(PodRefusal::NotItsTurn)
        } else if pod.ready && self.others(step).any(standing::holds_others) {
            Err(PodRefusal::AnotherStepIsDown)
        } else {
            Ok(())
        }
    }

    /// Whether it may also be the next of its step's pods to be updated.
    pub(super) fn allows_update(self, step: &Step, pods: &Pods, pod: &Pod) -> Result<(), PodRefusal> {
        self.allows(step, pod)?;
        let at_gates = pod_gates::back_at_gates(step, pods).filter(|other| other.ordinal != pod.ordinal).count();
        if pod.ready && pod_gates::stage(step, pod) == Some(Stage::PutOff) {
            Err(PodRefusal::OwesAfterHook)
        } else if pod.ready && !pods.is_kept(pod) {
            // An unready one has to be deleted: under OrderedReady the controller does not replace it.
            Err(PodRefusal::AlreadyGoing)
        } else if !strategy::of(&pods.workload).can_spare(pods, pod, step.spec.most_unavailable(), at_gates) {
            Err(PodRefusal::TooManyDown)
        } else if pods.is_kept(pod) && step.stops().comes_before(pods, pod) {
            Err(PodRefusal::ClosedStop)
        } else {
            Ok(())
        }
    }

    /// Asks for the pods of the other steps, before we delete a ready one ourselves. That needs no controller, so their
    /// counters may be stale. The plan is then made again, and finds any step that is down.
    pub(super) fn ask_for_pods(self, step: &Step) -> Asking<()> {
        let mut workloads = self.others(step).filter(|other| !other.is_skipped()).filter_map(|other| other.workload);
        workloads.try_for_each(|workload| step.cx.observed.pods(workload).map(drop))
    }

    /// The steps outside this one's group.
    fn others(self, step: &Step) -> impl Iterator<Item = &'s Step<'a>> + use<'s, 'a> {
        let group = step.group();
        self.earlier.iter().chain(self.later).filter(move |other| !group.contains(&other.index))
    }
}

fn takes_pods_down(step: &Step) -> Asking<bool> {
    let Some(workload) = step.workload else { return Ok(false) };
    let has_pod_to_go = step.is_in_pod_rollout() || step.diagnosis.abandoned_pod.is_some();
    Ok(has_pod_to_go || source::of(step.spec).takes_pods_down(step, workload)?)
}
