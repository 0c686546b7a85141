//! The chain, and what its user does to it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, Time};
use rolloutchain::internals::{
    Approval, Check, ConditionType, Creation, DeletionPolicy, Duration, Gate, OnFailure, PodCount, PodsSpec,
    RolloutChain, RolloutChainStatus, ScaleUp, StepPhase, StepSpec, Stop, keys,
};
use serde_json::{from_value, json};

use crate::{
    cluster::ORPHAN,
    judge::Drains,
    moves::{Edit, STEPS, Setup, StopGate},
    owner::Owner,
    stateful_set::leader_labels,
    template::{Change, Image, Template, works},
    world::World,
};

pub const DEADLINE: i64 = 600;
pub const RARELY: &str = "0 0 29 2 *";
pub const SOAK: i64 = 30;

fn step(setup: Setup, index: usize, image: Image) -> StepSpec {
    let has = |gate| setup.place_of(gate) == Some(index);
    thread_local!(static PLAIN: StepSpec = from_value(json!({"name": "", "template": {"spec": {}}})).unwrap());
    let mut plain = PLAIN.with(StepSpec::clone);
    Template { image, parallel: setup.parallel, has_claims: setup.grows_volumes, ..Template::FIRST }
        .give_to(&mut plain);
    plain.template.as_mut().unwrap().metadata.name = setup.deployments[index].then(|| setup.workload(index));
    let soak = Duration(std::time::Duration::from_secs(SOAK.unsigned_abs()));
    let job = || Template::FIRST.spec();
    // The query is the StatefulSet's name, so that the judge can tell whose it is.
    let check = || Check { name: "check".into(), query: format!("db-{}", STEPS[index]) };
    if let Some(paced) = setup.paced.filter(|paced| paced.step == index) {
        let partition = (!paced.on_delete).then_some(0);
        Template { replicas: 3, partition, ..Template::of_step(&plain) }.give_to(&mut plain);
        let call = || paced.calls.then(|| from_value(json!({"http": {"port": 80}})).unwrap());
        let hook = || call().or_else(|| Some(job())).filter(|_| paced.hooks);
        let decommission = call().or_else(|| Some(job())).filter(|_| setup.drains && !setup.referenced);
        plain.pods = Some(
            PodsSpec { before: hook(), on_start: call(), after: hook(), decommission, ..PodsSpec::default() }.into(),
        );
        plain.canary.extend(paced.stop.map(|(pods, gate)| Stop {
            pods: PodCount::Exactly(pods),
            after: (gate == StopGate::After).then(job),
            soak: (gate == StopGate::Soak).then_some(soak),
            approval: (gate == StopGate::Approval).then_some(Approval::Manual),
            checks: Vec::new(),
        }));
        fit_pods_to_strategy(setup, &mut plain);
    }
    StepSpec {
        name: STEPS[index].into(),
        group: setup.group.filter(|(from, _)| index >= *from).map(|_| "shards".into()),
        approval: has(Gate::Approval).then_some(Approval::Manual),
        before: has(Gate::Before).then(job),
        after: has(Gate::After).then(job),
        on_abort: has(Gate::Abort).then(job),
        soak: has(Gate::Soak).then_some(soak),
        checks: Vec::from_iter(has(Gate::Checks).then(check)),
        ..plain
    }
}

/// The API server refuses `last` and `maxUnavailable` under RollingUpdate.
fn fit_pods_to_strategy(setup: Setup, step: &mut StepSpec) {
    let is_on_delete = Template::of_step(step).partition.is_none();
    if let (Some(pods), Some(paced)) = (&mut step.pods, setup.paced) {
        let leader = LabelSelector { match_labels: Some(leader_labels()), ..LabelSelector::default() };
        (pods.last, pods.max_unavailable) = is_on_delete.then_some((leader, paced.most_down)).unzip();
    }
}

