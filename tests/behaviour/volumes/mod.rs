//! `growVolumes`.

mod resizing;

use std::collections::BTreeMap;

use testbed::storage::{self, allow_growth, class, provide, provide_until, requests};

use crate::prelude::*;

const TEMPLATE: &str = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";

fn stored(scene: &Scene, steps: &[&str], image: &str, size: &str) -> Value {
    let step = |name: &&str| {
        step(name, image)
            .with_spec("volumeClaimTemplates", claims(size))
            .with_spec("volumeClaimTemplates/0/spec/storageClassName", format!("{}-true", scene.namespace))
            .with_spec("persistentVolumeClaimRetentionPolicy/whenDeleted", "Delete")
    };
    chain(steps.iter().map(step)).with("spec/growVolumes", true)
}

/// Rolls these steps out on `v1` with bound claims of 1Gi, and returns the UIDs of their pods and claims.
fn prepare(scene: &Scene, steps: &[&str]) -> [BTreeMap<String, String>; 2] {
    allow_growth(scene);
    class(scene, true);
    scene.roll_out(&stored(scene, steps, "v1", "1Gi"));
    provide(scene);
    survivors(scene)
}

fn survivors(scene: &Scene) -> [BTreeMap<String, String>; 2] {
    ["pod", "persistentvolumeclaim"].map(|kind| scene.uids(kind))
}

fn template_size(scene: &Scene, set: &str) -> Value {
    scene.get(&format!("statefulset/{set}")).pointer(TEMPLATE).cloned().unwrap_or_default()
}

#[test]
fn claims_and_templates_grow_step_by_step_and_no_pod_or_field_is_lost() {
    let scene = Scene::new();
    prepare(&scene, &["a", "b"]);
    let smaller = |size| stored(&scene, &["a", "b"], "v1", size).with("spec/steps/0/template/spec/replicas", 1);
    scene.roll_out(&smaller("1Gi"));
    scene.kubectl("rollout restart statefulset db-a", "").succeeds();
    scene.kubectl("label statefulset db-a team=data", "").succeeds();
    scene.kubectl("rollout status statefulset db-a", "").succeeds();
    scene.patch("persistentvolumeclaim/data-db-b-1", &json!({"spec": {"resources": {"requests": {"storage": "5Gi"}}}}));
    provide(&scene);
    let managers = || scene.get("statefulset/db-a")["metadata"]["managedFields"].to_string();
    let before = survivors(&scene);

    let plan = scene.plugin("plan -f -", &smaller("2Gi").to_string()).ok();
    for words in
        ["no pod restarts; gates: volumes", "claim data-db-a-1 grows from 1Gi to 2Gi", "claim data-db-b-1 keeps 5Gi"]
    {
        assert!(plan.contains(words), "{plan}");
    }
    scene.apply(&smaller("2Gi"));
    scene.await_reason("GrowingVolumes", &["a: claim data-db-a-0 has 1Gi, and is growing to 2Gi"]);
    eventually("the first step's claims are asked to", || requests(&scene) == ["2Gi", "2Gi", "1Gi", "5Gi"]);
    provide_until(&scene, "RolledOut");
    assert_eq!(
        (requests(&scene), AB.map(|set| template_size(&scene, set))),
        (["2Gi", "2Gi", "2Gi", "5Gi"].map(String::from).into(), ["2Gi"; 2].map(Value::from))
    );
    let set = scene.get("statefulset/db-a");
    assert!(set["metadata"]["labels"]["team"] == "data" && set["metadata"]["ownerReferences"][0]["name"] == "db");
    assert!(
        managers().contains("kubectl-rollout")
            && managers().contains("kubectl-label")
            && !managers().contains("regrow")
    );

    scene.roll_out(&smaller("1Gi"));
    assert_eq!(
        scene.status()["steps"][0]["message"],
        "its data claims keep 2Gi in place of 1Gi, since volumes never shrink"
    );
    stays("nothing is lost", || survivors(&scene) == before);
    assert!(scene.uids("controllerrevision").keys().all(|name| !name.contains("regrow")));
}

#[test]
fn a_claim_that_cannot_grow_stalls_the_chain_with_nothing_changed() {
    let scene = Scene::new();
    let growing = |size| {
        stored(&scene, &["a", "b"], "v1", size)
            .with("spec/steps/1/template/spec/volumeClaimTemplates/0/spec/storageClassName", class(&scene, false))
    };
    class(&scene, true);
    scene.roll_out(&growing("1Gi"));
    provide(&scene);
    scene.apply(&growing("2Gi"));
    scene.await_reason("CannotGrow", &["rbac.growVolumes"]);
    allow_growth(&scene);
    scene.await_reason("CannotGrow", &["b: claim data-db-b-0 cannot grow", "must support resize"]);
    scene.plugin("plan -f -", &growing("2Gi").to_string()).fails_with(1, &["would stall"]);
    assert_eq!(requests(&scene), ["1Gi"; 4]);
}

