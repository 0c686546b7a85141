//! Looking at a step's workload, and noting what has happened to it.

use std::sync::Arc;

use super::{
    abandoned,
    context::Context,
    diagnose::diagnose,
    facts::{Obstacle, Step},
    gate::{hooks, on_start},
    pod_rollout::{self, new_pods},
    position::Role,
    record::Record,
    source::{self, Source},
    standing, surplus, update,
};
use crate::{
    planner::{
        objects::{
            Annotations, Ownership, Pod, Workload,
            readiness::{self, Unready},
        },
        protocol::Asking,
        render::check_name,
    },
    resource::{Gate, Ordinals, Partition, PodRollout, Scope, Trust},
};

/// `is_new` says that nothing is stored of the step, though its workload may have a past.
pub(crate) fn observe(step: &mut Step, is_new: bool) -> Asking<()> {
    let source = source::of(step.spec);
    match step.cx.observed.workloads.get(&step.target.name) {
        Some(workload) => note_found(step, source, workload, is_new)?,
        None => note_missing(step, source, is_new)?,
    }
    source.observe(step)?;
    if let Some(workload) = step.workload {
        surplus::observe(step, workload)?;
        step.carries_target = source.carries_target(step, workload)?;
    }
    hooks::observe(step)?;
    on_start::observe(step)?;
    step.workload.map_or(Ok(()), |workload| judge(step, source, workload))
}

fn note_missing(step: &mut Step, source: &dyn Source, is_new: bool) -> Asking<()> {
    let (name, cache) = (&step.target.name, &mut step.state.cache);
    // The informer sees only what has our label, so "not cached" is not "absent".
    let may_exist = cache.uid.is_some() || cache.checked.is_none();
    if may_exist && (!source.owns_workload() || check_name(name).is_ok()) {
        step.cx.observed.confirm_workload(name)?;
    }
    let was_deleted = cache.uid.take().is_some();
    if was_deleted || is_new && step.cx.revision > 1 {
        // It may find the pods of an earlier StatefulSet.
        cache.counters = Trust::Lost;
    }
    cache.in_flight = false;
    step.state.decisions.is_deleted |= was_deleted;
    step.obstacle = (!source.owns_workload()).then_some(Obstacle::Absent);
    Ok(())
}

fn note_found<'a>(step: &mut Step<'a>, source: &dyn Source, workload: &'a Arc<Workload>, is_new: bool) -> Asking<()> {
    let Context { chain, now, .. } = step.cx;
    let was_written = step.state.cache.has_written_to(&workload.id.uid);
    let is_borrowed = !source.owns_workload();
    let annotations = match workload.ownership_by(chain) {
        Ownership::Ours => workload.annotations.as_ref(),
        Ownership::Nobody if chain.spec.adopt || is_borrowed || was_written => None,
        ownership => {
            step.state.forget_workload();
            step.obstacle = Some(Obstacle::NotOurs(ownership));
            return Ok(());
        }
    };
    if is_new || annotations.is_none() && step.state.cache.uid.as_ref() != Some(&workload.id.uid) {
        // A reference is often as new as its chain, and its first template may never have worked.
        let has_run = (!is_borrowed || workload.status.ready_replicas > 0) && !is_current_untried(step, workload)?;
        Record::new(&mut step.state, workload).inherit(step.cx.revision, has_run);
        annotations.inspect(|annotations| resume(step, workload, annotations));
    }
    step.workload = Some(workload);
    step.state.decisions.is_deleted = false;
    let cache = &mut step.state.cache;
    cache.is_bypassed = workload.is_bypassed;
    cache.adopted = is_borrowed || annotations.map_or(cache.adopted || !was_written, |ours| ours.adopted);

    let mut record = Record::new(&mut step.state, workload);
    if let Some(size) = step.reported.replicas.replace(workload.replicas) {
        record.note_resize(size);
    }
    match annotations {
        Some(annotations) if record.is_new_write(annotations) => {
            record.note_write(annotations);
            step.state.cache.is_restored = step.role == Role::Restored;
            step.reported.started_at = Some(now);
            step.reported.finished_at = None;
        }
        Some(_) => {}
        None => record.note_unwritten(),
    }
    Ok(())
}

/// Created anew around old pods, a StatefulSet calls its new template current before any pod has run that.
fn is_current_untried(step: &Step, workload: &Arc<Workload>) -> Asking<bool> {
    let (Context { observed, now, .. }, status) = (step.cx, &workload.status);
    if status.current_revision != status.update_revision {
        return Ok(false);
    }
    // A terminating pod counts as on neither revision.
    let pods = if status.updated_replicas < status.replicas {
        observed.if_available(observed.pods(workload), now)?
    } else {
        None
    };
    Ok(!step.state.cache.good_revisions.is_empty()
        || pods.into_iter().flatten().any(|pod| pod.revision != status.current_revision))
}

