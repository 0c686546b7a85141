//! Looking at the pods of a step that is not ready: for progress, for the cause, and for a pod that blocks it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{
    context::{Context, Direction},
    facts::Step,
};
use crate::{
    planner::{
        objects::{
            Pod, Pods, Workload,
            readiness::{self, Problem, Unready},
            strategy, stuck,
        },
        protocol::Asking,
    },
    resource::StuckPods,
};

impl<'a> Step<'a> {
    /// A step that moves at a good pace costs no listing, unless its counters cannot show that it does.
    pub(super) fn diagnose(&mut self, workload: &Arc<Workload>) -> Asking<()> {
        let Context { observed, now, direction, .. } = self.cx;
        let is_told_to_delete = direction != Direction::Forward && self.awaits_deletion() && self.carries_target;
        let is_unclear = self.pods.is_none() && super::source::of(self.spec).needs_pods(self, workload);
        let is_needed = self.deadline().is_slow() || is_told_to_delete || is_unclear;
        if !is_needed || self.is_skipped() && !self.may_need_fix() || !workload.is_observed() || workload.deleting {
            return Ok(());
        }
        let Some(pods) = observed.if_available(observed.pods(workload), now)? else { return Ok(()) };
        self.state
            .cache
            .progress
            .note_pod_score(readiness::pod_score(workload, pods, |pod| self.is_abandoned(workload, pod)));
        self.state.cache.progress.note_granted_wait(self.granted_wait(workload, pods), now);
        self.diagnosis.has_broken_pod = pods.iter().any(|pod| {
            pod.is_broken()
                && (pod.revision == workload.status.update_revision
                    || self.state.cache.written
                        == Some(crate::planner::render::Target::referenced(String::new(), &pod.revision).digest))
        });

        let mut blocking = if self.carries_target { stuck::blocking(workload, pods) } else { Vec::new() };
        blocking.retain(|pod| !self.is_at_hook(pod));
        if self.diagnosis.abandoned_pod.is_some()
            || matches!(self.readiness, Err(Unready::Pod { problem: Problem::Stuck(_), .. }))
        {
            return Ok(());
        }
        let cause = match self.blocker(workload, &blocking)? {
            Some(blocker) => Some(blocker),
            None => self.cause(workload, pods, is_told_to_delete)?,
        };
        if let Some((pod, problem)) = cause {
            self.readiness = Err(Unready::Pod { pod, problem });
        }
        Ok(())
    }

    /// A pod's grace period, or its `minReadySeconds`, if one is running.
    fn granted_wait(&self, workload: &Workload, pods: &[Pod]) -> Option<(Timestamp, Timestamp)> {
        let min_ready = SignedDuration::from_secs(workload.min_ready_seconds.into());
        let maturing = |pod: &Pod| {
            pod.since
                .filter(|_| pod.ready && min_ready.is_positive())
                .and_then(|since| Some((since, since.checked_add(min_ready).ok()?)))
        };
        pods.iter()
            .filter_map(|pod| pod.grace.or_else(|| maturing(pod)))
            .filter(|(_, end)| *end > self.cx.now)
            .max_by_key(|(_, end)| *end)
    }

    /// The pod that a person has to delete. One that we may delete goes into `stuck_pod`.
    fn blocker(&mut self, workload: &Workload, blocking: &[&'a Pod]) -> Asking<Option<(String, Problem)>> {
        let Context { chain, observed, .. } = self.cx;
        // Below a partition it would come back on an older template, and none waits for it.
        let has_fix = |pod: &Pod| (pod.is_broken() || pod.is_unstarted) && stuck::would_get_template(workload, pod);
        let never_worked = |pod: &Pod| !self.state.cache.good_revisions.contains(&pod.revision) && !self.is_skipped();
        let hopeless = blocking.iter().rfind(|pod| never_worked(pod) || has_fix(pod));
        let Some(pod) = hopeless.or(blocking.first()) else { return Ok(None) };
        let command = self.delete_command(pod);
        let is_left_to_people = strategy::of(workload).is_by_deletion() && !self.goes_pod_by_pod();
        let problem = if hopeless.is_none() {
            Problem::Blocking { problem: Box::new(Problem::of_unready(pod)), command }
        } else if chain.spec.stuck_pods == StuckPods::Keep || chain.spec.suspend || is_left_to_people {
            Problem::Stuck(command)
        } else {
            // Beside an older copy of the StatefulSet, a pod of a newer template would look superseded.
            observed.confirm_workload(&workload.id.name)?;
            self.diagnosis.stuck_pod = Some(pod);
            self.note_stuck(pod);
            Problem::of_unready(pod)
        };
        Ok(Some((pod.id.name.clone(), problem)))
    }

    /// The pod most likely to be the cause, unless the counters say more: that it is a scale-down, say.
    fn cause(&self, workload: &Workload, pods: &[Pod], is_told_to_delete: bool) -> Asking<Option<(String, Problem)>> {
        let Context { observed, now, .. } = self.cx;
        let Err(Unready::Pod { pod: name, problem }) = readiness::by_pods(workload, pods) else { return Ok(None) };
        let failure = || -> Asking<_> {
            let asked = if self.deadline().is_slow() {
                observed.if_available(observed.pod_failure(workload), now)?
            } else {
                None
            };
            Ok(asked.flatten().map(str::to_owned))
        };
        let problem = match (problem, pods.iter().find(|pod| pod.id.name == name)) {
            (Problem::Outdated, Some(pod)) if is_told_to_delete => {
                Some(Problem::AwaitsDeletion { image: pod.image.clone(), command: self.delete_command(pod) })
            }
            (Problem::Outdated | Problem::Surplus, _) => failure()?.map(Problem::NotReplaced),
            (Problem::Missing, _) => Some(failure()?.map_or(Problem::Missing, Problem::Refused)),
            (problem, _) => Some(problem),
        };
        // Our partition keeps the new template from a pod that may need it.
        let is_below = |pods: &Pods| {
            let ordinal = name.rsplit('-').next().and_then(|ordinal| ordinal.parse().ok());
            pods.has_pods_left() && ordinal.is_some_and(|ordinal| !workload.updates(ordinal))
        };
        let advise = |problem| match problem {
            Problem::NotReady | Problem::Troubled(_) | Problem::Refused(_)
                if self.pods.as_ref().is_some_and(is_below) =>
            {
                Problem::HoldsBack { problem: Box::new(problem), command: self.skip_command() }
            }
            problem => problem,
        };
        Ok(problem.map(advise).map(|problem| (name.clone(), problem)))
    }
}