#[test]
fn a_quota_that_each_claim_alone_would_fit_stalls_the_chain_too() {
    let scene = Scene::new();
    prepare(&scene, &["a", "b"]);
    scene.kubectl("create quota storage --hard=requests.storage=7Gi", "").succeeds();
    let [hard, used] = ["7Gi", "4Gi"].map(|size| json!({"requests.storage": size}));
    scene.patch("resourcequota/storage/status", &json!({"status": {"hard": hard, "used": used}}));
    eventually("the quota is in force", || {
        scene.plugin("plan -f -", &stored(&scene, &["a", "b"], "v1", "9Gi").to_string()).code == Some(1)
    });
    scene.apply(&stored(&scene, &["a", "b"], "v2", "2Gi"));
    scene.await_reason("CannotGrow", &["together with the others", "exceeded quota"]);
    assert_eq!((requests(&scene), scene.image("db-a")), (vec!["1Gi".to_owned(); 4], "v1".into()));
}

#[test]
fn a_new_image_follows_the_growth_and_a_rollback_keeps_the_size() {
    let scene = Scene::new();
    let [_, claims] = prepare(&scene, &["a"]);
    let since = scene.history().len();
    let canary = json!([{"pods": 1, "after": hook("crash")}]);
    scene.apply(
        &stored(&scene, &["a"], "v2", "2Gi").with("spec/onFailure", "Rollback").with("spec/steps/0/canary", canary),
    );
    scene.await_reason("GrowingVolumes", &[]);
    assert_eq!(scene.pod_images("db-a"), ["v1"; 2]);
    provide_until(&scene, "RolledBack");
    assert_eq!(
        (scene.pod_images("db-a"), scene.replacements("db-a", since).0),
        (vec!["v1".to_owned(); 2], vec!["db-a-1".to_owned(); 2])
    );
    assert_eq!((template_size(&scene, "db-a"), scene.uids("persistentvolumeclaim")), (json!("2Gi"), claims));
    assert!(scene.status()["steps"][0]["ledger"]["volumes"]["sizes"]["data"] == "2Gi");
}

/// A scene whose operator was killed just after it had deleted the StatefulSet.
fn without_its_stateful_set() -> (Scene, [BTreeMap<String, String>; 2]) {
    let mut scene = Scene::unattended();
    let proxy = testbed::Proxy::start(&scene.account);
    let direct = std::mem::replace(&mut scene.account, proxy.kubeconfig.clone());
    scene.restart_operator();
    let before = prepare(&scene, &["a"]);
    proxy.inject(|method, uri| (method == "DELETE" && uri.contains("/statefulsets/")).then_some(Fault::WithholdReply));
    scene.apply(&stored(&scene, &["a"], "v1", "2Gi").with("spec/deletionPolicy", "Orphan"));
    eventually("it is gone", || {
        provide(&scene);
        !scene.exists("statefulset/db-a")
    });
    scene.operator = None;
    scene.account = direct;
    (scene, before)
}

#[test]
fn the_stateful_set_comes_back_though_a_pod_is_evicted_or_the_chain_is_suspended() {
    let (mut scene, [pods, claims]) = without_its_stateful_set();
    scene.delete("pod/db-a-1");
    scene.await_gone("pod/db-a-1");
    scene.patch("chain/db", &json!({"spec": {"suspend": true}}));
    scene.restart_operator();
    scene.await_pod("db-a-1", "v1", true);
    assert_eq!((&scene.uids("pod")["db-a-0"], scene.uids("persistentvolumeclaim")), (&pods["db-a-0"], claims));
}

#[test]
fn the_stateful_set_comes_back_though_the_chain_is_deleted() {
    let (mut scene, before) = without_its_stateful_set();
    scene.delete_with("chain/db", "Foreground");
    scene.restart_operator();
    scene.await_gone("chain/db");
    crate::leaving::assert_released(&scene, "db-a");
    assert_eq!((template_size(&scene, "db-a"), survivors(&scene)), (json!("2Gi"), before));
}

