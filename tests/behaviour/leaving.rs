//! Guarantee 9: last in, first out, and what stays is released.

use crate::prelude::*;

#[track_caller]
pub fn assert_released(scene: &Scene, name: &str) {
    let set = scene.get(&format!("statefulset/{name}"));
    assert!(set["metadata"]["deletionTimestamp"].is_null() && set["spec"]["replicas"] == 2, "{set}");
    assert!(!set.to_string().contains("rolloutchain"), "something of ours is left: {set}");
}

fn with_claims(name: &str) -> Value {
    step(name, "v1").with_spec("volumeClaimTemplates", claims("1Gi"))
}

#[test]
fn teardown_goes_last_to_first_each_ones_pods_before_the_next() {
    let scene = Scene::with(&chain(["a", "b", "c"].map(with_claims)));
    let claims = scene.uids("persistentvolumeclaim");
    scene.steer(|rules| rules.lingering.extend(["db-b-0".into()]));
    scene.delete("chain/db");
    scene.await_reason("Terminating", &["db-b"]);
    stays("a waits for b's last pod", || scene.uids("statefulset").contains_key("db-a"));
    assert!(!scene.exists("pod/db-c-0") && scene.status()["phase"] == "Terminating");
    scene.heal();
    scene.await_gone("chain/db");
    assert!(scene.list("pod").is_empty() && scene.list("statefulset").is_empty());
    assert_eq!(scene.uids("persistentvolumeclaim"), claims);
}

fn every_policy_under(cascade: &str) {
    let scene = Scene::new();
    let policies = [
        ("default", "DeleteCreated", [true, false]),
        ("all", "Delete", [false, false]),
        ("none", "Orphan", [true, true]),
    ];
    for (name, policy, _) in policies {
        let chain = renamed(chain(["adopted", "created"].map(with_claims)), name);
        scene.apply(&stateful_set(&chain["spec"]["steps"][0]).with("metadata/name", format!("{name}-adopted")));
        scene.roll_out(&chain.with("spec/adopt", true).with("spec/deletionPolicy", policy));
    }
    let (pods, claims) = (scene.uids("pod"), scene.uids("persistentvolumeclaim"));
    for (name, ..) in policies {
        scene.delete_with(&format!("chain/{name}"), cascade);
    }
    for (name, _, stay) in policies {
        scene.await_gone(&format!("chain/{name}"));
        for (set, stays) in [format!("{name}-adopted"), format!("{name}-created")].iter().zip(stay) {
            if stays || cascade == "Orphan" {
                assert_released(&scene, set);
                assert_eq!(scene.uids("pod")[&format!("{set}-0")], pods[&format!("{set}-0")]);
            } else {
                assert!(!scene.exists(&format!("statefulset/{set}")), "{set} should have gone");
            }
        }
    }
    assert_eq!(scene.uids("persistentvolumeclaim"), claims);
}

#[test]
fn every_policy_holds_under_a_background_cascade() {
    every_policy_under("Background");
}

#[test]
fn every_policy_holds_under_a_foreground_cascade() {
    every_policy_under("Foreground");
}

#[test]
fn an_orphan_cascade_releases_everything() {
    every_policy_under("Orphan");
}

#[test]
fn an_orphan_cascade_holds_when_our_copy_of_the_chain_is_behind() {
    let (scene, proxy) = Scene::proxied();
    scene.roll_out(&abc(&["v1"]));
    proxy.pause_watches("rolloutchains");
    scene.delete_with("chain/db", "Orphan");
    scene.await_gone("chain/db");
    assert_released(&scene, "db-a");
}

#[test]
fn a_policy_changed_while_suspended_holds_under_a_foreground_cascade() {
    let scene = Scene::with(&abc(&["v1"]));
    scene.apply(&abc(&["v1"]).with("spec/suspend", true).with("spec/deletionPolicy", "Orphan"));
    eventually("it has no owner", || scene.get("statefulset/db-a")["metadata"]["ownerReferences"].is_null());
    scene.delete_with("chain/db", "Foreground");
    scene.await_gone("chain/db");
    assert_released(&scene, "db-a");
}

