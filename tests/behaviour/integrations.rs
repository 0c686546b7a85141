//! What is in `integrations/` and `examples/`: the way in and out with real Helm, and Argo CD's Lua.

use std::{env, fs};

use mlua::{Lua, LuaOptions, StdLib};
use testbed::{Output, binary, programs::Program, repository, run};

use crate::{leaving::assert_released, prelude::*};

const SETS: [&str; 2] = ["db-primary", "db-replicas"];

pub fn helm(scene: &Scene, program: Program, arguments: &str) -> Output {
    let path = format!("{}:{}", binary("kubectl-rolloutchain").parent().unwrap().display(), env::var("PATH").unwrap());
    let arguments = arguments.replace("CHART", "tests/fixtures/chart");
    run(scene.aim(&mut program.command()).env("PATH", path).current_dir(repository("")).args(arguments.split(' ')), "")
}

pub fn wrapping(scene: &Scene) -> String {
    ["--name=db", "--order=db-primary,db-replicas", &format!("--namespace={}", scene.namespace)]
        .map(|argument| format!("--post-renderer-args={argument}"))
        .join(" ")
}

#[test]
fn the_way_in_and_out_with_helm_4_loses_nothing() {
    let scene = Scene::new();
    let helm = |arguments: &str| helm(&scene, Program::Helm, arguments);
    let wrapped =
        |more: &str| helm(&format!("upgrade db CHART --wait --post-renderer=rolloutchain {} {more}", wrapping(&scene)));
    helm("plugin install integrations/helm").succeeds();
    helm("install db CHART --wait").succeeds();
    let (sets, pods) = (scene.uids("statefulset"), scene.uids("pod"));

    wrapped("--set=image=v1").fails_with(1, &["Helm would delete", "protect"]);
    scene.plugin("protect db-primary db-replicas", "").succeeds();
    wrapped("--set=image=v1").succeeds();
    assert_eq!((scene.status()["phase"].clone(), scene.uids("pod")), (json!("Ready"), pods));

    scene.hold("db-replicas-0");
    wrapped("--set=image=v2 --timeout=5s").fails_with(1, &["RolloutChain"]);
    scene.heal();
    wrapped("--set=image=v3").succeeds();
    assert!(scene.list("pod").iter().all(|pod| pod["spec"]["containers"][0]["image"] == "v3"));
    scene.assert_order(&SETS, "v3");

    assert!(scene.plugin("undo db", "").stderr.contains("--force-conflicts"));
    wrapped("--set=image=v4").fails_with(1, &["conflict"]);
    wrapped("--set=image=v4 --force-conflicts").succeeds();

    let deadline = |value: &str| scene.patch("chain/db", &json!({"spec": {"progressDeadline": value}}));
    deadline("1s");
    wrapped("--set=image=missing").fails_with(1, &["RolloutChain", "Failed"]);
    deadline("10m");
    helm("rollback db 1").fails_with(1, &["conflict"]);
    helm("rollback db 2 --wait").succeeds();
    assert_eq!(
        (SETS.map(|set| scene.image(set)), scene.status()["phase"].clone()),
        (["v1", "v1"].map(String::from), json!("Ready"))
    );

    // To the unwrapped revision, which deletes the chain, and in again.
    let pods = scene.uids("pod");
    helm("rollback db 1").succeeds();
    scene.await_gone("chain/db");
    wrapped("--set=image=v1").succeeds();

    scene.kubectl("delete chain db", "").succeeds();
    helm("upgrade db CHART --set=image=v1 --take-ownership --force-conflicts --wait").succeeds();
    for set in SETS {
        scene.kubectl(&format!("annotate statefulset {set} helm.sh/resource-policy- argocd.argoproj.io/sync-options- argocd.argoproj.io/compare-options- kustomize.toolkit.fluxcd.io/prune-"), "").succeeds();
        assert_released(&scene, set);
    }
    assert_eq!((scene.uids("statefulset"), scene.uids("pod")), (sets, pods));
    helm("upgrade db CHART --set=image=v4 --wait").succeeds();
    scene.await_pod("db-replicas-0", "v4", true);
}

