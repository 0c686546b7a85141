//! The operator of each release, built from its commit, is stopped in the middle of something, and today's takes over.
//! And the control plane is upgraded under today's.
//!
//! With `RECORD` set to a directory, each state is also saved there as a fixture for `tests/compatibility.rs`.

mod helm;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
    process::Command,
    sync::LazyLock,
};

use serde_json::{Value, json};
use testbed::{Cluster, Fault, Operator, Proxy, Scene, Subject, chains::*, eventually, repository, stays, storage};

/// A version and its commit.
type Release = (&'static str, &'static str);

const V0_2: Release = ("0.2.0", "36f47a7");
const RELEASES: [Release; 2] = [("0.1.0", "1ab2caa"), V0_2];

/// They are built one after the other in one directory, to share their dependencies.
static OPERATORS: LazyLock<BTreeMap<Release, PathBuf>> = LazyLock::new(|| {
    let directory = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("releases");
    fs::create_dir_all(&directory).unwrap();
    let script = r#"test -x "$2" || {
        mkdir -p "$2.source" && git -C "$1" archive "$2" | tar -xmC "$2.source" &&
        "$3" build --quiet --locked --manifest-path "$2.source/Cargo.toml" --target-dir target --bin rolloutchain-operator &&
        cp target/debug/rolloutchain-operator "$2"
    }"#;
    let build = |release @ (_, commit): Release| {
        let mut build = Command::new("sh");
        build.args(["-c", script, "sh"]).arg(repository("")).args([commit, env!("CARGO")]);
        assert!(build.current_dir(&directory).status().unwrap().success(), "the commit {commit} does not build");
        (release, directory.join(commit))
    };
    RELEASES.map(build).into()
});

/// Two steps, of which the first has both hooks.
fn hooked(images: &[&str]) -> Value {
    abc(images).with("spec/steps/0/before", hook("v1")).with("spec/steps/0/after", hook("v1"))
}

/// A scene in which this release runs, behind a proxy.
fn running(release: Release) -> (Scene, Proxy) {
    let program = &OPERATORS[&release];
    let mut scene = Scene::unattended();
    let proxy = Proxy::start(&scene.account);
    // Nothing listens there, so a check waits.
    scene.flags.push("--prometheus-url=http://127.0.0.1:1".into());
    scene.operator = Some(Operator::spawn_program(program, &proxy.kubeconfig, &scene.flags, &[]));
    (scene, proxy)
}

/// A scene in which this release has rolled this chain out.
fn released(release: Release, chain: &Value) -> Scene {
    let (scene, _) = running(release);
    scene.roll_out(chain);
    scene
}

fn record(scene: &Scene, (version, _): Release, state: &str) {
    if let Some(directory) = std::env::var_os("RECORD") {
        let kinds = "chain,statefulsets,jobs,pods,controllerrevisions,persistentvolumeclaims";
        let objects = scene.kubectl(&format!("get {kinds} --show-managed-fields -o json"), "").ok();
        let fixture = objects.parse::<Value>().unwrap().with("recordedAt", jiff::Timestamp::now().to_string());
        fs::write(PathBuf::from(directory).join(format!("{version}-{state}.json")), fixture.to_string()).unwrap();
    }
}

fn take_over(scene: &mut Scene, release: Release, state: &str, reason: &str) {
    scene.await_reason(reason, &[]);
    scene.settle();
    scene.operator = None;
    record(scene, release, state);
    let objects = |scene: &Scene| ["pod", "job"].map(|kind| scene.uids(kind));
    let (before, revision) = (objects(scene), scene.status()["revision"].take());
    scene.allow_webhook();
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
    for release in RELEASES {
        for (state, held, reason) in [
            ("rolling", "db-a-0", "WaitingForPods"),
            ("before", "db-a-before", "WaitingForHook"),
            ("after", "db-a-after", "WaitingForHook"),
        ] {
            let mut scene = released(release, &abc(&["v1", "v1"]));
            scene.hold(held);
            scene.apply(&hooked(&["v2", "v2"]));
            eventually("it is held", || {
                scene.list("pod").iter().any(|pod| {
                    pod["metadata"]["name"].as_str().unwrap().starts_with(held) && pod["status"]["phase"] == "Pending"
                })
            });
            take_over(&mut scene, release, state, reason);
            finishes(&scene);
        }
    }
}

#[test]
fn from_an_approval() {
    for release in RELEASES {
        let mut scene = released(release, &abc(&["v1", "v1"]));
        scene.apply(&hooked(&["v2", "v2"]).with("spec/steps/1/approval", "Manual"));
        take_over(&mut scene, release, "approval", "WaitingForApproval");
        scene.annotate("approve", "b@2");
        finishes(&scene);
    }
}

#[test]
fn from_a_soak_and_from_checks() {
    for release in RELEASES {
        for (gate, value, reason) in [
            ("soak", json!("1h"), "Soaking"),
            ("checks", json!([{"name": "up", "query": "up"}]), "WaitingForPrometheus"),
        ] {
            let mut scene = released(release, &abc(&["v1", "v1"]));
            scene.apply(&hooked(&["v2", "v2"]).with(&format!("spec/steps/0/{gate}"), value));
            take_over(&mut scene, release, gate, reason);
            scene.apply(&hooked(&["v2", "v2"]));
            finishes(&scene);
        }
    }
}