#[test]
fn a_kill_after_every_single_write_loses_nothing() {
    let (mut scene, proxy) = Scene::proxied();
    let before = prepare(&scene, &["a"]);
    scene.kubectl("label statefulset db-a team=data", "").succeeds();
    scene.settle();
    // A create that the last process has made already is no new write, and its answer is needed.
    let mut last = String::new();
    proxy.inject(move |method, uri| {
        let is_write = method != "GET" && !uri.contains("dryRun") && !uri.contains("/events");
        let is_repeated = is_write && std::mem::replace(&mut last, uri.into()) == uri && method == "POST";
        (is_write && !is_repeated).then_some(Fault::WithholdReply)
    });
    scene.apply(&stored(&scene, &["a"], "v1", "2Gi"));
    let mut kills = 0;
    while scene.status()["phase"] != "Ready" {
        eventually("there is a write", || {
            provide(&scene);
            proxy.faults() > kills || scene.status()["phase"] == "Ready"
        });
        scene.operator = None;
        proxy.drain();
        kills = proxy.faults();
        scene.restart_operator();
        assert!(kills < 60, "it gets nowhere");
    }
    let set = scene.get("statefulset/db-a");
    assert!(
        kills >= 10 && set["metadata"]["labels"]["team"] == "data" && !set.to_string().contains("regrow"),
        "{kills} {set}"
    );
    assert_eq!((template_size(&scene, "db-a"), survivors(&scene)), (json!("2Gi"), before));
}

#[test]
fn reverting_the_edit_that_turned_growth_on_takes_the_image_back_and_keeps_the_size() {
    let scene = Scene::new();
    prepare(&scene, &["a"]);
    let without = |size| stored(&scene, &["a"], "v1", size).with("spec/growVolumes", Value::Null);
    scene.roll_out(&without("1Gi"));
    scene.apply(&stored(&scene, &["a"], "crash", "2Gi").with("spec/progressDeadline", "3s"));
    eventually("the bad image is written", || {
        provide(&scene);
        scene.list("statefulset").iter().any(|set| set["spec"].to_string().contains("crash"))
    });
    scene.roll_out(&without("1Gi"));
    assert_eq!((scene.pod_images("db-a"), template_size(&scene, "db-a")), (vec!["v1".to_owned(); 2], json!("2Gi")));
    scene.apply(&without("3Gi"));
    scene.await_reason("ImmutableField", &["volumeClaimTemplates"]);
}

#[test]
fn a_deletion_that_was_refused_does_not_keep_an_earlier_step_from_growing() {
    let (scene, proxy) = Scene::proxied();
    let before = prepare(&scene, &["a", "b"]);
    proxy
        .inject(|method, uri| (method == "DELETE" && uri.contains("/statefulsets/db-b")).then_some(Fault::Refuse(403)));
    let both = stored(&scene, &["a", "b"], "v1", "2Gi");
    scene.apply(&both.clone().with(&format!("spec/steps/0/template{TEMPLATE}"), "1Gi"));
    provide_until(&scene, "RequestFailing");
    scene.apply(&both);
    eventually("the first step has grown", || {
        provide(&scene);
        scene.list("statefulset").first().and_then(|set| set.pointer(TEMPLATE)) == Some(&json!("2Gi"))
    });
    proxy.heal();
    provide_until(&scene, "RolledOut");
    assert_eq!(survivors(&scene), before);
}

#[test]
fn the_members_of_a_group_all_grow() {
    let scene = Scene::new();
    let before = prepare(&scene, &["a", "b"]);
    let grouped =
        stored(&scene, &["a", "b"], "v1", "2Gi").with("spec/steps/0/group", "g").with("spec/steps/1/group", "g");
    scene.apply(&grouped);
    eventually("all claims are asked to at once", || requests(&scene) == ["2Gi"; 4]);
    provide_until(&scene, "RolledOut");
    assert_eq!((AB.map(|set| template_size(&scene, set)), survivors(&scene)), (["2Gi"; 2].map(Value::from), before));
}

#[test]
fn the_claim_of_a_pod_that_is_added_at_once_is_waited_for_until_it_is_bound() {
    let (scene, proxy) = Scene::proxied();
    prepare(&scene, &["a"]);
    // The StatefulSet controller gets the time to create the claim.
    let pause = Fault::Delay(std::time::Duration::from_millis(700));
    proxy.inject(move |method, uri| (method == "GET" && uri.contains("/persistentvolumeclaims")).then_some(pause));
    let larger = stored(&scene, &["a"], "v1", "2Gi").with("spec/steps/0/template/spec/replicas", 3);
    scene.apply(&larger.with("spec/scaleUp", "Immediate"));
    eventually("the bound claims are asked to grow", || requests(&scene) == ["2Gi", "2Gi", "1Gi"]);
    proxy.heal();
    scene.await_reason("GrowingVolumes", &[]);
    stays("the chain waits", || scene.status()["conditions"][0]["reason"] == "GrowingVolumes");
    provide_until(&scene, "RolledOut");
    assert_eq!((requests(&scene), scene.events("CannotGrow")), (vec!["2Gi".to_owned(); 3], vec![]));
}
