//! The judge knows what truly happened to the pods, and never reads the operator's ledger.
//!
//! This file keeps that history. The others apply the rules to a write of a template, to a pod that is let go, to a status, and to a chain at rest.

mod admission;
mod apply;
mod budget;
mod deletion;
mod drains;
mod hooks;
mod identity;
mod leaving;
mod pace;
mod recovery;
mod references;
mod rest;
mod size;
mod status;
mod stopped;
mod switched;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use rolloutchain::internals::{
    Action, Cause, Gate, JobState, Outcome, Purpose, Question, RolloutChain, StepSpec, Version, Workload,
};

pub use self::drains::Drains;
use self::{pace::Pace, references::References};
use crate::{
    cluster::{Cluster, untouched_fields},
    moves::{Answer, Setup},
    rule::{Rule, Verdict, require},
    stateful_set::Set,
    template::{Image, Template},
    user::SOAK,
};

/// The operator's last write to a StatefulSet.
#[derive(Clone)]
struct Write {
    template: Template,
    /// Whether a status has told of it. Deleted before that, it leaves no trace.
    is_reported: bool,
    /// The last template that a status has told of.
    reported: Option<Template>,
    at: Timestamp,
    generation: i64,
    flight: Flight,
    /// The best score of its pods since, and when they first had it.
    best: Option<(i32, Timestamp)>,
    /// The last such high that was in plain sight when a status was written.
    progress: Option<(i32, Timestamp)>,
    /// Someone has deleted it since, or edited it by hand.
    tampered: bool,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Flight {
    Rolling,
    /// It has rolled out at some time since.
    Landed,
    /// It had, in plain sight, when a status was written.
    SeenLanded,
}

/// The last completed revision.
#[derive(Clone, Default)]
pub struct Completed {
    pub steps: Option<Vec<StepSpec>>,
    /// Its StatefulSets, with their pods, when the next revision began.
    sets: BTreeMap<String, Set>,
}

impl Completed {
    fn template_of(&self, step: &StepSpec) -> Option<Template> {
        self.steps.iter().flatten().find(|old| old.name == step.name).map(template)
    }

    /// Going back may keep a larger size.
    fn is_restored_by(&self, step: &StepSpec, new: Template) -> bool {
        self.template_of(step).is_some_and(|old| Template { replicas: old.replicas.max(new.replicas), ..old } == new)
    }
}

/// A StatefulSet and one of its templates.
type Release = (String, Template);

#[derive(Clone, Default)]
pub struct Judge {
    pub completed: Completed,
    /// Every annotation that the user has set.
    pub overrides: BTreeSet<(String, String)>,
    /// The `skip` annotation when the present rollback began, and the others that have come since.
    skip_at_rollback: Option<String>,
    late_overrides: BTreeSet<(String, String)>,
    writes: BTreeMap<String, Write>,
    /// The copies that the operator's present reconcile began with.
    cached: BTreeMap<String, Version>,
    cached_claims: BTreeSet<String>,
    /// The specs that a scale-up or a hand edit has left, and on which their StatefulSets have rolled out.
    rolled_out: BTreeSet<(String, i64)>,
    first_ready: BTreeMap<Release, Timestamp>,
    /// By StatefulSet, the images that ran when its step was reported done.
    done_with: BTreeMap<String, BTreeSet<String>>,
    /// StatefulSets whose past the operator has lost, with its status or their step.
    forgotten: BTreeSet<String>,
    /// What each `after` hook's Job ran for, by its name.
    after_hooks: BTreeMap<String, Release>,
    /// StatefulSets whose `before` hook has started, with no `after` or `onAbort` finished since.
    unfinished: BTreeSet<String>,
    /// The StatefulSet of each `onAbort` Job that has yet to succeed, by its name.
    abort_hooks: BTreeMap<String, String>,
    hooked: BTreeSet<Release>,
    checked: BTreeSet<Release>,
    /// Those of a completed revision. Going back to it needs no gates, even if they were skipped.
    excused: BTreeSet<Release>,
    /// The revisions that annotations named ahead of the last status.
    named_ahead: BTreeSet<i64>,
    /// The UIDs of the pods that have been in a crash loop on a template that works.
    has_crashed: BTreeSet<String>,
    /// StatefulSets whose pods may have run a template that the chain never wrote.
    ever_edited: BTreeSet<String>,
    /// The revision names with which a step was reported done, by the UID of their StatefulSet.
    reported_revisions: BTreeSet<(String, String)>,
    /// The last revision that was completed with all its pods, with the image of each StatefulSet.
    completed_images: Option<(i64, BTreeMap<String, Image>)>,
    /// The StatefulSets that have lacked a pod throughout the operator's present reconcile.
    down_throughout: BTreeSet<String>,
    /// The steps have changed between `template` and `workloadRef`, so only the rules for both kinds apply.
    pub has_switched: bool,
    /// It is because others have added to their pod templates, which the rules for images cannot see.
    pub has_additions: bool,
    /// The UIDs of the StatefulSets that there were when the chain was deleted with `--cascade=orphan`.
    pub orphaned: Vec<String>,
    pub drains: Option<Drains>,
    pace: Option<Pace>,
    references: Option<References>,
}

fn name(step: &StepSpec) -> String {
    step.workload("db")
}

fn template(step: &StepSpec) -> Template {
    Template::of_step(step)
}

fn release(step: &StepSpec) -> Release {
    (name(step), template(step))
}

/// What tells one spec of a StatefulSet from the others.
fn spec_of(set: &Set) -> (String, i64) {
    (set.workload.id.uid.clone(), set.workload.generation)
}

/// Whether two steps are of one group, by their names.
fn are_peers(chain: &RolloutChain, one: &str, other: &str) -> bool {
    let mut groups = chain.spec.steps.chunk_by(|step, next| step.group.is_some() && step.group == next.group);
    groups.any(|group| [one, other].iter().all(|name| group.iter().any(|step| step.name == *name)))
}

/// Whether a revision in the history still holds the template of a write.
fn is_kept(set: &str, write: &Write, cluster: &Cluster) -> bool {
    let history = cluster.chain.iter().flat_map(|chain| &chain.status).flat_map(|status| &status.history);
    let snapshots = history.filter_map(|revision| cluster.snapshots.get(&revision.controller_revision));
    snapshots.flat_map(|snapshot| &snapshot.steps).any(|step| release(step) == (set.into(), write.template))
}

impl Judge {
    pub fn new(setup: Setup) -> Self {
        if setup.drains {
            return Self { drains: Some(Drains::default()), has_switched: true, ..Self::default() };
        }
        Self {
            pace: setup.paced.map(Pace::new),
            references: setup.referenced.then(References::default),
            ..Self::default()
        }
    }

