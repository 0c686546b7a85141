//! Deployments as steps, against the real Deployment controller.

use std::fs;

use testbed::{programs::Program, repository};

use crate::{integrations::helm, prelude::*, references::write};

/// The Deployment `db-<name>`, whose pods are called `db-<name>-<hash>-<hash>`.
fn deployment(name: &str, image: &str) -> Value {
    let labels = json!({"app": format!("{name}-app")});
    let set = stateful_set(&step(name, image)).with("kind", "Deployment").with("spec/serviceName", Value::Null);
    set.with("spec/selector/matchLabels", labels.clone()).with("spec/template/metadata/labels", labels)
}

fn as_deployments(chain: Value, steps: &[usize]) -> Value {
    steps.iter().fold(chain, |chain, step| chain.with(&format!("spec/steps/{step}/workloadRef/kind"), "Deployment"))
}

/// The StatefulSet `db-a`, and then the Deployment `db-b`.
fn database_and_application() -> Value {
    as_deployments(referring(&["a", "b"]), &[1])
}

fn release(scene: &Scene, database: &str, application: &str) {
    scene.apply(&deployment("b", application));
    write(scene, &["a"], database);
}

fn released(chain: &Value) -> (Scene, usize) {
    let scene = Scene::admitting();
    release(&scene, "v1", "v1");
    scene.roll_out(chain);
    let since = scene.history().len();
    (scene, since)
}

/// The images of all its pods, even of those that are terminating.
fn images(scene: &Scene, name: &str) -> String {
    let pods = scene.list(&format!("pod?labelSelector=app={name}-app"));
    let mut images: Vec<_> = pods.iter().filter_map(|pod| pod["spec"]["containers"][0]["image"].as_str()).collect();
    images.sort_unstable();
    images.join(" ")
}

fn is_paused(scene: &Scene, name: &str) -> bool {
    scene.get(&format!("deployment/db-{name}"))["spec"]["paused"] == true
}

#[track_caller]
fn await_revision(scene: &Scene, revision: i64) {
    eventually(&format!("revision {revision} is rolled out"), || {
        let status = scene.status();
        status["revision"] == revision && status["phase"] == "Ready"
    });
}

/// Checks that the first pod of `later` on this image came only once no pod of `earlier` was on another, or unready.
#[track_caller]
fn assert_after(scene: &Scene, [earlier, later]: [&str; 2], image: &str, since: usize) {
    let pods = scene.history().into_iter().enumerate().filter(|(_, change)| change.subject == testbed::Subject::Pod);
    let mut state = std::collections::BTreeMap::new();
    for (index, pod) in pods {
        if index >= since && pod.name.starts_with(later) && pod.image == image {
            let is_done = |pod: &testbed::Change| pod.gone || pod.ready && !pod.terminating && pod.image == image;
            return assert!(state.values().all(is_done), "{} came while {earlier} had {state:#?}", pod.name);
        }
        if pod.name.starts_with(earlier) {
            state.insert(pod.uid.clone(), pod);
        }
    }
    panic!("{later} never got {image}");
}

