//! The webhook's own failures. It refuses only what would restart a chain's pod out of turn, and there is a way past it.

mod installing;
pub mod replicas;

use std::fs;

use http::Method;
use testbed::{Balancer, free_port, repository};

use crate::{
    hold::{awaiting_approval, evict},
    prelude::*,
    references::{HELD, ab, follow, holding, partition, write},
};

/// Runs the runbook's commands about the webhook and holds that have these words, for this scene's StatefulSet `db-a`.
fn as_the_runbook_says(scene: &Scene, words: &str) {
    let runbook = fs::read_to_string(repository("docs/on-call.md")).unwrap();
    let sections = runbook.split("\n## ").filter(|text| text.starts_with("Get past the") || text.starts_with("Lift a"));
    let commands = sections.flat_map(str::lines).filter_map(|line| line.strip_prefix("kubectl "));
    let ours = format!("configuration rolloutchain-{}", scene.namespace);
    for command in commands.filter(|command| command.contains(words)) {
        let command = command.replace("redis-replicas", "db-a").replace("configuration rolloutchain", &ours);
        scene.kubectl(&command.replace('\'', ""), "").succeeds();
    }
}

#[test]
fn with_no_operator_only_a_write_that_would_restart_pods_is_refused() {
    let mut scene = awaiting_approval();
    scene.operator = None;
    let before = ["statefulset", "pod"].map(|kind| scene.uids(kind));
    let lifted = step("a", "v2").with_spec("updateStrategy/rollingUpdate/partition", 0);
    for refused in [step("b", "v2"), lifted] {
        assert_eq!(scene.try_apply(&stateful_set(&refused)).unwrap_err().code, 500);
        scene
            .kubectl("apply --force -f -", &stateful_set(&refused).to_string())
            .fails_with(1, &["hold.rolloutchain.dev"]);
    }
    assert_eq!(["statefulset", "pod"].map(|kind| scene.uids(kind)), before);

    write(&scene, &["b", "outside"], "v1");
    write(&scene, &["outside"], "v2");
    scene.kubectl("scale statefulset db-b --replicas=3", "").succeeds();
    scene.kubectl("annotate statefulset db-a note=1", "").succeeds();
    eventually("the statuses follow", || {
        scene.get("statefulset/db-b")["status"]["readyReplicas"] == 3
            && scene.get("statefulset/db-outside")["status"]["updatedReplicas"] == 2
    });

    as_the_runbook_says(&scene, "statefulset redis-replicas");
    scene.await_pod("db-a-0", "v2", true);
    let lifted = scene.get("statefulset/db-a").with("metadata/managedFields", Value::Null).to_string();
    assert!(["dev/hold", "dev/bypass", "Reconciling"].iter().all(|left| !lifted.contains(left)), "{lifted}");
    as_the_runbook_says(&scene, "delete mutatingwebhookconfiguration");
    eventually("any write goes through", || scene.try_apply(&stateful_set(&step("b", "v2"))).is_ok());
}

#[test]
fn with_no_operator_an_orphan_deletion_a_restore_and_deleting_the_namespace_do_not_hang() {
    let mut scene = awaiting_approval();
    scene.operator = None;
    let pods = scene.uids("pod");
    for set in AB.map(|set| format!("statefulset/{set}")) {
        let backup = ["uid", "resourceVersion", "managedFields"]
            .iter()
            .fold(scene.get(&set), |backup, field| backup.with(&format!("metadata/{field}"), Value::Null));
        scene.delete_with(&set, "Orphan");
        scene.await_gone(&set);
        scene.create("statefulset", &backup);
    }
    eventually("the one at rest has its pods", || scene.get("statefulset/db-b")["status"]["readyReplicas"] == 2);
    scene.restart_operator();
    eventually("so has the one that is held", || scene.get("statefulset/db-a")["status"]["readyReplicas"] == 2);
    assert_eq!(scene.uids("pod"), pods);
    evict(&scene, "db-a-1", "v1");

    scene.operator = None;
    // Only the operator takes a chain's own finalizer off.
    scene.patch("chain/db", &json!({"metadata": {"finalizers": null}}));
    scene.delete(&format!("namespace/{}", scene.namespace));
    scene.await_gone(&format!("namespace/{}", scene.namespace));
    scene.await_gone(&scene.registration());
}

