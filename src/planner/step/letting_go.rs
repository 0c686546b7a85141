//! A paced step's turn: the gates after a pod, those of a stop, and letting the next pod go.

use super::{facts::Step, gate, source};
use crate::{
    planner::{
        objects::{HOLD, Pod, Pods, strategy},
        protocol::{Action, Asking, Decision, Stall, Wait},
    },
    resource::{Gate, Scope, Stage, StuckPods},
};

/// Which of a step's pods the schedule lets go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MayGo {
    Any,
    /// It is not the step's turn, but others wait for it to be ready.
    OnlyUnready,
}

impl Step<'_> {
    /// Its turn, unless it can only wait for its pods.
    pub fn pace(&mut self, may_go: MayGo) -> Asking<Option<Decision>> {
        let Some(pods) = self.pods.clone() else { return Ok(None) };
        if let Some(failure) =
            self.state.decisions.gates.failure.clone().filter(|_| self.state.decisions.gates.scope != Scope::Step)
        {
            return Ok(Some(self.decision(Stall::Failed(failure))));
        }
        if let Some(overshoot) = strategy::of(&pods.workload).overshoot(&pods)
            && self.state.decisions.replaces_pods()
        {
            return Ok((overshoot == strategy::Overshoot::HoldNow)
                .then(|| self.moving(source::of(self.spec).set_partition(self, HOLD, None))));
        }
        // A pod goes straight after its `before` hook, while what that has prepared still holds.
        if self.next_pod(&pods, may_go).is_none_or(|pod| self.state.decisions.progress_of_pod(pod.ordinal).is_none()) {
            if let Some(closed) = self.pass_replaced_pods(&pods)? {
                return Ok(Some(closed));
            }
            if let Some(closed) = self.pass_stops(&pods)? {
                return Ok(Some(closed));
            }
        }
        if self.is_above_floor(&pods) && self.has_nothing_to_protect(&pods) {
            return Ok(Some(self.moving(source::of(self.spec).set_partition(self, pods.floor, None))));
        }
        if let Some(pod) = self.next_pod(&pods, may_go) {
            return self.let_go(&pods, pod);
        }
        // Under OrderedReady the controller touches no other pod while this one is down, so the partition can dip to reach it.
        let trapped = strategy::of(&pods.workload).trapped(&pods);
        Ok(trapped.map(|pod| {
            self.moving(source::of(self.spec).set_partition(self, pod.ordinal - pods.workload.first_ordinal, Some(pod)))
        }))
    }

    fn has_never_worked(&self, pod: &Pod) -> bool {
        !pod.ready && !self.state.cache.good_revisions.contains(&pod.revision)
    }

    /// Whether no pod is left, or only such as are broken or never worked. Those may need each other to come up.
    fn has_nothing_to_protect(&self, pods: &Pods) -> bool {
        let is_hopeless = |pod: &Pod| pod.is_broken() || self.has_never_worked(pod);
        !pods.has_pods_left()
            || !self.state.decisions.replaces_pods()
                && pods.outdated().next().is_some()
                && pods.outdated().all(is_hopeless)
    }

    /// The pod that may go now.
    fn next_pod<'r>(&self, pods: &'r Pods, may_go: MayGo) -> Option<&'r Pod> {
        let stage = |pod: &Pod| self.state.decisions.progress_of_pod(pod.ordinal).map(|progress| progress.stage);
        let order = strategy::of(&pods.workload).order(pods);
        let is_begun = |pod: &&&Pod| stage(pod).is_some_and(|stage| stage != Stage::PutOff) && pods.is_kept(pod);
        let first = *order.first()?;
        let pod = order.iter().find(is_begun).copied().filter(|begun| first.ready || !begun.ready).unwrap_or(first);

        let is_through = |(ordinal, _): &(i32, _)| pods.pod(*ordinal).is_none_or(|other| !is_begun(&&other));
        let at_gates: Vec<_> =
            self.state.decisions.pods_at_gates().filter(is_through).map(|(ordinal, _)| ordinal).collect();
        let is_free = (!pod.ready || may_go == MayGo::Any && stage(pod) != Some(Stage::PutOff))
            && strategy::of(&pods.workload).can_spare(pods, pod, self.spec.most_unavailable(), at_gates.iter().filter(|ordinal| **ordinal != pod.ordinal && pods.pod(**ordinal).is_some_and(Pod::is_healthy)).count())
            // Under OrderedReady the controller does not replace an unready pod, even above the partition.
            && if pods.is_kept(pod) { !self.stops().comes_before(pods, pod) } else { !pod.ready };
        is_free.then_some(pod)
    }

    fn let_go(&mut self, pods: &Pods, pod: &Pod) -> Asking<Option<Decision>> {
        if self.spec.has_pod_gates() && pods.is_kept(pod) {
            let begun = self.state.decisions.progress_of_pod(pod.ordinal).map(|progress| progress.scope);
            let scope = begun.unwrap_or_else(|| self.state.decisions.begin_disruption(pod.ordinal, Stage::Reached));
            let is_preparing =
                self.state.decisions.progress(scope).is_some_and(|progress| progress.stage == Stage::Preparing);
            let owed = self.owed(scope, if pod.ready || is_preparing { &[Gate::Before] } else { &[] });
            if let Some(progress) = self.state.decisions.progress_mut(scope).filter(|_| !owed.is_empty()) {
                progress.stage = Stage::Preparing;
                progress.prepared = Some(pod.id.uid.clone());
            }
            if let Some(closed) = gate::pass(self, scope, owed)? {
                return Ok(Some(closed));
            }
        }
        if !pod.ready && self.is_at_hook(pod) {
            return Ok(None);
        }
        if !pods.workload.updates(pod.ordinal) {
            return Ok(Some(self.moving(source::of(self.spec).set_partition(
                self,
                pod.ordinal - pods.workload.first_ordinal,
                Some(pod),
            ))));
        }
        if self.has_never_worked(pod) && self.cx.chain.spec.stuck_pods == StuckPods::Keep {
            return Ok(None);
        }
        // Beside an older copy of the StatefulSet, a pod of a newer template would look outdated.
        self.cx.observed.confirm_workload(&self.target.name)?;
        let (step, workload) = (self.spec.name.clone(), self.target.name.clone());
        Ok(Some(self.moving(Some(Action::ReplacePod { step, workload, pod: pod.id.clone() }))))
    }

    fn moving(&self, action: Option<Action>) -> Decision {
        self.decision(Wait::Pods(self.unready())).doing(action)
    }

    /// The gates after each pod that is back, one pod at a time.
    fn pass_replaced_pods(&mut self, pods: &Pods) -> Asking<Option<Decision>> {
        let visits: Vec<_> = self
            .state
            .decisions
            .pods_at_gates()
            .map(|(ordinal, progress)| (ordinal, progress.scope, progress.stage))
            .collect();
        for (ordinal, scope, stage) in visits {
            let is_through = |pod: &&Pod| {
                pod.is_healthy() && (stage == Stage::PutOff && pods.is_kept(pod) || !pods.is_outdated(pod))
            };
            let Some(pod) = pods.pod(ordinal).filter(is_through).filter(|_| pods.has_matured()) else { continue };
            let is_judged = self.is_on_trial() && !pods.is_outdated(pod);
            let owed =
                self.owed(scope, if is_judged { &[Gate::After, Gate::Soak, Gate::Checks] } else { &[Gate::After] });
            if let Some(closed) = gate::pass(self, scope, owed)? {
                return Ok(Some(closed));
            }
            self.state.decisions.leave(scope);
        }
        Ok(None)
    }

    fn pass_stops(&mut self, pods: &Pods) -> Asking<Option<Decision>> {
        while let Some(stop) = self.stops().reached(pods).filter(|_| pods.is_at_rest()) {
            self.state.decisions.reach(stop);
            let is_approved =
                stop.stop().is_some_and(|number| self.state.decisions.gates.approved_stops.contains(&number));
            let mut owed = self.owed(stop, &[Gate::After, Gate::Soak, Gate::Checks, Gate::Approval]);
            owed.retain(|gate| *gate != Gate::Approval || !is_approved);
            if owed == [Gate::Approval] {
                // It may wait here for days, and the pods that are evicted meanwhile must not add up to a deadline.
                self.state.cache.progress.renew_deadline();
            }
            if let Some(closed) = gate::pass(self, stop, owed)? {
                return Ok(Some(closed));
            }
            self.state.pass_stop(stop);
        }
        Ok(None)
    }

    /// Those of these gates that a stop or pod has, and has yet to pass.
    fn owed(&self, scope: Scope, gates: &[Gate]) -> Vec<Gate> {
        let is_passed =
            |gate: &Gate| self.state.decisions.progress(scope).is_some_and(|progress| progress.passed.contains(gate));
        gates.iter().copied().filter(|gate| self.spec.gates(scope).has(*gate) && !is_passed(gate)).collect()
    }
}
