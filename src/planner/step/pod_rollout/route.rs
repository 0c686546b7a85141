//! Where a step is on its way through its pods, and what is to come.

use std::{borrow::Cow, sync::Arc};

use crate::{
    planner::{
        objects::{HOLD, Pod, Pods, Workload, strategy},
        render::lint,
        step::facts::Step,
    },
    resource::{Cause, MOST_UPCOMING, Scope, StepSpec},
};

/// What the status says of a step's way through its pods.
#[derive(Default)]
pub(crate) struct Whereabouts {
    pub stop: Option<usize>,
    pub pod: Option<String>,
    /// The next few pods and stops after that.
    pub upcoming: Vec<String>,
}

impl Whereabouts {
    pub fn of(step: &Step) -> Self {
        let decisions = &step.state.decisions;
        let Some(pods) = &step.pods else {
            // The pods are not listed each time that their counters change.
            let is_on_its_way = decisions.pod_rollout.is_some() && step.carries_target;
            let upcoming = if is_on_its_way { step.reported.upcoming.clone() } else { Vec::new() };
            return Self { upcoming, ..Self::default() };
        };
        let number =
            step.stops().reached(pods).filter(|stop| decisions.progress(*stop).is_some()).and_then(Scope::stop);
        let at_gates = decisions.disruptions_for(Cause::Update).next().map(|(ordinal, _)| ordinal);
        let ordinal = decisions.gates.scope.ordinal().or(at_gates).or_else(|| pods.moving());
        let pod = ordinal.filter(|_| number.is_none()).map(|ordinal| pods.workload.pod_name(ordinal));

        let mut upcoming = waypoints(pods, step.stops().0.into_iter().filter(|ahead| ahead.stop() != number));
        upcoming.retain(|waypoint| Some(waypoint) != pod.as_ref());
        upcoming.truncate(MOST_UPCOMING);
        Self { stop: number, pod, upcoming }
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
