//! Whether a hook may run now.

use rolloutchain::internals::{Gate, Hook, Job, JobState, RolloutChain, Scope, StepSpec, keys};

use super::{Flight, Judge, are_peers, name, release};
use crate::{
    cluster::Cluster,
    rule::{Rule, Verdict, require},
};

impl Judge {
    pub(super) fn hook(&mut self, hook: &Hook, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        let is_beside = |job: &Job| job.step != hook.step && are_peers(chain, &job.step, &hook.step);
        let running = cluster.jobs.values().find(|job| {
            (job.state == JobState::Running || cluster.stopping.contains(&job.id.name))
                && job.id.name != hook.name
                && !is_beside(job)
        });
        require!(Rule::HooksApart, running.is_none() || cluster.jobs.contains_key(&hook.name), "two hooks overlap");
        let step = chain.spec.steps.iter().find(|step| step.name == hook.step).unwrap();
        if hook.scope != Scope::Step {
            return self.pace.as_mut().unwrap().hook(hook, chain, cluster);
        }
        if hook.gate == Gate::Before {
            self.unfinished.insert(name(step));
        }
        if hook.gate == Gate::Abort && !cluster.jobs.contains_key(&hook.name) {
            self.abort(step, chain, cluster)?;
            self.abort_hooks.insert(hook.name.clone(), name(step));
        }
        if hook.gate == Gate::After {
            require!(Rule::Gates, self.has_landed(step), "the after hook runs before {} is ready", step.name);
            self.after_hooks.insert(hook.name.clone(), release(step));
        }
        Ok(())
    }

    fn abort(&mut self, step: &StepSpec, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        let has_failed =
            cluster.jobs.values().any(|job| job.id.name.contains("-abort-") && job.state != JobState::Succeeded);
        let was_retried = has_failed || chain.annotation(keys::RETRY).is_some();
        require!(
            Rule::Abort,
            self.unfinished.remove(&name(step)) || was_retried,
            "nothing of {} is left to undo",
            step.name
        );
        let old = self.completed.template_of(step);
        if let (Some(old), Some(write), Some(_)) =
            (old, self.writes.get(&name(step)), &chain.status.as_ref().unwrap().rollback)
        {
            require!(
                Rule::Abort,
                write.template == old && write.flight >= Flight::Landed,
                "{} is not back yet",
                step.name
            );
        }
        Ok(())
    }
}
