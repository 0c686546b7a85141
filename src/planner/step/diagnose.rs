//! Listing the pods of a step that is slow, to name the cause and to find a pod that blocks it.

use std::sync::Arc;

use super::{context::Context, state::StepState};
use crate::{
    planner::{
        objects::{
            Child,
            readiness::{self, Problem, Unready},
            stuck,
        },
        protocol::Asking,
    },
    resource::StuckPods,
};

impl StepState<'_> {
    pub(super) fn diagnose(&mut self, child: &Arc<Child>) -> Asking<()> {
        let Context { chain, observed, .. } = self.cx;
        let pods = observed.pods(child)?;
        let blocking = if self.carries_target() { stuck::blocking(child, pods) } else { Vec::new() };
        // kubectl can miss the deletion of a pod that comes back at once, and would then wait for ever.
        let command = |pod: &str| format!("kubectl -n {} delete pod {pod} --wait=false", chain.namespace());

        let never_worked = blocking.iter().rfind(|pod| !self.memory.good_revisions.contains(&pod.revision));
        if let Some(pod) = never_worked {
            if chain.spec.stuck_pods == StuckPods::Keep || chain.spec.suspend {
                let problem = Problem::Stuck(command(&pod.id.name));
                self.readiness = Err(Unready::Pod { pod: pod.id.name.clone(), problem });
                return Ok(());
            }
            // Beside an older copy of the StatefulSet, a pod of a newer template would look superseded.
            observed.confirm_child(&child.id.name)?;
            self.stuck_pod = Some(pod.id.clone());
        }

        let Err(Unready::Pod { pod, problem }) = readiness::by_pods(child, pods) else { return Ok(()) };
        let problem = match problem {
            // The counters say more: that it is a scale-down, say.
            Problem::Outdated | Problem::Surplus => return Ok(()),
            Problem::Missing => {
                observed.create_failure(child)?.map_or(Problem::Missing, |why| Problem::Refused(why.into()))
            }
            problem if never_worked.is_none() && blocking.iter().any(|blocking| blocking.id.name == pod) => {
                Problem::Blocking { problem: Box::new(problem), command: command(&pod) }
            }
            problem => problem,
        };
        self.readiness = Err(Unready::Pod { pod, problem });
        Ok(())
    }
}
