//! Where a step is on its way through its pods, and what is to come.

use std::{borrow::Cow, sync::Arc};

use super::facts::Step;
use crate::{
    planner::{
        objects::{HOLD, Pod, Pods, Workload, strategy},
        render::lint,
    },
    resource::{MOST_UPCOMING, Scope, StepSpec},
};

impl Step<'_> {
    pub fn stop(&self) -> Option<usize> {
        self.stops().reached(self.pods.as_ref()?).filter(|stop| self.state.decisions.progress(*stop).is_some())?.stop()
    }

    pub fn pod(&self) -> Option<String> {
        let pods = self.pods.as_ref().filter(|_| self.stop().is_none())?;
        let visited = || self.state.decisions.pods_at_gates().next().map(|(ordinal, _)| ordinal);
        Some(
            pods.workload
                .pod_name(self.state.decisions.gates.scope.ordinal().or_else(visited).or_else(|| pods.moving())?),
        )
    }

    /// The next few pods and stops after that.
    pub fn upcoming(&self) -> Vec<String> {
        let Some(pods) = &self.pods else {
            // The pods are not listed each time that their counters change.
            let is_on_its_way = self.state.decisions.pod_rollout.is_some() && self.carries_target;
            return if is_on_its_way { self.reported.upcoming.clone() } else { Vec::new() };
        };
        let (pod, stop) = (self.pod(), self.stop());
        let stops = self.stops().0.into_iter().filter(|ahead| ahead.stop() != stop);
        let mut upcoming = waypoints(pods, stops);
        upcoming.retain(|waypoint| Some(waypoint) != pod.as_ref());
        upcoming.truncate(MOST_UPCOMING);
        upcoming
    }
}

/// The pods and stops of a write, in order. `outcome` is the StatefulSet after it, as a dry run gives it.
pub fn route(
    step: &StepSpec,
    mut outcome: Workload,
    mut pods: Vec<Pod>,
    changes_pods: bool,
    has_stops: bool,
) -> Vec<String> {
    let floor = outcome.partition();
    if changes_pods {
        outcome.status.update_revision.clear();
    }
    pods.retain(|pod| pod.owner.as_ref() == Some(&outcome.id.uid));
    pods.sort_by_key(|pod| pod.ordinal);
    let pods = Pods::new(Arc::new(outcome.under(HOLD)), Cow::Owned(pods), floor, lint::last(step).ok().flatten());
    let has_stops = has_stops && pods.outdated().any(Pod::is_healthy);
    waypoints(&pods, step.stops().filter(|_| has_stops))
}

fn waypoints(pods: &Pods, stops: impl Iterator<Item = Scope>) -> Vec<String> {
    let mut names = strategy::of(&pods.workload)
        .order(pods)
        .into_iter()
        .filter(|pod| pods.is_kept(pod))
        .map(|pod| pod.id.name.clone());
    let (mut waypoints, mut updated) = (Vec::new(), pods.committed());
    for stop in stops {
        if let Scope::Stop { number, pods: count } = stop {
            let more = count.of(pods.size()).saturating_sub(updated);
            waypoints.extend(names.by_ref().take(more).chain([format!("stop {number}")]));
            updated += more;
        }
    }
    waypoints.extend(names);
    waypoints
}
