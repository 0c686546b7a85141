//! Whether a pod of the step that goes pod by pod may be let go now.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rolloutchain::internals::{
    Action, Cause, Gate, Hook, JobState, Pod, Purpose, RolloutChain, RolloutChainStatus, Scope, StepSpec, keys,
};

use super::{Judge, name, release, template};
use crate::{
    cluster::{Cluster, untouched_fields},
    moves::{Hooks, Paced, STEPS, StopGate},
    rule::{Rule, Verdict, require},
    stateful_set::{Set, is_healthy, partition_of},
    template::{Image, Template},
    user::SOAK,
};

/// What has truly happened to that step's pods.
#[derive(Clone, Default)]
pub(super) struct Pace {
    pub name: String,
    setup: Paced,
    /// The pods that the operator has let go and that are not back, with the UIDs that they had.
    going: BTreeMap<i32, String>,
    /// The pods that have been down throughout the operator's reconcile, in plain sight.
    plainly_down: BTreeSet<i32>,
    /// Those that have been down at some time in it.
    once_down: BTreeSet<i32>,
    /// The new image for which a ready pod was last let go.
    on_trial: Option<Image>,
    /// When the stop first had its pods on each image, and the images for which its hook has succeeded.
    stop_reached: BTreeMap<Image, Timestamp>,
    stop_hooked: BTreeSet<Image>,
    /// The hooks that have yet to succeed, by the name of their Job.
    running: BTreeMap<String, (Scope, Gate, Image)>,
    /// The pods whose `before` has succeeded, and those that have been replaced, until their `after` has.
    prepared: BTreeSet<i32>,
    replaced: BTreeSet<i32>,
    /// Each ordinal with the images on which its `after` has succeeded.
    hooked: BTreeSet<(i32, Image)>,
    /// The UIDs of the pods whose `onStart` has succeeded. With the status goes what the operator knew of that.
    started: BTreeSet<String>,
    has_forgotten: bool,
    /// Each pod's last hook, and the attempt that it belonged to.
    last_hooks: BTreeMap<i32, (Gate, Attempt)>,
}

/// A pod's UID, the chain's revision and retries, and the StatefulSet's writes and image. A hook runs again only for another.
type Attempt = (String, i64, i32, Option<i64>, Image);

fn down(set: &Set) -> impl Iterator<Item = i32> {
    set.spec.ordinals().filter(|ordinal| !set.pods.get(ordinal).is_some_and(is_healthy))
}

impl Pace {
    pub fn new(setup: Paced) -> Self {
        Self { name: format!("db-{}", STEPS[setup.step]), setup, ..Self::default() }
    }

    pub fn is_moving(&self) -> bool {
        !self.going.is_empty()
    }

    pub fn note_reconcile(&mut self, cluster: &Cluster, is_in_plain_sight: bool) {
        self.once_down = cluster.sets.get(&self.name).into_iter().flat_map(down).collect();
        self.plainly_down = if is_in_plain_sight { self.once_down.clone() } else { BTreeSet::new() };
    }

    pub fn watch(&mut self, cluster: &Cluster) {
        for job in cluster.jobs.values().filter(|job| job.state == JobState::Succeeded) {
            if let Some(hook) = self.running.remove(&job.id.name) {
                self.note_success(hook);
            }
        }
        // A hook that was stopped at its deadline is still owed.
        for (_, (scope, ..)) in self.running.extract_if(.., |job, _| !cluster.jobs.contains_key(job)) {
            self.last_hooks.retain(|ordinal, _| scope.ordinal() != Some(*ordinal));
        }
        let set = cluster.sets.get(&self.name);
        // Stops do not apply to pods that are created.
        self.on_trial.take_if(|_| set.is_none_or(|set| set.spec.replicas == 0));
        let Some(set) = set else { return };
        self.once_down.extend(down(set));
        self.plainly_down.retain(|ordinal| down(set).any(|down| down == *ordinal));
        self.replaced.retain(|ordinal| set.spec.ordinals().contains(ordinal));
        self.going.retain(|ordinal, uid| {
            let is_back = |pod: &Pod| {
                // A pod that the controller has not got to yet stays, if the template or the strategy changes first.
                let is_spared =
                    pod.image == set.spec.image || !set.spec.updates(*ordinal) || set.spec.partition.is_none();
                is_healthy(pod) && (pod.id.uid != *uid || is_spared)
            };
            set.spec.ordinals().contains(ordinal) && !set.pods.get(ordinal).is_some_and(is_back)
        });
        if let Some((pods, _)) = self.setup.stop {
            let updated = set.pods.values().filter(|pod| pod.image == set.spec.image).count();
            if set.is_up() && (updated >= pods as usize || set.outdated().next().is_none()) {
                self.stop_reached.entry(set.spec.image).or_insert(cluster.now);
            }
        }
    }

