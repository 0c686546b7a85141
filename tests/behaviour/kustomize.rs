//! The kustomize component, with what kustomize makes of plain StatefulSets and Jobs as the judge.

use std::{env, fs, process::Command};

use tempfile::TempDir;
use testbed::{Output, binary, documents, programs::Program, repository, run};

use crate::prelude::*;

fn stream(objects: &[Value]) -> String {
    objects.iter().map(Value::to_string).collect::<Vec<_>>().join("\n---\n")
}

/// A scratch directory with a copy of these folders of the repository.
fn scratch(folders: &[&str]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    run(Command::new("cp").arg("-r").args(folders.iter().copied().map(repository)).arg(directory.path()), "")
        .succeeds();
    directory
}

/// Builds the objects through these kustomizations, each an overlay on the one before.
fn build(objects: &[Value], layers: &[Value]) -> Output {
    let directory = scratch(&["integrations/kustomize"]);
    let write = |layer: usize, file: &str, content: String| {
        let folder = directory.path().join(format!("layer{layer}"));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(file), content).unwrap();
        folder
    };
    let (mut top, mut below) = (write(0, "objects.yaml", stream(objects)), "objects.yaml".to_owned());
    for (index, layer) in layers.iter().enumerate() {
        top = write(index, "kustomization.yaml", layer.clone().with("resources", json!([below])).to_string());
        below = format!("../layer{index}");
    }
    run(Program::Kubectl.command().arg("kustomize").arg(top), "")
}

#[track_caller]
fn built(objects: &[Value], layers: &[Value]) -> Vec<Value> {
    documents(&build(objects, layers).ok())
}

fn with_component(layer: Value) -> Value {
    layer.with("components", json!(["../kustomize"]))
}

fn object(version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}})
}

/// A pod spec with every field that kustomize changes.
fn pod() -> Value {
    let (settings, password) = (json!({"name": "settings"}), json!({"name": "password"}));
    let container = json!({
        "name": "main", "image": "v1", "command": ["$(HOST)"], "args": ["$(HOST)"],
        "volumeMounts": [{"name": "settings", "mountPath": "/$(HOST)"}],
        "envFrom": [{"configMapRef": settings}, {"secretRef": password}],
        "env": [
            {"name": "A", "value": "$(HOST)"},
            {"name": "B", "valueFrom": {"configMapKeyRef": settings}},
            {"name": "C", "valueFrom": {"secretKeyRef": password}},
        ],
    });
    let term = json!({"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "a"}}});
    let affinity = json!({
        "requiredDuringSchedulingIgnoredDuringExecution": [term],
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}],
    });
    json!({
        "containers": [container], "initContainers": [container],
        "serviceAccountName": "account", "priorityClassName": "high", "imagePullSecrets": [password],
        "affinity": {"podAffinity": affinity, "podAntiAffinity": affinity}, "topologySpreadConstraints": [term],
        "volumes": [
            {"name": "settings", "configMap": settings},
            {"name": "password", "secret": {"secretName": "password"}},
            {"name": "both", "projected": {"sources": [{"configMap": settings}, {"secret": password}]}},
            {"name": "shared", "persistentVolumeClaim": {"claimName": "shared"}},
            {"name": "tools", "image": {"reference": "tools"}},
            {"name": "nfs", "nfs": {"server": "$(HOST)", "path": "/"}},
        ],
    })
}

/// A StatefulSet with everything, a bare one, two Jobs, and what they refer to.
fn plain() -> Vec<Value> {
    let full = step("a", "v1")
        .with_spec("template/spec", pod())
        .with_spec("volumeClaimTemplates", claims("1Gi"))
        .with_spec("volumeClaimTemplates/0/spec/storageClassName", "fast");
    let job = |name: &str| {
        let spec = json!({"selector": {"matchLabels": {"hook": name}}, "template": {"spec": pod()}});
        object("batch/v1", "Job", name).with("spec", spec)
    };
    vec![
        stateful_set(&full).with("metadata/labels/host", "$(HOST)").with("metadata/annotations/host", "$(HOST)"),
        stateful_set(&step("b", "v1")),
        job("before"),
        job("after"),
        object("v1", "Service", "a").with("spec/selector/app", "a"),
        object("v1", "ServiceAccount", "account"),
        object("v1", "PersistentVolumeClaim", "shared"),
        object("storage.k8s.io/v1", "StorageClass", "fast"),
        object("scheduling.k8s.io/v1", "PriorityClass", "high"),
    ]
}

