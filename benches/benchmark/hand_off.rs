//! From one step's pod turning Ready to the next one's being deleted, for the operator and for the floor.

use std::{
    collections::BTreeMap,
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
    Api, Change, Request, Scene, block_on,
    chains::{CONTAINER, With, chain, referring, renamed, stateful_set},
};

use crate::{Shape, spread::Spread};

/// Single hand-offs vary twofold, so a steady median takes many.
const ROUNDS: u32 = 300;

/// Long enough for the operator's last status and Events, so that they do not slow down the floor's turn.
const REST: Duration = Duration::from_millis(300);

/// Waits without a request, which would compete with what is measured.
pub fn history_until(scene: &Scene, after: Instant, is_end: impl Fn(&Change) -> bool) -> Vec<Change> {
    loop {
        sleep(Duration::from_millis(100));
        if scene.cluster.history.has_seen(&scene.namespace, after, &is_end) {
            return scene.cluster.history.since(&scene.namespace, after);
        }
        assert!(after.elapsed() < Duration::from_mins(5), "it never happened");
    }
}

pub fn first(changes: &[Change], is_it: impl Fn(&Change) -> bool) -> &Change {
    changes.iter().find(|change| is_it(change)).unwrap()
}

/// One hand-off, and its three legs.
#[derive(Clone, Copy)]
struct HandOff {
    whole: Duration,
    /// Until the first step's StatefulSet says that it is ready; until the second is written; until its pod is deleted.
    legs: [Duration; 3],
}

/// Has `start` begin an update, and times its one hand-off.
fn time(scene: &Scene, image: &str, start: impl FnOnce()) -> HandOff {
    let begun = Instant::now();
    start();
    let is_up = |set| move |pod: &Change| pod.is_pod_of(set) && pod.image == image && pod.ready;
    let changes = history_until(scene, begun, is_up("db-b"));
    let (up, deleted) =
        (first(&changes, is_up("db-a")), first(&changes, |pod| pod.is_pod_of("db-b") && pod.terminating));
    let written = changes.iter().rfind(|set| set.is_set("db-b") && set.version < deleted.version).unwrap();
    let written = first(&changes, |set| set.is_set("db-b") && set.generation == written.generation);
    let counted = first(&changes, |set| set.is_set("db-a") && set.version > up.version && set.available == 1);
    sleep(REST);
    let moments = [up, counted, written, deleted].map(|change| change.seen);
    HandOff { whole: deleted.seen - up.seen, legs: [0, 1, 2].map(|leg| moments[leg + 1] - moments[leg]) }
}

fn two_steps(shape: &Shape, image: &str) -> Value {
    chain(["a", "b"].map(|name| shape.step(name, image, 1)))
}

/// An object, as `Api` names it, and what to send.
pub type Patch = (String, Value);

/// A floor: answers each watch event of a StatefulSet with at most one patch, of the object that it names.
pub fn floor(api: &Api, stop: &mpsc::Receiver<()>, mut answer: impl FnMut(StatefulSet) -> Option<Patch>) {
    block_on(async {
        let sets = kube::Api::<StatefulSet>::namespaced(api.client.clone(), &api.namespace);
        let mut events = watcher(sets, watcher::Config::default()).applied_objects().boxed();
        while stop.try_recv() == Err(mpsc::TryRecvError::Empty) {
            let Ok(Some(Ok(set))) = tokio::time::timeout(Duration::from_secs(1), events.next()).await else { continue };
            if let Some((object, patch)) = answer(set) {
                api.request_async(Method::PATCH, &object, &patch).await.unwrap();
            }
        }
    });
}

/// Gives `db-b` each new image on which `db-a` is ready, with the patch that `write` makes.
fn follow_a(write: impl Fn(&str) -> Patch) -> impl FnMut(StatefulSet) -> Option<Patch> {
    let mut answered = 1;
    move |set| {
        let (status, generation) = (set.status?, set.metadata.generation?);
        let is_ready = status.observed_generation == Some(generation)
            && [status.available_replicas, status.updated_replicas] == [Some(1); 2];
        (set.metadata.name? == "db-a" && generation > answered && is_ready).then_some(())?;
        answered = generation;
        Some(write(set.spec?.template.spec?.containers[0].image.as_ref()?))
    }
}

pub fn set_image(image: &str) -> Value {
    json!([{"op": "replace", "path": format!("/spec/{CONTAINER}/image"), "value": image}])
}

pub fn measure(shape: &Shape) {
    compare(shape, &shape.label, &Scene::new(), |scene, image| scene.apply(&two_steps(shape, image)));
}

/// With a short `settle`, which comes before a revision and not between its steps.
pub fn by_reference(shape: &Shape) {
    compare(shape, "by reference", &Scene::admitting(), |scene, image| {
        for name in ["a", "b"] {
            scene.apply(&stateful_set(&shape.step(name, image, 1)));
        }
        if image == "v0" {
            scene.apply(&referring(&["a", "b"]).with("spec/settle", "100ms"));
        }
    });
}

/// Two StatefulSets, and a floor that moves them with the patches that `write` makes of a step's name and an image.
struct Floor<W> {
    scene: Scene,
    write: W,
    _running: mpsc::Sender<()>,
}