    fn note_success(&mut self, hook: (Scope, Gate, Image)) {
        match hook {
            (Scope::Pod { ordinal, .. }, Gate::Before, _) => _ = self.prepared.insert(ordinal),
            (Scope::Pod { ordinal, .. }, _, image) => {
                self.hooked.insert((ordinal, image));
                self.prepared.remove(&ordinal);
                self.replaced.remove(&ordinal);
            }
            (.., image) => _ = self.stop_hooked.insert(image),
        }
    }

    /// Whether a pod of this StatefulSet has yet to pass `onStart`, and so is down whatever the counters say.
    pub fn is_starting(&self, set: &Set) -> bool {
        let has_hook = self.setup.calls && set.workload.id.name == self.name;
        has_hook && set.pods.values().any(|pod| self.has_forgotten || !self.started.contains(&pod.id.uid))
    }

    /// An attempt may be repeated, and is answered at once.
    pub fn call(&mut self, hook: &Hook, cluster: &Cluster) -> Verdict {
        let Some(set) = cluster.sets.get(&self.name) else { return Ok(()) };
        let Some(pod) = hook.scope.ordinal().and_then(|ordinal| set.pods.get(&ordinal)) else { return Ok(()) };
        let is_early = hook.gate == Gate::After && self.going.get(&pod.ordinal) == Some(&pod.id.uid);
        require!(Rule::PodHooks, !is_early, "the after hook runs before {} is replaced", pod.id.name);
        if hook.gate == Gate::After && pod.image == set.spec.image && !self.once_down.contains(&pod.ordinal) {
            let has_started = self.started.contains(&pod.id.uid) || self.has_forgotten;
            require!(Rule::PodHooks, has_started, "the after hook of {} runs before its onStart", pod.id.name);
        }
        match (cluster.hooks, hook.gate) {
            (Hooks::Succeed, Gate::OnStart) => _ = self.started.insert(pod.id.uid.clone()),
            (Hooks::Succeed, _) => self.note_success((hook.scope, hook.gate, set.spec.image)),
            _ => {}
        }
        Ok(())
    }

    pub fn hook(&mut self, hook: &Hook, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        let Some(set) = cluster.sets.get(&self.name).filter(|_| !cluster.jobs.contains_key(&hook.name)) else {
            return Ok(());
        };
        self.running.insert(hook.name.clone(), (hook.scope, hook.gate, set.spec.image));
        let Some(pod) = hook.scope.ordinal().and_then(|ordinal| set.pods.get(&ordinal)) else { return Ok(()) };
        let status = chain.status.as_ref().unwrap();
        let writes = set.workload.annotations.as_ref().map(|ours| ours.writes);
        let this = (hook.gate, (pod.id.uid.clone(), status.revision, status.retries, writes, set.spec.image));
        let last = self.last_hooks.insert(pod.ordinal, this.clone());
        require!(Rule::PodHooks, last != Some(this), "the {} hook of {} runs twice", hook.gate, pod.id.name);
        if hook.gate == Gate::After {
            let is_going = self.going.get(&pod.ordinal) == Some(&pod.id.uid);
            require!(Rule::PodHooks, !is_going, "the after hook runs before {} is replaced", pod.id.name);
        }
        Ok(())
    }

    /// With the status, or a skip, goes what the operator knew of the hooks that it owes.
    pub fn forget(&mut self) {
        self.replaced.clear();
        self.last_hooks.clear();
        self.has_forgotten = true;
    }
}

impl Judge {
    pub(super) fn forget_pace(&mut self, name: &str) {
        self.pace.iter_mut().filter(|pace| pace.name == name).for_each(Pace::forget);
    }

