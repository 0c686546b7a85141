//! `wrap`, with kubectl as the judge of what a file means.

use std::{fs, process::Command};

use testbed::{Output, binary, run};

use crate::{prelude::*, public_charts};

fn wrap(arguments: &str, input: impl AsRef<[u8]>) -> Output {
    run(
        Command::new(binary("kubectl-rolloutchain"))
            .env("KUBECONFIG", "/dev/null")
            .arg("wrap")
            .args(arguments.split(' ')),
        input,
    )
}

fn sample() -> String {
    fs::read_to_string(testbed::repository("tests/fixtures/manifests.yaml")).unwrap()
}

const ARGUMENTS: &str = "--name=db --order=db-a,db-b --offline";

/// Wraps, checks that kubectl reads everything as it did before, and returns the chain.
#[track_caller]
fn assert_same_meaning(scene: &Scene, manifests: &str) -> Value {
    let (sets, others): (Vec<_>, Vec<_>) =
        scene.read(manifests).into_iter().partition(|object| object["kind"] == "StatefulSet");
    let order: Vec<_> = sets.iter().map(|set| set["metadata"]["name"].as_str().unwrap()).collect();
    let wrapped = wrap(&format!("--name=db --offline --order={}", order.join(",")), manifests).ok();
    let (mut chains, passed): (Vec<_>, Vec<_>) =
        scene.read(&wrapped).into_iter().partition(|object| object["kind"] == "RolloutChain");
    assert_eq!(passed, others);
    let chain = chains.pop().unwrap();
    let specs: Vec<_> =
        chain["spec"]["steps"].as_array().unwrap().iter().map(|step| &step["template"]["spec"]).collect();
    assert_eq!(specs, sets.iter().map(|set| &set["spec"]).collect::<Vec<_>>());
    chain
}

#[test]
fn everything_keeps_the_meaning_that_kubectl_gives_it() {
    let chain = assert_same_meaning(&Scene::unattended(), &sample());
    assert_eq!((&chain["spec"]["adopt"], &chain["spec"]["deletionPolicy"]), (&json!(true), &json!("Orphan")));
    assert_eq!(chain["spec"]["steps"][0]["template"]["metadata"], json!({"name": "db-a", "labels": {"tier": "data"}}));
    assert_eq!(
        chain["spec"]["steps"][1]["template"]["spec"]["template"]["spec"]["volumes"][0]["configMap"]["defaultMode"],
        420
    );
}

#[test]
#[ignore = "needs CHART_MANIFESTS"]
fn real_charts_keep_their_meaning_and_roll() {
    for file in public_charts::manifests() {
        let (scene, manifests) = (Scene::new(), fs::read_to_string(file).unwrap());
        let chain = assert_same_meaning(&scene, &manifests).with("metadata/namespace", Value::Null);
        public_charts::prepare(&scene, &scene.read(&manifests));
        scene.roll_out(&chain);
        public_charts::roll_to(&scene, &chain, "v2");
    }
}

#[test]
fn files_as_people_have_them_give_the_same_result() {
    let (text, scene) = (sample(), Scene::unattended());
    let clean = wrap(ARGUMENTS, &text).ok();
    let objects = scene.read(&text);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(unit).collect()
    };
    let variants: [Vec<u8>; 10] = [
        text.replace('\n', "\r").into(),
        text.replace('\n', "\r\n").into(),
        format!("\u{feff}{}", text.replace("\n---\n", "\n---\n\u{feff}")).into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        format!("%YAML 1.1\n---\n# nothing\n---\n{}---\n\n", text.replace("\n---\n", "\n...\n--- # next\n---\n"))
            .into(),
        text.trim_end().into(),
        format!("{list:#}").replace("\n  ", "\n\t").into(),
        list.to_string().replace('😀', "\\ud83d\\ude00").into(),
        objects.iter().map(Value::to_string).collect::<String>().into(),
    ];
    for (index, variant) in variants.into_iter().enumerate() {
        assert_eq!(wrap(ARGUMENTS, variant).ok(), clean, "variant {index}");
    }
}