/// After a lost status, its annotations can vouch for its gates. Only its pods can show that it is done.
fn resume(step: &mut Step, workload: &Workload, annotations: &Annotations) {
    let decisions = &mut step.state.decisions;
    if !annotations.gated && annotations.template == step.target.digest {
        decisions.gates.passed.extend(step.spec.gates(Scope::Step).among(Gate::ON_EXIT));
    }
    // A suspension has stopped it between two pods.
    if annotations.own_partition.is_some_and(|own| own != workload.partition()) && workload.hold.is_none() {
        decisions.partition.get_or_insert(Partition::Raising);
    }
    // Its last stop may come after its last pod, and then only the annotations tell of it.
    let was_only_created = workload.generation == 1 && annotations.writes <= 1 && !annotations.adopted;
    if annotations.gated && !was_only_created && !step.spec.canary.is_empty() {
        let (to, updated) = (workload.status.update_revision.clone(), Some(Ordinals::default()));
        decisions.pod_rollout =
            Some(Box::new(PodRollout { to, replaces_pods: true, updated, ..PodRollout::default() }));
    }
}

fn judge<'a>(step: &mut Step<'a>, source: &dyn Source, workload: &'a Arc<Workload>) -> Asking<()> {
    Record::new(&mut step.state, workload).note_progress();
    step.readiness = if new_pods::are_lacking(step, workload) {
        Err(Unready::NoPods { skip: step.skip_command() })
    } else if let Some(unready) = pod_rollout::observe(step, workload)? {
        Err(unready)
    } else {
        source.readiness(step, workload)?
    };
    step.ready_pods = workload.status.ready_replicas;
    if let Ok(pods) = step.cx.observed.pods(workload) {
        correct_counters(step, workload, pods);
    }
    // Each of these two may decide on another partition, which the workload then lacks.
    source.note_partition(step, workload);
    step.carries_target = source.carries_target(step, workload)?;
    abandoned::find(step, workload)?;
    step.carries_target = source.carries_target(step, workload)?;

    on_start::explain(step, workload)?;
    if step.readiness.is_ok() {
        Record::new(&mut step.state, workload).note_ready();
        update::finish_unless_gated(step);
        return Ok(());
    }
    // A template that has worked may have come back under another revision name.
    if standing::has_only_come_back(step) && workload.is_observed() && step.state.cache.done_with.is_some() {
        Record::new(&mut step.state, workload).note_good_revision();
    }
    Record::new(&mut step.state, workload).note_unready(step.cx.revision);
    diagnose(step, workload)?;
    on_start::explain(step, workload)
}

/// The counters stay as they are while the StatefulSet controller is stopped. Pods that have been listed overrule them.
fn correct_counters(step: &mut Step, workload: &Workload, pods: &[Pod]) {
    let healthy = pods.iter().filter(|pod| pod.is_healthy() && workload.ordinals().contains(&pod.ordinal)).count();
    let healthy = healthy.saturating_sub(step.diagnosis.awaited_starts().filter(|starting| starting.pod.ready).count());
    step.ready_pods = step.ready_pods.min(healthy.try_into().unwrap_or(i32::MAX));
    if step.is_down() && step.readiness.is_ok() {
        step.readiness = readiness::by_pods(workload, pods);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        planner::{
            protocol::Observed,
            render::Target,
            step::{Direction, Position},
        },
        resource::{Digest, RolloutChain, RolloutChainStatus, StepStatus},
    };

    /// The position of a step of two pods, of which the words are true.
    fn position(facts: &str) -> Position {
        let is = |fact| facts.split(' ').any(|word| word == fact);
        let steps = json!([{"name": "a", "template": {"spec": {"replicas": 2}}}]);
        let chain: RolloutChain =
            serde_json::from_value(json!({"metadata": {"name": "db"}, "spec": {"steps": steps}})).unwrap();
        let (observed, target) = (Observed::default(), Target::of_chain(&chain).remove(0));
        let mut cx = Context::new(&chain, &observed, &RolloutChainStatus::default(), jiff::Timestamp::default());
        cx.direction = if is("rollback") { Direction::Rollback } else { Direction::Forward };
        let digest = |fact| Some(if is(fact) { target.digest } else { Digest::of(["older"]) });
        let mut stored = StepStatus::default();
        stored.state.cache.written = digest("written");
        stored.state.cache.done_with = digest("done");
        stored.state.cache.in_flight = is("in-flight");
        stored.state.decisions.gates.skipped = is("skipped");
        let workload = Arc::new(Workload { replicas: if is("scaled") { 5 } else { 2 }, ..Workload::default() });
        let role = if is("new") { Role::LeftAlone } else { Role::AsSpecified };
        let mut step = Step::new(cx, 0, chain.spec.steps.first().unwrap(), (target, role), stored);
        step.carries_target = !is("deleted") && source::of(step.spec).carries_target(&step, &workload).unwrap();
        step.readiness = if is("ready") { Ok(()) } else { Err(Unready::NotReady { have: 1, want: 2 }) };
        step.position()
    }

    #[test]
    fn a_step_has_one_position() {
        for (facts, expected) in [
            ("ready", Position::Waiting),
            ("in-flight", Position::Superseded),
            ("skipped ready", Position::Waiting),
            ("written in-flight", Position::Rolling),
            ("written ready", Position::AtGate),
            ("written ready done", Position::Done),
            ("written done", Position::Degraded),
            ("written done deleted", Position::Waiting),
            ("written done ready scaled", Position::Waiting),
            ("written in-flight skipped", Position::Skipped),
            ("written in-flight skipped rollback", Position::Rolling),
            ("in-flight new rollback", Position::LeftAlone),
        ] {
            assert_eq!(position(facts), expected, "{facts}");
        }
    }
}
