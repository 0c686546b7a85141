//! From one step's pod turning Ready to the next one's being deleted, for the operator and for the floor.

use std::{
    fmt,
    sync::mpsc,
    thread::sleep,
    time::{Duration, Instant},
};

use futures::StreamExt;
use http::Method;
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use testbed::{
    Api, Change, Scene, block_on,
    chains::{CONTAINER, With, chain, referring, renamed, stateful_set},
};

use crate::Shape;

/// Single hand-offs vary twofold, so a steady median takes many.
const ROUNDS: usize = 300;

/// Waits without a request, which would compete with what is measured.
fn first(scene: &Scene, after: Instant, is_it: impl Fn(&Change) -> bool) -> Instant {
    for _ in 0..600 {
        sleep(Duration::from_millis(100));
        if let Some(change) = scene.cluster.history.since(&scene.namespace, after).into_iter().find(&is_it) {
            return change.seen;
        }
    }
    panic!("it never happened");
}

/// Has `start` begin an update, and times its one hand-off.
fn time(scene: &Scene, image: &str, start: impl FnOnce()) -> Duration {
    let begun = Instant::now();
    start();
    let is_up = |set| move |pod: &Change| pod.is_pod_of(set) && pod.image == image && pod.ready;
    first(scene, begun, is_up("db-b"));
    let took = first(scene, begun, |pod| pod.is_pod_of("db-b") && pod.terminating) - first(scene, begun, is_up("db-a"));
    sleep(Duration::from_millis(100));
    took
}

/// In milliseconds.
pub struct Quartiles {
    lower: f64,
    pub median: f64,
    upper: f64,
}

impl Quartiles {
    pub fn of(mut times: Vec<Duration>) -> Self {
        times.sort();
        let [lower, median, upper] = [1, 2, 3].map(|quarters| times[times.len() * quarters / 4].as_secs_f64() * 1000.0);
        Self { lower, median, upper }
    }
}

impl fmt::Display for Quartiles {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:.1} ms ({:.0} to {:.0})", self.median, self.lower, self.upper)
    }
}

fn two_steps(shape: &Shape, image: &str) -> Value {
    chain(["a", "b"].map(|name| shape.step(name, image, 1)))
}

/// A floor: answers each watch event of a StatefulSet with at most one patch, of the one that it names.
pub fn floor(
    api: &Api,
    stop: &mpsc::Receiver<()>,
    mut answer: impl FnMut(StatefulSet) -> Option<(&'static str, Value)>,
) {
    block_on(async {
        let sets = kube::Api::<StatefulSet>::namespaced(api.client.clone(), &api.namespace);
        let mut events = watcher(sets, watcher::Config::default()).applied_objects().boxed();
        while stop.try_recv() == Err(mpsc::TryRecvError::Empty) {
            let Ok(Some(Ok(set))) = tokio::time::timeout(Duration::from_secs(1), events.next()).await else { continue };
            if let Some((name, patch)) = answer(set) {
                let path = api.path(&format!("statefulset/{name}"));
                api.send(Method::PATCH, &path, "application/json-patch+json", &patch).await.unwrap();
            }
        }
    });
}

/// Gives `db-b` each new image on which `db-a` is ready.
fn follow_a() -> impl FnMut(StatefulSet) -> Option<(&'static str, Value)> {
    let mut answered = 1;
    move |set| {
        let (status, generation) = (set.status?, set.metadata.generation?);
        let is_ready = status.observed_generation == Some(generation)
            && [status.available_replicas, status.updated_replicas] == [Some(1); 2];
        (set.metadata.name? == "db-a" && generation > answered && is_ready).then_some(())?;
        answered = generation;
        Some(("db-b", set_image(set.spec?.template.spec?.containers[0].image.as_ref()?)))
    }
}

pub fn set_image(image: &str) -> Value {
    json!([{"op": "replace", "path": format!("/spec/{CONTAINER}/image"), "value": image}])
}

pub fn measure(shape: &Shape) {
    compare(shape, &shape.label, |scene, image| scene.apply(&two_steps(shape, image)));
}

/// With a short `settle`, which comes before a revision and not between its steps.
pub fn by_reference(shape: &Shape) {
    compare(shape, "by reference", |scene, image| {
        for name in ["a", "b"] {
            scene.apply(&stateful_set(&shape.step(name, image, 1)));
        }
        if image == "v0" {
            scene.apply(&referring(&["a", "b"]).with("spec/settle", "100ms"));
        }
    });
}

fn compare(shape: &Shape, label: &str, update: impl Fn(&Scene, &str)) {
    let (ours, bare) = (Scene::new(), Scene::unattended());
    update(&ours, "v0");
    ours.await_ready();
    for name in ["a", "b"] {
        bare.apply(&stateful_set(&shape.step(name, "v0", 1)));
        bare.await_pod(&format!("db-{name}-0"), "v0", true);
    }
    let before = ours.settle();
    let (account, (stop, stopped)) = (Api::connect(&bare.account).unwrap(), mpsc::channel());
    let looping = std::thread::spawn(move || floor(&account, &stopped, follow_a()));
    // In turns, so that both meet the same machine.
    let (operator, floor): (Vec<_>, Vec<_>) = (1..=ROUNDS)
        .map(|round| {
            let image = format!("v{round}");
            (
                time(&ours, &image, || update(&ours, &image)),
                time(&bare, &image, || bare.patch("statefulset/db-a", &set_image(&image))),
            )
        })
        .unzip();
    drop(stop);
    looping.join().unwrap();

    let (operator, floor) = (Quartiles::of(operator), Quartiles::of(floor));
    println!("hand-off, {label}: {operator}, floor {floor}, ratio {:.2}", operator.median / floor.median);
    let requests = ours.requests().split_off(before);
    let per_step = |resource: &str| {
        let count = requests.iter().filter(|request| resource.is_empty() || request.resource == resource).count();
        f64::from(u32::try_from(count * 5 / ROUNDS).unwrap()) / 10.0
    };
    let [all, sets, statuses, events] = ["", "statefulsets", "rolloutchains", "events"].map(per_step);
    println!("  requests a step: {all} ({sets} StatefulSet, {statuses} status, {events} Event)");
}

pub fn among_bad_chains(shape: &Shape) {
    let [alone, crowded] = [(); 2].map(|()| Scene::with(&two_steps(shape, "v0")));
    for number in 0..25 {
        let stalled = chain([shape.step("a", "missing", 1).with("progressDeadline", "1s")]);
        crowded.apply(&renamed(stalled, &format!("stalled{number}")));
        crowded.apply(&renamed(chain([shape.step("a", "v1", 1).with_spec("typo", 1)]), &format!("invalid{number}")));
    }
    (0..25).for_each(|number| crowded.await_reason_of(&format!("stalled{number}"), "ProgressDeadlineExceeded", &[]));
    let round = |scene: &Scene, image: &str| time(scene, image, || scene.apply(&two_steps(shape, image)));
    let (without, with): (Vec<_>, Vec<_>) = (1..=ROUNDS)
        .map(|number| format!("v{number}"))
        .map(|image| (round(&alone, &image), round(&crowded, &image)))
        .unzip();
    println!(
        "hand-off beside 25 stalled and 25 invalid chains: {}, alone {}",
        Quartiles::of(with),
        Quartiles::of(without)
    );
}