#[test]
fn a_broken_or_oversized_file_is_refused_with_its_place() {
    let first = "kind: ConfigMap\n---\n";
    let levels = (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
    let bomb = format!("kind: Bomb\na0: &a0 x\n{}", levels.collect::<Vec<_>>().concat());
    for (broken, words) in [
        ("kind: Secret\ndata:\n  a: 1\n b: 2\n".into(), "line 6"),
        ("kind: Secret\ndata:\n\ta: 1\n".into(), "tabs disallowed within this context (block indentation) at line 5"),
        ("kind: Secret\nname: *absent\n".into(), "unknown anchor at line 4"),
        ("kind: Secret\nname: {{ .Values.name }}\n".into(), "line 4"),
        ("Pulled: chart:1.0\n".into(), "document 2: this has no kind"),
        (format!("kind: Deep\na: {}", "[".repeat(100_000)), "recursion limit"),
        (bomb, "budget breached"),
        ("#".repeat(33 << 20), "limit of 32 MiB"),
    ] {
        let output = wrap(ARGUMENTS, format!("{first}{broken}"));
        assert_eq!(output.stdout, "");
        output.fails_with(1, &[words]);
    }
    wrap(ARGUMENTS, json!({"kind": "Tiny", "a": vec![1; 1 << 20]}).to_string()).fails_with(1, &["budget breached"]);
    wrap(ARGUMENTS, b"kind: A\nname: caf\xe9\n").fails_with(1, &["line 2 is not valid UTF-8"]);
}

#[test]
fn several_statefulsets_need_an_order_and_one_does_not() {
    wrap("--name=db", sample()).fails_with(2, &["--order db-a,db-b"]);
    wrap("--name=db --order=db-a,db-c", sample()).fails_with(2, &["no StatefulSet db-c; it has db-a, db-b"]);
    wrap("--name=db --order=db-a,db-a", sample()).fails_with(2, &["named twice"]);
    let one = stateful_set(&step("a", "v1")).with("metadata/namespace", "data");
    let wrapped = wrap("--name=db", one.to_string());
    assert!(wrapped.stderr.contains("no cluster is configured"));
    assert_eq!(testbed::documents(&wrapped.ok())[0]["metadata"], json!({"name": "db", "namespace": "data"}));
    let other = stateful_set(&step("b", "v1")).with("metadata/namespace", "other");
    wrap(ARGUMENTS, format!("{one}{other}")).fails_with(1, &["data and other"]);
}

#[test]
fn a_chain_without_templates_gives_order_gates_and_policies() {
    let outline = tempfile::NamedTempFile::new().unwrap();
    let metadata = json!({"name": "db-a", "annotations": {"argocd.argoproj.io/sync-options": "Prune=false"}});
    let steps = json!([{"name": "b", "soak": "5m"}, {"name": "primary", "approval": "Manual", "template": {"metadata": metadata}}]);
    fs::write(&outline, chain([]).with("spec/steps", steps).with("spec/deletionPolicy", "Delete").to_string()).unwrap();
    let wrapped = testbed::documents(&wrap(&format!("--offline --chain={}", outline.path().display()), sample()).ok());
    let spec = &wrapped.iter().find(|object| object["kind"] == "RolloutChain").unwrap()["spec"];
    assert_eq!(
        (&spec["deletionPolicy"], &spec["steps"][0]["soak"], &spec["steps"][1]["approval"]),
        (&json!("Delete"), &json!("5m"), &json!("Manual"))
    );
    assert_eq!([0, 1].map(|index| spec["steps"][index]["template"]["spec"]["serviceName"].clone()), ["b", "a"]);
    assert_eq!(
        spec["steps"][1]["template"]["metadata"]["annotations"]["argocd.argoproj.io/sync-options"],
        "Prune=false"
    );
}

#[test]
fn it_warns_when_a_waiting_step_reads_something_that_changes_in_place() {
    assert!(
        wrap(ARGUMENTS, sample())
            .stderr
            .contains("db-b reads ConfigMap settings, which these manifests change in place")
    );
    assert_eq!(wrap("--name=db --order=db-b,db-a --offline", sample()).stderr, "");
    assert_eq!(wrap(ARGUMENTS, sample().replace("name: settings", "name: settings-g5m2k7tb49")).stderr, "");
}

#[test]
fn it_refuses_what_argo_cd_or_flux_would_prune_until_it_is_protected() {
    let scene = Scene::new();
    let argo = json!({"argocd.argoproj.io/tracking-id": "db", "argocd.argoproj.io/sync-options": "Replace=false,Prune=confirm"});
    scene.apply(&stateful_set(&step("a", "v1")).with("metadata/annotations", argo));
    scene.apply(
        &stateful_set(&step("b", "v1")).with("metadata/labels", json!({"kustomize.toolkit.fluxcd.io/name": "db"})),
    );
    let (live, arguments) = (
        scene.kubectl("get statefulsets -o yaml", "").ok(),
        &format!("wrap --name=db --order=db-a,db-b -n {}", scene.namespace),
    );
    scene
        .plugin(arguments, &live)
        .fails_with(1, &["Argo CD would delete", &format!("protect -n {} db-a db-b", scene.namespace)]);
    scene.plugin(&format!("{arguments} --offline"), &live).succeeds();
    scene.plugin("protect db-a absent", "").fails_with(1, &["no StatefulSet absent"]);
    scene.plugin("protect db-a", "").succeeds();
    scene.plugin(arguments, &live).fails_with(1, &["Flux would delete"]);
    scene.plugin("protect statefulset.apps/db-b", "").succeeds();
    // Flux undoes whatever a manager with this prefix has written.
    let managers = scene.get("statefulset/db-b")["metadata"]["managedFields"].to_string();
    assert!(managers.contains("fluxcd.io/prune") && !managers.contains(r#""manager":"kubectl"#), "{managers}");
    scene.await_pod("db-b-1", "v1", true);
    scene.await_pod("db-a-1", "v1", true);

    let pods = scene.uids("pod");
    scene.kubectl("apply -f -", &scene.plugin(arguments, &live).ok()).succeeds();
    scene.await_ready();
    assert_eq!(scene.uids("pod"), pods);
    assert_eq!(
        scene.get("statefulset/db-b")["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"],
        "disabled"
    );
    assert_eq!(
        scene.get("statefulset/db-a")["metadata"]["annotations"]["argocd.argoproj.io/sync-options"],
        "Replace=false,Prune=false,Delete=false"
    );
}

#[test]
fn a_cluster_that_is_named_wrongly_is_not_taken_for_none() {
    let scene = Scene::unattended();
    let broken = tempfile::NamedTempFile::new().unwrap();
    let mut config: Value = fs::read_to_string(scene.cluster.kubeconfig()).unwrap().parse().unwrap();
    config["users"][0]["user"] = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "false"}});
    fs::write(&broken, config.to_string()).unwrap();
    for flag in ["--context=typo", "--kubeconfig=absent", &format!("--kubeconfig={}", broken.path().display())] {
        let output = scene.plugin(&format!("wrap --name=db --order=db-a,db-b {flag}"), &sample());
        assert_eq!(output.stdout, "");
        output.fails_with(1, &["cannot use the kubeconfig", "--offline"]);
    }
}