#[test]
fn a_suspended_or_stalled_chain_can_be_deleted() {
    for (edit, reason) in [
        (json!({"suspend": true, "restartAt": "2030-01-01T00:00:00Z"}), "Suspended"),
        (json!({"steps": [step("a", "v1"), step("b", "v1").with_spec("typo", 1)]}), "InvalidTemplate"),
    ] {
        let scene = Scene::with(&abc(&["v1", "v1"]));
        scene.patch("chain/db", &json!({"spec": edit}));
        scene.await_reason(reason, &[]);
        scene.delete("chain/db");
        scene.await_gone("chain/db");
        assert!(scene.list("statefulset").is_empty());
    }
}

#[test]
fn deleting_the_namespace_is_not_held_up() {
    // The operator lives elsewhere, as it would not outlast its own account.
    let home = Scene::unattended();
    let doomed = home.cluster.namespace(&format!("{}-doomed", home.namespace));
    let _operator = Operator::start(
        &Operator::account(home.cluster, &home.namespace, true),
        &[format!("--namespace={}", doomed.namespace)],
    );
    doomed.apply(&abc(&["v1", "v1"]));
    eventually("the chain is Ready", || doomed.get("chain/db")["status"]["phase"] == "Ready");
    home.delete(&format!("namespace/{}", doomed.namespace));
    home.await_gone(&format!("namespace/{}", doomed.namespace));
}

#[test]
fn the_finalizer_can_be_released_by_hand_when_the_operator_is_gone() {
    let mut scene = Scene::with(&abc(&["v1"]));
    scene.operator = None;
    scene.kubectl(r#"patch chain db --type=merge -p {"metadata":{"finalizers":null}}"#, "").succeeds();
    scene.kubectl("delete chain db --cascade=orphan", "").succeeds();
    stays("the StatefulSet runs on", || scene.uids("statefulset").contains_key("db-a"));
}

#[test]
fn a_new_deletion_policy_is_ready_only_once_the_owner_references_follow_it() {
    let (scene, proxy) = Scene::proxied();
    scene.roll_out(&abc(&["v1"]));
    proxy.inject(|method, uri| (method == "PATCH" && uri.contains("/statefulsets/")).then_some(Fault::Refuse(500)));
    scene.apply(&abc(&["v1"]).with("spec/deletionPolicy", "Orphan"));
    scene.await_reason("UpdatingMetadata", &["db-a"]);
    proxy.heal();
    scene.await_ready();
    assert!(scene.get("statefulset/db-a")["metadata"]["ownerReferences"].is_null());
}

#[test]
fn an_orphan_cascade_ends_whatever_is_in_the_revisions() {
    let odd =
        || chain([step("a", "v1").with_spec(&format!("{CONTAINER}/args"), json!(["a && b <c >d \u{2028}\u{7f}é"]))]);
    let mut scene = Scene::new();
    scene.create("chain", &odd());
    scene.await_ready();
    scene.operator = None;
    scene.patch("chain/db", &json!({"metadata": {"finalizers": null}}));
    scene.delete_with("chain/db", "Orphan");
    scene.await_gone("chain/db");

    // As 0.1.0 stored it, and from before a lost status, so that no history names it.
    scene.restart_operator();
    scene.create("chain", &odd());
    scene.await_ready();
    let uid = scene.get("chain/db")["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "rolloutchain.dev/v1alpha1", "kind": "RolloutChain", "name": "db", "uid": uid});
    let metadata = json!({"name": "db-r0", "labels": {"rolloutchain.dev/chain": "db"}, "ownerReferences": [owner]});
    scene.create("controllerrevision", &json!({"metadata": metadata, "revision": 1, "data": odd()["spec"]}));
    let pods = scene.uids("pod");
    scene.delete_with("chain/db", "Orphan");
    scene.await_gone("chain/db");
    assert_eq!(scene.uids("pod"), pods);
}
