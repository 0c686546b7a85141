//! The whole life of an installation.

use std::{collections::BTreeMap, env, fs, path::Path, process::Command};

use serde_json::{Value, json};
use testbed::{
    Api, History, Process, binary, chains::*, eventually, programs::Program, repository, run, stays, under_writes,
};

use crate::{
    import,
    release::{VERSION, import_image, released},
    tool,
};

const SETS: [&str; 3] = ["db-a", "db-b", "db-c"];
/// The node's own address, as its pods reach it.
const PROMETHEUS: &str = "10.244.0.1:9090";

/// A step whose pods serve HTTP after a moment, and are probed for it.
pub fn served(name: &str, version: &str) -> Value {
    let container = json!({
        "name": "main",
        "image": format!("localhost/busybox:{version}"),
        "imagePullPolicy": "Never",
        "command": ["sh", "-c", "trap exit TERM; sleep 1; httpd -f -p 8000 -h /etc & wait"],
        "readinessProbe": {"httpGet": {"path": "/hostname", "port": 8000}, "periodSeconds": 1},
    });
    step(name, "").with_spec(CONTAINER, container)
}

fn database(version: &str) -> Value {
    let script = json!(["sh", "-c", "echo backup of $ROLLOUTCHAIN_CHAIN/$ROLLOUTCHAIN_STEP at $ROLLOUTCHAIN_REVISION"]);
    let backup = hook("localhost/busybox:1").with(&format!("{CONTAINER}/command"), script);
    let check = json!([{"name": "scraped", "query": "up == 1"}]);
    chain([
        served("a", version).with("before", backup),
        served("b", version),
        served("c", version).with("checks", check),
    ])
}

fn await_phase(api: &Api, chain: &str, phase: &str) {
    tool(
        Program::Kubectl,
        &format!(
            "wait chain/{chain} --for=jsonpath={{.status.observedGeneration}}={}",
            api.get(&format!("chain/{chain}"))["metadata"]["generation"]
        ),
    );
    tool(Program::Kubectl, &format!("wait chain/{chain} --for=jsonpath={{.status.phase}}={phase} --timeout=2m"));
}

fn query(expression: &str) -> Vec<Value> {
    let mut curl = Command::new("curl");
    curl.args([
        "--silent",
        "--noproxy",
        "*",
        &format!("http://{PROMETHEUS}/api/v1/query"),
        "--data-urlencode",
        &format!("query={expression}"),
    ]);
    let reply: Value = run(&mut curl, "").stdout.parse().unwrap_or_default();
    reply["data"]["result"].as_array().cloned().unwrap_or_default()
}

/// Scrapes the Service's endpoints as the ServiceMonitor says to, and evaluates the chart's alerts.
fn start_prometheus(directory: &Path, chart: &str) -> Process {
    let rule = "--set=metrics.prometheusRule.enabled=true,metrics.prometheusRule.stalledFor=2s -s templates/prometheus-rule.yaml";
    let rules = testbed::documents(&tool(Program::Helm, &format!("template rolloutchain {chart} {rule}"))).remove(0);
    fs::write(directory.join("rules.yaml"), rules["spec"].to_string()).unwrap();
    let scrape = json!({
        "job_name": "rolloutchain",
        "honor_labels": true,
        "kubernetes_sd_configs": [{"role": "endpoints", "kubeconfig_file": env::var("KUBECONFIG").unwrap(), "namespaces": {"names": ["operator"]}}],
        "relabel_configs": [
            {"source_labels": ["__meta_kubernetes_service_name", "__meta_kubernetes_endpoint_port_name"], "regex": "rolloutchain;metrics", "action": "keep"},
            {"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"},
        ],
    });
    let config = json!({"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": ["rules.yaml"], "scrape_configs": [scrape]});
    fs::write(directory.join("prometheus.yml"), config.to_string()).unwrap();
    let mut prometheus = Program::Prometheus.command();
    prometheus.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    Process::start(
        prometheus.current_dir(directory).arg(format!("--web.listen-address={PROMETHEUS}")),
        &directory.join("log"),
    )
    .unwrap()
}

fn workload(api: &Api) -> BTreeMap<String, String> {
    api.list("pod?labelSelector=app")
        .iter()
        .map(|pod| (pod["metadata"]["name"].to_string(), pod["metadata"]["uid"].to_string()))
        .collect()
}