    /// Takes note of the cluster as it is now.
    pub fn watch(&mut self, cluster: &Cluster) {
        self.down_throughout.retain(|name| cluster.sets.get(name).is_some_and(|set| !set.is_up()));
        self.pace.iter_mut().for_each(|pace| pace.watch(cluster));
        self.references.iter_mut().for_each(|references| references.watch(cluster));
        let pods = cluster.sets.values().filter(|set| set.broken_image.is_some()).flat_map(|set| set.pods.values());
        self.has_crashed.extend(pods.filter(|pod| pod.trouble.is_some()).map(|pod| pod.id.uid.clone()));
        for job in cluster.jobs.values().filter(|job| job.state == JobState::Succeeded) {
            if let Some(release) = self.after_hooks.remove(&job.id.name) {
                self.unfinished.remove(&release.0);
                self.hooked.insert(release);
            }
        }
        self.abort_hooks.retain(|job, set| {
            let state = cluster.jobs.get(job).map(|job| &job.state);
            if !matches!(state, Some(JobState::Running | JobState::Succeeded)) {
                self.unfinished.insert(set.clone());
            }
            state == Some(&JobState::Running)
        });
        for (name, write) in &mut self.writes {
            let set = cluster
                .sets
                .get(name)
                .filter(|set| set.workload.fields == untouched_fields() && set.workload.chain.is_some());
            self.rolled_out.extend(set.filter(|set| write.tampered && set.has_rolled_out()).map(spec_of));
            write.tampered |= set.is_none();
            if let Some(score) = set.map(Set::score).filter(|score| write.best.is_none_or(|(best, _)| *score > best)) {
                write.best = Some((score, cluster.now));
            }
            if write.flight == Flight::Rolling && set.is_some_and(Set::has_rolled_out) {
                write.flight = Flight::Landed;
                self.first_ready.entry((name.clone(), write.template)).or_insert(cluster.now);
            }
        }
    }

    pub fn note_hand_edit(&mut self, name: &str) {
        self.ever_edited.insert(name.into());
        self.writes.entry(name.into()).and_modify(|write| write.tampered = true);
    }

    pub fn note_reconcile(&mut self, workloads: &[Arc<Workload>], cluster: &Cluster) {
        self.cached =
            workloads.iter().map(|workload| (workload.id.name.clone(), workload.id.version.clone())).collect();
        self.down_throughout =
            cluster.sets.iter().filter(|(_, set)| !set.is_up()).map(|(name, _)| name.clone()).collect();
        self.cached_claims = cluster.claims.keys().cloned().collect();
        let is_plain = self.pace.as_ref().is_some_and(|pace| self.in_plain_sight(&pace.name, cluster).is_some());
        self.pace.iter_mut().for_each(|pace| pace.note_reconcile(cluster, is_plain));
    }

    pub fn note_question(&mut self, question: &Question, cluster: &Cluster) {
        if let (Question::Checks(sets), Answer::Holds) = (question, cluster.prometheus) {
            let written = sets.iter().filter_map(|set| self.writes.get_key_value(set));
            let landed = written.filter(|(_, write)| write.flight >= Flight::Landed);
            self.checked.extend(landed.map(|(set, write)| (set.clone(), write.template)));
        }
    }

