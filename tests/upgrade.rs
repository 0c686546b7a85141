//! The operator of 0.1.0, built from its commit, is stopped in the middle of something, and today's takes over.
//!
//! With `RECORD` set to a directory, each state is also saved there as a fixture for `tests/compatibility.rs`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
    process::Command,
    sync::LazyLock,
};

use serde_json::{Value, json};
use testbed::{Operator, Scene, Subject, chains::*, repository, stays};

const RELEASE: (&str, &str) = ("0.1.0", "1ab2caa");

static RELEASED_OPERATOR: LazyLock<PathBuf> = LazyLock::new(|| {
    let source = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(RELEASE.1);
    fs::create_dir_all(&source).unwrap();
    let script = r#"git -C "$1" archive "$2" | tar -x && "$3" build --quiet --locked --target-dir target --bin rolloutchain-operator"#;
    let mut build = Command::new("sh");
    build.args(["-c", script, "sh"]).arg(repository("")).args([RELEASE.1, env!("CARGO")]);
    assert!(build.current_dir(&source).status().unwrap().success(), "the commit {} does not build", RELEASE.1);
    source.join("target/debug/rolloutchain-operator")
});

/// Two steps, of which the first has both hooks.
fn hooked(images: &[&str]) -> Value {
    abc(images).with("spec/steps/0/before", hook("v1")).with("spec/steps/0/after", hook("v1"))
}

/// A scene in which 0.1.0 has rolled out v1.
fn released() -> Scene {
    let program = RELEASED_OPERATOR.as_path();
    let mut scene = Scene::unattended();
    // Nothing listens there, so a check waits.
    scene.flags.push("--prometheus-url=http://127.0.0.1:1".into());
    scene.operator = Some(Operator::spawn_program(program, &scene.account, &scene.flags, &[]));
    scene.roll_out(&abc(&["v1", "v1"]));
    scene
}

fn take_over(scene: &mut Scene, state: &str, reason: &str) {
    scene.await_reason(reason, &[]);
    scene.settle();
    scene.operator = None;
    if let Some(directory) = std::env::var_os("RECORD") {
        let objects = scene
            .kubectl("get chain,statefulsets,jobs,pods,controllerrevisions --show-managed-fields -o json", "")
            .ok();
        let fixture = objects.parse::<Value>().unwrap().with("recordedAt", jiff::Timestamp::now().to_string());
        fs::write(PathBuf::from(directory).join(format!("{}-{state}.json", RELEASE.0)), fixture.to_string()).unwrap();
    }
    let objects = |scene: &Scene| ["pod", "job"].map(|kind| scene.uids(kind));
    let (before, revision) = (objects(scene), scene.status()["revision"].take());
    scene.restart_operator();
    stays("no pod or Job changes", || objects(scene) == before);
    scene.await_reason(reason, &[]);
    assert_eq!(scene.status()["revision"], revision);
}

/// Checks how often each step's first pod was replaced, and that each hook ran once.
#[track_caller]
fn assert_ran(scene: &Scene, restarts: [usize; 2], hooks: usize) {
    let mut lives = BTreeMap::<_, BTreeSet<_>>::new();
    for pod in scene.history().into_iter().filter(|change| change.subject == Subject::Pod) {
        lives.entry(pod.name).or_default().insert(pod.uid);
    }
    assert_eq!(["db-a-1", "db-b-1"].map(|pod| lives[pod].len() - 1), restarts);
    assert_eq!(lives.keys().filter(|pod| pod.contains("-r2-")).count(), hooks, "{lives:?}");
}

fn finishes(scene: &Scene) {
    scene.heal();
    scene.await_ready();
    scene.assert_order(&["db-a", "db-b"], "v2");
    assert_ran(scene, [1, 1], 2);
}

#[test]
fn from_a_step_in_flight_and_from_each_hook() {
    for (state, held, reason) in [
        ("rolling", "db-a-0", "WaitingForPods"),
        ("before", "db-a-before", "WaitingForHook"),
        ("after", "db-a-after", "WaitingForHook"),
    ] {
        let mut scene = released();
        scene.hold(held);
        scene.apply(&hooked(&["v2", "v2"]));
        testbed::eventually("it is held", || {
            scene.list("pod").iter().any(|pod| {
                pod["metadata"]["name"].as_str().unwrap().starts_with(held) && pod["status"]["phase"] == "Pending"
            })
        });
        take_over(&mut scene, state, reason);
        finishes(&scene);
    }
}

#[test]
fn from_an_approval() {
    let mut scene = released();
    scene.apply(&hooked(&["v2", "v2"]).with("spec/steps/1/approval", "Manual"));
    take_over(&mut scene, "approval", "WaitingForApproval");
    scene.annotate("approve", "b@2");
    finishes(&scene);
}

#[test]
fn from_a_soak_and_from_checks() {
    for (gate, value, reason) in
        [("soak", json!("1h"), "Soaking"), ("checks", json!([{"name": "up", "query": "up"}]), "WaitingForPrometheus")]
    {
        let mut scene = released();
        scene.apply(&hooked(&["v2", "v2"]).with(&format!("spec/steps/0/{gate}"), value));
        take_over(&mut scene, gate, reason);
        scene.apply(&hooked(&["v2", "v2"]));
        finishes(&scene);
    }
}

#[test]
fn from_a_revert() {
    let mut scene = released();
    scene.apply(&hooked(&["v2", "v2"]).with("spec/steps/1/soak", "1h"));
    scene.await_reason("Soaking", &[]);
    scene.hold("db-b-0");
    scene.apply(&hooked(&["v1", "v1"]));
    scene.await_pod("db-b-0", "v1", false);
    take_over(&mut scene, "reverting", "WaitingForPods");
    scene.heal();
    scene.await_ready();
    scene.assert_order(&["db-b", "db-a"], "v1");
    assert_ran(&scene, [2, 2], 2);
}

#[test]
fn from_a_rollback() {
    let mut scene = released();
    scene.apply(&hooked(&["v2", "v2"]).with("spec/steps/1/after", hook("crash")).with("spec/onFailure", "Rollback"));
    take_over(&mut scene, "rolled-back", "RolledBack");
    assert_ran(&scene, [2, 2], 3);
    scene.roll_out(&abc(&["v3", "v3"]));
}
