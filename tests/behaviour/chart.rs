//! The Helm chart and `deploy/`, on an API server. The end-to-end run has them with real pods.

use std::{fs, process::Command};

use testbed::{Cluster, Output, programs::Program, repository, run};

use crate::prelude::*;

fn helm(mut command: Command, arguments: &str) -> Output {
    run(command.args(arguments.split(' ')).current_dir(repository("")), "")
}

fn template(values: &str) -> Output {
    helm(Program::Helm.command(), &format!("template rolloutchain charts/rolloutchain -n operator --set={values}"))
}

const EVERYTHING: &str = "metrics.dashboard.enabled=true,networkPolicy.enabled=true,networkPolicy.egress[0].ports[0].port=443,\
    prometheus.url=https://prometheus:9090,prometheus.tokenSecret.name=token,prometheus.caSecret.name=ca,prometheus.headersSecret.name=headers,nodeSelector.pool=system,\
    tolerations[0].operator=Exists,imagePullSecrets[0].name=pull,podLabels.team=data,extraEnv[0].name=RUST_LOG,extraEnv[0].value=debug";

#[test]
fn typos_and_unsafe_values_are_refused() {
    template("replicas=3").fails_with(1, &["replicas"]);
    template("metrics.serviceMonitor.enable=true").fails_with(1, &["enable"]);
    template("hostNetwork=true").fails_with(1, &["set another webhook.port"]);
    template("logFormat=xml").fails_with(1, &["logFormat"]);
    template("leaderElect=false").fails_with(1, &["more than one replica needs leaderElect"]);
}

#[test]
fn on_the_host_network_an_upgrade_needs_no_spare_node() {
    assert!(template("hostNetwork=true,webhook.port=9443").ok().contains("maxSurge: 0"));
}

#[test]
fn prometheus_credentials_are_mounted_where_the_flags_say() {
    let values =
        "prometheus.url=https://mimir,prometheus.basicAuthSecret.name=login,prometheus.headersSecret.name=tenant";
    let objects = testbed::documents(&template(values).ok());
    let pod = &objects.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"];
    let flags =
        ["headers-dir=/prometheus-headers", "username-file=/prometheus/username", "password-file=/prometheus/password"];
    assert!(flags.iter().all(|flag| pod["containers"][0]["args"].to_string().contains(flag)), "{pod}");
    assert_eq!(pod["containers"][0]["volumeMounts"][1]["mountPath"], "/prometheus-headers");
    assert_eq!(
        pod["volumes"][0]["projected"]["sources"][1]["secret"],
        json!({"name": "login", "items": [{"key": "username", "path": "username"}]})
    );
    assert_eq!(pod["volumes"][1]["secret"]["secretName"], "tenant");
    template(&format!("{values},prometheus.tokenSecret.name=token")).fails_with(1, &["not both"]);
}

#[test]
fn it_can_listen_on_ipv6() {
    assert!(template("metrics.host=::").ok().contains("--listen=[::]:8080"));
}

#[test]
fn the_rules_have_no_wildcard_or_secret_of_others_and_one_namespace_needs_nothing_cluster_wide() {
    let objects =
        testbed::documents(&template("watchNamespace=data,crd.install=false,metrics.serviceMonitor.enabled=true").ok());
    assert!(objects.iter().all(|object| object["metadata"]["namespace"].is_string()));
    let rules = objects.iter().filter_map(|object| object["rules"].as_array()).flatten();
    let rules =
        json!(rules.filter(|rule| rule["resourceNames"] != json!(["rolloutchain-data-webhook"])).collect::<Vec<_>>())
            .to_string();
    assert!(
        rules.contains("statefulsets")
            && ["secrets", "*", "persistentvolumeclaims"].iter().all(|word| !rules.contains(word))
    );
    assert!(objects.iter().any(|object| object["spec"]["endpoints"][0]["honorLabels"] == true));
}