#[test]
fn the_chain_takes_the_last_of_its_statefulsets_sync_waves() {
    const WAVE: &str = "argocd.argoproj.io/sync-wave";
    let wave_of = |waves: [Option<&str>; 2]| {
        let set = |name, wave: Option<&str>| {
            stateful_set(&step(name, "v1")).with("metadata/annotations", wave.map(|wave| json!({WAVE: wave})))
        };
        let input = format!("{}{}", set("a", waves[0]), set("b", waves[1]));
        testbed::documents(&wrap(ARGUMENTS, input).ok())[0]["metadata"]["annotations"][WAVE].clone()
    };
    assert_eq!(wave_of([Some("10"), Some("9")]), "10");
    assert_eq!(wave_of([Some("-2"), Some("-1")]), "-1");
    assert_eq!(wave_of([Some("-2"), None]), Value::Null);
}

#[test]
fn it_refuses_a_chain_that_could_not_be_applied_and_says_when_one_needs_server_side() {
    let wrap_many = |count: usize, bytes: usize| {
        let set = |number| stateful_set(&step(&format!("s{number}"), &"x".repeat(bytes))).to_string();
        let order: Vec<_> = (0..count).map(|number| format!("db-s{number}")).collect();
        wrap(&format!("--name=db --offline --order={}", order.join(",")), (0..count).map(set).collect::<String>())
    };
    assert_eq!(wrap_many(64, 2).stderr, "");
    wrap_many(65, 2).fails_with(1, &["65 steps, and the limit is 64"]);
    wrap_many(2, 130 << 10).fails_with(0, &["use --server-side"]);
    wrap_many(2, 650 << 10).fails_with(1, &["over the limit of 1280 KiB"]);
    wrap("--name=Db --order=db-a --offline", sample()).fails_with(2, &["lower-case"]);
}
