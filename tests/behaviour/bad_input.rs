//! Guarantee 7: what is wrong is refused at apply, or stalls its own chain with nothing changed.

use crate::prelude::*;

#[test]
fn the_schema_refuses_what_it_can() {
    let scene = Scene::unattended();
    let good = || abc(&["v1"]);
    let stops = |pods: Value| {
        let stops = pods.as_array().unwrap().iter().map(|pods| json!({"pods": pods, "approval": "Manual"}));
        good().with("spec/steps/0/canary", stops.collect::<Value>())
    };
    for (bad, words) in [
        (chain([]), "at least 1 items"),
        (chain((0..65).map(|number| step(&format!("s{number}"), "v1"))), "at most 64 items"),
        (chain([step("a", "v1"), step("a", "v2")]), "duplicate"),
        (chain([step("Primary_1", "v1")]), "spec.steps[0].name"),
        (good().with("spec/progressDeadline", "10 minutes"), "must be a duration such as"),
        (good().with("spec/progressDeadline", "0s"), "spec.progressDeadline"),
        (good().with("spec/steps/0/soak", "-5m"), "must be a duration such as"),
        (good().with("spec/steps/0/soak", ""), "must be a duration such as"),
        (good().with("spec/steps/0/template/metdata/name", "x"), "metdata"),
        (
            good().with("spec/steps/0/before", hook("v1").with("ttlSecondsAfterFinished", 5)),
            "would erase the hook's result",
        ),
        (good().with("spec/deletionPolicy", "Keep"), "Unsupported value"),
        (good().with("spec/revisionHistoryLimit", 1_i64 << 40), "revisionHistoryLimit"),
        (good().with("spec/restartAt", "tomorrow"), "spec.restartAt"),
        (good().with("metadata/name", "x".repeat(64)), "metadata.name"),
        (good().with("spec/steps/0/template", Value::Null), "either a template or a workloadRef"),
        (good().with("spec/steps/0/workloadRef/name", "db-a"), "either a template or a workloadRef"),
        (referring(&["a"]).with("spec/steps/0/workloadRef/kind", "DaemonSet"), "Unsupported value"),
        (referring(&["a"]).with("spec/onFailure", "Rollback"), "cannot restore a template that someone else writes"),
        (stops(json!([2, 1])), "more pods than the one before"),
        (stops(json!([1, "10%", 1])), "uplicate"),
        (stops(json!(["50%", 3, "9%"])), "more pods than the one before"),
        (stops(json!([0])), "canary[0].pods"),
        (stops(json!(["0%"])), "canary[0].pods"),
        (stops(json!(["150%"])), "canary[0].pods"),
        (stops(json!(["2"])), "canary[0].pods"),
        (stops(json!([1_i64 << 40])), "canary[0].pods"),
        (stops((1..10).collect()), "at most 8 items"),
        (good().with("spec/steps/0/canary", json!([{"pods": 1, "checks": []}])), "a stop needs a gate"),
        (good().with("spec/steps/0/pods/last/matchLabels/role", "primary"), "need updateStrategy.type: OnDelete"),
        (good().with("spec/steps/0/pods/maxUnavailable", 2), "need updateStrategy.type: OnDelete"),
        (chain([on_delete(step("a", "v1")).with("pods/maxUnavailable", 0)]), "maxUnavailable"),
        (good().with("spec/steps/0/pods/after", hook("v1").with("ttlSecondsAfterFinished", 5)), "would erase"),
    ] {
        let message = scene.try_apply(&bad).unwrap_err().message;
        assert!(message.contains(words), "{words:?} is not in: {message}");
    }
    scene.apply(&stops(json!([1, "9%", 3, "50%", "100%"])));
    scene.apply(&chain((0..64).map(|number| step(&format!("s{number}"), "v1"))));
}

