//! Uninstalling deletes no StatefulSet, in whatever order.

use testbed::{Api, Cluster, programs::Program, repository, run};

use crate::prelude::*;

const CRD: &str = "customresourcedefinition/rolloutchains.rolloutchain.dev";

fn kubectl(cluster: &Cluster, arguments: &str) {
    let mut kubectl = Program::Kubectl.command();
    kubectl.env("KUBECONFIG", cluster.kubeconfig()).env("HOME", cluster.file("home")).current_dir(repository(""));
    run(kubectl.args(arguments.split(' ')), "").succeeds();
}

/// Installs `deploy/`, and runs the operator under its account.
fn install(cluster: &Cluster) -> Operator {
    kubectl(cluster, "apply -k deploy");
    let kubeconfig = cluster.account("rolloutchain", "rolloutchain");
    let account = Api::connect(&kubeconfig).unwrap();
    eventually("its role is in force", || account.request(http::Method::GET, "chain", &Value::Null).is_ok());
    Operator::start(&kubeconfig, &["--concurrency=2"])
}

/// Rolls out a chain that would take its StatefulSets along, and returns a check that they have outlived it.
fn roll_out(cluster: &Cluster, namespace: &str) -> impl Fn() + use<> {
    let api = cluster.namespace(namespace);
    api.apply(&abc(&["v1", "v1"]));
    eventually("the chain is Ready", || api.get("chain/db")["status"]["phase"] == "Ready");
    let running = |api: &Api| {
        let objects = [api.list("statefulset"), api.list("pod")].concat();
        let life = |object: &Value| ["uid", "deletionTimestamp"].map(|field| object["metadata"][field].clone());
        objects.iter().map(life).collect::<Vec<_>>()
    };
    let before = running(&api);
    move || {
        eventually("the CRD is gone", || !api.exists(CRD));
        assert_eq!(running(&api), before);
        assert!(!json!(api.list("statefulset")).to_string().contains("rolloutchain"), "they are not released");
    }
}

#[test]
fn a_chain_that_goes_with_its_crd_releases_its_steps_whether_or_not_the_operator_runs() {
    let cluster = Cluster::start().unwrap();
    let operator = install(&cluster);
    let assert_running = roll_out(&cluster, "first");
    kubectl(&cluster, "delete -f crds");
    assert_running();
    drop(operator);

    let operator = install(&cluster);
    let assert_running = roll_out(&cluster, "second");
    drop(operator);
    kubectl(&cluster, "delete -k deploy --wait=false");
    eventually("the operator's namespace is gone", || !cluster.api.exists("namespace/rolloutchain"));
    assert!(cluster.api.within("second").get("chain/db")["metadata"]["deletionTimestamp"].is_string());
    let _operator = install(&cluster);
    assert_running();
}
