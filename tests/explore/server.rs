//! What the model's API server makes of each of the operator's requests.

use std::sync::Arc;

use rolloutchain::internals::{
    Action, CallFailure, CheckResult, Fact, Hook, Identity, Job, JobState, OnHold, Pod, Question, Refusal,
    RolloutChain, claim_sizes,
};
use serde_json::json;

use crate::{
    cluster::{Cluster, untouched_fields},
    moves::{Answer, Hooks, Refused},
    stateful_set::{Set, identity},
    template::{Template, pod_template},
    volumes,
};

pub fn is_of_kind(action: &Action, refused: Refused) -> bool {
    match refused {
        Refused::Apply => {
            matches!(
                action,
                Action::Apply(_) | Action::SetPartition(..) | Action::Scale { removes: Some(_), .. } | Action::Patch(_)
            )
        }
        Refused::DryRun => matches!(action, Action::Ask(Question::DryRun(_))),
        Refused::ListPods => matches!(action, Action::Ask(Question::Pods(_))),
        Refused::DeletePod => matches!(action, Action::DeletePod { .. }),
        Refused::DeleteJob => matches!(action, Action::DeleteJob(_)),
        Refused::CreateControllerRevision => matches!(action, Action::CreateControllerRevision(_)),
        Refused::DeleteControllerRevision => matches!(action, Action::DeleteControllerRevision(_)),
    }
}

pub fn answer(cluster: &Cluster, question: &Question) -> Option<Fact> {
    Some(match question {
        Question::Chain => Fact::Chain(cluster.chain.clone()?),
        Question::Workload(name) => {
            Fact::Workload(name.clone(), cluster.sets.get(name).map(|set| set.workload.clone()))
        }
        Question::Pods(workload) => {
            let pods = cluster.sets.get(&workload.id.name).into_iter().flat_map(|set| set.pods.values().cloned());
            Fact::Pods(workload.id.name.clone(), pods.collect())
        }
        Question::ClaimSizes(name) => {
            let sizes =
                |set: &Set| claim_sizes(&json!({"spec": set.spec.value_with(set.size.as_deref().unwrap_or_default())}));
            Fact::ClaimSizes(name.clone(), cluster.sets.get(name).map(sizes).unwrap_or_default())
        }
        Question::PodTemplates(workload) => {
            let names = cluster.sets.get(&workload.id.name).into_iter().flat_map(|set| &set.revisions);
            Fact::PodTemplates(
                workload.id.name.clone(),
                names.map(|name| (name.clone(), pod_template(name.trim_end_matches('+')))).collect(),
            )
        }
        Question::MayExec => Fact::MayExec(true),
        Question::Claims => Fact::Claims(cluster.claims.values().cloned().collect()),
        Question::DryRunGrowth(_) => Fact::GrowthVerdict(Ok(())),
        Question::Jobs => Fact::Jobs(cluster.jobs.values().cloned().collect()),
        Question::PodFailure(workload) => Fact::PodFailure(workload.name.clone(), None),
        Question::DryRun(manifest) => {
            let target = &manifest.target;
            let is_valid = Template::of(&target.template.spec).image != "invalid"
                && cluster.sets.get(&target.name).is_none_or(|set| set.size == volumes::size_in(manifest));
            let verdict = is_valid.then(|| untouched_fields().digest).ok_or_else(|| Refusal::Invalid("invalid".into()));
            Fact::Verdict(target.name.clone(), target.digest, verdict)
        }
        Question::DryRunJob(hook) => Fact::HookVerdict(hook.spec.digest(), Ok(())),
        Question::Snapshot(name) => Fact::Snapshot(name.clone(), cluster.snapshots.get(name).cloned()),
        Question::HookPods(job) => {
            Fact::HookPods(job.name.clone(), Vec::from_iter(cluster.stopping.get(&job.name).map(|_| Pod::default())))
        }
        Question::Crd => Fact::CrdTerminating(cluster.is_crd_terminating),
        Question::ReplacesPods(manifest) => {
            let set = cluster.sets.get(&manifest.target.name);
            let replaces = set.is_some_and(|set| {
                set.added_in.is_some() || set.loses_pods_to(Template::of(&manifest.target.template.spec))
            });
            Fact::ReplacesPods(manifest.target.name.clone(), replaces)
        }
        Question::ControllerRevisions => Fact::ControllerRevisions(cluster.snapshots.keys().cloned().collect()),
        Question::Checks(queries) => {
            let result = match cluster.prometheus {
                Answer::Holds => CheckResult::Holds,
                Answer::Empty => CheckResult::Empty,
                Answer::None => CheckResult::Unavailable("down".into()),
            };
            Fact::Checks(queries.iter().map(|query| (query.clone(), result.clone())).collect())
        }
    })
}

pub fn precondition_holds(cluster: &Cluster, action: &Action) -> bool {
    let live = |name: &str| cluster.sets.get(name).map(|set| &set.workload.id);
    let is_live = |id: &Identity| live(&id.name) == Some(id);
    match action {
        // As in Kubernetes, an empty version is no precondition.
        Action::WriteStatus(_, version) | Action::SetFinalizers(_, version) => cluster
            .chain
            .as_ref()
            .is_some_and(|chain| version.0.is_empty() || chain.metadata.resource_version.as_ref() == Some(&version.0)),
        Action::Apply(manifest) | Action::SetPartition(manifest, _) => {
            live(&manifest.target.name) == manifest.base.as_ref()
        }
        Action::Patch(hold) => is_live(&hold.workload),
        Action::GrowClaim(claim, _) => cluster.claims[&claim.id.name].id == claim.id,
        Action::Scale { workload, .. }
        | Action::Orphan(workload, ..)
        | Action::SetMetadata(workload, _)
        | Action::SetCondition(workload, _)
        | Action::Release(workload)
        | Action::Delete(workload) => is_live(workload),
        Action::DeletePod { workload, pod, .. } => {
            cluster.sets.get(workload).is_some_and(|set| set.pods.values().any(|live| live.id == *pod))
        }
        _ => true,
    }
}

