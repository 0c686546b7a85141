//! The model against the real controllers: after each generated change, both must come to the same rest.

use std::sync::LazyLock;

use jiff::Timestamp;
use proptest::{
    prelude::*,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};
use rolloutchain::internals::{Counters, Pod, Workload};
use serde::Deserialize;
use serde_json::{Value, json};
use testbed::{Cluster, Scene, chains::With, eventually};

use crate::{
    moves::any_change,
    setting,
    stateful_set::{ControllerFlags, Set, identity},
    template::{Change, Template, pod_template},
};

#[derive(Clone, Copy, Debug)]
enum Event {
    Edit(Change),
    /// As the operator holds a StatefulSet, or lets it go.
    Hold(bool),
    Evict(i32),
    Fail(Option<i32>),
}

/// Each pod's ordinal, image and readiness; the counters; and the current revision's image.
type Rest = (Vec<(i32, String, bool)>, [i32; 4], String);

fn counts(status: &Counters) -> [i32; 4] {
    [status.replicas, status.ready_replicas, status.current_replicas, status.updated_replicas]
}

fn rest_of_model(set: &mut Set) -> Rest {
    for version in 0..40 {
        set.sync(version);
        set.workload.status = set.counters();
        set.run_kubelet(Timestamp::UNIX_EPOCH, version);
    }
    let pods = set.pods.values().map(|pod| (pod.ordinal, pod.revision.clone(), pod.ready));
    (pods.collect(), counts(&set.workload.status), set.workload.status.current_revision.clone())
}

/// None while a pod or the controller is still on its way.
fn rest_of_cluster(scene: &Scene) -> Option<Rest> {
    let image = |template: &Value| template["spec"]["containers"][0]["image"].as_str().map(str::to_owned);
    let set = scene.get("statefulset/db");
    let status = Counters::deserialize(&set["status"])
        .ok()
        .filter(|status| set["metadata"]["generation"] == status.observed_generation)?;
    let pods = scene.list("pod").into_iter().map(|object| {
        let pod =
            Pod::deserialize(&object).ok().filter(|pod| !pod.terminating && object["status"]["phase"] == "Running")?;
        Some((pod.ordinal, image(&object)?, pod.ready))
    });
    let current = scene.get(&format!("controllerrevision/{}", status.current_revision));
    Some((pods.collect::<Option<_>>()?, counts(&status), image(&current["data"]["spec"]["template"])?))
}

fn compare(scene: &Scene, controller: ControllerFlags, parallel: bool, events: &[Event]) {
    let mut model = Set::new(identity("db", 0), Template { parallel, ..Template::FIRST }, controller);
    let apply = |template: Template| {
        let spec = template.value().with("selector/matchLabels/app", "db").with("template/metadata/labels/app", "db");
        scene.apply(&json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec}));
    };
    for (index, event) in [Event::Edit(Change::Image("v1"))].iter().chain(events).enumerate() {
        match *event {
            Event::Edit(Change::Image("invalid")) => continue,
            Event::Edit(change) => {
                model.set_spec(change.applied_to(model.spec));
                apply(model.spec);
            }
            Event::Hold(is_held) => {
                model.set_spec(Template { partition: Some(if is_held { i32::MAX } else { 0 }), ..model.spec });
                apply(model.spec);
            }
            Event::Evict(ordinal) if model.pods.contains_key(&ordinal) => {
                model.delete_pod(ordinal);
                scene.delete(&format!("pod/db-{ordinal}"));
            }
            Event::Evict(_) => continue,
            Event::Fail(ordinal) => {
                // One pod at a time, or the controller would race the kubelet.
                model.failing = ordinal.filter(|_| model.failing.is_none());
                scene.steer(|rules| rules.down = model.failing.iter().map(|ordinal| format!("db-{ordinal}")).collect());
                model.run_kubelet(Timestamp::UNIX_EPOCH, 0);
            }
        }
        let expected = Some(rest_of_model(&mut model));
        let what = format!(
            "the cluster rests as {expected:?}, after {:?} with parallel: {parallel}, {controller:?}",
            &events[..index]
        );
        eventually(&what, || rest_of_cluster(scene) == expected);
    }
}