pub fn first_chain(setup: Setup) -> RolloutChain {
    let spec =
        json!({"steps": [], "adopt": true, "revisionHistoryLimit": 1, "progressDeadline": format!("{DEADLINE}s")});
    let mut chain: RolloutChain =
        from_value(json!({"metadata": {"name": "db", "uid": "chain", "generation": 1}, "spec": spec})).unwrap();
    chain.spec.steps = (0..3).map(|index| step(setup, index, "v1")).collect();
    (chain.spec.hold_while_degraded, chain.spec.prune) = (setup.hold_while_degraded, setup.prune);
    chain.spec.deletion_policy = if setup.orphans { DeletionPolicy::Orphan } else { DeletionPolicy::DeleteCreated };
    chain.spec.guard_evictions = setup.drains;
    chain.spec.creation = setup.creates_together.then_some(Creation::Together);
    chain.spec.scale_up = setup.scales_at_once.then_some(ScaleUp::Immediate);
    (chain.spec.grow_volumes, chain.spec.max_parallel) = (setup.grows_volumes, setup.group.map(|(_, most)| most));
    chain.spec.on_failure = if setup.rollback && !setup.referenced { OnFailure::Rollback } else { OnFailure::Halt };
    chain
}

impl World {
    pub fn edit(&mut self, edit: Edit) {
        let Some(old) = self.cluster.chain.clone() else { return };
        let (mut chain, status) = (self.owner.with_templates(&old), old.status.clone().unwrap_or_default());
        let annotations = chain.metadata.annotations.get_or_insert_default();
        let steps = &mut chain.spec.steps;
        let position = |index: usize| old.spec.steps.iter().position(|step| step.name == STEPS[index]);
        let setup = self.setup;
        let alter = |step: &mut StepSpec, change: Change| {
            change.applied_to(Template::of_step(step)).give_to(step);
            fit_pods_to_strategy(setup, step);
        };
        match edit {
            Edit::All(change) => steps.iter_mut().for_each(|step| alter(step, change)),
            Edit::One(index, change) => position(index).into_iter().for_each(|at| alter(&mut steps[at], change)),
            Edit::Revert => self.judge.completed.steps.iter().for_each(|completed| steps.clone_from(completed)),
            Edit::AddOrDrop(index) => match position(index) {
                Some(at) if steps.len() > 1 => drop(steps.remove(at)),
                Some(_) => {}
                None => steps.insert(index.min(steps.len()), step(self.setup, index, "v2")),
            },
            Edit::MoveToFront(index) => position(index).into_iter().for_each(|at| steps[..=at].rotate_right(1)),
            Edit::Suspend(suspend) => chain.spec.suspend = suspend,
            Edit::Window(is_open) => {
                let window =
                    serde_json::json!([{"schedule": if is_open { "* * * * *" } else { RARELY }, "duration": "1m"}]);
                chain.spec.windows = serde_json::from_value(window).unwrap();
            }
            Edit::Approve => {
                let waiting = status.current().filter(|step| step.gate == Some(Gate::Approval));
                annotations.extend(waiting.map(|step| {
                    let number = step.stop.map(|number| format!("/{number}")).unwrap_or_default();
                    (keys::APPROVE.into(), format!("{}{number}@{}", step.name, status.revision))
                }));
            }
            Edit::ApproveAhead => drop(annotations.insert(keys::APPROVE.into(), format!("a@{}", status.revision + 1))),
            Edit::Skip(index) => {
                // As the plugin does.
                let again = status.observed_skip.as_ref().map(|_| format!("#{}", self.cluster.next_version()));
                let skip = format!("{}@{}{}", STEPS[index], status.revision, again.unwrap_or_default());
                annotations.insert(keys::SKIP.into(), skip);
                self.judge.drains.iter_mut().for_each(Drains::note_skip);
            }
            Edit::Retry => drop(annotations.insert(keys::RETRY.into(), self.cluster.next_version().to_string())),
            Edit::Delete | Edit::DeleteOrphaning | Edit::DeleteCrd => {
                if matches!(edit, Edit::DeleteOrphaning) && !old.is_deleting() {
                    chain.metadata.finalizers.get_or_insert_default().push(ORPHAN.into());
                    self.judge.orphaned = self.cluster.sets.values().map(|set| set.workload.id.uid.clone()).collect();
                }
                self.cluster.is_crd_terminating |= matches!(edit, Edit::DeleteCrd) && !old.is_deleting();
                chain.metadata.deletion_timestamp =
                    old.metadata.deletion_timestamp.clone().or(Some(Time(self.cluster.now)));
            }
        }
        let annotations = annotations.clone();
        let mut chain = self.owner.take_templates(chain);
        if old.is_deleting() && !matches!(edit, Edit::Suspend(_) | Edit::Window(_)) {
            return;
        }
        self.judge.overrides.extend(annotations.clone());
        let is_new_generation = chain.spec != old.spec || chain.is_deleting() != old.is_deleting();
        if is_new_generation || annotations.iter().any(|(key, value)| old.annotation(key) != Some(value)) {
            chain.metadata.generation = Some(old.generation() + i64::from(is_new_generation));
            self.cluster.store_chain(chain);
        }
    }

