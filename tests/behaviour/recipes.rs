//! What the manual tells people to do with other tools.

use std::fs;

use testbed::{documents, programs::Program, repository};

use crate::{
    integrations::{helm, wrapping},
    owners::{SETS, beside_the_release, manifests},
    prelude::*,
    references::follow,
};

fn page(name: &str) -> String {
    fs::read_to_string(repository(&format!("docs/{name}.md"))).unwrap()
}

/// The arguments of the manual's Helm command that has this word.
fn printed(word: &str) -> String {
    let manual = page("migration");
    let line = manual.lines().filter_map(|line| line.strip_prefix("helm ")).rfind(|line| line.contains(word));
    line.unwrap().replace("./db", "CHART")
}

/// A stand-in for Argo CD. Under `RespectIgnoreDifferences`, it copies the ignored fields from the live object.
fn sync(scene: &Scene, application: &Value, image: &str) {
    let respects = application["spec"]["syncPolicy"].to_string().contains("RespectIgnoreDifferences=true");
    let ignored = application["spec"]["ignoreDifferences"][0]["jsonPointers"][0].as_str().filter(|_| respects);
    let mut sets = String::new();
    for mut set in documents(&manifests(scene, &format!("--set=image={image}"))) {
        let live = scene.get(&format!("statefulset/{}", set["metadata"]["name"].as_str().unwrap()));
        if let Some((path, value)) = ignored.and_then(|path| Some((path, live.pointer(path)?))) {
            set = set.with(&path[1..], value.clone());
        }
        sets += &set.to_string();
    }
    // On a busy machine, starting kubectl again can take longer than `settle`.
    scene.kubectl("apply -f -", &sets).succeeds();
}

#[test]
fn the_argo_cd_application_keeps_the_order() {
    let manual = page("by-reference");
    let recipe = manual.split("```").find(|block| block.contains("kind: Application\n")).unwrap();
    let (scene, application) = (Scene::admitting(), documents(recipe.trim_start_matches("yaml")).remove(0));
    sync(&scene, &application, "v1");
    sync(&scene, &application, "v1");
    scene.roll_out(&beside_the_release());
    let since = scene.history().len();
    sync(&scene, &application, "v2");
    follow(&scene);
    scene.assert_pods_in_order(&SETS, "v2", since);
}

#[test]
fn a_release_that_helm_3_installed_goes_back_and_is_given_back_by_helm_4_without_a_restart() {
    let scene = Scene::new();
    helm(&scene, Program::Helm3, "install db CHART --wait").succeeds();
    let helm = |arguments: &str| helm(&scene, Program::Helm, arguments);
    helm("plugin install integrations/helm").succeeds();
    scene.plugin("protect db-primary db-replicas", "").succeeds();
    for image in ["v1", "v2"] {
        helm(&format!("upgrade db CHART --wait --post-renderer=rolloutchain {} --set=image={image}", wrapping(&scene)))
            .succeeds();
    }
    let pods = scene.uids("pod");
    helm(&printed("rollback db").replace("db 2", "db 1")).fails_with(1, &["conflict"]);
    assert_eq!(SETS.map(|set| scene.image(set)), ["v2"; 2]);

    scene.kubectl("delete chain db --ignore-not-found", "").succeeds();
    helm(&format!("{} --set=image=v2", printed("--take-ownership"))).succeeds();
    assert_eq!(scene.uids("pod"), pods);
    helm("upgrade db CHART --set=image=v3 --wait").succeeds();
    scene.await_pod("db-replicas-0", "v3", true);
}

#[test]
fn a_restart_for_a_password_that_the_steps_share_stalls_until_the_first_is_skipped() {
    let scene = Scene::with(&abc(&["v1", "v1"]).with("spec/steps/0/progressDeadline", "2s"));
    let primary = scene.uids("pod")["db-b-0"].clone();
    // A restarted replica cannot log in until the primary has restarted too.
    scene.hold("db-a");
    scene.plugin("restart db", "").succeeds();
    scene.await_reason("ProgressDeadlineExceeded", &["a: pod db-a-1"]);
    assert_eq!(scene.uids("pod")["db-b-0"], primary);
    let manual = page("configuration");
    let way_out = manual.lines().find_map(|line| line.strip_prefix("kubectl rolloutchain skip ")).unwrap();
    scene.plugin(&format!("skip {}", way_out.replace("redis replicas", "db a")), "").succeeds();
    scene.await_reason("StepsSkipped", &[]);
    assert_ne!(scene.uids("pod")["db-b-0"], primary);
}
