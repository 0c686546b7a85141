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

/// How long a pod takes to start, and to stop.
const PACES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(100)];
/// Long enough for the operator's last status and Events, so that they do not slow down the floor's turn.
const REST: Duration = Duration::from_millis(100);

/// Waits without a request, which would compete with what is measured.
pub fn history_until(scene: &Scene, after: Instant, is_end: impl Fn(&Change) -> bool) -> Vec<Change> {
    loop {
        sleep(Duration::from_millis(40));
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

/// Gives `db-b` each new image on which `db-a` is ready.
fn follow_a() -> impl FnMut(StatefulSet) -> Option<Patch> {
    let mut answered = 1;
    move |set| {
        let (status, generation) = (set.status?, set.metadata.generation?);
        let is_ready = status.observed_generation == Some(generation)
            && [status.available_replicas, status.updated_replicas] == [Some(1); 2];
        (set.metadata.name? == "db-a" && generation > answered && is_ready).then_some(())?;
        answered = generation;
        Some(("statefulset/db-b".into(), set_image(set.spec?.template.spec?.containers[0].image.as_ref()?)))
    }
}

pub fn set_image(image: &str) -> Value {
    json!([{"op": "replace", "path": format!("/spec/{CONTAINER}/image"), "value": image}])
}

/// The operator by template and by reference, both with its webhook, and the floor. They take turns, so that all meet the
/// same machine.
pub fn measure(shape: &Shape, rounds: u32) {
    let scenes @ [templates, references, bare] = &[Scene::admitting(), Scene::admitting(), Scene::unattended()];
    let write =
        |scene: &Scene, image: &str| ["a", "b"].map(|name| scene.apply(&stateful_set(&shape.step(name, image, 1))));
    templates.roll_out(&two_steps(shape, "v0"));
    write(references, "v0");
    // `settle` comes before a revision, and not between its steps.
    references.roll_out(&referring(&["a", "b"]).with("spec/settle", "100ms"));
    write(bare, "v0");
    bare.await_pod("db-b-0", "v0", true);
    let (account, (_running, stopped)) = (Api::connect(&bare.account).unwrap(), mpsc::channel());
    std::thread::spawn(move || floor(&account, &stopped, follow_a()));

    let before = scenes.each_ref().map(Scene::settle);
    let mut all = Vec::new();
    for pace in PACES {
        for scene in scenes {
            scene.steer(|rules| rules.pace = pace);
        }
        let round = |image: String| {
            [
                time(templates, &image, || templates.apply(&two_steps(shape, &image))),
                time(references, &image, || _ = write(references, &image)),
                time(bare, &image, || bare.patch("statefulset/db-a", &set_image(&image))),
            ]
        };
        let times: Vec<_> = (0..rounds).map(|number| round(format!("v{}-{number}", pace.as_millis()))).collect();
        compare(&format!("{}, pods of {pace:?}", shape.label), &times);
        all.extend(times);
    }
    compare("both together", &all);
    for (leg, name) in ["pod ready to status", "status to write", "write to deletion"].into_iter().enumerate() {
        let medians = [0, 1, 2].map(|who| Spread::of(all.iter().map(|round| round[who].legs[leg])).median);
        println!("  {name}, by template, by reference and the floor: {medians:.1?} ms");
    }
    let updates = 2 * rounds;
    tell_requests("step by template", 2 * updates, &templates.requests()[before[0]..]);
    tell_requests("step by reference", 2 * updates, &references.requests()[before[1]..]);
    tell_requests("hand-off of the floor", updates, &bare.requests()[before[2]..]);
}

fn compare(label: &str, rounds: &[[HandOff; 3]]) {
    let [templates, references, floor] = [0, 1, 2].map(|who| Spread::of(rounds.iter().map(|round| round[who].whole)));
    println!("hand-off, {label}: floor {floor}");
    for (name, ours) in [("template", templates), ("reference", references)] {
        let (median, p99) = (ours.median / floor.median, ours.p99 / floor.p99);
        println!("  by {name}: {ours}; ratios: median {median:.2}, 99th percentile {p99:.2}");
    }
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
    let (without, with): (Vec<_>, Vec<_>) = (1..=300)
        .map(|number| format!("v{number}"))
        .map(|image| (round(&alone, &image), round(&crowded, &image)))
        .unzip();
    println!("hand-off beside 25 stalled and 25 invalid chains: {}, alone {}", Spread::of(with), Spread::of(without));
}