    /// Hands every template to an owner, or takes them all back.
    pub fn switch(&mut self) {
        let Some(old) = self.cluster.chain.clone().filter(|chain| !chain.is_deleting()) else { return };
        let mut chain = self.owner.with_templates(&old);
        if self.setup.lacks_webhook || self.judge.has_additions {
            return;
        }
        self.owner = Owner::new(!self.owner.is_at_work);
        chain.spec.on_failure =
            if self.setup.rollback && !self.owner.is_at_work { OnFailure::Rollback } else { OnFailure::Halt };
        chain.metadata.generation = Some(old.generation() + 1);
        self.cluster.store_chain(self.owner.take_templates(chain));
        self.judge.has_switched = true;
    }

    /// Changes the templates that can never roll out, and no other: a new revision would hide a wedge that it clears.
    pub fn mend_templates(&mut self) {
        for (index, name) in STEPS.iter().enumerate() {
            let Some(step) =
                self.cluster.chain.iter().flat_map(|chain| &chain.spec.steps).find(|step| step.name == *name)
            else {
                continue;
            };
            let template = self.owner.template_of(step);
            // Below a partition, a pod comes back on the current revision however often it is deleted.
            let current = self.cluster.sets.get(&format!("db-{name}")).map(|set| &set.workload.status.current_revision);
            if template.partition > Some(0) && current.is_some_and(|current| !current.is_empty() && !works(current)) {
                self.edit(Edit::One(index, Change::Partition(Some(0))));
            }
            if !works(template.image) {
                self.edit(Edit::One(index, Change::Image("v4")));
            }
        }
    }

    /// Does what the status asks of a person, and nothing else.
    pub fn follow_advice(&mut self, status: &RolloutChainStatus) {
        if status.can_retry() && status.true_condition(ConditionType::Stalled).is_some() {
            return self.edit(Edit::Retry);
        }
        self.edit(Edit::Approve);
        let message = status.condition(ConditionType::Ready).map_or("", |ready| &ready.message);
        if let Some((title, _)) = message.split_once(" leaves the chain") {
            self.cluster.change_set(&title.replace("StatefulSet ", "").replace("Deployment ", "deployment/"), |set| {
                set.set_spec(set.wanted());
                set.awaits_turn = None;
            });
        }
        for step in &status.steps {
            let is_not_restored =
                status.true_condition(ConditionType::Stalled).is_some_and(|stalled| stalled.reason == "NotRestored");
            if step.phase == StepPhase::Stalled
                && (is_not_restored || step.message.contains(&format!("skip db {}", step.name)))
            {
                return self.edit(Edit::Skip(STEPS.iter().position(|name| *name == step.name).unwrap()));
            }
            let Some(set) = self.cluster.sets.get_mut(&*step.workload()) else { continue };
            let is_paced = self.setup.paced.is_some_and(|paced| STEPS[paced.step] == step.name);
            let named = step.message.split_once(&format!("delete pod {}-", step.workload()));
            if let Some(ordinal) = named.and_then(|(_, rest)| rest.get(..1)?.parse().ok()) {
                set.delete_pod(ordinal);
            } else if set.spec.partition.is_none()
                && !is_paced
                && step.name == status.current_step.clone().unwrap_or_default()
            {
                let outdated = set.pods.values().filter(|pod| pod.revision != set.workload.status.update_revision);
                for ordinal in outdated.map(|pod| pod.ordinal).collect::<Vec<_>>() {
                    set.delete_pod(ordinal);
                }
            }
        }
    }
}