/// With `watchNamespace`, where an admin registers the webhook.
fn order_references(api: &Api, chart: &str) {
    let api = api.within("data");
    tool(Program::Kubectl, "create namespace data");
    tool(
        Program::Helm,
        &format!("install one {chart} -n operator --wait --set=watchNamespace=data,replicaCount=1,crd.install=false"),
    );
    let plugin = |arguments: &str| {
        let mut plugin = Command::new(binary("kubectl-rolloutchain"));
        run(plugin.args(arguments.split(' ')), "").succeeds();
    };
    plugin("-n operator register-webhook one-rolloutchain-webhook --watched data");
    let write =
        |version| ["b", "a"].map(|name| api.apply(&stateful_set(&served(name, version).with_spec("replicas", 1))));
    let history = History::record(&api);
    write("1");
    api.apply(&referring(&["a", "b"]));
    eventually("the chain is Ready", || api.get("chain/db")["status"]["phase"] == "Ready");
    let since = history.of(&api).len();
    write("2");
    plugin("-n data status db --watch --timeout=2m");
    let pods = history.of(&api).split_off(since);
    let is_back = pods.iter().position(|pod| pod.is_pod_of("db-a") && pod.ready && pod.image.ends_with(":2"));
    assert!(is_back.unwrap() < pods.iter().position(|pod| pod.is_pod_of("db-b") && pod.terminating).unwrap());
    tool(Program::Helm, "uninstall one -n operator --wait");
    tool(Program::Kubectl, "delete mutatingwebhookconfiguration rolloutchain-data");
}

#[test]
fn install_roll_out_fail_over_upgrade_alert_and_uninstall() {
    import_image();
    import("tag localhost/busybox:1 localhost/busybox:2");
    let api = Api::connect(env::var("KUBECONFIG").unwrap().as_ref()).unwrap();
    let (home, history, scratch) = (api.within("operator"), History::record(&api), tempfile::tempdir().unwrap());

    println!("installing the packaged chart where the restricted level is enforced");
    let chart = released(&format!("rolloutchain-{VERSION}.tgz"));
    api.create(
        "namespace",
        &json!({"metadata": {"name": "operator", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    );
    let release = format!(
        "rolloutchain {chart} -n operator --wait --set=networkPolicy.enabled=true,prometheus.url=http://{PROMETHEUS}"
    );
    tool(Program::Helm, &format!("install {release}"));
    let _prometheus = start_prometheus(scratch.path(), &chart);
    eventually("both replicas are scraped", || query("up == 1").len() == 2);
    api.apply(&database("1"));
    await_phase(&api, "db", "Ready");
    history.assert_order(&api, &SETS, "localhost/busybox:1");

    println!("upgrading the chain, and deleting the leader halfway");
    api.apply(&database("2"));
    tool(Program::Kubectl, "wait statefulset/db-b --for=jsonpath={.metadata.generation}=2 --timeout=2m");
    let leader = || {
        home.get("lease/rolloutchain")["spec"]["holderIdentity"]
            .as_str()
            .unwrap_or_default()
            .split('_')
            .next()
            .unwrap()
            .to_owned()
    };
    let deposed = leader();
    under_writes(&api, || {
        home.delete(&format!("pod/{deposed}"));
        await_phase(&api, "db", "Ready");
        eventually("the pod has gone", || !home.exists(&format!("pod/{deposed}")));
    });
    assert_ne!(leader(), deposed);
    history.assert_order(&api, &SETS, "localhost/busybox:2");
    let backup = format!("logs job/{}", api.list("job").last().unwrap()["metadata"]["name"].as_str().unwrap());
    assert_eq!(tool(Program::Kubectl, &backup), "backup of db/a at 2\n");

    println!("breaking an image, and asking Prometheus");
    api.apply(&renamed(chain([served("a", "1").with_spec("replicas", 1).with("approval", "Manual")]), "gated"));
    api.apply(&renamed(chain([served("a", "absent").with("progressDeadline", "5s")]), "broken"));
    await_phase(&api, "broken", "Stalled");
    eventually("the alert fires", || {
        !query(r#"ALERTS{alertname="RolloutChainStalled", alertstate="firing", namespace="default", chain="broken"}"#)
            .is_empty()
    });
    assert_eq!(query("ALERTS{alertstate='firing'}").len(), 1);
    let dashboard: Value =
        fs::read_to_string(repository("charts/rolloutchain/files/dashboard.json")).unwrap().parse().unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let expression = target["expr"].as_str().unwrap().replace("$namespace", ".*");
        eventually(&format!("{expression} has data"), || {
            query(&expression).iter().any(|sample| sample["value"][1] != "NaN")
        });
    }

    println!("upgrading the operator, and uninstalling it");
    let (pods, former) = (workload(&api), leader());
    under_writes(&api, || {
        tool(Program::Helm, &format!("upgrade {release},concurrency=8"));
        let is_new = |pod: &Value| pod.to_string().contains("--concurrency=8");
        eventually("the old pods have gone", || home.list("pod").iter().all(is_new));
        eventually("a new pod leads", || !leader().is_empty() && leader() != former);
    });
    stays("no workload pod is replaced", || workload(&api) == pods);
    tool(Program::Helm, "uninstall rolloutchain -n operator --wait");
    stays("the chains and their pods outlive it", || workload(&api) == pods && api.list("chain").len() == 3);
    assert!(api.list("mutatingwebhookconfiguration").is_empty());
    assert!(api.list("statefulset").iter().all(|set| set["metadata"]["deletionTimestamp"].is_null()));

    println!("installing it for one namespace, and ordering references");
    order_references(&api, &chart);

    println!("installing the single manifest in its place");
    crate::release::install_without_helm(&api, &history);
}