#[test]
fn a_mistake_in_the_last_step_stalls_the_chain_with_nothing_changed() {
    let scene = Scene::with(&abc(&["v1", "v1"]));
    let b = || step("b", "v2");
    let in_container = |field: &str, value: Value| b().with_spec(&format!("{CONTAINER}/{field}"), value);
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    for (bad, reason, words) in [
        (in_container("imagePullPolcy", json!("Always")), "InvalidTemplate", "imagePullPolcy"),
        (in_container("env", json!([{"name": "PORT", "value": 5432}])), "InvalidTemplate", "env[name=\"PORT\"].value"),
        (
            in_container("env", json!([{"name": "X", "value": "1"}, {"name": "X", "value": "2"}])),
            "InvalidTemplate",
            "env: duplicate entries",
        ),
        (
            in_container("resources/limits/memory", json!("1GB")),
            "InvalidTemplate",
            "containers[0].resources.limits.memory",
        ),
        (
            in_container("ports", json!([{"containerPort": (1_i64 << 32) + 80}])),
            "InvalidTemplate",
            "ports[0].containerPort",
        ),
        (b().with_spec("template/metadata/labels/app", "other"), "InvalidTemplate", "spec.template.metadata.labels"),
        (b().with_spec("replicas", 1_i64 << 40), "InvalidTemplate", "template.spec.replicas"),
        // Up to Kubernetes 1.33, a dry run of the StatefulSet accepts these two.
        (in_container("image", Value::Null), "InvalidTemplate", "containers[0].image: Required"),
        (
            in_container("volumeMounts", json!([{"name": "absent", "mountPath": "/"}])),
            "InvalidTemplate",
            "volumeMounts[0].name: Not found",
        ),
        (b().with_spec("replicas", "two"), "InvalidTemplate", "replicas"),
        (b().with_spec("replicas", 1.5), "InvalidTemplate", "replicas"),
        (b().with_spec("serviceName", "other"), "ImmutableField", "spec.serviceName cannot change"),
        (b().with_spec("podManagementPolicy", "Parallel"), "ImmutableField", "spec.podManagementPolicy cannot change"),
        (b().with("template/metadata/name", "x".repeat(53)), "InvalidTemplate", "over 52 characters"),
        (b().with("template/metadata/name", "db.b"), "InvalidTemplate", "template.metadata.name"),
        (b().with("template/metadata/name", "../pods/\u{1b}[2J"), "InvalidTemplate", "\"../pods/\\u{1b}[2J\""),
        (b().with("template/metadata/name", "db-a"), "InvalidTemplate", "step a has the StatefulSet name db-a too"),
        (b().with("template/metadata/labels/tier", "not valid!"), "InvalidTemplate", "metadata.labels"),
    ] {
        scene.apply(&chain([step("a", "v2"), bad]));
        scene.await_reason(reason, &["b: ", words]);
    }
    // Too deep for a JSON parser to read, which must not blind the operator to other chains.
    scene.apply(&renamed(chain([b().with_spec("deep", deep)]), "deep"));
    scene.await_event("InvalidTemplate", "template.spec cannot be read");

    assert_eq!(scene.uids("statefulset").len(), 2);
    assert!(scene.list("statefulset").iter().all(|set| set["metadata"]["generation"] == 1));
    scene.roll_out(&abc(&["v2", "v2"]));
}

#[test]
fn a_bad_chain_does_not_spin_and_others_go_on() {
    let scene = Scene::new();
    scene.apply(&chain([step("a", "v1").with_spec("replics", 2)]));
    scene.await_reason("InvalidTemplate", &["replics"]);
    scene.roll_out(&renamed(abc(&["v1", "v1"]), "good"));
    let before = scene.settle();
    let version = scene.get("chain/db")["metadata"]["resourceVersion"].clone();
    stays("it tries again only now and then", || scene.requests().len() <= before + 4);
    assert_eq!(scene.get("chain/db")["metadata"]["resourceVersion"], version);
}

#[test]
fn a_refusal_that_is_worded_anew_each_time_does_not_spin() {
    let scene = Scene::new();
    scene.refuse(|request| Some(format!("denied; quote request {}", request["uid"])));
    scene.apply(&abc(&["v1"]));
    scene.await_reason("InvalidTemplate", &["quote request"]);
    let (before, first) = (scene.requests().len(), scene.status()["conditions"].clone());
    stays("it tries again only now and then", || scene.requests().len() <= before + 8);
    eventually("the newer wording is stored", || scene.status()["conditions"] != first);
}

#[test]
fn whatever_a_statefulset_accepts_is_accepted() {
    let scene = Scene::new();
    let container = json!({
        "name": "main", "image": "v1", "args": [], "env": [{"name": "TEXT", "value": "a\u{85}b\u{2028}c\u{7f} 😀"}], "command": null,
        "resources": {"requests": {"cpu": 0.5}, "limits": {"memory": 8_589_934_592_i64}},
        "securityContext": {"runAsUser": 1_000_660_000},
    });
    let odd = step("a", "v1")
        .with_spec(CONTAINER, container)
        .with_spec("podManagementPolicy", "")
        .with_spec("updateStrategy", json!({"type": "RollingUpdate", "rollingUpdate": {}}))
        .with_spec("template/metadata", json!({"labels": {"app": "a"}, "annotations": null}));
    scene
        .kubectl(
            "apply -f -",
            &stateful_set(&step("b", "v1").with_spec("volumeClaimTemplates", claims("1Gi"))).to_string(),
        )
        .succeeds();
    let pasted: Value = scene.kubectl("get statefulset db-b -o json --show-managed-fields", "").ok().parse().unwrap();
    scene.delete("statefulset/db-b");

    let manifest = serde_yaml::to_string(&chain([odd, json!({"name": "b", "template": pasted})])).unwrap();
    scene.kubectl("apply -f -", &manifest).succeeds();
    scene.await_ready();
    let live = &scene.get("statefulset/db-a")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        (&live["resources"]["requests"]["cpu"], &live["env"][0]["value"]),
        (&json!("500m"), &json!("a\u{85}b\u{2028}c\u{7f} 😀"))
    );
    scene.kubectl("apply -f -", &manifest).succeeds();
    scene.await_ready();
    assert_eq!(scene.status()["revision"], 1);
}

#[test]
fn an_update_strategy_that_the_operator_does_not_know_stalls() {
    let scene = Scene::new();
    scene.apply(&chain([step("a", "v1").with_spec("updateStrategy/type", "Recreate")]));
    scene.await_reason("InvalidTemplate", &["a: ", "Recreate", "knows only RollingUpdate and OnDelete"]);
}
