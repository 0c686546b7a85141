//! Guarantee 11: honest status, and the cause when a step is stuck.

use crate::prelude::*;

fn conditions(scene: &Scene) -> Vec<String> {
    let conditions = scene.status()["conditions"].as_array().unwrap().clone();
    conditions
        .iter()
        .filter(|condition| condition["status"] == "True")
        .map(|condition| condition["type"].as_str().unwrap().into())
        .collect()
}

#[test]
fn a_new_chain_is_not_ready_before_it_is_seen_and_has_a_status_before_its_first_child() {
    let mut scene = Scene::unattended();
    scene.hold("db-");
    scene.apply(&abc(&["v1", "v1"]));
    assert_eq!(scene.get("chain/db")["status"], json!({"observedGeneration": -1}));
    scene.kubectl("wait --for=condition=Ready chain/db --timeout=1s", "").fails_with(1, &["timed out"]);

    scene.restart_operator();
    scene.await_image("db-a", "v1");
    assert_eq!(
        (scene.status()["phase"].clone(), conditions(&scene)),
        (json!("Progressing"), vec!["Reconciling".into()])
    );
    let requests = scene.requests();
    let first = |part| {
        requests
            .iter()
            .position(|request| request.is_write() && request.uri.contains(part) && !request.uri.contains("dryRun"))
    };
    assert!(first("/status?").unwrap() < first("/statefulsets/").unwrap_or(usize::MAX));
}

#[test]
fn a_status_from_an_old_copy_is_rejected_and_cannot_undo_a_newer_one() {
    let (scene, proxy) = Scene::proxied();
    scene.roll_out(&abc(&["v1"]));
    // One operator's status for generation 2 is held up until another has finished generation 3.
    let (arrived, held) = std::sync::mpsc::channel();
    proxy.inject(move |_, uri| uri.contains("/status?").then(|| arrived.send(())).map(|_| Fault::Park));
    scene.apply(&abc(&["v2"]));
    eventually("its status is on the way", || held.try_recv().is_ok());
    let _other = Operator::start(&Operator::account(scene.cluster, &scene.namespace, false), &scene.flags);
    scene.roll_out(&abc(&["v3"]));
    let before = scene.settle();
    let versions =
        || ["chain/db", "statefulset/db-a"].map(|object| scene.get(object)["metadata"]["resourceVersion"].take());
    let newer = versions();
    proxy.heal();

    eventually("the old write is rejected", || {
        scene.operator().metric(r#"rolloutchain_api_requests_total{code="409",verb="patch"}"#) > 0.0
    });
    assert!(scene.requests()[before..].iter().any(|request| request.uri.contains("/status?") && request.code == 409));
    stays("the newer status stands", || versions() == newer);
}

#[test]
fn status_columns_and_events_follow_a_rollout() {
    let scene = Scene::new();
    scene.hold("db-b");
    scene.apply(&abc(&["v1", "v1", "v1"]));
    scene.await_reason("WaitingForPods", &["b: pod db-b-0 is in ContainerCreating"]);
    let status = scene.status();
    let phases: Vec<_> = status["steps"].as_array().unwrap().iter().map(|step| &step["phase"]).collect();
    assert_eq!(phases, ["Done", "Progressing", "Waiting"]);
    assert_eq!(
        (&status["revision"], &status["steps"][0]["readyReplicas"], &status["steps"][2]["message"]),
        (&json!(1), &json!(2), &json!("waits for b"))
    );
    let table = scene.kubectl("get chain", "").ok();
    assert_eq!(
        table.split_whitespace().take(9).collect::<Vec<_>>(),
        ["NAME", "PHASE", "STEP", "DONE", "AGE", "db", "Progressing", "b", "1/3"]
    );

    scene.heal();
    scene.await_ready();
    assert_eq!((scene.status()["currentStep"].clone(), conditions(&scene)), (Value::Null, vec!["Ready".into()]));
    for (reason, words) in [
        ("RolloutStarted", "revision 1"),
        ("StepStarted", "c: "),
        ("StepDone", "a: "),
        ("StepDone", "c: "),
        ("RolloutCompleted", "revision 1"),
    ] {
        scene.await_event(reason, words);
    }
    assert!(scene.kubectl("explain rolloutchain.spec.steps.template", "").ok().contains("Any StatefulSet spec"));
}

#[test]
fn a_stuck_step_names_the_pod_and_the_cause_and_stalls_at_its_deadline() {
    let scene = Scene::new();
    let quota = json!({"hard": {"pods": "0"}, "scopes": ["NotBestEffort"]});
    scene.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": quota}));
    eventually("the quota is counted", || scene.get("resourcequota/none")["status"]["hard"].is_object());
    let unbound = claims("1Gi").with("0/spec/storageClassName", "missing");
    let cases = [
        ("pull", step("a", "missing:8.O"), "a: pod pull-a-0 is in ImagePullBackOff (missing:8.O not found)"),
        ("crash", step("a", "crash"), "a: pod crash-a-0 is in CrashLoopBackOff"),
        (
            "node",
            step("a", "v1").with_spec("template/spec/nodeSelector/missing", "yes"),
            "a: pod node-a-0 is Unschedulable (0/1 nodes",
        ),
        (
            "claim",
            step("a", "v1").with_spec("volumeClaimTemplates", unbound),
            "unbound immediate PersistentVolumeClaims",
        ),
        (
            "quota",
            step("a", "v1").with_spec(&format!("{CONTAINER}/resources/requests/cpu"), 1),
            "a: pod quota-a-0 cannot be created (pods \"quota-a-0\" is forbidden: exceeded quota",
        ),
    ];
    for (name, step, _) in &cases {
        scene.apply(&renamed(chain([step.clone().with("progressDeadline", "3s")]), name));
    }
    for (name, _, message) in cases {
        scene.await_reason_of(name, "ProgressDeadlineExceeded", &[message]);
        let status = scene.status_of(name);
        assert_eq!((&status["phase"], &status["conditions"][2]["status"]), (&json!("Stalled"), &json!("True")));
    }
    scene.await_event("ProgressDeadlineExceeded", "ImagePullBackOff");
}

#[test]
fn a_pod_lost_at_rest_shows_and_a_stall_clears_by_itself() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.apply(&abc(&["v1", "v1"]).with("spec/progressDeadline", "1s"));
    scene.take_down("db-b-0");
    scene.await_reason("ProgressDeadlineExceeded", &["b: pod db-b-0 is not ready"]);
    scene.heal();
    scene.await_ready();
}

#[test]
fn suspend_starts_no_step_and_stops_the_deadline() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    scene.hold("db-a-0");
    let update = abc(&["v2", "v2"]).with("spec/progressDeadline", "1h");
    scene.apply(&update);
    scene.await_pod("db-a-0", "v2", false);
    scene.apply(&update.clone().with("spec/suspend", true));
    scene.await_reason("Suspended", &[]);
    let idle = scene.status()["steps"][0]["ledger"]["idle"].clone();
    assert!(idle["runningSince"].is_null() && conditions(&scene).is_empty());
    scene.heal();
    scene.await_pod("db-a-0", "v2", true);
    scene.keeps_image("db-b", "v1");
    assert_eq!(scene.status()["phase"], "Suspended");
    scene.roll_out(&update);
}
