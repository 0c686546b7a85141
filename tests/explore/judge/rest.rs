//! What must have happened once nothing lags and nothing moves.

use rolloutchain::internals::{
    ConditionType, Gate, JobState, Outcome, Phase, RolloutChain, RolloutChainStatus, StepPhase, StepSpec, StepStatus,
    keys, settled_status,
};

use super::{Flight, Judge, are_peers, is_kept, name, release, template};
use crate::{
    cluster::Cluster,
    rule::{Rule, Verdict, require},
    stateful_set::{Set, image_of},
};

/// The chain and its status, if the operator is free to act on them.
fn at_work(cluster: &Cluster) -> Option<(&RolloutChain, &RolloutChainStatus)> {
    let chain = cluster
        .chain
        .as_deref()
        .filter(|chain| !super::stopped::is_stopped(chain) && !chain.is_deleting() && cluster.refused.is_none())?;
    Some((chain, settled_status(chain)?))
}

fn reason(status: &RolloutChainStatus) -> &str {
    status.condition(ConditionType::Ready).map_or("", |ready| &ready.reason)
}

impl Judge {
    /// After less than a minute.
    pub fn after_rest(&self, cluster: &Cluster) -> Verdict {
        self.require_restored(cluster)?;
        let Some((chain, status)) = at_work(cluster).filter(|_| self.drains.is_none()) else { return Ok(()) };
        if self.has_switched {
            return self.require_images_back(chain, status, cluster);
        }
        if self.references.is_some() {
            return Ok(());
        }
        self.require_sizes(chain, status, cluster)?;
        Self::require_places_taken(chain, status)?;
        self.require_recovery(chain, status, cluster)?;
        if chain.spec.creation.is_some()
            && self.completed.steps.is_none()
            && self.forgotten.is_empty()
            && self.first_ready.is_empty()
            && chain
                .spec
                .steps
                .iter()
                .all(|step| self.writes.get(&name(step)).is_none_or(|write| write.template == template(step)))
            && reason(status) == "WaitingForPods"
        {
            let absent = chain.spec.steps.iter().find(|step| !self.writes.contains_key(&name(step)));
            require!(Rule::Together, absent.is_none(), "{:?} is not created", absent.map(|step| &step.name));
        }
        for (step, reported) in chain.spec.steps.iter().zip(&status.steps) {
            let Some(write) = self.writes.get(&name(step)).filter(|_| !self.forgotten.contains(&name(step))) else {
                continue;
            };
            let Some(set) = cluster.sets.get(&name(step)) else {
                require!(
                    Rule::ComesBack,
                    !write.is_reported || !is_kept(&name(step), write, cluster),
                    "{} has not come back",
                    step.name
                );
                continue;
            };
            let is_broken = set.pods.values().any(|pod| pod.image == "crash" && pod.image == set.spec.image)
                || set.spec.partition.is_none() && !step.goes_pod_by_pod() && set.is_up() && !set.has_rolled_out();
            if is_broken && write.template != template(step) && status.rollback.is_none() {
                let is_waited_for =
                    status.current_step.as_ref() == Some(&step.name) && reason(status) == "WaitingForPods";
                require!(
                    Rule::FixGoesOn,
                    !is_waited_for,
                    "a new revision waits for {}, which cannot finish",
                    step.name
                );
            }
            if write.template == template(step)
                && write.template.image == "crash"
                && is_broken
                && !set.is_up()
                && !self.is_overridden(keys::SKIP, step, status.revision)
            {
                self.blame(chain, status, step)?;
            }
            if !self.is_overridden(keys::SKIP, step, status.revision) {
                self.gone_back(set, reported, status)?;
            }
        }
        Ok(())
    }

    fn require_places_taken(chain: &RolloutChain, status: &RolloutChainStatus) -> Verdict {
        let is_plain =
            reason(status) == "WaitingForPods" && !status.reverting && chain.spec.hold_while_degraded != Some(true);
        let Some(current) =
            status.current().filter(|_| is_plain && status.steps.iter().all(|step| step.gate != Some(Gate::Approval)))
        else {
            return Ok(());
        };
        let members = || status.steps.iter().filter(|step| are_peers(chain, &step.name, &current.name));
        let earlier_are_done = status
            .steps
            .iter()
            .take_while(|step| !are_peers(chain, &step.name, &current.name))
            .all(|step| step.phase == StepPhase::Done);
        if earlier_are_done && members().any(|member| member.phase == StepPhase::Waiting) {
            let at_work = members().filter(|member| member.phase == StepPhase::Progressing).count();
            require!(Rule::Places, at_work >= chain.spec.places(), "a member waits with {at_work} at work");
        }
        Ok(())
    }