impl<W: Fn(&str, &str) -> Patch + Clone + Send + 'static> Floor<W> {
    fn start(scene: Scene, write: W) -> Self {
        for pod in ["db-a-0", "db-b-0"] {
            scene.await_pod(pod, "v0", true);
        }
        let (account, (running, stopped)) = (Api::connect(&scene.account).unwrap(), mpsc::channel());
        let answer = write.clone();
        std::thread::spawn(move || floor(&account, &stopped, follow_a(|image| answer("b", image))));
        Self { scene, write, _running: running }
    }

    fn time(&self, image: &str) -> HandOff {
        let (object, patch) = (self.write)("a", image);
        time(&self.scene, image, || self.scene.patch(&object, &patch))
    }
}

/// The floor proper: it patches one field.
fn patching(shape: &Shape) -> Floor<impl Fn(&str, &str) -> Patch + Clone + Send + use<>> {
    let scene = Scene::unattended();
    for name in ["a", "b"] {
        scene.apply(&stateful_set(&shape.step(name, "v0", 1)));
    }
    Floor::start(scene, |name: &str, image: &str| (format!("statefulset/db-{name}"), set_image(image)))
}

/// A floor that applies what the operator would, which tells the cost of that write from the operator's own.
fn applying(shape: &Shape, ours: &Scene) -> Floor<impl Fn(&str, &str) -> Patch + Clone + Send + use<>> {
    let (scene, shape) = (Scene::unattended(), shape.clone());
    let (model, owner) = (ours.get("statefulset/db-b")["metadata"].take(), scene.get("serviceaccount/default"));
    let owner =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "name": "default", "uid": owner["metadata"]["uid"]});
    let write = move |name: &str, image: &str| {
        let set = stateful_set(&shape.step(name, image, 1))
            .with("metadata/labels", model["labels"].clone())
            .with("metadata/annotations", model["annotations"].clone())
            .with("metadata/ownerReferences", json!([owner]));
        (format!("statefulset/db-{name}?fieldManager=floor&force=true"), set)
    };
    for (object, set) in ["a", "b"].map(|name| write(name, "v0")) {
        scene.patch(&object, &set);
    }
    Floor::start(scene, write)
}

fn compare(shape: &Shape, label: &str, ours: &Scene, update: impl Fn(&Scene, &str)) {
    update(ours, "v0");
    ours.await_ready();
    let (patching, applying) = (patching(shape), applying(shape, ours));
    let before = ours.settle();
    // In turns, so that all meet the same machine.
    let rounds: Vec<_> = (1..=ROUNDS)
        .map(|round| format!("v{round}"))
        .map(|image| [time(ours, &image, || update(ours, &image)), patching.time(&image), applying.time(&image)])
        .collect();
    let spreads = |part: &dyn Fn(HandOff) -> Duration| {
        [0, 1, 2].map(|who| Spread::of(rounds.iter().map(|round| part(round[who]))))
    };

    let [our, patched, applied] = spreads(&|time| time.whole);
    println!("hand-off, {label}: {our}");
    for (name, its) in [("floor", patched), ("floor that applies", applied)] {
        println!(
            "  {name}: {its}; ratios: median {:.2}, 95th percentile {:.2}",
            our.median / its.median,
            our.p95 / its.p95
        );
    }
    for (leg, name) in ["pod ready to status", "status to write", "write to deletion"].into_iter().enumerate() {
        let [our, patched, applied] = spreads(&|time| time.legs[leg]);
        println!("  {name}: {our}, floor {patched}, floor that applies {applied}");
    }
    tell_requests("step", 2 * ROUNDS, &ours.requests()[before..]);
    tell_requests("hand-off of the floor", ROUNDS, &patching.scene.requests());
    tell_requests("hand-off of the floor that applies", ROUNDS, &applying.scene.requests());
}

/// Prints how many requests of each kind went to one `unit`, and how long the server took over them.
pub fn tell_requests(unit: &str, units: u32, requests: &[Request]) {
    let each = |count: usize| f64::from(u32::try_from(count).unwrap()) / f64::from(units);
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for request in requests {
        let dry = if request.uri.contains("dryRun") { ", dry run" } else { "" };
        kinds.entry(format!("{} {}{dry}", request.verb, request.resource)).or_default().push(request.took);
    }
    println!("  requests a {unit}: {:.1}", each(requests.len()));
    for (kind, times) in kinds {
        println!("    {:.2} {kind}: {}", each(times.len()), Spread::of(times));
    }
}

pub fn among_bad_chains(shape: &Shape) {
    let [alone, crowded] = [(); 2].map(|()| Scene::with(&two_steps(shape, "v0")));
    for number in 0..25 {
        let stalled = chain([shape.step("a", "missing", 1).with("progressDeadline", "1s")]);
        crowded.apply(&renamed(stalled, &format!("stalled{number}")));
        crowded.apply(&renamed(chain([shape.step("a", "v1", 1).with_spec("typo", 1)]), &format!("invalid{number}")));
    }
    (0..25).for_each(|number| crowded.await_reason_of(&format!("stalled{number}"), "ProgressDeadlineExceeded", &[]));
    let round = |scene: &Scene, image: &str| time(scene, image, || scene.apply(&two_steps(shape, image))).whole;
    let (without, with): (Vec<_>, Vec<_>) = (1..=ROUNDS)
        .map(|number| format!("v{number}"))
        .map(|image| (round(&alone, &image), round(&crowded, &image)))
        .unzip();
    println!("hand-off beside 25 stalled and 25 invalid chains: {}, alone {}", Spread::of(with), Spread::of(without));
}
