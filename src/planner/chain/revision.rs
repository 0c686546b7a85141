//! Bringing the stored status up to the present spec and annotations, before any step is looked at.

use jiff::Timestamp;

use super::{
    overrides,
    settle::{self, Additions},
    signatures,
};
use crate::{
    planner::{
        objects::Annotations,
        protocol::{Asking, Observed},
        render::{ControllerRevision, Target},
        step::{Record, source},
    },
    resource::{Baseline, Outcome, Revision, RolloutChain, RolloutChainStatus, StepSpec, StepStatus},
};

/// The status to build on, and apart from it the steps that it had.
pub(super) fn catch_up(
    chain: &RolloutChain,
    observed: &Observed,
    targets: &[Target],
    now: Timestamp,
) -> Asking<(RolloutChainStatus, Vec<StepStatus>)> {
    let mut status = chain.status.clone().unwrap_or_default();
    let mut stored_steps = std::mem::take(&mut status.steps);
    infer_hand_off(chain, observed, status.observed_generation, &mut stored_steps);
    status.observed_generation = chain.generation();
    if status.history.is_empty() {
        status.revision = status.revision.max(last_lost_revision(chain, observed)?);
    }
    let digest = Target::digest_of_set(targets);
    let mut additions = additions(chain, observed, &stored_steps);
    settle::catch_up(chain, observed, (targets, &additions), &mut status, now)?;
    let has_changed = !additions.is_empty() || status.history.last().is_none_or(|present| present.digest != digest);
    if status.settling_until().is_none() && has_changed {
        let completed = (status.outcome() == Some(Outcome::Completed)).then_some(status.revision);
        for stored in &mut stored_steps {
            let baseline = |revision| baseline(observed, stored).map(|baseline| (revision, baseline));
            let completed = completed.map(baseline).transpose()?;
            stored.state.decisions.keep_decommission(status.revision, status.retries);
            stored.state.begin_revision(completed);
            let added = additions.remove(&*stored.workload());
            let addition = &mut stored.state.cache.addition;
            *addition = added.or(addition.take());
        }
        let written = observed.ours(chain).filter_map(|workload| Some(workload.annotations.as_ref()?.revision));
        let next = written.fold(status.revision, i64::max).saturating_add(1);
        let revision = (next..i64::MAX).find(|number| !status.unused_revisions.contains(number)).unwrap_or(next);
        status.reverting = completed.is_none() && is_revert(chain, observed, &status, targets, &stored_steps, now)?;
        let controller_revision = ControllerRevision::name(chain, revision, digest);
        status.history.push(Revision {
            revision,
            digest,
            started_at: now,
            outcome: None,
            controller_revision,
            archived: false,
            overrides: Vec::new(),
        });
        (status.revision, status.rollback, status.retries) = (revision, None, 0);
    }
    // While it settles, the templates of the next revision are there to be seen.
    if status.settling_until().is_none() {
        status.unused_revisions = overrides::named_revisions(chain).filter(|named| *named > status.revision).collect();
    }
    overrides::retry(chain, &mut status, &mut stored_steps);
    overrides::note_skip(chain, &mut status);
    signatures::record(chain, observed, &mut status, now);
    Ok((status, stored_steps))
}

fn additions(chain: &RolloutChain, observed: &Observed, stored_steps: &[StepStatus]) -> Additions {
    let held = observed.ours(chain).filter(|workload| workload.hold.is_some());
    held.filter_map(|workload| {
        let name = &workload.id.name;
        chain.spec.steps.iter().find(|step| step.template.is_some() && step.workload(chain.name()) == *name)?;
        let stored = stored_steps.iter().find(|stored| stored.workload() == **name)?;
        Some((name.clone(), source::new_addition(observed, &stored.state.cache, workload)?.clone()))
    })
    .collect()
}

/// What a step's pods run below its partition, if it has one.
fn baseline(observed: &Observed, stored: &StepStatus) -> Asking<Option<Baseline>> {
    let workload = observed
        .workloads
        .get(&*stored.workload())
        .filter(|workload| workload.partition() > 0 && stored.state.cache.reference.is_none());
    workload.map(|workload| Ok(Baseline::of(workload, observed.pods(workload)?))).transpose()
}

/// Whether the targets are those of the last completed revision. They may keep a size that a step has grown to since.
fn is_revert(
    chain: &RolloutChain,
    observed: &Observed,
    status: &RolloutChainStatus,
    targets: &[Target],
    stored_steps: &[StepStatus],
    now: Timestamp,
) -> Asking<bool> {
    let (Some(completed), digest) = (status.last_completed(), Target::digest_of_set(targets)) else { return Ok(false) };
    if stored_steps.iter().any(|stored| stored.state.cache.addition.is_some()) {
        return Ok(false);
    }
    if completed.digest == digest {
        return Ok(true);
    }
    let kept_size = |name: &str| {
        let live = stored_steps.iter().find(|step| step.workload() == name)?.replicas;
        targets.iter().find(|target| target.name == name)?.replicas.min(live)
    };
    let snapshot = observed.if_available(observed.snapshot(&completed.controller_revision), now)?.flatten();
    Ok(snapshot.is_some_and(|snapshot| snapshot.clone().at_least(chain, kept_size).digest(chain) == digest))
}

/// A lost status may have had revisions that no workload shows. Were a number used again, its Job, approval or skip would
/// pass the gates of other templates.
fn last_lost_revision(chain: &RolloutChain, observed: &Observed) -> Asking<i64> {
    if chain.spec.steps.iter().flat_map(StepSpec::all_gates).any(|gates| gates.hooks().next().is_some()) {
        observed.confirm_jobs()?;
    }
    // A chain with no past may come with its first revision approved.
    let has_past = observed.ours(chain).next().is_some();
    let overrides = overrides::named_revisions(chain).filter(|_| has_past);
    let revisions = observed.jobs.values().map(|job| job.revision).chain(overrides);
    Ok(revisions.max().unwrap_or(0))
}

/// A hand-off comes before the status that reports it. If that status was lost, the write itself shows that the
/// steps ahead of it were done, whatever has become of their pods since.
fn infer_hand_off(chain: &RolloutChain, observed: &Observed, generation: i64, stored_steps: &mut [StepStatus]) {
    let annotated = |stored: &StepStatus| {
        let workload = observed.workloads.get(&*stored.workload())?;
        Some((workload, workload.annotations.as_ref()?))
    };
    let started = stored_steps.iter().rposition(|stored| {
        let is_news = |annotations: &Annotations| {
            annotations.writes > stored.state.cache.writes && annotations.generation == generation
        };
        annotated(stored).is_some_and(|(_, annotations)| {
            is_news(annotations) && annotations.in_turn && annotations.chain_uid == chain.uid()
        })
    });
    for stored in stored_steps.iter_mut().take(started.unwrap_or(0)) {
        if let Some((workload, annotations)) = annotated(stored) {
            Record::new(&mut stored.state, workload).infer_done(annotations);
        }
    }
}