    /// A step that is skipped or dropped owes no more hooks or stops. The way back has no stops either.
    pub(super) fn note_unpaced(&mut self, status: &RolloutChainStatus, chain: &RolloutChain) {
        let Some(set) = self.pace.as_ref().map(|pace| pace.name.clone()) else { return };
        let step = chain.spec.steps.iter().find(|step| name(step) == set);
        let is_unpaced = step.is_none_or(|step| self.is_skipped_in(step, status));
        if is_unpaced {
            self.forget_pace(&set);
        }
        if is_unpaced || status.reverting || status.rollback.is_some() {
            self.pace.iter_mut().for_each(|pace| pace.on_trial = None);
        }
    }

    /// Judges the pods that an action lets go, if it does.
    pub(super) fn letting_go(&mut self, action: &Action, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        let Some(set) = self.pace.as_ref().and_then(|pace| cluster.sets.get(&pace.name)) else { return Ok(()) };
        let Some(step) = chain.spec.steps.iter().find(|step| name(step) == set.workload.id.name) else { return Ok(()) };
        let (spec, pods): (_, Vec<_>) = match action {
            Action::DeletePod { pod, cause: Cause::Update, .. } => {
                (set.spec, set.pods.values().filter(|live| live.id == *pod).collect())
            }
            Action::Apply(manifest) | Action::SetPartition(manifest, _) if manifest.target.name == name(step) => {
                let asked = Template::of(&manifest.target.template.spec);
                let partition = manifest.partition().or(asked.partition);
                let spec = Template { partition, replicas: manifest.replicas.unwrap(), ..asked };
                // Below the template's own partition, the way back has its own rules.
                let goes =
                    |pod: &&Pod| partition >= asked.partition && partition.is_some() && spec.updates(pod.ordinal);
                (spec, set.pods.values().filter(goes).collect())
            }
            Action::Patch(hold) if hold.workload.name == name(step) && hold.purpose != Purpose::Lift => {
                let spec = Template { partition: partition_of(hold), ..set.spec };
                let goes = |pod: &&Pod| {
                    spec.partition.is_some() && spec.updates(pod.ordinal) && !set.spec.updates(pod.ordinal)
                };
                (spec, set.pods.values().filter(goes).collect())
            }
            _ => return Ok(()),
        };
        let status = chain.status.as_ref().unwrap();
        let is_skipped = self.is_skipped_in(step, status);
        // The template can change between the look and the deletion.
        let is_ours = set.workload.fields == untouched_fields()
            || set.workload.has_reference_label && self.references.as_ref().is_some_and(|known| known.has_begun(set));
        let is_edited = !is_ours && matches!(action, Action::DeletePod { cause: Cause::Update, .. });
        for pod in pods.into_iter().rev().filter(|pod| spec.ordinals().contains(&pod.ordinal)) {
            // Under OrderedReady the partition may dip to a broken pod, since the controller touches none above that.
            let is_shielded = spec.partition.is_some()
                && !spec.parallel
                && set
                    .pods
                    .range(..pod.ordinal)
                    .any(|(_, lower)| lower.trouble.is_some() && spec.updates(lower.ordinal));
            if pod.terminating || pod.image == spec.image || is_shielded {
                continue;
            }
            let pace = self.pace.as_ref().unwrap();
            if pod.ready && !pace.once_down.contains(&pod.ordinal) && !is_skipped && !is_edited {
                self.ready_pod(pod, (set, spec), step, chain, cluster)?;
            }
            self.pace.as_mut().unwrap().going.insert(pod.ordinal, pod.id.uid.clone());
        }
        if is_skipped {
            self.forget_pace(&name(step));
        }
        Ok(())
    }