/// Wraps `plain`, built or not, into the steps `a` and `b`, with the Jobs as `a`'s hooks. The chain comes first.
fn fold(objects: Vec<Value>) -> Vec<Value> {
    let (jobs, rest): (Vec<_>, Vec<_>) = objects.into_iter().partition(|object| object["kind"] == "Job");
    let sets = rest.iter().filter(|object| object["kind"] == "StatefulSet");
    let order: Vec<_> = sets.map(|set| set["metadata"]["name"].as_str().unwrap()).collect();
    let mut wrap = Command::new(binary("kubectl-rolloutchain"));
    wrap.env("KUBECONFIG", "/dev/null").args(["wrap", "--offline", "--name=db", "--order", &order.join(",")]);
    let mut folded = chain_first(documents(&run(&mut wrap, stream(&rest)).ok()));
    let steps = &mut folded[0]["spec"]["steps"];
    (steps[0]["name"], steps[1]["name"]) = (json!("a"), json!("b"));
    for job in jobs {
        steps[0][job["spec"]["selector"]["matchLabels"]["hook"].as_str().unwrap()] = job["spec"].clone();
    }
    steps[0]["pods"] = ["before", "onStart", "after", "decommission"]
        .map(|hook| (hook, steps[0]["before"].clone()))
        .into_iter()
        .collect();
    steps[1]["pods"] = json!({"before": {"exec": {"command": ["true"]}}, "after": {"http": {"port": 80}}});
    steps[0]["canary"] = json!([{"pods": 1, "after": steps[0]["after"]}, {"pods": 2, "soak": "1s"}]);
    folded
}

fn chain_first(mut objects: Vec<Value>) -> Vec<Value> {
    objects.sort_by_key(|object| object["kind"] != "RolloutChain");
    objects
}

/// Checks a feature wherever it and the component may be listed, and that it puts `value` at `path` in the first step.
fn assert_same(feature: &Value, path: &str, value: &str) {
    let (wrapped, expected) = (fold(plain()), fold(built(&plain(), std::slice::from_ref(feature))));
    let (both, component) = (with_component(feature.clone()), with_component(json!({})));
    for layers in [
        vec![both.clone()],
        vec![component.clone(), feature.clone()],
        vec![json!({}), both.clone()],
        vec![component, both],
    ] {
        let actual = chain_first(built(&wrapped, &layers));
        assert_eq!(actual[0]["spec"], expected[0]["spec"], "{layers:?}");
        assert_eq!(actual[0]["metadata"]["namespace"], expected[0]["metadata"]["namespace"], "{layers:?}");
        assert_eq!(actual[1..], expected[1..], "{layers:?}");
        assert_eq!(actual[0]["spec"]["steps"][0].pointer(path), Some(&json!(value)), "{layers:?}");
    }
}

#[test]
fn a_chain_comes_out_as_its_statefulsets_and_jobs_would() {
    let live = json!({"env": "live"});
    let labels = |option: &str| json!({"labels": [{"pairs": live, option: true}]});
    let generator = |name: &str| json!([{"name": name, "literals": ["a=1"]}]);
    let container = |field: &str| format!("/template/spec/{CONTAINER}/{field}");
    for (feature, path, value) in [
        (json!({"namePrefix": "live-"}), "/template/metadata/name", "live-db-a"),
        (json!({"nameSuffix": "-eu"}), "/template/metadata/name", "db-a-eu"),
        (json!({"namespace": "live", "namePrefix": "live-"}), "/template/spec/serviceName", "live-a"),
        (json!({"commonLabels": live}), "/template/spec/selector/matchLabels/env", "live"),
        (labels("includeSelectors"), "/template/spec/template/metadata/labels/env", "live"),
        (labels("includeTemplates"), "/template/spec/volumeClaimTemplates/0/metadata/labels/env", "live"),
        (json!({"commonAnnotations": live}), "/template/spec/template/metadata/annotations/env", "live"),
        (json!({"images": [{"name": "v1", "newName": "v2"}]}), container("image").as_str(), "v2"),
        (
            json!({"configMapGenerator": generator("settings"), "secretGenerator": generator("password")}),
            container("envFrom/0/configMapRef/name").as_str(),
            "settings-h29d89cmmt",
        ),
        (
            json!({"vars": [{"name": "HOST", "objref": {"apiVersion": "v1", "kind": "Service", "name": "a"}}]}),
            container("args/0").as_str(),
            "a",
        ),
    ] {
        assert_same(&feature, path, value);
    }
}

#[test]
fn kustomize_5_7_also_reaches_bare_labels_and_image_volumes() {
    let version = documents(&run(Program::Kubectl.command().args(["version", "--client", "--output=yaml"]), "").ok());
    let numbers = version[0]["kustomizeVersion"].as_str().unwrap().trim_start_matches('v').split('.');
    if numbers.take(2).map(|number| number.parse::<u32>().unwrap()).ge([5, 7]) {
        assert_same(&json!({"labels": [{"pairs": {"env": "live"}}]}), "/template/metadata/labels/env", "live");
        let images = json!({"images": [{"name": "tools", "newTag": "2"}]});
        assert_same(&images, "/template/spec/template/spec/volumes/4/image/reference", "tools:2");
    }
}

