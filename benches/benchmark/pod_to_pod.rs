//! From one pod turning Ready to the next one's being deleted, in a step with `pods: {}` and for the floor.

use std::{
    sync::mpsc,
    time::{Duration, Instant},
};

use k8s_openapi::api::apps::v1::StatefulSet;
use serde_json::{Value, json};
use testbed::{
    Api, Change, Scene,
    chains::{With, chain, on_delete, stateful_set},
    endpoint::Endpoint,
};

use crate::{
    Shape,
    hand_off::{Patch, first, floor, history_until, set_image, tell_requests},
    spread::Spread,
};

const SAMPLES: u32 = 290;
/// How long a pod takes to start and to stop. With none, the controller would still be busy with its creation.
const PACE: Duration = Duration::from_millis(50);

fn set_partition(partition: i32) -> Value {
    json!({"op": "replace", "path": "/spec/updateStrategy/rollingUpdate/partition", "value": partition})
}

/// Lowers the partition by one whenever the pods above it are updated and all are available.
fn lower(set: StatefulSet) -> Option<Patch> {
    let (spec, status) = (set.spec?, set.status?);
    let (replicas, partition) = (spec.replicas?, spec.update_strategy?.rolling_update?.partition?);
    let is_ready = status.observed_generation == set.metadata.generation
        && [status.available_replicas, status.updated_replicas] == [Some(replicas), Some(replicas - partition)];
    (is_ready && partition > 0).then(|| ("statefulset/db-a".into(), json!([set_partition(partition - 1)])))
}

/// Has `start` begin an update, and times each of its hand-offs.
fn time(scene: &Scene, image: &str, size: u32, start: impl FnOnce()) -> Vec<Duration> {
    let begun = Instant::now();
    start();
    let is_up = |ordinal: u32| {
        let name = format!("db-a-{ordinal}");
        move |pod: &Change| pod.name == name && pod.image == image && pod.ready
    };
    let changes = history_until(scene, begun, is_up(0));
    let gap = |ordinal: u32| {
        let next = format!("db-a-{}", ordinal - 1);
        first(&changes, |pod| pod.name == next && pod.terminating).seen - first(&changes, is_up(ordinal)).seen
    };
    (1..size).map(gap).collect()
}

pub fn measure(shape: &Shape, size: u32) {
    let step = |image: &str| shape.step("a", image, size).with_spec("podManagementPolicy", "Parallel");
    let rolling = |image: &str| chain([step(image).with("pods", json!({}))]);
    let deleting = |image: &str| chain([on_delete(step(image)).with("pods/last/matchLabels/role", "primary")]);
    let ours =
        [(Scene::with(&rolling("v0")), &rolling as &dyn Fn(&str) -> Value), (Scene::with(&deleting("v0")), &deleting)];
    let bare = Scene::unattended();
    bare.apply(&stateful_set(&step("v0")));
    (0..size).for_each(|ordinal| bare.await_pod(&format!("db-a-{ordinal}"), "v0", true));
    for scene in [&ours[0].0, &ours[1].0, &bare] {
        scene.steer(|rules| rules.pace = PACE);
    }

    let before = ours.each_ref().map(|(scene, _)| scene.settle());
    let (account, (finish, finished)) = (Api::connect(&bare.account).unwrap(), mpsc::channel());
    let looping = std::thread::spawn(move || floor(&account, &finished, lower));
    let (rounds, mut times) = (SAMPLES.div_ceil(size - 1), [const { Vec::new() }; 3]);
    // In turns, so that all meet the same machine.
    for image in (1..=rounds).map(|round| format!("v{round}")) {
        for ((scene, shape), times) in ours.iter().zip(&mut times) {
            times.extend(time(scene, &image, size, || scene.apply(&shape(&image))));
        }
        let patch = json!([set_image(&image)[0], set_partition(i32::try_from(size).unwrap() - 1)]);
        times[2].extend(time(&bare, &image, size, || bare.patch("statefulset/db-a", &patch)));
    }
    drop(finish);
    looping.join().unwrap();

    let [rolling, deleting, floor] = times.map(Spread::of);
    println!("pod to pod, {size} pods: floor {floor}");
    for ((label, times), ((scene, _), before)) in
        [("RollingUpdate", rolling), ("OnDelete", deleting)].into_iter().zip(ours.iter().zip(before))
    {
        println!("{label}: {times}, ratio {:.2}", times.median / floor.median);
        tell_requests("pod", rounds * size, &scene.requests()[before..]);
    }
}

/// The same with a `before` and an `after` that do nothing.
pub fn with_hooks(shape: &Shape, size: u32) {
    let scene = Scene::new();
    let endpoint = Endpoint::start(&scene);
    let hooked = |image: &str| {
        let step = shape.step("a", image, size).with_spec("podManagementPolicy", "Parallel");
        chain([step.with("pods", json!({"before": endpoint.hook("before"), "after": endpoint.hook("after")}))])
    };
    scene.roll_out(&hooked("v0"));
    scene.steer(|rules| rules.pace = PACE);
    let (before, rounds) = (scene.settle(), SAMPLES.div_ceil(size - 1));
    let images = (1..=rounds).map(|round| format!("v{round}"));
    let times = images.flat_map(|image| {
        scene.await_ready();
        time(&scene, &image, size, || scene.apply(&hooked(&image)))
    });
    println!("pod to pod with two http hooks, {size} pods: {}", Spread::of(times));
    tell_requests("pod", rounds * size, &scene.requests()[before..]);
}