    fn blame(&self, chain: &RolloutChain, status: &RolloutChainStatus, broken: &StepSpec) -> Verdict {
        let is_about_pods = matches!(reason(status), "WaitingForPods" | "ProgressDeadlineExceeded")
            && status.current().is_some_and(|step| step.gate.is_none());
        let current = chain.spec.steps.iter().find(|step| status.current_step.as_ref() == Some(&step.name));
        if let Some(current) = current.filter(|_| is_about_pods && !self.excused.contains(&release(broken))) {
            let is_unchanged = self.excused.contains(&release(current))
                && self.done_with.get(&name(current)).is_some_and(|images| images.contains(template(current).image))
                && self.writes.get(&name(current)).is_some_and(|write| {
                    write.flight == Flight::SeenLanded && write.template == template(current) && !write.tampered
                })
                && [current.after.is_some(), current.soak.is_some(), !current.checks.is_empty()] == [false; 3];
            require!(Rule::Blame, !is_unchanged, "{} is blamed while {} is broken", current.name, broken.name);
        }
        Ok(())
    }

    fn gone_back(&self, set: &Set, reported: &StepStatus, status: &RolloutChainStatus) -> Verdict {
        let Some(then) = self.completed.sets.get(&*reported.workload()) else { return Ok(()) };
        if status.outcome() != Some(Outcome::RolledBack) || then.workload.id.uid != set.workload.id.uid {
            return Ok(());
        }
        for pod in set.pods.values().filter(|pod| set.spec.ordinals().contains(&pod.ordinal)) {
            let ran_it = then.pods.get(&pod.ordinal).is_some_and(|was| was.image == pod.image);
            let is_back = ran_it
                || pod.image
                    == if set.wanted().updates(pod.ordinal) {
                        set.spec.image
                    } else {
                        image_of(&then.workload.status.current_revision)
                    };
            let is_named = reported.message.contains(&format!("{}-", reported.workload()));
            require!(
                Rule::BackMeansPods,
                is_back || is_named,
                "pod {} runs {}, and nothing says so",
                pod.id.name,
                pod.image
            );
        }
        Ok(())
    }

    /// Whether time alone can change nothing more: the chain is Ready, stalled, or waits for a person.
    pub fn is_at_an_end(cluster: &Cluster) -> bool {
        let Some(chain) =
            cluster.chain.as_deref().filter(|chain| !super::stopped::is_stopped(chain) && !chain.is_deleting())
        else {
            return true;
        };
        // A request that keeps failing can hold up a `retry` too.
        settled_status(chain).or(chain.current_status().filter(|_| cluster.refused.is_some())).is_some_and(|status| {
            let needs_a_person =
                |step: &StepStatus| step.message.contains("OnDelete") || step.message.contains("approval");
            matches!(status.phase, Some(Phase::Ready | Phase::Stalled)) || status.current().is_some_and(needs_a_person)
        })
    }

    /// After several deadlines.
    pub fn after_long_rest(&self, cluster: &Cluster) -> Verdict {
        require!(Rule::WaitsEnd, Self::is_at_an_end(cluster), "it neither finishes nor stalls");
        if let Some((chain, status)) =
            at_work(cluster).filter(|(_, status)| reason(status) == "RolledBack" && !self.has_switched)
        {
            for step in chain.spec.steps.iter().filter(|step| step.on_abort.is_some() && step.after.is_none()) {
                let is_back = cluster.sets.get(&name(step)).is_some_and(Set::has_rolled_out);
                let is_excused =
                    self.forgotten.contains(&name(step)) || self.is_overridden(keys::SKIP, step, status.revision);
                require!(
                    Rule::Abort,
                    !is_back || is_excused || !self.unfinished.contains(&name(step)),
                    "{} is not undone",
                    step.name
                );
            }
        }
        let Some((_, status)) = at_work(cluster).filter(|(_, status)| status.phase == Some(Phase::Ready)) else {
            return Ok(());
        };
        for job in cluster.jobs.values() {
            require!(
                Rule::HooksStop,
                job.state != JobState::Running,
                "Job {} outlives revision {}",
                job.id.name,
                status.revision
            );
        }
        Ok(())
    }
}
