//! A soak. It is open once the pods have been ready for its length without a break, and the checks have held throughout.

use jiff::Timestamp;

use super::{checks, verdict::Verdict};
use crate::{
    planner::{
        protocol::{Asking, Wait},
        step::facts::Step,
    },
    resource::{Gates, Soak, Stopwatch},
};

/// It is about the pod with this `ordinal`, or else all.
pub(super) fn judge(step: &mut Step, gates: Gates, ordinal: Option<i32>) -> Asking<Verdict> {
    let cx = step.cx;
    let (Some(workload), Some(length)) = (step.workload, gates.soak) else { return Ok(Verdict::Open) };
    // The pods' own times show a lapse that the watch, or a stopped operator, missed.
    let pods = cx.observed.pods(workload)?;
    let first = |count: i32| {
        let end = workload.first_ordinal.saturating_add(count);
        pods.iter().filter(move |pod| ordinal.map_or(pod.ordinal < end, |ordinal| pod.ordinal == ordinal))
    };
    let ready_since = |count| first(count).filter_map(|pod| pod.since).max();

    let stored = &mut step.state.decisions.gates.soak;
    stored.take_if(|soak| {
        first(soak.replicas).any(|pod| !pod.is_healthy()) || ready_since(soak.replicas) > soak.ready_since
    });
    let replicas = workload.replicas;
    let soak = stored.get_or_insert_with(|| Soak {
        replicas,
        ready_since: ready_since(replicas),
        clock: Stopwatch::default(),
    });
    let left = length.0.saturating_sub(soak.clock.elapsed(cx.now));
    Ok(match checks::judge(step, gates.checks, ordinal)? {
        Verdict::Open if !left.is_zero() => {
            Verdict::Closed(Wait::Soak { length, until: cx.now.checked_add(left).unwrap_or(Timestamp::MAX) }, None)
        }
        verdict => verdict,
    })
}
