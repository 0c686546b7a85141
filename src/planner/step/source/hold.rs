//! The writes to a referenced workload outside its turn. The webhook holds its pods, and we give its partition back.

use crate::planner::{
    objects::{HOLD, UpdateStrategy, Workload},
    protocol::{Action, Decision, Stall, Wait},
    render::{PartitionPatch, Purpose, Setting},
    step::facts::Step,
};

#[derive(Clone, Copy)]
pub(super) struct Referenced<'s, 'a> {
    pub step: &'s Step<'a>,
    pub workload: &'s Workload,
}

impl<'s, 'a> Referenced<'s, 'a> {
    pub fn of(step: &'s Step<'a>) -> Option<Self> {
        Some(Self { step, workload: step.workload? })
    }

    /// Makes it the chain's, or gives it `restartAt`.
    pub fn urgent(self) -> Option<Decision> {
        let Self { step, workload } = self;
        if workload.deleting || hindrance(step).is_some() {
            return None;
        }
        // A Deployment that is paused before its controller has seen it gets no pods.
        let is_rolling = if workload.is_deployment() { self.is_late() } else { self.is_rolling() };
        let is_cut_short = workload.partition() > self.own_partition().unwrap_or(0) || is_rolling;
        let (purpose, partition) = match self.restart_due() {
            _ if !workload.is_written_by_others() => (Purpose::TakeOver, is_cut_short.then_some(HOLD)),
            _ if !workload.has_reference_label && self.is_late() => (Purpose::TakeLate, Some(HOLD)),
            _ if !workload.has_reference_label => (Purpose::Take, is_cut_short.then_some(HOLD)),
            Some(time) if !step.cx.chain.spec.suspend => (Purpose::Restart(time.clone()), Some(HOLD)),
            _ => return None,
        };
        Some(self.decision(self.patch(purpose, partition)))
    }

    /// Gives its partition back once that restarts no pod.
    pub fn due(self) -> Option<Decision> {
        let Self { step, workload } = self;
        let is_over = step.carries_target && step.readiness.is_ok() && !workload.has_renamed_pods;
        let is_ours = workload.hold.is_some() && workload.has_reference_label && hindrance(step).is_none();
        (is_over && is_ours).then(|| self.decision(self.patch(Purpose::GiveBack, None)))
    }

    /// With this partition, or else its owner's.
    pub fn patch(self, purpose: Purpose, partition: Option<i32>) -> Action {
        let own = self.own_partition();
        let setting = partition.map_or(Setting::Own(own), |partition| Setting::Held { partition, own });
        let patch =
            PartitionPatch::new(self.workload, self.step.cx.chain.name(), &self.step.spec.name, purpose, setting);
        let is_before_stop = partition.is_some() && self.step.has_stops_ahead();
        Action::Patch(Box::new(PartitionPatch { is_before_stop, ..patch }))
    }

    /// As it would be without our doing, also where its step has had a template until now.
    fn own_partition(self) -> Option<i32> {
        let Self { step, workload } = self;
        if let Some(hold) = &workload.hold {
            return hold.own_partition;
        }
        let template = workload.annotations.as_ref().filter(|_| !workload.has_reference_label);
        let has_ours = step.state.decisions.pod_rollout.is_some() || workload.partition() == HOLD;
        match template.map(|annotations| annotations.own_partition) {
            // 0.2.0 did not note it.
            Some(None) if has_ours => Some(0),
            // Its new owner may have written another since.
            Some(Some(own)) if (!has_ours || workload.partition() < own) && !workload.may_have_outdated_pods() => {
                workload.written_partition()
            }
            _ => workload.own_partition(),
        }
    }

    /// Whether Kubernetes is replacing its pods, or may be about to.
    fn is_rolling(self) -> bool {
        let workload = self.workload;
        let is_behind = workload.status.updated_replicas < workload.replicas.saturating_sub(workload.partition());
        workload.hold_partition().is_some()
            && (!workload.is_observed() || is_behind && workload.may_have_outdated_pods())
    }

    /// Whether that is plainly for a new template, and not for a first one or an evicted pod.
    fn is_late(self) -> bool {
        let (workload, status) = (self.workload, &self.workload.status);
        let has_new_template = if workload.is_observed() {
            status.current_revision != status.update_revision
        } else {
            workload.generation > 1
        };
        self.is_rolling() && has_new_template
    }

    fn restart_due(self) -> Option<&'a String> {
        let known = self.step.state.cache.reference.as_ref()?;
        let done = [self.workload.restarted_at.as_deref(), known.earlier_restart.as_deref()];
        self.step.cx.chain.spec.restart_at.as_ref().filter(|wanted| !done.contains(&Some(wanted.as_str())))
    }

    fn decision(self, action: Action) -> Decision {
        Decision::new(None, Wait::Holding(self.workload.id.name.clone())).doing(action)
    }
}

/// Why a step's StatefulSet cannot be held.
pub(super) fn hindrance(step: &Step) -> Option<Stall> {
    let name = || step.target.name.clone();
    match (&step.cx.observed.installation.no_webhook, step.workload.map(|workload| &workload.strategy)) {
        _ if step.workload.is_some_and(|workload| workload.is_operator) => Some(Stall::IsOperator(name())),
        (Some(why), _) => Some(Stall::NoWebhook(name(), why.clone())),
        (None, Some(UpdateStrategy::Unknown(strategy))) => Some(Stall::UnknownStrategy(name(), strategy.clone())),
        (None, _) => None,
    }
}