    fn ready_pod(
        &mut self,
        pod: &Pod,
        (set, spec): (&Set, Template),
        step: &StepSpec,
        chain: &RolloutChain,
        cluster: &Cluster,
    ) -> Verdict {
        let (status, pod_name) = (chain.status.as_ref().unwrap(), &pod.id.name);
        let pods = step.pods.as_ref().unwrap();
        let most = pods.max_unavailable.filter(|_| spec.partition.is_none()).unwrap_or(1) as usize;
        let is_on_trial = !status.reverting
            && status.rollback.is_none()
            && !self.excused.contains(&release(step))
            && !self.first_ready.contains_key(&release(step))
            && !self.done_with.get(&name(step)).is_some_and(|images| images.contains(spec.image));
        self.others_are_up(Rule::Hold, step, chain, status, cluster)?;

        let has_past = self.done_with.get(&name(step)).is_some_and(|images| !images.is_empty())
            && !self.forgotten.contains(&name(step));
        let pace = self.pace.as_mut().unwrap();
        let down: BTreeSet<_> =
            pace.going.keys().chain(&pace.plainly_down).filter(|down| **down != pod.ordinal).collect();
        require!(Rule::FewDown, down.len() < most, "{pod_name} goes while {down:?} are down");
        if pods.last.is_some() && spec.partition.is_none() && !pod.labels.is_empty() {
            let is_last = set.outdated().all(|other| other.ordinal == pod.ordinal || other.terminating);
            require!(Rule::LeaderLast, is_last, "the leader {pod_name} goes before the others");
        }
        if pace.setup.hooks {
            require!(Rule::PodHooks, pace.prepared.contains(&pod.ordinal), "{pod_name} goes without its before hook");
            let waiting = pace.replaced.iter().filter(|ordinal| **ordinal != pod.ordinal).count();
            require!(Rule::PodHooks, waiting < most, "{pod_name} goes before the after hook of {:?}", pace.replaced);
            pace.replaced.insert(pod.ordinal);
            let is_new = |other: &&Pod| {
                other.image == spec.image && is_healthy(other) && !pace.once_down.contains(&other.ordinal)
            };
            for new in set.pods.values().filter(is_new).filter(|_| is_on_trial && has_past && most == 1) {
                let is_through = pace.hooked.contains(&(new.ordinal, spec.image));
                require!(Rule::NewPods, is_through, "{pod_name} goes before the after hook of {}", new.id.name);
            }
        }
        pace.on_trial = is_on_trial.then_some(spec.image);
        let updated = |other: &&Pod| {
            // Under a second revision name, a template of ours replaces every pod.
            let is_renamed = spec.image == set.spec.image && other.revision != set.counters().update_revision;
            spec.ordinals().contains(&other.ordinal) && other.image == spec.image && !other.terminating && !is_renamed
        };
        let updated =
            set.pods.values().filter(updated).filter(|other| !pace.once_down.contains(&other.ordinal)).count();
        if is_on_trial && pace.setup.stop.is_some_and(|(pods, _)| updated >= pods as usize) {
            require!(Rule::Stops, self.is_stop_open(step, cluster), "{pod_name} goes past a closed stop");
        }
        Ok(())
    }

    fn is_stop_open(&self, step: &StepSpec, cluster: &Cluster) -> bool {
        let pace = self.pace.as_ref().unwrap();
        let Some(((_, gate), image)) = pace.setup.stop.zip(pace.on_trial) else { return true };
        match gate {
            StopGate::After => pace.stop_hooked.contains(image),
            StopGate::Soak => {
                pace.stop_reached.get(image).is_some_and(|since| cluster.now.duration_since(*since).as_secs() >= SOAK)
            }
            StopGate::Approval => self
                .overrides
                .iter()
                .any(|(key, value)| key == keys::APPROVE && value.starts_with(&format!("{}/1@", step.name))),
        }
    }

    /// Ready comes only once the last pod's hook has run, the last stop is passed, and the partition is the template's.
    pub(super) fn require_pace_finished(
        &mut self,
        step: &StepSpec,
        status: &RolloutChainStatus,
        cluster: &Cluster,
    ) -> Verdict {
        let Some(pace) = self.pace.as_ref().filter(|pace| pace.name == name(step)) else { return Ok(()) };
        require!(Rule::PodHooks, pace.replaced.is_empty(), "Ready before the after hook of {:?}", pace.replaced);
        let is_held = self.in_plain_sight(&pace.name, cluster).is_some_and(Set::is_held);
        require!(Rule::HonestReady, !is_held, "Ready while {} is held", step.name);
        if pace.on_trial == Some(template(step).image) && !self.excused.contains(&release(step)) {
            require!(
                Rule::Stops,
                self.is_stop_open(step, cluster),
                "revision {} is Ready at a closed stop",
                status.revision
            );
        }
        self.pace.iter_mut().for_each(|pace| pace.on_trial = None);
        Ok(())
    }
}
