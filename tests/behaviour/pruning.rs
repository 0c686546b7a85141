//! `wrap` never gets a live StatefulSet deleted.

use crate::{
    connection::{kubeconfig, let_edit, plugin, save, with_plugin},
    prelude::*,
};

const WRAP: &str = "wrap --name=db --order=db-a,db-b";

fn manifests() -> String {
    ["a", "b"]
        .map(|name| {
            stateful_set(&step(name, "v1")).with("metadata/labels", json!({"stack": "db", "part": name})).to_string()
        })
        .concat()
}

#[test]
fn a_look_that_is_slow_finishes_and_one_that_cannot_finish_fails() {
    let scene = Scene::unattended();
    scene.apply(
        &stateful_set(&step("a", "v1")).with("metadata/annotations", json!({"meta.helm.sh/release-name": "db"})),
    );
    let config = || kubeconfig(&scene);
    let stranger = save(&scene, "stranger.crt", &testbed::serve_tls(axum::Router::new()).1);
    let closed = format!("https://127.0.0.1:{}", testbed::free_port());
    for (files, words) in [
        (save(&scene, "slow", &with_plugin(config(), "sleep 6")), "Helm would delete"),
        (format!("absent:{}", save(&scene, "plain", &config())), "Helm would delete"),
        (
            save(&scene, "untrusted", &config().with("clusters/0/cluster/certificate-authority", stranger)),
            "certificate",
        ),
        (save(&scene, "closed", &config().with("clusters/0/cluster/server", closed)), "cannot be reached"),
        (save(&scene, "undecided", &config().with("current-context", "")), "no current-context"),
    ] {
        let output = plugin(&scene, &[("KUBECONFIG", &files)], &format!("{WRAP} -n {}", scene.namespace), &manifests());
        assert_eq!(output.stdout, "");
        output.fails_with(1, &[words]);
    }
    plugin(&scene, &[("HELM_KUBECONTEXT", "other")], WRAP, &manifests()).fails_with(1, &["no context other"]);
    let_edit(&scene, "dana");
    scene.plugin(&format!("{WRAP} --as=dana"), &manifests()).fails_with(1, &["you may not look in all; pass -n"]);
}

#[test]
fn kubectl_prunes_nothing_on_the_way_in_and_applies_the_chain() {
    for apply in [
        "apply -f - --prune -l stack=db",
        "apply -f - --prune --applyset=db",
        "apply -f - --prune --applyset=db --server-side",
    ] {
        let scene = Scene::new();
        let apply = |manifests: &str| {
            let mut kubectl = testbed::programs::Program::Kubectl.command();
            let kubectl = scene.aim(&mut kubectl).env("KUBECTL_APPLYSET", "true");
            testbed::run(kubectl.args(apply.split(' ')).args(["-n", &scene.namespace]), manifests).succeeds();
        };
        let wrap = || scene.plugin(&format!("{WRAP} -n {}", scene.namespace), &manifests());
        apply(&manifests());
        let sets = scene.uids("statefulset");
        wrap().fails_with(1, &["`kubectl apply --prune", "protect"]);
        scene.plugin("protect db-a db-b", "").succeeds();
        for _ in 0..2 {
            apply(&wrap().ok());
            scene.await_ready();
            assert_eq!(scene.uids("statefulset"), sets);
        }
    }
}

#[test]
fn kapp_and_kpt_get_their_own_annotations() {
    let scene = Scene::unattended();
    scene.apply(&stateful_set(&step("a", "v1")).with("metadata/labels", json!({"kapp.k14s.io/app": "1"})));
    scene.apply(
        &stateful_set(&step("b", "v1")).with("metadata/annotations", json!({"config.k8s.io/owning-inventory": "1"})),
    );
    let wrap = || scene.plugin(&format!("{WRAP} -n {}", scene.namespace), &manifests());
    for (set, applier, guard) in [
        ("db-a", "kapp would", "kapp.k14s.io/delete-strategy"),
        ("db-b", "Config Sync would", "cli-utils.sigs.k8s.io/on-remove"),
    ] {
        wrap().fails_with(1, &[applier]);
        scene.plugin(&format!("protect {set}"), "").succeeds();
        assert!(scene.get(&format!("statefulset/{set}"))["metadata"]["annotations"][guard].is_string());
    }
    wrap().succeeds();
}
