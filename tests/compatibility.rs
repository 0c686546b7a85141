//! What a release has stored must open whole in every later one, and give the planner nothing to write but a
//! migration.
//!
//! Each fixture is a list of a chain and its objects, as the API server held them. Those in `releases` are at rest.
//! `tests/upgrade.rs` records them. Add some for each release, and never record an old one again.

use std::{fs, sync::Arc};

use jiff::Timestamp;
use rolloutchain::internals::{
    Action, Cached, CheckResult, Fact, Installation, Plan, Pod, Purpose, Question, Reconcile, Replies, RolloutChain,
    Snapshot, claim_sizes,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

struct Fixture(Value);

impl Fixture {
    fn all(directory: &str) -> Vec<(String, Self)> {
        let files =
            fs::read_dir(testbed::repository(&format!("tests/fixtures/{directory}"))).unwrap().map(Result::unwrap);
        files
            .map(|file| {
                (
                    file.file_name().into_string().unwrap(),
                    Self(fs::read_to_string(file.path()).unwrap().parse().unwrap()),
                )
            })
            .collect()
    }

    fn of_kind<T: DeserializeOwned>(&self, kind: &str) -> Vec<T> {
        let objects = self.0["items"].as_array().unwrap().iter().filter(|object| object["kind"] == kind);
        objects.map(|object| T::deserialize(object).unwrap()).collect()
    }

    fn stateful_set(&self, name: &str) -> Option<Value> {
        self.of_kind::<Value>("StatefulSet").into_iter().find(|set| set["metadata"]["name"] == name)
    }

    fn pods_of(&self, set: &str) -> Vec<Pod> {
        let is_its = |pod: &&Value| pod["metadata"]["labels"]["app"] == set.trim_start_matches("db-");
        self.of_kind("Pod").iter().filter(is_its).map(|pod| Pod::deserialize(pod).unwrap()).collect()
    }

    fn reconcile(&self, chain: RolloutChain) -> Reconcile {
        let cached =
            Cached { chain: Arc::new(chain), workloads: self.of_kind("StatefulSet"), jobs: self.of_kind("Job") };
        Reconcile::new(cached, Replies::default(), Installation { has_prometheus: true, ..Installation::default() })
    }

    /// Plans up to the first write or wait, with the fixture for a cluster.
    fn plan(&self, now: Timestamp) -> Plan {
        let stored: Value = self.of_kind("RolloutChain").remove(0);
        let chain = RolloutChain::deserialize(&stored).unwrap();
        // Whether a reference is held is now on its StatefulSet.
        let status: Value = stored["status"].to_string().replace(r#""isHeld":true,"#, "").parse().unwrap();
        assert_eq!((json!(chain.spec), json!(chain.status)), (stored["spec"].clone(), status));

        let mut reconcile = self.reconcile(chain);
        loop {
            let fact = match reconcile.next(now) {
                Plan::Act(Action::Ask(question)) => self.answer(question),
                // Its wording may differ.
                Plan::Act(Action::WriteStatus(status, _)) => {
                    let (old, new) = (&stored["status"], json!(status));
                    assert_eq!(
                        (&old["revision"], &old["conditions"][0]["reason"]),
                        (&new["revision"], &new["conditions"][0]["reason"])
                    );
                    assert_ne!(old["phase"], "Ready", "a chain at rest is written");
                    Fact::Chain(Arc::new(RolloutChain {
                        status: Some(*status),
                        ..RolloutChain::clone(reconcile.chain())
                    }))
                }
                plan => return plan,
            };
            reconcile.learn(fact);
        }
    }

    fn answer(&self, question: Question) -> Fact {
        match question {
            Question::Workload(name) => {
                let workload = self.stateful_set(&name).map(|set| Deserialize::deserialize(set).unwrap());
                Fact::Workload(name, workload)
            }
            Question::ClaimSizes(name) => {
                Fact::ClaimSizes(name.clone(), claim_sizes(&self.stateful_set(&name).unwrap()))
            }
            Question::Pods(workload) => Fact::Pods(workload.id.name.clone(), self.pods_of(&workload.id.name)),
            Question::Claims => Fact::Claims(self.of_kind("PersistentVolumeClaim")),
            Question::HookPods(job) => Fact::HookPods(job.name, Vec::new()),
            Question::Jobs => Fact::Jobs(self.of_kind("Job")),
            Question::Snapshot(name) => {
                let archive = self
                    .of_kind::<Value>("ControllerRevision")
                    .into_iter()
                    .find(|archive| archive["metadata"]["name"] == name);
                Fact::Snapshot(name, archive.map(|archive| Snapshot::deserialize(&archive["data"]).unwrap()))
            }
            Question::Checks(queries) => Fact::Checks(
                queries.into_iter().map(|query| (query, CheckResult::Unavailable("down".into()))).collect(),
            ),
            other => panic!("it asks for {other:?}"),
        }
    }
}

/// 0.2.0 held a reference that has no pod waiting, and left the partition lowered at a stop. Neither write restarts a pod, as
/// `tests/upgrade.rs` shows.
fn is_migration(fixture: &str, plan: &Plan) -> bool {
    match (fixture, plan) {
        ("0.2.0-references.json" | "0.2.0-held.json", Plan::Act(Action::Patch(patch))) => {
            patch.purpose == Purpose::GiveBack && patch.workload.name == "db-a"
        }
        ("0.2.0-canary.json", Plan::Act(Action::SetPartition(manifest, None))) => {
            manifest.partition() == Some(i32::MAX)
        }
        _ => false,
    }
}

#[test]
fn a_chain_at_rest_stays_at_rest() {
    let fixtures = Fixture::all("releases");
    assert!(fixtures.len() >= 3);
    for (name, fixture) in fixtures {
        let plan = fixture.plan(Timestamp::now());
        assert!(matches!(plan, Plan::Wait(None)) || is_migration(&name, &plan), "{name}: {plan:?}");
    }
}

/// A hook whose Job had another name today would be created again.
#[test]
fn a_chain_in_flight_goes_on_waiting_for_the_same_pods_and_jobs() {
    let fixtures = Fixture::all("in-flight");
    assert!(fixtures.len() >= 21);
    for (name, fixture) in fixtures {
        let plan = fixture.plan(Timestamp::deserialize(&fixture.0["recordedAt"]).unwrap());
        assert!(matches!(plan, Plan::Wait(_) | Plan::Defer(_)) || is_migration(&name, &plan), "{name}: {plan:?}");
    }
}

/// No API server here takes that strategy yet, so this stands on a stored chain.
#[test]
fn a_reference_with_a_strategy_that_we_do_not_know_stalls_its_chain() {
    let mut fixture = Fixture::all("releases").into_iter().find(|(name, _)| name == "0.2.0-references.json").unwrap().1;
    for set in fixture.0["items"].as_array_mut().unwrap().iter_mut().filter(|object| object["kind"] == "StatefulSet") {
        set["spec"]["updateStrategy"] = json!({"type": "Recreate"});
    }
    let mut reconcile = fixture.reconcile(fixture.of_kind("RolloutChain").remove(0));
    let status = loop {
        match reconcile.next(Timestamp::now()) {
            Plan::Act(Action::Ask(question)) => reconcile.learn(fixture.answer(question)),
            Plan::Act(Action::WriteStatus(status, _)) => break json!(status),
            plan => panic!("{plan:?}"),
        }
    };
    assert_eq!((&status["phase"], &status["conditions"][0]["reason"]), (&json!("Stalled"), &json!("CannotHold")));
    assert!(status["conditions"][0]["message"].to_string().contains("Recreate"));
}

/// Only a ControllerRevision has it, half-way through `growVolumes`.
#[test]
fn a_statefulset_that_was_being_recreated_is_created() {
    let fixture = Fixture::all("recreating").remove(0).1;
    let plan = fixture.plan(Timestamp::deserialize(&fixture.0["recordedAt"]).unwrap());
    assert!(matches!(plan, Plan::Act(Action::Restore(_))), "{plan:?}");
}