#[test]
fn built_in_kinds_come_out_as_without_the_component() {
    let containers = "spec/template/spec/containers";
    for (kind, beside) in [("Deployment", None), ("StatefulSet", None), ("Deployment", Some(abc(&["v1"])))] {
        let web = |list: Value| object("apps/v1", kind, "web").with(containers, list);
        let whole = web(json!([{"name": "main", "image": "v1"}, {"name": "sidecar", "image": "v1"}]));
        let objects: Vec<_> = [whole].into_iter().chain(beside).collect();
        let patch = web(json!([{"name": "main", "image": "v2"}])).to_string();
        let layer = json!({"patches": [{"patch": patch}], "namePrefix": "live-", "commonLabels": {"env": "live"}});
        let expected = built(&objects, std::slice::from_ref(&layer)).remove(0);
        assert_eq!(
            expected["spec"]["template"]["spec"]["containers"],
            json!([{"name": "main", "image": "v2"}, {"name": "sidecar", "image": "v1"}])
        );
        for layers in [vec![with_component(layer.clone())], vec![with_component(json!({})), layer]] {
            assert_eq!(built(&objects, &layers)[0], expected, "{layers:?}");
        }
    }
}

#[test]
fn a_step_without_a_name_for_its_statefulset_gets_none_and_follows_the_chain() {
    let layer = with_component(json!({"namePrefix": "live-", "nameSuffix": "-eu"}));
    assert_eq!(built(&[abc(&["v1"])], &[layer]), [abc(&["v1"]).with("metadata/name", "live-db-eu")]);
}

fn patching(patch: &Value) -> Value {
    json!({"patches": [{"target": {"kind": "RolloutChain"}, "patch": patch.to_string()}]})
}

#[test]
fn one_step_is_changed_in_its_place_or_the_build_fails() {
    let original = [abc(&["v1", "v1", "v1"])];
    let by_position = |name: &str| {
        patching(&json!([
            {"op": "test", "path": "/spec/steps/1/name", "value": name},
            {"op": "replace", "path": "/spec/steps/1/template/spec/replicas", "value": 5},
        ]))
    };
    let by_name = |name: &str| {
        let path = format!("spec.steps.[name={name}].template.spec.replicas");
        json!({"replacements": [{
            "source": {"kind": "ConfigMap", "fieldPath": "data.replicas"},
            "targets": [{"select": {"kind": "RolloutChain"}, "fieldPaths": [path]}],
        }], "configMapGenerator": [{"name": "sizes", "literals": ["replicas=5"]}]})
    };
    let scaled = "spec/steps/1/template/spec/replicas";
    let merging = patching(&chain([]).with("spec", json!({"onFailure": "Rollback"})));
    for (layer, path, value) in [
        (by_position("b"), scaled, json!(5)),
        (by_name("b"), scaled, json!(5)),
        (merging, "spec/onFailure", json!("Rollback")),
    ] {
        assert_eq!(chain_first(built(&original, &[with_component(layer)]))[0], original[0].clone().with(path, value));
    }
    for (layer, words) in [
        (by_position("c"), "/spec/steps/1/name"),
        (by_name("z"), "[name=z]"),
        (json!({"replicas": [{"name": "db-b", "count": 5}]}), "db-b does not match"),
        (json!({"replicas": [{"name": "db", "count": 5}]}), "db does not match"),
    ] {
        build(&original, &[with_component(layer)]).fails_with(1, &[words]);
    }
}

#[test]
fn a_merge_patch_into_a_step_is_stopped_before_it_reorders_or_drops_any() {
    let original = abc(&["v1", "v1", "v1"]).with("spec/prune", true);
    let merged = |step: Value| {
        let layer = with_component(patching(&chain([step])).with("commonAnnotations/env", "live"));
        built(std::slice::from_ref(&original), &[layer]).remove(0)
    };
    let scene = Scene::with(&original);
    let sets = scene.uids("statefulset");
    let soaking = merged(json!({"name": "b", "soak": "5m"}));
    assert_eq!(soaking["spec"]["steps"], json!([{"name": "b", "soak": "5m"}]));
    scene.kubectl("apply -f -", &soaking.to_string()).fails_with(1, &["either a template or a workloadRef"]);

    scene.apply(&merged(json!({"name": "b"}).with_spec("replicas", 5)));
    eventually("the chain stalls", || scene.status()["phase"] == "Stalled");
    stays("no StatefulSet goes", || scene.uids("statefulset") == sets);
}

#[test]
fn the_examples_in_the_manual_work_as_printed() {
    let manual = fs::read_to_string(repository("docs/kustomize.md")).unwrap();
    let directory = scratch(&["examples", "integrations"]);
    let kubectl = Program::Kubectl.path().unwrap();
    let path = format!("{}:{}", kubectl.parent().unwrap().display(), env::var("PATH").unwrap());
    let scripts = manual.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    let results = scripts.map(|script| {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(directory.path()).env("PATH", &path).env("KUBECONFIG", "/dev/null");
        let step = chain_first(documents(&run(shell.env("KUBERC", "off"), "").ok()))[0]["spec"]["steps"][0].clone();
        let (spec, pod) = (&step["template"]["spec"], &step["template"]["spec"]["template"]);
        json!([pod["metadata"]["labels"]["env"], pod["spec"]["containers"][0]["image"], spec["replicas"], step["soak"]])
    });
    assert_eq!(results.collect::<Value>(), json!([["live", "redis:8.2", 3, null], ["live", "redis:8.2", 5, "5m"]]));
}
