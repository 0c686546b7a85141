//! A program written against the library of 0.1.0, with struct literals and exhaustive matches. `tests/released-tests`
//! also runs that release's own tests, unchanged.

#![expect(deprecated, reason = "that is what such a program uses")]

use std::sync::Arc;

use clap::Parser;
use jiff::Timestamp;
use rolloutchain::{
    api::{
        DeletionPolicy, Duration, Gate, OnFailure, Phase, RolloutChain, RolloutChainSpec, Step, StuckPods, Template,
        TemplateMetadata,
    },
    cluster::{Cluster, Kind, LeanChain, Patch},
    operator::{self, LogFormat, Options},
    rollout::{Action, Cached, Event, Fact, Pass, Plan, Question, Receipts, Target, settled_status},
};
use serde_json::json;
use testbed::{Scene, block_on, chains::step};

fn chain() -> RolloutChain {
    let spec = serde_json::from_value(step("a", "v1")["template"]["spec"].take()).unwrap();
    let template =
        Template { metadata: TemplateMetadata { name: None, labels: [].into(), annotations: [].into() }, spec };
    let soak = Some(Duration(std::time::Duration::ZERO));
    let step = Step {
        name: "a".into(),
        template,
        progress_deadline: None,
        approval: None,
        before: None,
        after: None,
        soak,
        checks: Vec::new(),
    };
    RolloutChain::new(
        "db",
        RolloutChainSpec {
            steps: vec![step],
            suspend: false,
            progress_deadline: "10m".parse().unwrap(),
            stuck_pods: StuckPods::Replace,
            adopt: false,
            deletion_policy: DeletionPolicy::DeleteCreated,
            prune: false,
            hold_while_degraded: false,
            on_failure: OnFailure::Halt,
            revision_history_limit: 10,
            restart_at: None,
        },
    )
}

/// A small operator of its own.
async fn perform(cluster: &Cluster, chain: &RolloutChain, action: &Action) -> Fact {
    let patch_chain =
        async |patch| cluster.patch::<LeanChain>(Kind::CHAIN, "db", patch).await.unwrap().news_of(chain).unwrap();
    match action {
        Action::Ask(
            question @ (Question::Chain
            | Question::Child(_)
            | Question::Pods(_)
            | Question::Jobs
            | Question::CreateFailure(_)
            | Question::DryRun(_)
            | Question::DryRunJob(_)
            | Question::Snapshot(_)
            | Question::Checks(_)),
        ) => cluster.answer(chain, question).await.unwrap().unwrap(),
        Action::Record(status, _) => {
            patch_chain(Patch::Status(&json!([{"op": "add", "path": "/status", "value": status}]))).await
        }
        Action::SetFinalizers(finalizers, _) => {
            let patch = json!({"metadata": {"finalizers": finalizers}});
            cluster.patch::<LeanChain>(Kind::CHAIN, "db", Patch::Merge(&patch)).await.unwrap().news_of(chain).unwrap()
        }
        Action::Apply(manifest) => {
            let object = manifest.fenced(manifest.base.as_ref());
            Fact::Applied(
                cluster.patch(Kind::STATEFUL_SET, &manifest.target.name, Patch::Apply(&object)).await.unwrap(),
            )
        }
        Action::Mark(child, marks) => {
            let patch = json!({"metadata": {"annotations": marks.patch(child)["metadata"]["annotations"]}});
            Fact::Child(
                child.name.clone(),
                cluster.patch(Kind::STATEFUL_SET, &child.name, Patch::Merge(&patch)).await.unwrap(),
            )
        }
        Action::Archive(archive) => {
            cluster.create::<serde_json::Value>(Kind::CONTROLLER_REVISION, &archive.object()).await.unwrap();
            Fact::Snapshot(archive.name.clone(), Some(archive.snapshot.clone()))
        }
        Action::Release(_)
        | Action::Delete(_)
        | Action::DeletePod { .. }
        | Action::CreateJob(_)
        | Action::DeleteJob(_)
        | Action::Forget(_) => panic!("{action:?}"),
    }
}

#[test]
fn a_program_can_drive_the_planner_by_itself() {
    let scene = Scene::unattended();
    scene.create("chain", &json!(chain()));
    let cluster = Cluster::new(scene.client.clone(), Some(scene.namespace.clone()));
    let (mut receipts, mut events) = (Receipts::default(), Vec::new());
    testbed::eventually("the chain is Ready", || {
        block_on(async {
            let chain: Arc<RolloutChain> = cluster.get(Kind::CHAIN, "db").await.unwrap().unwrap();
            let children = cluster.labelled(Kind::STATEFUL_SET, &chain).await.unwrap();
            let mut pass =
                Pass::new(Cached { chain, children, jobs: Vec::new() }, std::mem::take(&mut receipts), false);
            while let Plan::Act(action) = pass.next(Timestamp::now()) {
                events.extend(Event::of(&action, pass.chain(), Timestamp::now()));
                pass.learn(perform(&cluster, &pass.chain().clone(), &action).await);
            }
            let is_ready = settled_status(pass.chain()).is_some_and(|status| status.phase == Some(Phase::Ready));
            receipts = pass.finish();
            is_ready
        })
    });
    assert!(events.contains(&Event::StepStarted { step: "a".into(), name: "db-a".into(), revision: 1 }), "{events:?}");
    let written = &scene.get("statefulset/db-a")["metadata"]["annotations"]["rolloutchain.dev/template"];
    assert_eq!(*written, Target::all(&chain())[0].digest.to_string());
}

#[test]
fn the_gates_and_flags_are_those_of_that_release() {
    let side = |gate| match gate {
        Gate::Approval | Gate::Before => "entry",
        Gate::After | Gate::Soak | Gate::Checks => "exit",
    };
    assert_eq!(<Gate as strum::VariantArray>::VARIANTS.iter().copied().map(side).collect::<Vec<_>>().len(), 5);

    let Options { listen, concurrency, .. } = Options::parse_from(["operator", "--listen=127.0.0.1:0"]);
    let options = Options {
        namespace: None,
        listen,
        leader_elect: false,
        concurrency,
        log_format: LogFormat::Text,
        prometheus_url: Some("http://127.0.0.1".parse().unwrap()),
        prometheus_token_file: Some("/absent".into()),
        prometheus_ca_file: None,
    };
    assert!(
        matches!(block_on(operator::run(options)), Err(operator::StartError::Prometheus(why)) if why.contains("/absent"))
    );
}
