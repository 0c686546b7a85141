//! The webhook of an operator for the whole cluster, and of one that has no cluster-wide right.

use std::sync::LazyLock;

use testbed::{Cluster, held_during, programs::Program, under_writes};

use crate::{
    hold::gated,
    integrations::helm,
    prelude::*,
    references::{ab, follow, write},
};

const REGISTRATION: &str = "mutatingwebhookconfiguration/rolloutchain";

#[test]
fn it_sets_itself_up_for_the_whole_cluster_and_goes_for_good_with_an_uninstall() {
    // With this gate a partition comes with a default for `maxUnavailable`, which must not become ours.
    static CLUSTER: LazyLock<Cluster> =
        LazyLock::new(|| Cluster::start_with(None, "MaxUnavailableStatefulSet=true").unwrap());
    let scene = Scene::on(&CLUSTER);
    let flags = ["--webhook-url=https://127.0.0.1:0"];
    let admins = Operator::start(&CLUSTER.kubeconfig(), &flags);
    let set = |image, most: Option<i32>| {
        let rolling = most.map(|most| json!({"maxUnavailable": most}));
        let spec = step("a", image)
            .with_spec("updateStrategy/type", "RollingUpdate")
            .with_spec("updateStrategy/rollingUpdate", rolling);
        scene.kubectl("apply --server-side -f -", &stateful_set(&spec).to_string()).succeeds();
    };
    set("v1", None);
    write(&scene, &["b"], "v1");
    scene.roll_out(&gated().with("spec/steps/0/pods", json!({})));
    eventually("creations are seen only where there is a chain", || {
        scene.get(REGISTRATION)["webhooks"].as_array().unwrap().iter().any(|webhook| {
            webhook["name"] == "create.rolloutchain.dev"
                && webhook["namespaceSelector"]["matchExpressions"][0]["values"] == json!([scene.namespace])
        })
    });

    // On another port.
    drop(admins);
    let admins = Operator::start(&CLUSTER.kubeconfig(), &flags);
    set("v2", None);
    scene.await_reason("WaitingForApproval", &[]);
    set("v2", Some(2));
    scene.plugin("approve db", "").succeeds();
    follow(&scene);
    assert_eq!(
        scene.get("statefulset/db-a")["spec"]["updateStrategy"]["rollingUpdate"],
        json!({"maxUnavailable": 2, "partition": 0})
    );
    set("v2", Some(3));
    drop(admins);
    scene.delete(REGISTRATION);
    eventually("the API server has stopped calling it", || {
        scene.kubectl("set image statefulset/db-a main=v3 --dry-run=server", "").code == Some(0)
    });

    for (install, uninstall) in [
        (
            "helm install rolloutchain charts/rolloutchain -n rolloutchain --create-namespace --set=crd.install=false",
            "helm uninstall rolloutchain -n rolloutchain",
        ),
        ("apply -f deploy/rbac.yaml -f deploy/webhook.yaml", "delete -f deploy/webhook.yaml"),
        ("apply -f deploy/rbac.yaml -f deploy/webhook.yaml", "delete namespace rolloutchain"),
    ] {
        let run = |command: &str| match command.strip_prefix("helm ") {
            Some(arguments) => helm(&scene, Program::Helm, arguments).succeeds(),
            None => helm(&scene, Program::Kubectl, command).succeeds(),
        };
        let mut operator = None;
        let held = held_during(&scene, || {
            run(install);
            let account = CLUSTER.account("rolloutchain", "rolloutchain");
            let api = testbed::Api::connect(&account).unwrap();
            eventually("its roles are in force", || {
                ["chain", "secret/rolloutchain-webhook", REGISTRATION]
                    .iter()
                    .all(|object| api.request(http::Method::GET, object, &Value::Null).is_ok())
            });
            assert_eq!(api.request(http::Method::GET, "secret", &Value::Null).unwrap_err().code, 403);
            operator = Some(Operator::start(&account, &flags));
        });
        assert!(held.is_sorted() && held.ends_with(&[true]), "once one is held, all are: {held:?}");
        under_writes(&scene, || run(&install.replace("helm install", "helm upgrade")));
        let held = held_during(&scene, || {
            run(uninstall);
            scene.await_gone(REGISTRATION);
        });
        assert!(held.iter().rev().is_sorted(), "all are held until it has gone: {held:?}");
        stays("it stays away", || !scene.exists(REGISTRATION));
    }
    write(&scene, &["b"], "v3");
    scene.await_pod("db-b-0", "v3", true);
}

#[test]
fn with_no_cluster_wide_right_it_waits_for_an_admin_who_registers_only_what_can_be_reached() {
    let scene = Scene::unattended();
    Operator::allow_webhook(scene.cluster, &scene.namespace, false);
    let name = format!("rolloutchain-{}", scene.namespace);
    // What an admin's command leaves: the registration of an earlier process on this port.
    let flags = [scene.flags[0].clone(), format!("--webhook-url=https://127.0.0.1:{}", testbed::free_port())];
    drop(Operator::start(&scene.account, &flags));
    let registered = scene.get(&scene.registration());
    scene.delete(&scene.registration());
    scene.delete(&format!("clusterrolebinding/{name}-webhook"));
    let account = testbed::Api::connect(&scene.account).unwrap();
    eventually("it has lost the right", || {
        account
            .request(http::Method::GET, &scene.registration(), &Value::Null)
            .is_err_and(|refused| refused.code == 403)
    });

    let _operator = Operator::spawn(&scene.account, &flags);
    write(&scene, &["a", "b"], "v1");
    scene.apply(&ab());
    scene.await_reason("CannotHold", &["kubectl rolloutchain register-webhook"]);
    scene.plugin("register-webhook absent --watched elsewhere", "").fails_with(1, &["start the operator first"]);
    scene.plugin("register-webhook absent", "").fails_with(1, &["nothing is registered", "absent"]);
    assert!(!scene.exists(&scene.registration()));

    scene.create("mutatingwebhookconfiguration", &registered.with("metadata", json!({"name": name})));
    scene.await_ready();
    let since = scene.history().len();
    write(&scene, &["a", "b"], "v2");
    follow(&scene);
    scene.assert_pods_in_order(&AB, "v2", since);
}