pub fn write(cluster: &mut Cluster, action: &Action) -> Option<Fact> {
    let live_chain = |cluster: &Cluster| RolloutChain::clone(cluster.chain.as_ref().unwrap());
    Some(match action {
        Action::Ask(_) => unreachable!(),
        Action::WriteStatus(status, _) => {
            Fact::Chain(cluster.store_chain(RolloutChain { status: Some((**status).clone()), ..live_chain(cluster) })?)
        }
        Action::SetFinalizers(finalizers, _) => {
            let mut chain = live_chain(cluster);
            chain.metadata.finalizers = Some(finalizers.clone());
            Fact::Chain(cluster.store_chain(chain)?)
        }
        Action::Apply(manifest) | Action::SetPartition(manifest, _) => {
            let spec = Template::of(&manifest.target.template.spec);
            let floor = spec.partition;
            let spec =
                Template { replicas: manifest.replicas?, partition: manifest.partition().or(spec.partition), ..spec };
            if manifest.base.is_none() {
                cluster.create_set(&manifest.target.name, spec);
                cluster.sets.get_mut(&manifest.target.name)?.size = volumes::size_in(manifest);
            }
            Fact::Applied(cluster.change_set(&manifest.target.name, |set| {
                set.set_spec(spec);
                set.floor = floor;
                set.workload.fields = untouched_fields();
                (set.workload.has_reference_label, set.workload.is_before_stop) = (false, manifest.is_before_stop);
                if let Some(OnHold::Keep(hold)) = &manifest.hold {
                    set.workload.hold = Some(hold.clone().into());
                } else {
                    (set.workload.hold, set.awaits_turn, set.added_in) = (None, None, None);
                }
                set.set_metadata(&manifest.metadata);
            })?)
        }
        Action::Patch(hold) => Fact::Applied(cluster.change_set(&hold.workload.name, |set| set.patch(hold))?),
        Action::Scale { workload, replicas, .. } => {
            let scaled =
                cluster.change_set(&workload.name, |set| set.set_spec(Template { replicas: *replicas, ..set.spec }));
            Fact::Workload(workload.name.clone(), scaled)
        }
        Action::GrowClaim(claim, size) => {
            let claim = cluster.claims.get_mut(&claim.id.name)?;
            (claim.request, claim.is_our_request) = (size.clone(), true);
            Fact::Claim(claim.clone())
        }
        Action::Orphan(workload, ..) => {
            cluster.orphan(&workload.name);
            Fact::Changed(workload.name.clone())
        }
        Action::Restore(regrowth) => {
            cluster.restore(regrowth);
            let name = &regrowth.stateful_set;
            Fact::Restored(name.clone(), cluster.sets.get(name).map(|set| set.workload.clone()))
        }
        Action::SetMetadata(workload, metadata) => {
            Fact::Workload(workload.name.clone(), cluster.change_set(&workload.name, |set| set.set_metadata(metadata)))
        }
        Action::SetCondition(workload, message) => {
            let set = |set: &mut Set| set.workload.reconciling = message.as_deref().map(Into::into);
            Fact::Workload(workload.name.clone(), cluster.change_set(&workload.name, set))
        }
        Action::Release(workload) => {
            Fact::Workload(workload.name.clone(), cluster.change_set(&workload.name, Set::release))
        }
        Action::Delete(workload) => {
            Fact::Changed(cluster.change_set(&workload.name, |set| set.workload.deleting = true)?.id.name)
        }
        Action::DeletePod { workload, pod, .. } => {
            cluster.sets.get_mut(workload)?.pods.values_mut().find(|live| live.id == *pod)?.terminating = true;
            Fact::PodDeleted(workload.clone(), pod.uid.clone())
        }
        Action::Call(attempt) => {
            let failure = CallFailure::Status(http::StatusCode::SERVICE_UNAVAILABLE);
            Fact::Called(attempt.id.clone(), if cluster.hooks == Hooks::Succeed { Ok(()) } else { Err(failure) })
        }
        Action::CreateJob(hook) => Fact::Job(hook.name.clone(), Some(create_job(cluster, hook)?)),
        Action::DeleteJob(job) => {
            cluster.stopping.remove(&job.id.name);
            cluster.jobs_changed |= cluster.jobs.remove(&job.id.name).is_some();
            Fact::Job(job.id.name.clone(), None)
        }
        Action::CreateControllerRevision(archive) => {
            cluster.snapshots.entry(archive.name.clone()).or_insert_with(|| archive.snapshot.clone());
            Fact::Snapshot(archive.name.clone(), Some(archive.snapshot.clone()))
        }
        Action::DeleteControllerRevision(name) => {
            cluster.snapshots.remove(name);
            Fact::Snapshot(name.clone(), None)
        }
    })
}

fn create_job(cluster: &mut Cluster, hook: &Hook) -> Option<Job> {
    let job = Job {
        id: identity(&hook.name, cluster.next_version()),
        owner: Some(cluster.chain.as_ref()?.uid().into()),
        revision: hook.revision,
        step: hook.step.clone(),
        pod: hook.scope.ordinal().map(|ordinal| format!("db-{}-{ordinal}", hook.step)),
        is_on_start: false,
        created: cluster.now,
        deleting: false,
        state: JobState::Running,
    };
    cluster.jobs_changed = true;
    Some(Job::clone(cluster.jobs.entry(hook.name.clone()).or_insert(Arc::new(job))))
}
