//! Requests that keep failing. The planner waits with them and says so, in place of asking again and getting no further.

use std::time::Duration;

use jiff::Timestamp;

use super::action::{Action, Question};
use crate::resource::{Digest, elapsed};

/// A conflict or two is routine.
const FAILURES_FORGIVEN: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// What makes two actions the same request: its kind, its object, and any template that it sends.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Request(&'static str, String, Option<Digest>);

impl Request {
    /// None for the status, which could not tell of its own failure, and for a hook, whose failure is its answer.
    pub fn of(action: &Action) -> Option<Self> {
        let (kind, name, template) = match action {
            Action::Ask(question) => return Some(Self::asking(question)),
            Action::WriteStatus(..) | Action::Call(_) => return None,
            Action::SetFinalizers(..) => ("finalize", "", None),
            Action::Apply(manifest) | Action::SetPartition(manifest, _) => {
                ("apply", &*manifest.target.name, Some(manifest.target.digest))
            }
            Action::Patch(patch) => ("hold", &*patch.workload.name, None),
            Action::SetCondition(workload, _) => ("condition", &*workload.name, None),
            Action::Scale { workload, .. } => ("scale", &*workload.name, None),
            Action::GrowClaim(claim, _) => ("grow", &*claim.id.name, None),
            Action::Restore(regrowth) => ("restore", &*regrowth.stateful_set, None),
            Action::Orphan(workload, ..)
            | Action::SetMetadata(workload, _)
            | Action::Release(workload)
            | Action::Delete(workload) => ("change", &*workload.name, None),
            Action::DeletePod { pod, .. } => ("delete pod", &*pod.name, None),
            Action::CreateJob(hook) => ("create job", &*hook.name, Some(hook.spec.digest())),
            Action::DeleteJob(job) => ("delete job", &*job.id.name, None),
            Action::CreateControllerRevision(archive) => ("create archive", &*archive.name, None),
            // What denies one denies all, and there may be a hundred.
            Action::DeleteControllerRevision(_) => ("delete archive", "", None),
        };
        Some(Self(kind, name.into(), template))
    }

    pub fn asking(question: &Question) -> Self {
        let (kind, name, template) = match question {
            Question::Chain => ("chain", "", None),
            Question::Workload(name) => ("workload", &**name, None),
            Question::ClaimSizes(name) => ("claim sizes", &**name, None),
            Question::Pods(workload) => ("pods", &*workload.id.name, None),
            Question::PodTemplates(workload) => ("pod templates", &*workload.id.name, None),
            Question::MayExec => ("may exec", "", None),
            Question::Claims => ("claims", "", None),
            Question::DryRunGrowth(_) => ("dry run growth", "", None),
            Question::Jobs => ("jobs", "", None),
            Question::PodFailure(workload) => ("events", &*workload.name, None),
            Question::HookPods(job) => ("hook pods", &*job.name, None),
            Question::DryRun(manifest) | Question::ReplacesPods(manifest) => {
                ("dry run", &*manifest.target.name, Some(manifest.target.digest))
            }
            Question::DryRunJob(hook) => ("dry run job", &*hook.name, Some(hook.spec.digest())),
            Question::Snapshot(name) => ("archive", &**name, None),
            Question::ControllerRevisions => ("archives", "", None),
            Question::Crd => ("crd", "", None),
            Question::Checks(_) => ("checks", "", None),
        };
        Self(kind, name.into(), template)
    }
}

/// Failures of one request in a row. A restart of the operator forgets them, and their deadline starts again.
#[derive(Clone, Debug)]
pub(crate) struct FailingRequest {
    pub message: String,
    pub failures: u32,
    since: Timestamp,
    last: Timestamp,
    /// It has failed in this very reconcile, which has to get to its end however slow the request was.
    pub is_fresh: bool,
}

impl FailingRequest {
    pub fn after_failure(before: Option<Self>, message: String, now: Timestamp) -> Self {
        let (failures, since) = before.map_or((1, now), |before| (before.failures.saturating_add(1), before.since));
        Self { message, failures, since, last: now, is_fresh: true }
    }

    pub fn is_lasting(&self) -> bool {
        self.failures > FAILURES_FORGIVEN
    }

    /// Whether an earlier failure has already put it into the status.
    pub fn was_told(&self) -> bool {
        self.failures > FAILURES_FORGIVEN + 1
    }

    /// How long until the next try, if that is not now.
    pub fn pause_left(&self, now: Timestamp) -> Option<Duration> {
        let pause = FIRST_PAUSE * 2_u32.pow(self.failures.checked_sub(FAILURES_FORGIVEN + 1)?.min(8));
        let left = pause.min(LONGEST_PAUSE).saturating_sub(elapsed(self.last, now));
        (self.is_fresh || !left.is_zero()).then_some(left)
    }

    pub fn age(&self, not_before: Option<Timestamp>, now: Timestamp) -> Duration {
        elapsed(not_before.map_or(self.since, |earliest| earliest.max(self.since)), now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_begins_with_the_third_failure_and_doubles_to_a_limit() {
        let now = Timestamp::default();
        for (failures, pause) in
            [(1, None), (2, None), (3, Some(500)), (4, Some(1000)), (9, Some(30_000)), (1000, Some(30_000))]
        {
            let failing =
                (0..failures).fold(None, |before, _| Some(FailingRequest::after_failure(before, "no".into(), now)));
            assert_eq!(failing.unwrap().pause_left(now), pause.map(Duration::from_millis), "{failures}");
        }
    }
}