#[test]
fn helm_3_takes_the_plugin_as_an_executable_and_forgetting_it_loses_nothing() {
    let scene = Scene::new();
    let helm = |arguments: &str| helm(&scene, Program::Helm3, arguments);
    helm("install db CHART --wait").succeeds();
    let pods = scene.uids("pod");
    scene.plugin("protect db-primary db-replicas", "").succeeds();
    helm(&format!(
        "upgrade db CHART --post-renderer=kubectl-rolloutchain --post-renderer-args=wrap {}",
        wrapping(&scene)
    ))
    .succeeds();
    scene.plugin("status db --watch", "").succeeds();
    helm("upgrade db CHART --set=image=v2").fails_with(1, &["cannot be imported"]);
    assert_eq!(scene.uids("pod"), pods);
}

fn to_lua(lua: &Lua, value: &Value) -> mlua::Value {
    match value {
        Value::Null => mlua::Nil,
        Value::Bool(flag) => mlua::Value::Boolean(*flag),
        Value::Number(number) => mlua::Value::Number(number.as_f64().unwrap()),
        Value::String(text) => mlua::Value::String(lua.create_string(text).unwrap()),
        Value::Array(items) => {
            mlua::Value::Table(lua.create_sequence_from(items.iter().map(|item| to_lua(lua, item))).unwrap())
        }
        Value::Object(fields) => mlua::Value::Table(
            lua.create_table_from(fields.iter().map(|(key, field)| (&**key, to_lua(lua, field)))).unwrap(),
        ),
    }
}

/// As in Argo CD: Lua 5.1 without the standard libraries, and the object in `obj`.
pub fn health(scene: &Scene, object: &str, kind: &str) -> (String, String) {
    let patch = testbed::load("integrations/argocd/health.yaml").remove(0);
    let lua = Lua::new_with(StdLib::NONE, LuaOptions::default()).unwrap();
    lua.globals().set("obj", to_lua(&lua, &scene.get(object))).unwrap();
    let script = patch["data"][format!("resource.customizations.health.{kind}")].as_str().unwrap();
    let health: mlua::Table = lua.load(script).eval().unwrap();
    (health.get("status").unwrap(), health.get("message").unwrap())
}

#[test]
fn the_argo_cd_health_check_reads_real_statuses() {
    let health = |scene: &Scene| health(scene, "chain/db", "rolloutchain.dev_RolloutChain");
    let mut scene = Scene::unattended();
    scene.apply(&abc(&["v1"]));
    assert_eq!(health(&scene).0, "Progressing");
    scene.restart_operator();
    scene.await_ready();
    assert_eq!(health(&scene), ("Healthy".into(), "revision 1 is rolled out".into()));

    scene.operator = None;
    scene.apply(&abc(&["missing"]));
    assert_eq!(health(&scene).0, "Progressing", "the old Ready does not count");
    scene.restart_operator();
    // A suspension before that would hold the step, and its second start would end the stall for a moment.
    scene.await_pod("db-a-1", "missing", false);
    for (field, value, reason, expected) in [
        ("spec/suspend", json!(false), "WaitingForPods", "Progressing"),
        ("spec/suspend", json!(true), "Suspended", "Suspended"),
        ("spec/progressDeadline", json!("1ms"), "ProgressDeadlineExceeded", "Degraded"),
    ] {
        scene.apply(&abc(&["missing"]).with(field, value));
        scene.await_reason(reason, &[]);
        eventually(&format!("it is {expected}"), || health(&scene).0 == expected);
    }
}

#[test]
fn the_examples_roll_out() {
    let scene = Scene::new();
    let example = |name: &str| fs::read_to_string(repository(&format!("examples/{name}.yaml"))).unwrap();
    for (name, chain) in [("redis", "redis"), ("zones", "etcd"), ("database", "orders")] {
        scene.kubectl("apply -f -", &example(name)).succeeds();
        scene.await_reason_of(chain, "RolledOut", &[]);
    }
    // Their hooks need the real kubelet of `tests/e2e`.
    for recipe in ["vault", "patroni", "etcd", "mongodb"].map(example) {
        scene.kubectl("apply --dry-run=server -f -", &recipe).succeeds();
    }
    scene.kubectl("apply -f -", &example("database").replace("redis:8.0", "redis:8.2")).succeeds();
    scene.await_reason_of("orders", "WaitingForApproval", &["primary"]);
    scene.plugin("approve orders primary", "").succeeds();
    scene.await_reason_of("orders", "RolledOut", &[]);
    scene.assert_order(&["orders-replicas", "orders-primary"], "redis:8.2");
}
