//! Whether a step may begin, and whether a ready pod may go (guarantee 4, `holdWhileDegraded`, `windows` and `guardEvictions`).

use super::{facts::Step, source, standing, unavailable::Unavailable};
use crate::{
    planner::{
        objects::step_in_the_way,
        protocol::{Asking, Decision, NoRoom, Wait},
    },
    resource::WorkloadKind,
};

/// What the other steps of a chain leave for one of them.
#[derive(Clone, Copy)]
pub(crate) struct Budget<'s, 'a> {
    earlier: &'s [Step<'a>],
    later: &'s [Step<'a>],
    is_its_turn: bool,
}

/// What a ready pod asks of the budget.
pub(super) struct Demand {
    pub ordinal: i32,
    /// How many of its step's pods may then be down.
    pub most: usize,
    /// The pods of its step that do not count against it.
    pub besides: Vec<i32>,
    /// It is not the chain that takes it down. It then needs no turn, and no policy lets it past a pod that is down.
    pub is_imposed: bool,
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

    pub(super) fn has_earlier_write(self) -> bool {
        self.earlier.iter().any(|step| step.position().needs_write())
    }

    pub(super) fn is_its_turn(self) -> bool {
        self.is_its_turn
    }

    /// Whether the other steps, and the other pods of its own, leave room for one more to go.
    pub(super) fn allows(self, step: &Step, demand: &Demand) -> Asking<Result<(), NoRoom>> {
        let refusal = if demand.is_imposed {
            self.disturbed_step(step, demand)?.or(crowding(step, listed(step)?, Some(demand)))
        } else if !self.is_its_turn || self.others(step).any(standing::holds_others) || self.evicted_pod(step).is_some()
        {
            Some(NoRoom::OutOfTurn)
        } else {
            let known = step.pods.as_ref().map(|pods| Unavailable::among(step, pods));
            crowding(step, known.map_or_else(|| Unavailable::listed(step), Ok)?, Some(demand))
        };
        Ok(refusal.map_or(Ok(()), Err))
    }

    /// Another step that has pods down, and that this one may not join.
    fn disturbed_step(self, step: &Step, demand: &Demand) -> Asking<Option<NoRoom>> {
        let (mut disturbed, mut reasons) = (Vec::new(), Vec::new());
        for any in self.earlier.iter().chain([step]).chain(self.later) {
            let mut down = listed(any)?;
            // Its own turn gives its step no place in the group.
            down.ordinals.retain(|ordinal| any.index != step.index || !demand.besides.contains(ordinal));
            let reason = crowding(any, down, None);
            disturbed.extend(reason.as_ref().map(|_| any.index));
            reasons.push(reason);
        }
        Ok(step_in_the_way(&step.cx.chain.spec, step.index, &disturbed)
            .and_then(|other| reasons.get_mut(other)?.take()))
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

/// What is in the way of a pod that someone else takes down: all but the pods that a `skip` has excused.
fn listed(step: &Step) -> Asking<Unavailable> {
    // A Deployment's pods hold no quorum, and the same drain evicts them unguarded.
    if step.kind() == WorkloadKind::Deployment {
        return Ok(Unavailable::default());
    }
    let (mut down, excused) = (Unavailable::listed(step)?, &step.state.decisions.excused);
    down.ordinals.retain(|ordinal| !excused.contains(ordinal));
    // Its controller waits for such a pod.
    Ok(if excused.is_empty() { down } else { Unavailable { ordinals: down.ordinals, ..Unavailable::default() } })
}

/// Why a step cannot spare a pod for this demand. Without one, whether it has any pod down.
fn crowding(step: &Step, mut down: Unavailable, demand: Option<&Demand>) -> Option<NoRoom> {
    let (name, most) = (step.spec.name.clone(), demand.map_or(1, |demand| demand.most));
    down.ordinals.retain(|ordinal| demand.is_none_or(|demand| !demand.besides.contains(ordinal)));
    // A pod that is at its gates for another cause has to pass those first.
    let itself = demand.and_then(|demand| down.ordinals.get(&demand.ordinal));
    match itself.or(down.ordinals.first().filter(|_| down.ordinals.len() >= most)) {
        Some(ordinal) => Some(NoRoom::Behind { step: name, pod: format!("{}-{ordinal}", step.target.name) }),
        None => (down.is_rolling || down.ordinals.len() + down.immature >= most).then_some(NoRoom::Changing(name)),
    }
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
