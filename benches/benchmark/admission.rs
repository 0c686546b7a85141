//! What the webhook costs: its own time, others' writes, and the wait from an owner's last write to the first pod.

use std::time::{Duration, Instant};

use serde_json::json;
use testbed::{
    Api, Cluster, Operator,
    chains::{With, chain, referring, renamed, stateful_set},
    eventually,
};

use crate::{
    Shape,
    hand_off::{first, set_image},
    scale::await_rest,
    spread::Spread,
};

const ROLLOUTS: u32 = 20;
const WRITES: usize = 200;

pub fn measure(shape: &Shape, chains: u32) {
    let cluster = Cluster::start().unwrap();
    let account = Operator::account(&cluster, "default", true);
    let operator = Operator::start(&account, &[Operator::allow_webhook(&cluster, "default", true)]);
    roll_out(&cluster, &operator, shape);

    // Of no size, so that the controller is not what takes the time.
    let template = chain([shape.step("a", "v1", 0)]);
    let namespaces: Vec<_> =
        (0..chains.div_ceil(20)).map(|number| cluster.namespace(&format!("team{number}"))).collect();
    for (number, api) in (0..chains).zip(namespaces.iter().cycle()) {
        api.apply(&renamed(template.clone(), &format!("chain{number}")));
    }
    while operator.metric("rolloutchain_rollouts_total") < f64::from(chains + ROLLOUTS) {
        std::thread::sleep(Duration::from_secs(2));
    }
    await_rest(&operator);
    let admissions = || operator.metric("rolloutchain_admissions_total");
    let before = admissions();
    std::thread::sleep(Duration::from_secs(10));
    println!("with {chains} chains, {} admissions in 10 s at rest", admissions() - before);

    // Taking turns with a cluster that has no webhook, since the machine's speed drifts.
    let plain = Cluster::start().unwrap();
    let elsewhere = [&cluster, &plain].map(|cluster| cluster.namespace("elsewhere"));
    let times: Vec<_> = (0..WRITES).map(|number| elsewhere.each_ref().map(|api| write(api, shape, number))).collect();
    for (side, title) in ["with the webhook and those chains", "with neither"].into_iter().enumerate() {
        let [creations, updates] = [0, 1].map(|kind| Spread::of(times.iter().map(|pair| pair[side][kind])));
        println!("  elsewhere, {title}: a creation {creations}, a new template {updates}");
    }
    println!("  {} admissions for those", admissions() - before);
}

fn roll_out(cluster: &Cluster, operator: &Operator, shape: &Shape) {
    let api = &cluster.api;
    let write = |image: &str| ["b", "a"].map(|name| api.apply(&stateful_set(&shape.step(name, image, 1))));
    let await_revision = |revision: u32| {
        eventually("the revision is rolled out", || {
            let status = api.get("chain/db")["status"].take();
            status["revision"] == revision && status["phase"] == "Ready"
        });
    };
    write("v0");
    api.apply(&referring(&["a", "b"]).with("spec/settle", json!(null)));
    await_revision(1);
    let waits = (1..=ROLLOUTS).map(|round| {
        write(&format!("v{round}"));
        let written = Instant::now();
        await_revision(round + 1);
        first(&cluster.history.since(&api.namespace, written), |pod| pod.is_pod_of("db-a") && pod.terminating).seen
            - written
    });
    println!("from the owner's last write to the first pod, {}: {}", shape.label, Spread::of(waits));

    let metric = |name: &str| operator.metric(&format!("rolloutchain_admission_duration_seconds_{name}"));
    let within = ["0.0005", "0.001", "0.002", "0.005"].map(|bound| {
        format!("{:.0}% within {bound} s", 100.0 * metric(&format!("bucket{{le=\"{bound}\"}}")) / metric("count"))
    });
    println!("{} admissions: {}", metric("count"), within.join(", "));
}

/// How long it takes to create a StatefulSet, and to change its template.
fn write(api: &Api, shape: &Shape, number: usize) -> [Duration; 2] {
    let (set, begun) = (stateful_set(&shape.step(&format!("n{number}"), "v1", 0)), Instant::now());
    api.create("statefulset", &set);
    let created = begun.elapsed();
    std::thread::sleep(Duration::from_millis(30));
    let begun = Instant::now();
    api.patch(&format!("statefulset/db-n{number}"), &set_image("v2"));
    let patched = begun.elapsed();
    std::thread::sleep(Duration::from_millis(30));
    [created, patched]
}