#[test]
fn an_application_waits_for_its_database_and_its_gates_and_is_its_owners_at_rest() {
    let gated =
        database_and_application().with("spec/steps/1/approval", "Manual").with("spec/steps/1/after", hook("v1"));
    let (scene, since) = released(&gated.with("spec/steps/1/gatesOn", "PodChange"));
    let spec = scene.get("deployment/db-b")["spec"].take();
    release(&scene, "v2", "v2");
    scene.await_reason("WaitingForApproval", &[]);
    let plan = scene.plugin("plan -f -", &scene.get("chain/db").to_string()).ok();
    assert!(plan.contains("b: Deployment db-b is held; 2 pods wait for its template"), "{plan}");
    let held =
        format!(r#"rolloutchain_step_held_timestamp_seconds{{namespace="{}",chain="db",step="b"}}"#, scene.namespace);
    assert!(scene.operator().metric(&held) > 0.0);

    scene.kubectl("rollout resume deployment/db-b", "").succeeds();
    scene.kubectl("delete pod --selector=app=b-app", "").succeeds();
    eventually("its pods come back old", || images(&scene, "b") == "v1 v1");
    assert!(is_paused(&scene, "b"));
    scene.plugin("approve db", "").succeeds();
    await_revision(&scene, 2);
    assert_after(&scene, ["db-a", "db-b"], "v2", since);
    assert_eq!(scene.get("deployment/db-b")["spec"], spec.with(&format!("{CONTAINER}/image"), "v2"));
    assert_eq!((images(&scene, "b"), scene.runs_of("deployment-db-b-after")), ("v2 v2".into(), 1));
    let step = scene.status()["steps"][1].take();
    assert_eq!((&step["deployment"], &step["statefulSet"]), (&json!("db-b"), &Value::Null));
    assert!(scene.plugin("status db", "").ok().contains("b  ●●  2/2 ready, 2/2 updated  Done"));

    scene.plugin("restart db", "").succeeds();
    scene.await_reason("WaitingForApproval", &[]);
    let history = scene.plugin("history db", "").ok();
    assert!(history.contains("a=v2 b=v2\n") && history.contains("a:template b:template restart"), "{history}");
    let old = scene.uids("pod");
    scene.plugin("approve db", "").succeeds();
    await_revision(&scene, 3);
    assert!(
        scene
            .list("pod?labelSelector=app=b-app")
            .iter()
            .all(|pod| !old.contains_key(pod["metadata"]["name"].as_str().unwrap()))
    );
}

#[test]
fn deployments_alone_go_in_order_under_both_strategies_and_no_old_pod_is_left_behind() {
    let scene = Scene::admitting();
    let release = |image| {
        for name in ["d", "c", "b"] {
            scene.apply(
                &deployment(name, image)
                    .with("spec/strategy/type", if name == "c" { "Recreate" } else { "RollingUpdate" }),
            );
        }
    };
    release("v1");
    let chain = as_deployments(referring(&["b", "c", "d"]), &[0, 1, 2]);
    scene.roll_out(&chain.with("spec/steps/1/group", "rest").with("spec/steps/2/group", "rest"));
    let since = scene.history().len();
    scene.steer(|rules| rules.lingering.extend(["db-b".into()]));
    release("v2");
    scene.await_reason("WaitingForPods", &["b: pod db-b-", "is terminating"]);
    assert!(is_paused(&scene, "c") && images(&scene, "b") == "v1 v1 v2 v2");
    scene.heal();
    scene.hold("db-c");
    eventually("the group rolls together", || ["c", "d"].map(|name| images(&scene, name)) == ["v2 v2"; 2]);
    scene.heal();
    await_revision(&scene, 2);
    assert_after(&scene, ["db-b", "db-c"], "v2", since);
    assert_after(&scene, ["db-b", "db-d"], "v2", since);
}

#[test]
fn a_stall_names_the_pod_and_a_revert_takes_the_application_back_first() {
    let (scene, _) = released(&database_and_application().with("spec/steps/1/progressDeadline", "3s"));
    release(&scene, "v2", "missing");
    scene.await_reason("ProgressDeadlineExceeded", &["b: pod db-b-", "ImagePullBackOff"]);
    scene.plugin("undo db", "").fails_with(1, &["the chain does not write StatefulSet db-a"]);
    scene.patch("chain/db", &json!({"spec": {"steps": database_and_application()["spec"]["steps"]}}));
    scene.steer(|rules| rules.lingering.extend(["db-b".into()]));
    release(&scene, "v1", "v1");
    scene.await_reason("WaitingForPods", &["b: pod db-b-", "is terminating"]);
    assert_eq!((scene.pod_images("db-a").concat(), &scene.status()["reverting"]), ("v2v2".into(), &json!(true)));
    scene.heal();
    await_revision(&scene, 3);
    assert_eq!((scene.pod_images("db-a").concat(), images(&scene, "b")), ("v1v1".into(), "v1 v1".into()));
}

#[test]
fn a_replica_set_that_cannot_create_pods_is_named_and_a_step_that_is_down_holds_the_others() {
    let (scene, _) = released(&database_and_application());
    let quota = json!({"hard": {"pods": "0"}});
    scene.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": quota}));
    eventually("the quota is in force", || !scene.get("resourcequota/none")["status"]["used"].is_null());
    scene.kubectl("delete pod --selector=app=b-app", "").succeeds();
    scene.await_reason("WaitingForPods", &["b: its ReplicaSet cannot create pods", "exceeded quota"]);
    write(&scene, &["a"], "v2");
    scene.await_reason("HeldWhileDegraded", &["exceeded quota", "a waits"]);
    assert_eq!(scene.pod_images("db-a"), ["v1"; 2]);
}

#[test]
fn a_second_template_and_an_autoscaler_in_mid_step_keep_the_order() {
    let (scene, _) = released(&database_and_application());
    let unsized_release = |image| {
        scene.kubectl(&format!("set image deployment/db-b main={image}"), "").succeeds();
    };
    scene.hold("db-b");
    unsized_release("v2");
    eventually("it has surged", || images(&scene, "b") == "v1 v1 v2");
    scene.kubectl("scale deployment/db-b --replicas=4", "").succeeds();
    let since = scene.history().len();
    scene.hold("db-a");
    write(&scene, &["a"], "v3");
    unsized_release("v3");
    scene.steer(|rules| rules.held = ["db-a".into()].into());
    scene.await_pod("db-a-1", "v3", false);
    scene.kubectl("scale deployment/db-b --replicas=3", "").succeeds();
    scene.heal();
    eventually("it is rolled out", || scene.status()["phase"] == "Ready" && images(&scene, "b") == "v3 v3 v3");
    assert_after(&scene, ["db-a", "db-b"], "v3", since);
}

#[test]
fn a_stateful_set_and_a_deployment_of_one_name_are_two_steps() {
    let scene = Scene::admitting();
    let release = |image| {
        scene.apply(&deployment("a", image));
        write(&scene, &["a"], image);
    };
    release("v1");
    scene.roll_out(&database_and_application().with("spec/steps/1/workloadRef/name", "db-a"));
    scene.hold("db-a-1");
    release("v2");
    scene.await_pod("db-a-1", "v2", false);
    assert!(is_paused(&scene, "a") && images(&scene, "a") == "v1 v1");
    scene.heal();
    await_revision(&scene, 2);
    assert_eq!(images(&scene, "a"), "v2 v2");
}

#[test]
fn one_that_its_owner_has_paused_stays_paused_and_takes_a_turn_once_it_is_resumed() {
    let (scene, _) = released(&database_and_application());
    scene.kubectl("rollout pause deployment/db-b", "").succeeds();
    eventually("the status says so", || scene.status()["steps"][1]["message"] == "its owner has paused it");
    release(&scene, "v2", "v2");
    scene.await_reason("WaitingForPods", &["b: its owner has paused it", "rollout resume deployment/db-b"]);
    assert!(is_paused(&scene, "b") && images(&scene, "b") == "v1 v1");
    scene.take_down("db-a-0");
    scene.kubectl("rollout resume deployment/db-b", "").succeeds();
    stays("it waits for its turn", || is_paused(&scene, "b"));
    scene.heal();
    eventually("it is rolled out", || scene.status()["phase"] == "Ready" && images(&scene, "b") == "v2 v2");
}

#[test]
fn bypass_gets_past_the_hold_and_leaving_lifts_it() {
    let gated =
        database_and_application().with("spec/steps/1/approval", "Manual").with("spec/steps/1/gatesOn", "PodChange");
    let (mut scene, _) = released(&gated);
    scene.operator = None;
    assert!(scene.try_apply(&deployment("b", "v2")).unwrap_err().message.contains("pause.rolloutchain.dev"));
    scene.kubectl("annotate deployment db-b rolloutchain.dev/bypass=true", "").succeeds();
    scene.apply(&deployment("b", "v2"));
    eventually("its pods are new", || images(&scene, "b") == "v2 v2");
    scene.restart_operator();
    scene.await_event("Bypassed", "Deployment db-b");

    scene.kubectl("annotate deployment db-b rolloutchain.dev/bypass-", "").succeeds();
    scene.apply(&deployment("b", "v3"));
    scene.await_reason("WaitingForApproval", &[]);
    scene.delete("chain/db");
    scene.await_gone("chain/db");
    eventually("its pods are new", || images(&scene, "b") == "v3 v3");
    assert!(!scene.get("deployment/db-b").to_string().contains("rolloutchain"));
}

#[test]
fn one_that_no_chain_names_is_not_asked_about_and_what_cannot_work_is_refused() {
    let scene = Scene::admitting();
    scene.apply(&database_and_application());
    scene.await_reason("WaitingForPods", &["does not exist"]);
    let admissions = || scene.operator().metric("rolloutchain_admission_duration_seconds_count");
    let before = admissions();
    scene.apply(&deployment("other", "v1"));
    scene.apply(&deployment("other", "v2"));
    eventually("it rolls by itself", || images(&scene, "other") == "v2 v2");
    assert!(admissions() <= before);
    let watches =
        scene.requests().into_iter().filter(|request| request.verb == "watch" && request.resource == "deployments");
    assert_eq!(
        watches.map(|watch| watch.uri.contains("labelSelector=rolloutchain.dev%2Fchain")).collect::<Vec<_>>(),
        [true]
    );

    for (field, value) in [("pods", json!({})), ("canary", json!([{"pods": 1, "soak": "1s"}]))] {
        let refused = scene.try_apply(&database_and_application().with(&format!("spec/steps/1/{field}"), value));
        assert!(refused.unwrap_err().message.contains("a Deployment cannot have canary or pods"));
    }
    let operator = testbed::documents(&fs::read_to_string(repository("deploy/deployment.yaml")).unwrap()).remove(0);
    let labels = operator["spec"]["template"]["metadata"]["labels"].clone().with("app", "b-app");
    scene.apply(&deployment("b", "v1").with("spec/template/metadata/labels", labels));
    scene.await_reason("CannotHold", &["Deployment db-b is the operator itself"]);
}

#[test]
fn helm_is_warned_that_it_cannot_wait_for_a_deployment_alone_and_waits_if_the_chain_is_in_the_release() {
    let scene = Scene::admitting();
    let upgrade = |values: &str| {
        helm(&scene, Program::Helm, &format!("upgrade --install shop tests/fixtures/shop --wait --timeout=1m {values}"))
    };
    upgrade("--set=release=true").succeeds();
    let output = upgrade("--set=release=true,app=v2");
    assert!(
        output.stderr.contains("holds the pods of Deployment app until its turn; Helm waits for that only if"),
        "{output:?}"
    );
    output.succeeds();
    let pods = scene.list("pod?labelSelector=app=app");
    assert!(pods.len() == 2 && pods.iter().all(|pod| pod["spec"]["containers"][0]["image"] == "v2"), "{pods:?}");
}

#[test]
fn an_undo_does_not_bring_an_old_bypass_back() {
    let (scene, _) = released(&database_and_application());
    scene.kubectl("annotate deployment db-b rolloutchain.dev/bypass=true", "").succeeds();
    eventually("its ReplicaSet has that", || scene.kubectl("get replicasets -o=yaml", "").ok().contains("dev/bypass"));
    scene.kubectl("annotate deployment db-b rolloutchain.dev/bypass-", "").succeeds();
    scene.kubectl("set image deployment/db-b main=v2", "").succeeds();
    await_revision(&scene, 2);
    scene.plugin("suspend db", "").succeeds();
    scene.kubectl("rollout undo deployment/db-b", "").succeeds();
    assert!(is_paused(&scene, "b"));
    assert!(scene.get("deployment/db-b")["metadata"]["annotations"]["rolloutchain.dev/bypass"].is_null());
}

#[test]
fn a_bypass_lets_an_undo_through_with_no_operator_and_stays_away_once_it_is_removed() {
    let (mut scene, _) = released(&database_and_application());
    let bypass = |scene: &Scene| scene.kubectl("annotate deployment db-b rolloutchain.dev/bypass=true", "").succeeds();
    bypass(&scene);
    let both = json!([
        {"op": "remove", "path": "/metadata/annotations/rolloutchain.dev~1bypass"},
        {"op": "replace", "path": format!("/spec/{CONTAINER}/image"), "value": "v2"},
    ]);
    scene.patch("deployment/db-b", &both);
    assert!(scene.get("deployment/db-b")["metadata"]["annotations"]["rolloutchain.dev/bypass"].is_null());
    await_revision(&scene, 2);

    scene.kubectl("set image deployment/db-b main=v3", "").succeeds();
    await_revision(&scene, 3);
    scene.operator = None;
    bypass(&scene);
    scene.kubectl("rollout undo deployment/db-b", "").succeeds();
    eventually("it has gone back", || images(&scene, "b") == "v2 v2");
}

#[test]
fn a_suspension_pauses_it_between_two_pods() {
    let (scene, _) = released(&database_and_application());
    scene.hold("db-b");
    release(&scene, "v1", "v2");
    eventually("it has surged", || images(&scene, "b") == "v1 v1 v2");
    scene.plugin("suspend db", "").succeeds();
    scene.await_reason("Suspended", &[]);
    scene.heal();
    stays("the old pods stay", || images(&scene, "b").starts_with("v1 v1"));
    scene.plugin("resume db", "").succeeds();
    await_revision(&scene, 2);
    assert_eq!(images(&scene, "b"), "v2 v2");
}

#[test]
fn one_broken_pod_does_not_let_the_ready_ones_go_outside_a_window() {
    let scene = Scene::admitting();
    let release = |image| scene.apply(&deployment("b", image).with("spec/strategy/type", "Recreate"));
    release("v1");
    let chain = as_deployments(referring(&["b"]), &[0]).with("spec/windows", crate::change_control::closed());
    scene.roll_out(&chain);
    let pod = scene.uids("pod").into_keys().next().unwrap();
    scene.steer(|rules| rules.down.extend([pod]));
    scene.patch("chain/db", &json!({"spec": {"progressDeadline": "1s"}}));
    scene.await_reason("ProgressDeadlineExceeded", &[]);
    release("v2");
    scene.await_reason("OutsideWindow", &[]);
    stays("it is held", || images(&scene, "b") == "v1 v1");
}

#[test]
fn one_without_pods_can_be_paused_and_resumed() {
    let (scene, _) = released(&database_and_application());
    scene.kubectl("scale deployment db-b --replicas=0", "").succeeds();
    scene.kubectl("rollout pause deployment db-b", "").succeeds();
    eventually("its status has no counters", || {
        let deployment = scene.get("deployment/db-b");
        deployment["status"]["replicas"].is_null()
            && deployment["status"]["observedGeneration"] == deployment["metadata"]["generation"]
    });
    scene.kubectl("rollout resume deployment db-b", "").succeeds();
    assert!(!is_paused(&scene, "b"));
}
