//! Whether a step may begin, and whether a pod may go for an update, an eviction or a scale-down (guarantee 4,
//! `holdWhileDegraded` and `windows`).

use super::{facts::Step, pod_gates, source, standing, unavailable};
use crate::{
    planner::{
        objects::{Pod, Pods, strategy},
        protocol::{Asking, Decision, Evicting, Wait},
    },
    resource::{Stage, WorkloadKind},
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
    AnEvictionHasItsTurn,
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

    /// What a step has to wait for before it begins: another that is down, one in flight that has yet to finish or stall, or
    /// a window.
    pub fn wait(self, step: &Step) -> Asking<Option<Decision>> {
        let busy = self.others(step).find(|other| standing::is_busy(other));
        // A step that is down is waited for past its deadline, so it is the truer reason.
        let for_others = self
            .wait_while_degraded(step)?
            .or_else(|| Some(busy?.keep_waiting(format!("revision {}", step.cx.revision))));
        Ok(match step.cx.outside_window() {
            Some(why) if for_others.is_none() && needs_window(step)? => Some(step.decision(why)),
            _ => for_others,
        })
    }

    /// Only the first of those, or an eviction. The way back has its own order.
    pub fn wait_while_degraded(self, step: &Step) -> Asking<Option<Decision>> {
        if let Some(pod) = self.evicted_pod(step) {
            return Ok(Some(step.decision(Wait::Drain(pod))));
        }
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
        } else if pod.ready && self.evicted_pod(step).is_some() {
            Err(PodRefusal::AnEvictionHasItsTurn)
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

    /// Whether a step's highest pod may be taken away. It may not exist.
    pub(super) fn allows_scale_down(self, step: &Step, pods: &Pods, pod: Option<&Pod>) -> Result<(), PodRefusal> {
        let is_alone = pods.unavailable() == 0 && step.state.decisions.pods_at_gates().next().is_none();
        if !self.is_its_turn {
            Err(PodRefusal::NotItsTurn)
        } else if let Some(pod) = pod.filter(|pod| pod.ready) {
            let has_started = step.diagnosis.awaited_starts().next().is_none();
            self.allows(step, pod).and(if is_alone && has_started { Ok(()) } else { Err(PodRefusal::TooManyDown) })
        } else {
            Ok(())
        }
    }

    /// Whether a ready pod may have its turn to be evicted. One that is at its gates has to pass those first.
    pub fn allows_eviction(self, step: &Step, ordinal: i32, is_last: bool) -> Asking<Result<(), Evicting>> {
        if unavailable::ordinals(step)?.contains(&ordinal) && !step.state.decisions.excused.contains(&ordinal) {
            return Ok(Err(behind(step, ordinal)));
        }
        self.can_spare(step, ordinal, is_last)
    }

    /// Whether the other pods leave room for that. No policy for updates lets it past one that is down, but a `skip` does.
    pub fn can_spare(self, step: &Step, ordinal: i32, is_last: bool) -> Asking<Result<(), Evicting>> {
        let mut peers = Vec::new();
        for other in self.earlier.iter().chain(self.later) {
            match disturbance(other, 1, None)? {
                Some(why) if step.group().contains(&other.index) => peers.push(why),
                Some(why) => return Ok(Err(why)),
                None => {}
            }
        }
        let own = |most| disturbance(step, most, Some(ordinal));
        let refusal = if peers.len() < step.cx.chain.spec.places() || own(1)?.is_some() {
            own(if is_last { 1 } else { step.spec.most_unavailable() })?
        } else {
            peers.into_iter().next()
        };
        Ok(refusal.map_or(Ok(()), Err))
    }

    /// The pod of an eviction that a step's update has to wait for, in whichever step.
    fn evicted_pod(self, step: &Step) -> Option<String> {
        self.earlier.iter().chain([step]).chain(self.later).find_map(|other| {
            let is_own = other.index == step.index;
            let mut all = other.reservations.iter();
            let holding = all.find(|held| if is_own { held.holds_its_step } else { held.holds_others })?;
            Some(other.workload?.pod_name(holding.ordinal))
        })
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

/// Why a step cannot spare another pod, if it may have `most` down `besides` that.
fn disturbance(step: &Step, most: usize, besides: Option<i32>) -> Asking<Option<Evicting>> {
    // A Deployment's pods hold no quorum, and the same drain evicts them unguarded.
    if step.kind() == WorkloadKind::Deployment {
        return Ok(None);
    }
    let excused = &step.state.decisions.excused;
    let mut down = unavailable::ordinals(step)?;
    down.retain(|ordinal| !excused.contains(ordinal) && Some(*ordinal) != besides);
    Ok(match down.first() {
        Some(ordinal) if down.len() >= most => Some(behind(step, *ordinal)),
        // Its controller waits for the pod that is excused.
        _ if excused.is_empty() && unavailable::may_change(step)? => Some(Evicting::Changing(step.spec.name.clone())),
        _ => None,
    })
}

fn behind(step: &Step, ordinal: i32) -> Evicting {
    Evicting::Behind { step: step.spec.name.clone(), pod: format!("{}-{ordinal}", step.target.name) }
}

/// Creating a step does not, nor repairing one. Nor does taking one in, or putting a hand edit back, while its pods stay.
fn needs_window(step: &Step) -> Asking<bool> {
    let is_broken =
        step.is_down() && (step.diagnosis.has_broken_pod || step.state.cache.in_flight || step.deadline().is_overdue());
    let Some(workload) = step.workload else { return Ok(false) };
    // These would take the ready pods along.
    let is_wholesale = workload.is_deployment() || step.target.replicas.is_some_and(|size| size < workload.replicas);
    if is_broken && !step.was_given_target() && (!is_wholesale || step.ready_pods == 0) {
        return Ok(false);
    }
    let is_no_release = step.annotations().is_none() || step.was_done_with_target();
    Ok(!is_no_release || takes_pods_down(step)?)
}

fn takes_pods_down(step: &Step) -> Asking<bool> {
    let Some(workload) = step.workload else { return Ok(false) };
    let has_pod_to_go = step.is_in_pod_rollout() || step.diagnosis.abandoned_pod.is_some();
    Ok(has_pod_to_go || source::of(step.spec).takes_pods_down(step, workload)?)
}