#[test]
fn from_a_revert() {
    for release in RELEASES {
        let mut scene = released(release, &abc(&["v1", "v1"]));
        scene.apply(&hooked(&["v2", "v2"]).with("spec/steps/1/soak", "1h"));
        scene.await_reason("Soaking", &[]);
        scene.hold("db-b-0");
        scene.apply(&hooked(&["v1", "v1"]));
        scene.await_pod("db-b-0", "v1", false);
        take_over(&mut scene, release, "reverting", "WaitingForPods");
        scene.heal();
        scene.await_ready();
        scene.assert_order(&["db-b", "db-a"], "v1");
        assert_ran(&scene, [2, 2], 2);
    }
}

#[test]
fn from_a_rollback() {
    for release in RELEASES {
        let mut scene = released(release, &abc(&["v1", "v1"]));
        scene
            .apply(&hooked(&["v2", "v2"]).with("spec/steps/1/after", hook("crash")).with("spec/onFailure", "Rollback"));
        take_over(&mut scene, release, "rolled-back", "RolledBack");
        assert_ran(&scene, [2, 2], 3);
        scene.roll_out(&abc(&["v3", "v3"]));
    }
}

#[test]
fn from_rest() {
    let chain = hooked(&["v1", "v1"])
        .with("spec/steps/0/pods/soak", "1s")
        .with("spec/steps/1/canary", json!([{"pods": 1, "soak": "1s"}]));
    let mut scene = released(V0_2, &chain);
    take_over(&mut scene, V0_2, "templates", "RolledOut");
    scene.roll_out(&abc(&["v2", "v2"]));
    assert_ran(&scene, [1, 1], 0);
}

#[test]
fn from_references_at_rest_waiting_and_at_a_stop() {
    let set = |name, image| stateful_set(&step(name, image).with_spec("updateStrategy/type", "RollingUpdate"));
    let write = |scene: &Scene, image| ["b", "a"].map(|name| scene.apply(&set(name, image)));
    let strategies = |scene: &Scene| {
        ["a", "b"].map(|name| scene.get(&format!("statefulset/db-{name}"))["spec"]["updateStrategy"].take())
    };
    let stop = json!([{"pods": 1, "approval": "Manual"}]);
    for (state, gate, value) in [
        ("references", "approval", json!("Manual")),
        ("held", "approval", json!("Manual")),
        ("reference-stop", "canary", stop),
    ] {
        let (mut scene, _) = running(V0_2);
        write(&scene, "v1");
        let own = strategies(&scene);
        scene.roll_out(&referring(&["a", "b"]));
        scene.roll_out(&referring(&["a", "b"]).with(&format!("spec/steps/1/{gate}"), value));
        let since = scene.history().len();
        if state == "references" {
            // The hold stays for as long as nothing takes its place.
            let held = strategies(&scene);
            scene.restart_operator();
            scene.await_reason("CannotHold", &["webhook"]);
            assert_eq!(strategies(&scene), held);
            scene.allow_webhook();
            scene.restart_operator();
            eventually("no hold is left", || strategies(&scene) == own);
        }
        write(&scene, "v2");
        scene.await_reason("WaitingForApproval", &[]);
        if state != "references" {
            take_over(&mut scene, V0_2, state, "WaitingForApproval");
        }
        scene.plugin("approve db", "").succeeds();
        scene.await_ready();
        scene.assert_pods_in_order(&["db-a", "db-b"], "v2", since);
        assert_ran(&scene, [1, 1], 0);
        assert_eq!(strategies(&scene), own, "{state}");
        let fields =
            json!(scene.list("statefulset").iter().map(|set| &set["metadata"]["managedFields"]).collect::<Vec<_>>());
        assert!(!fields.to_string().contains("updateStrategy\":{\"f:rollingUpdate"), "{fields}");
    }
}

#[test]
fn from_a_canary_stop() {
    let shape = |image| hooked(&[image, image]).with("spec/steps/0/canary", json!([{"pods": 1, "approval": "Manual"}]));
    let mut scene = released(V0_2, &shape("v1"));
    scene.apply(&shape("v2"));
    take_over(&mut scene, V0_2, "canary", "WaitingForApproval");
    assert_eq!(scene.pod_images("db-a"), ["v1", "v2"]);
    scene.annotate("approve", "a/1@2");
    finishes(&scene);
}

#[test]
fn from_between_two_pod_hooks() {
    let shape =
        |image| abc(&[image, image]).with("spec/steps/0/pods", json!({"before": hook("v1"), "after": hook("v1")}));
    let mut scene = released(V0_2, &shape("v1"));
    scene.steer(|rules| rules.lingering = ["db-a-1".into()].into());
    scene.apply(&shape("v2"));
    eventually("the pod goes", || !scene.uids("pod").contains_key("db-a-1"));
    take_over(&mut scene, V0_2, "pod-hooks", "WaitingForPods");
    assert_eq!(scene.hook_runs().len(), 1);
    scene.heal();
    scene.await_ready();
    scene.assert_order(&["db-a", "db-b"], "v2");
    assert_ran(&scene, [1, 1], 4);
}