fn histories(count: u64) -> impl Iterator<Item = (bool, Vec<Event>)> {
    let event = prop_oneof![
        6 => any_change().prop_map(Event::Edit),
        2 => prop::bool::weighted(0.7).prop_map(Event::Hold),
        2 => (0..4).prop_map(Event::Evict),
        2 => prop::option::of(0..3).prop_map(Event::Fail),
    ];
    let histories = (any::<bool>(), prop::collection::vec(event, 12));
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(setting("SEED", 1)), ..Config::default() });
    (0..count).map(move |_| histories.new_tree(&mut runner).unwrap().current())
}

fn check(counts_unavailable: bool, cluster: &'static Cluster) {
    let controller = ControllerFlags { counts_unavailable, ..ControllerFlags::default() };
    // The gate shows where pods may be down out of order.
    compare(&Scene::on(cluster), controller, true, &[Event::Fail(Some(0)), Event::Edit(Change::Image("v2"))]);
    for (parallel, events) in histories(setting("REAL_HISTORIES", 12)) {
        compare(&Scene::on(cluster), controller, parallel, &events);
    }
}

static CLUSTER: LazyLock<Cluster> =
    LazyLock::new(|| Cluster::start_with(None, "MaxUnavailableStatefulSet=false").unwrap());

#[test]
fn the_model_comes_to_rest_where_the_real_controller_does() {
    check(false, &CLUSTER);
}

/// Its pods' images and readiness, and its counters.
type DeploymentRest = (Vec<(String, bool)>, [i32; 4]);

fn rest_of_deployment(scene: &Scene) -> Option<DeploymentRest> {
    let deployment = Workload::deserialize(scene.get("deployment/db")).ok().filter(Workload::is_observed)?;
    let pods = scene.list("pod").into_iter().map(|object| {
        let pod =
            Pod::deserialize(&object).ok().filter(|pod| !pod.terminating && object["status"]["phase"] == "Running")?;
        Some((pod.image, pod.ready))
    });
    let mut pods: Vec<_> = pods.collect::<Option<_>>()?;
    pods.sort();
    Some((pods, counts(&deployment.status)))
}

fn compare_deployment(scene: &Scene, recreates: bool, events: &[Event]) {
    let first = Template { parallel: recreates, ..Template::FIRST };
    let mut model = Set::new(identity("deployment/db", 0), first, ControllerFlags::default());
    let rolling = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    for (index, event) in [Event::Hold(false)].iter().chain(events).enumerate() {
        // The model does not share a new size out among ReplicaSets as the real controller does.
        let is_whole = model.replica_sets.iter().filter(|(_, size)| *size > 0).count() <= 1;
        match *event {
            Event::Edit(change @ Change::Image(image)) if image != "invalid" => {
                model.set_spec(change.applied_to(model.spec));
            }
            Event::Edit(change @ Change::Replicas(_)) if is_whole => model.set_spec(change.applied_to(model.spec)),
            Event::Hold(is_held) => {
                model.set_spec(Template { partition: Some(if is_held { i32::MAX } else { 0 }), ..model.spec });
            }
            Event::Evict(_) => {
                model.pods.clear();
                scene.kubectl("delete pods --all", "").succeeds();
            }
            Event::Edit(_) | Event::Fail(_) => continue,
        }
        let spec = json!({
            "replicas": model.spec.replicas,
            "paused": model.spec.partition > Some(0),
            "strategy": if recreates { json!({"type": "Recreate"}) } else { rolling.clone() },
            "selector": {"matchLabels": {"app": "db"}},
            "template": json!(pod_template(model.spec.image)).with("metadata/labels/app", "db"),
        });
        scene.apply(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "db"}, "spec": spec}));
        let (pods, counters, _) = rest_of_model(&mut model);
        let mut pods: Vec<_> = pods.into_iter().map(|(_, image, ready)| (image, ready)).collect();
        pods.sort();
        let expected = Some((pods, counters));
        let what =
            format!("the Deployment rests as {expected:?}, after {:?} with Recreate: {recreates}", &events[..index]);
        eventually(&what, || rest_of_deployment(scene) == expected);
    }
}

#[test]
fn so_does_that_of_a_deployment() {
    for (recreates, events) in histories(setting("REAL_HISTORIES", 12) / 2) {
        compare_deployment(&Scene::on(&CLUSTER), recreates, &events);
    }
}

/// It is on by default from Kubernetes 1.37.
#[test]
fn so_it_does_with_the_gate_for_max_unavailable() {
    static CLUSTER: LazyLock<Cluster> =
        LazyLock::new(|| Cluster::start_with(None, "MaxUnavailableStatefulSet=true").unwrap());
    check(true, &CLUSTER);
}