#[test]
fn the_alerts_pass_their_cases_and_each_has_a_runbook_entry() {
    let objects = testbed::documents(&template("metrics.prometheusRule.enabled=true").ok());
    let rules = &objects.iter().find(|object| object["kind"] == "PrometheusRule").unwrap()["spec"];
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("rules.yaml"), rules.to_string()).unwrap();
    fs::copy(repository("tests/fixtures/alerts.yaml"), directory.path().join("alerts.yaml")).unwrap();
    run(Program::Promtool.command().args(["test", "rules", "alerts.yaml"]).current_dir(&directory), "").succeeds();

    let runbook = fs::read_to_string(repository("docs/on-call.md")).unwrap();
    for rule in rules["groups"][0]["rules"].as_array().unwrap() {
        assert!(runbook.contains(&format!("### {}\n", rule["alert"].as_str().unwrap())), "{rule}");
    }
}

#[test]
fn with_helm_3_and_4_the_crd_upgrades_with_the_chart_and_everything_survives_an_uninstall() {
    const CRD: &str = "customresourcedefinition/rolloutchains.rolloutchain.dev";
    let cluster = Cluster::start().unwrap();
    let aimed = |program: Program| {
        let mut command = program.command();
        command.env("KUBECONFIG", cluster.kubeconfig()).env("HOME", cluster.file("home"));
        command
    };
    let remove_crd = || {
        cluster.api.delete(CRD);
        eventually("the CRD is gone", || !cluster.api.exists(CRD));
    };
    remove_crd();
    for (program, namespace, values) in
        [(Program::Helm3, "three", "watchNamespace=three"), (Program::Helm, "four", "concurrency=2")]
    {
        let api = cluster.namespace(namespace);
        api.patch(
            &format!("namespace/{namespace}"),
            &json!({"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}}),
        );
        // An earlier chart, whose CRD differs.
        let earlier = cluster.file(namespace);
        run(Command::new("cp").arg("-r").arg(repository("charts/rolloutchain")).arg(&earlier), "").succeeds();
        let crd = earlier.join("templates/crd.yaml");
        fs::write(&crd, fs::read_to_string(&crd).unwrap().replace("holdWhileDegraded:", "formerField:")).unwrap();
        helm(aimed(program), &format!("install rolloutchain {} -n {namespace}", earlier.display())).succeeds();
        let upgrade = helm(
            aimed(program),
            &format!("upgrade rolloutchain charts/rolloutchain -n {namespace} --set={values},{EVERYTHING}"),
        );
        assert!(!upgrade.stderr.contains("PodSecurity") && upgrade.code == Some(0), "{upgrade:?}");
        assert!(api.get(CRD)["spec"].to_string().contains("holdWhileDegraded\":{"));

        // The Deployment's own arguments and account, though not its pod.
        let arguments = api.get("deployment/rolloutchain")["spec"]["template"]["spec"]["containers"][0]["args"].clone();
        let arguments = arguments.as_array().unwrap().iter().filter_map(Value::as_str);
        let flags: Vec<_> = arguments
            .filter(|flag| {
                !["--listen", "--log", "--prometheus", "--webhook"].iter().any(|ours| flag.starts_with(ours))
            })
            .collect();
        eventually("the upgraded CRD is served", || {
            api.try_apply(&abc(&["v1"]).with("spec/holdWhileDegraded", true)).is_ok()
        });
        let operator = Operator::start(&cluster.account(namespace, "rolloutchain"), &flags);
        eventually("the chain is Ready", || api.get("chain/db")["status"]["phase"] == "Ready");
        drop(operator);

        helm(aimed(program), &format!("uninstall rolloutchain -n {namespace}")).succeeds();
        for object in [CRD, "chain/db", "statefulset/db-a"] {
            assert!(api.exists(object) && api.get(object)["metadata"]["deletionTimestamp"].is_null(), "{object}");
        }
        api.patch("chain/db", &json!({"metadata": {"finalizers": null}}));
        remove_crd();
    }
    helm(aimed(Program::Kubectl), "apply -k deploy").succeeds();
    assert!(cluster.api.within("rolloutchain").exists("deployment/rolloutchain"));
}