#[test]
fn from_a_group_in_flight() {
    let shape =
        |image| chain(["a", "b", "c"].map(|name| step(name, image).with("group", "all"))).with("spec/maxParallel", 2);
    let mut scene = released(V0_2, &shape("v1"));
    let since = scene.history().len();
    scene.hold("db-");
    scene.apply(&shape("v2"));
    scene.await_pod("db-a-1", "v2", false);
    scene.await_pod("db-b-1", "v2", false);
    take_over(&mut scene, V0_2, "group", "WaitingForPods");
    scene.heal();
    scene.await_ready();
    assert_eq!(scene.most_down(&["db-a", "db-b", "db-c"], since), 2);
    assert_ran(&scene, [1, 1], 0);
}

#[test]
fn from_half_way_through_growing_volumes() {
    for is_recreating in [false, true] {
        let (mut scene, proxy) = running(V0_2);
        storage::allow_growth(&scene);
        let class = storage::class(&scene, true);
        let sized = |size| {
            let claims = claims(size).with("0/spec/storageClassName", &*class);
            chain(["a", "b"].map(|name| step(name, "v1").with_spec("volumeClaimTemplates", claims.clone())))
                .with("spec/growVolumes", true)
        };
        scene.roll_out(&sized("1Gi"));
        storage::provide(&scene);
        let pods = scene.uids("pod");
        proxy.inject(|method, uri| {
            (method == "POST" && uri.contains("/statefulsets?") && !uri.contains("dryRun")).then_some(Fault::Hang)
        });
        scene.apply(&sized("2Gi"));
        if is_recreating {
            eventually("the StatefulSet is gone, and only a ControllerRevision has it", || {
                storage::provide(&scene);
                proxy.faults() > 0
            });
            scene.operator = None;
            assert!(!scene.exists("statefulset/db-a"));
            record(&scene, V0_2, "recreating");
            scene.restart_operator();
        } else {
            take_over(&mut scene, V0_2, "growing", "GrowingVolumes");
        }
        storage::provide_until(&scene, "RolledOut");
        assert_eq!(storage::requests(&scene), ["2Gi"; 4]);
        assert_eq!(
            scene.get("statefulset/db-a")["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"],
            "2Gi"
        );
        assert_eq!(scene.uids("pod"), pods);
    }
}

/// 1.34 hashes a pod template differently, so one that comes back gets a second revision name.
#[test]
fn a_revert_after_an_upgrade_of_the_control_plane_goes_back_and_leaves_the_later_steps_alone() {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Cluster::start_with(Some("1.33.4"), "").unwrap());
    let mut scene = Scene::on(&CLUSTER);
    scene.allow_webhook();
    let write = |scene: &Scene, image| {
        for step in [step("a", image), step("b", image), on_delete(step("c", image))] {
            scene.apply(&stateful_set(&step));
        }
    };
    let follow = |scene: &Scene| scene.plugin("status db --watch --timeout=60s", "").succeeds();
    let name = |scene: &Scene| scene.get("statefulset/db-b")["status"]["updateRevision"].take();
    let later_pods = |scene: &Scene| scene.uids("pod").split_off("db-b");
    let gated =
        referring(&["a", "b", "c"]).with("spec/steps/1/gatesOn", "PodChange").with("spec/steps/2/pods", json!({}));
    let gated = gated.with("spec/steps/1/approval", "Manual");
    write(&scene, "v1");
    scene.restart_operator();
    scene.roll_out(&gated);
    let (first_name, pods) = (name(&scene), later_pods(&scene));

    scene.operator = None;
    CLUSTER.upgrade("1.34.3").unwrap();
    scene.restart_operator();
    write(&scene, "crash");
    scene.await_pod("db-a-1", "crash", false);
    write(&scene, "v1");
    follow(&scene);
    assert_ne!(name(&scene), first_name, "the trap is not set");
    assert_eq!(scene.pod_images("db-a"), ["v1"; 2]);
    assert_eq!(later_pods(&scene), pods);
    let history = scene.status()["history"].take();
    assert_eq!(history[2]["digest"], history[0]["digest"], "it is no revert");
    assert!(!scene.plugin("plan -f -", &gated.to_string()).ok().contains("wait for its template"));

    scene.delete("pod/db-b-0");
    eventually("it is back", || later_pods(&scene).get("db-b-0").is_some_and(|uid| *uid != pods["db-b-0"]));
    scene.await_pod("db-b-0", "v1", true);
    follow(&scene);
    assert_eq!(later_pods(&scene)["db-b-1"], pods["db-b-1"]);

    let since = scene.history().len();
    write(&scene, "v2");
    scene.await_reason("WaitingForApproval", &[]);
    scene.plugin("approve db", "").succeeds();
    follow(&scene);
    scene.assert_pods_in_order(&["db-a", "db-b", "db-c"], "v2", since);
}