    /// With the status goes what the operator knew of the past.
    pub fn note_status_lost(&mut self) {
        // After a switch or an addition, no writes are kept to go by.
        self.pace.iter_mut().filter(|_| self.has_switched).for_each(Pace::forget);
        for name in self.writes.keys().cloned().collect::<Vec<_>>() {
            self.forget(&name);
        }
    }

    pub fn note_restore(&mut self) {
        self.note_status_lost();
        for write in self.writes.values_mut() {
            (write.generation, write.tampered) = (0, true);
        }
    }

    fn forget(&mut self, name: &str) {
        self.forget_pace(name);
        self.done_with.remove(name);
        self.completed.sets.remove(name);
        self.forgotten.insert(name.into());
        if let Some(write) = self.writes.get_mut(name).filter(|write| write.flight == Flight::SeenLanded) {
            write.flight = Flight::Landed;
        }
    }

    /// The StatefulSet, if its status tells the truth about its pods and the operator's copy is the newest. What the
    /// operator cannot know is not held against it.
    fn in_plain_sight<'a>(&self, name: &str, cluster: &'a Cluster) -> Option<&'a Set> {
        let set = cluster.sets.get(name).filter(|set| self.cached.get(name) == Some(&set.workload.id.version))?;
        (set.workload.status == set.counters() && set.pods.values().all(|pod| !pod.terminating)).then_some(set)
    }

    /// Judges a write that is about to succeed. `chain` is the copy that it was decided on.
    pub fn before(&mut self, action: &Action, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        if let Some(drains) = &mut self.drains {
            if let Action::WriteStatus(status, _) = action
                && status.outcome() == Some(Outcome::Completed)
                && chain.spec.steps.iter().all(|step| step.template.is_some())
            {
                self.completed.steps = Some(chain.spec.steps.clone());
            }
            return drains.before(action, chain, cluster);
        }
        stopped::before(action, chain, cluster)?;
        if let (Action::Call(attempt), Some(pace)) = (action, &mut self.pace) {
            return pace.call(&attempt.hook, cluster);
        }
        if let Action::WriteStatus(status, _) = action {
            self.note_unpaced(status, chain);
            self.seen_revision(status, chain, cluster)?;
            self.same_templates(status, chain, cluster)?;
        }
        if let Action::Patch(hold) = action
            && hold.purpose == Purpose::Lift
        {
            return self.lifting(&cluster.sets[&hold.workload.name], chain, cluster);
        }
        if let Action::Delete(workload) = action
            && self.orphaned.contains(&workload.uid)
            && chain.is_deleting()
        {
            require!(Rule::NothingLost, false, "{} is deleted with a chain that orphans it", workload.name);
        }
        self.lifting_for_addition(action, chain, cluster)?;
        self.budget_by_pods(action, chain, cluster)?;
        self.needless_restart(action, chain, cluster)?;
        if self.has_switched {
            return Self::after_switch(action, chain);
        }
        if self.references.is_some() {
            return self.by_reference(action, chain, cluster);
        }
        self.letting_go(action, chain, cluster)?;
        match action {
            Action::WriteStatus(status, _) => self.status(status, chain, cluster),
            Action::Apply(manifest) => self.apply(manifest, chain, cluster),
            Action::DeletePod { workload, pod, cause: Cause::Stuck | Cause::Abandoned, .. } => {
                self.pod_deletion(&cluster.sets[workload], pod, chain)
            }
            Action::CreateJob(hook) => self.hook(hook, chain, cluster),
            Action::Delete(workload) => leaving::deletion(workload, chain, cluster),
            _ => self.resizing(action, chain, cluster),
        }
    }

    fn is_overridden(&self, key: &str, step: &StepSpec, revision: i64) -> bool {
        self.overrides.contains(&(key.into(), format!("{}@{revision}", step.name)))
    }

    fn has_landed(&self, step: &StepSpec) -> bool {
        self.writes
            .get(&name(step))
            .is_some_and(|write| write.flight >= Flight::Landed && write.template == template(step))
    }

    fn require_exit_gates(&self, rule: Rule, step: &StepSpec, now: Timestamp) -> Verdict {
        let release = release(step);
        if !self.excused.contains(&release) {
            let has_soaked =
                self.first_ready.get(&release).is_some_and(|since| now.duration_since(*since).as_secs() >= SOAK);
            for (gate, passed) in [
                step.after.as_ref().map(|_| (Gate::After, self.hooked.contains(&release))),
                step.soak.map(|_| (Gate::Soak, has_soaked)),
                step.checks.first().map(|_| (Gate::Checks, self.checked.contains(&release))),
            ]
            .into_iter()
            .flatten()
            {
                require!(rule, passed, "{} has not passed its {gate} gate", step.name);
            }
        }
        Ok(())
    }
}
