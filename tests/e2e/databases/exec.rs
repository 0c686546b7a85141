//! `exec` hooks, by an operator that has the chart's rules and no others.

use std::{env, fs, time::Duration};

use serde_json::{Value, json};
use testbed::{Api, History, Operator, chains::*, eventually, programs::Program, repository, run};

use crate::{command, install_crd, tool};

const PODS: u32 = 6;

/// Its process runs beside the node, with the token of the chart's service account.
fn start_operator(directory: &std::path::Path) -> Operator {
    install_crd();
    tool(Program::Kubectl, "create namespace exec");
    let chart =
        format!("template rolloutchain {} -n exec --set=rbac.exec=true", repository("charts/rolloutchain").display());
    let rules = tool(Program::Helm, &format!("{chart} -s templates/rbac.yaml -s templates/webhook.yaml"));
    run(&mut command(Program::Kubectl, "apply -f -"), rules).succeeds();
    let (kubeconfig, token) =
        (directory.join("kubeconfig"), tool(Program::Kubectl, "-n exec create token rolloutchain"));
    fs::write(&kubeconfig, tool(Program::Kubectl, "config view --flatten")).unwrap();
    for change in [&format!("set-credentials admin --token={}", token.trim()), "set-context local --namespace=exec"] {
        tool(Program::Kubectl, &format!("--kubeconfig={} config {change}", kubeconfig.display()));
    }
    Operator::start(&kubeconfig, &["--webhook-url=https://127.0.0.1:0"])
}

/// Its pods stop at once, and turn ready only once a hook has made this file.
fn release(version: &str, pods: &Value) -> Value {
    let container = json!({
        "name": "main", "image": "localhost/busybox:1", "env": [{"name": "VERSION", "value": version}],
        "readinessProbe": {"exec": {"command": ["sh", "-c", r#"test -e '/a b&c='"$"'(id)'"#]}, "periodSeconds": 1},
    });
    let step = step("a", "").with_spec(CONTAINER, container).with_spec("replicas", PODS);
    let step = step.with_spec("podManagementPolicy", "Parallel").with("pods", pods.clone());
    chain([step.with("pods/onStart/exec/command", json!(["touch", "/a b&c=$(id)"]))])
}

#[test]
fn commands_run_in_the_pod_and_only_their_exit_code_and_last_error_show() {
    let directory = tempfile::tempdir().unwrap();
    let operator = start_operator(directory.path());
    let api = Api::connect(env::var("KUBECONFIG").unwrap().as_ref()).unwrap().within("exec");
    let history = History::record(&api);
    let await_message = |words: &str| {
        eventually(&format!("the chain says {words}"), || {
            let chain = api.get("chain/db");
            chain["status"]["observedGeneration"] == chain["metadata"]["generation"]
                && chain["status"]["conditions"][0].to_string().contains(words)
        });
    };
    api.apply(&release("1", &json!({})));
    await_message("RolledOut");

    for (command, words) in [
        (
            json!(["sh", "-c", "echo first >&2; echo last words >&2; echo s3$((1))cret; exit 3"]),
            r#"exit code 3: last words""#,
        ),
        (json!(["absent"]), "executable file not found"),
        (json!(["sleep", "20"]), "no answer within its timeout of 2s"),
        (json!(["sh", "-c", "head -c 30000000 /dev/zero | tr '\\0' x >&2; exit 4"]), "exit code 4: xxx"),
    ] {
        let timeout = if command[0] == "sleep" { "2s" } else { "1m" };
        api.apply(&release("2", &json!({"before": {"exec": {"command": command, "timeout": timeout}}})));
        await_message(words);
    }
    assert!(!operator.process.log().contains("s31cret") && history.of(&api).iter().all(|pod| !pod.terminating));
    let status = fs::read_to_string(format!("/proc/{}/status", operator.process.id())).unwrap();
    println!("after 30 MB on standard error, {}", status.lines().find(|line| line.starts_with("VmHWM")).unwrap());

    let nothing = json!({"exec": {"command": ["true"], "container": "main"}});
    let since = history.of(&api).len();
    api.apply(&release("2", &json!({"before": nothing, "after": nothing})));
    let changes = || history.of(&api).split_off(since);
    let gap = |ordinal: u32| -> Duration {
        let (name, next) = (format!("db-a-{ordinal}"), format!("db-a-{}", ordinal - 1));
        eventually("the next pod goes", || changes().iter().any(|pod| pod.name == next && pod.terminating));
        let changes = changes();
        let going = changes.iter().position(|pod| pod.name == next && pod.terminating).unwrap();
        let its_own: Vec<_> = changes[..going].iter().filter(|pod| pod.name == name).collect();
        let ready = its_own.iter().find(|pod| pod.ready && pod.uid == its_own.last().unwrap().uid).unwrap();
        changes[going].seen - ready.seen
    };
    let gaps: Vec<_> = (1..PODS).rev().map(gap).collect();
    println!("from one pod turning ready to the next being stopped, with two commands between: {gaps:.0?}");
    await_message("RolledOut");
    tool(Program::Kubectl, "-n exec delete chain db");
    tool(Program::Kubectl, "delete mutatingwebhookconfiguration rolloutchain");
}