#[test]
fn a_webhook_that_hangs_keeps_no_other_stateful_set_from_its_pod() {
    let scene = Scene::admitting();
    let names = ["a", "b", "c", "d", "e", "f"];
    write(&scene, &names, "v1");
    write(&scene, &["outside"], "v1");
    scene.roll_out(&referring(&names));
    scene.plugin("suspend db", "").succeeds();
    write(&scene, &names, "v2");
    scene.await_reason("Suspended", &[]);
    scene.operator().process.freeze();
    // More than the controller has workers.
    for name in names {
        scene.patch(&format!("statefulset/db-{name}"), &json!({"spec": {"minReadySeconds": 1}}));
    }
    evict(&scene, "db-outside-1", "v1");
    evict(&scene, "db-a-1", "v1");
    scene.operator().process.thaw();
    let webhooks = scene.get(&scene.registration())["webhooks"].take();
    let for_status =
        webhooks.as_array().unwrap().iter().filter(|webhook| webhook["rules"].to_string().contains("/status"));
    assert_eq!(for_status.map(|webhook| &webhook["timeoutSeconds"]).collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn one_that_the_api_server_cannot_reach_is_not_registered_and_only_references_wait_for_it() {
    let mut scene = Scene::unattended();
    Operator::allow_webhook(scene.cluster, &scene.namespace, false);
    let (balancer, port) = (Balancer::start(), free_port());
    scene.flags.extend([
        format!("--webhook-url=https://127.0.0.1:{}", balancer.port),
        format!("--webhook-listen=127.0.0.1:{port}"),
    ]);
    scene.operator = Some(Operator::spawn(&scene.account, &scene.flags));
    write(&scene, &["a", "b"], "v1");
    scene.apply(&ab());
    scene.roll_out(&renamed(chain([step("t", "v1")]), "templated"));
    scene.await_reason("CannotHold", &["the API server cannot reach the admission webhook"]);
    scene.plugin("plan -f -", &ab().to_string()).fails_with(1, &["would stall"]);
    assert_eq!(scene.get(&scene.registration())["webhooks"].as_array().unwrap().len(), 1);
    scene.kubectl("rollout restart statefulset templated-t", "").succeeds();
    let readiness = || ["/readyz", "/readyz?exclude=webhook"].map(|path| scene.operator().http(path).unwrap().0);
    assert_eq!(readiness(), [503, 200]);

    balancer.send_to(&[port]);
    scene.await_ready();
    assert_eq!(readiness(), [200, 200]);
}

#[test]
fn without_the_webhook_a_reference_stalls_and_says_what_to_do() {
    let scene = Scene::unattended();
    let _operator = Operator::start(&scene.account, &scene.flags);
    write(&scene, &["a", "b"], "v1");
    scene.apply(&ab());
    scene.await_reason("CannotHold", &["webhook.enabled", "--webhook-url"]);
    scene.plugin("status db --watch --timeout=30s", "").fails_with(1, &["CannotHold"]);
    crate::leaving::assert_released(&scene, "db-a");
}

#[test]
fn a_registration_that_is_damaged_is_mended_and_one_that_is_removed_stays_so() {
    let (scene, _) = holding(&ab());
    let whole = scene.get(&scene.registration())["webhooks"].take();
    scene.patch(&scene.registration(), &json!({"webhooks": null}));
    eventually("it is whole again", || scene.get(&scene.registration())["webhooks"] == whole);

    scene.delete(&scene.registration());
    scene.await_reason("CannotHold", &["is not registered"]);
    assert!(
        scene.operator().metrics().contains("rolloutchain_webhook_in_force 0") && !scene.exists(&scene.registration())
    );
    Operator::allow_webhook(scene.cluster, &scene.namespace, false);
    scene.await_ready();
}

#[test]
fn a_registration_that_argo_cd_manages_has_no_owner_so_that_argo_cd_deletes_it() {
    let scene = Scene::admitting();
    let owner = || scene.get(&scene.registration())["metadata"]["ownerReferences"][0]["kind"].clone();
    assert_eq!(owner(), "Namespace");
    let tracked = "argocd.argoproj.io/tracking-id=operator --field-manager=argocd-controller";
    scene.kubectl(&format!("annotate {} {tracked}", scene.registration()), "").succeeds();
    eventually("it has no owner", || owner().is_null());
}

#[test]
fn at_rest_no_request_reaches_it_and_a_dry_run_changes_nothing() {
    let (scene, _) = holding(&ab());
    write(&scene, &["outside"], "v1");
    let dry_run = "statefulset/db-a?fieldManager=test&force=true&dryRun=All";
    let outcome = scene.request(Method::PATCH, dry_run, &stateful_set(&step("a", "v2"))).unwrap();
    assert_eq!(
        (&outcome["spec"]["updateStrategy"]["rollingUpdate"]["partition"], partition(&scene, "db-a")),
        (&json!(HELD), json!(0))
    );
    write(&scene, &["a", "b"], "v2");
    follow(&scene);
    scene.settle();
    let count = |result: &str| scene.operator().metric(&format!("rolloutchain_admissions_total{result}")).to_string();
    let before = count("");
    assert_eq!(count(r#"{result="held"}"#), "3");

    write(&scene, &["a", "b", "outside"], "v2");
    scene.kubectl("scale statefulset db-b --replicas=3", "").succeeds();
    evict(&scene, "db-a-0", "v2");
    scene.await_pod("db-b-2", "v2", true);
    scene.await_pod("db-outside-0", "v2", true);
    assert_eq!(count(""), before);
}
