//! What bad chains cost the others, in time and in memory.

use std::time::{Duration, Instant};

use axum::Router;
use serde_json::json;
use testbed::{
    Api, Cluster, Operator, Scene,
    chains::{CONTAINER, With, abc, chain, renamed, step},
    eventually,
};

use crate::scale::{await_rest, memory};

const UPDATES: usize = 15;

fn is_ready(api: &Api, name: &str) -> bool {
    let chain = api.get(&format!("chain/{name}"));
    chain["status"]["phase"] == "Ready" && chain["status"]["observedGeneration"] == chain["metadata"]["generation"]
}

/// The median and the worst time to update a chain of two steps.
fn updates(api: &Api, series: &str) -> String {
    let mut times: Vec<_> = (0..UPDATES)
        .map(|round| {
            let (image, begun) = (format!("{series}{round}"), Instant::now());
            api.apply(&abc(&[&image, &image]));
            eventually("it is Ready", || is_ready(api, "db"));
            let took = begun.elapsed();
            // So that the updates meet every phase of the webhook's 9.5 s.
            std::thread::sleep(Duration::from_millis(700));
            took
        })
        .collect();
    times.sort();
    format!("{:.2?}, at worst {:.2?}", times[UPDATES / 2], times[UPDATES - 1])
}

pub fn slow_webhook() {
    let (slow, other) = (Scene::unattended(), Scene::unattended());
    let _operator = Operator::start(&Operator::account(slow.cluster, "default", true), &[""; 0]);
    other.apply(&abc(&["v1", "v1"]));
    eventually("it is Ready", || is_ready(&other, "db"));
    let alone = updates(&other, "alone");
    slow.slow_down(Duration::from_millis(9500));
    for number in 0..20 {
        slow.apply(&renamed(abc(&["v1"; 3]), &format!("slow{number}")));
    }
    println!("an update: {alone} alone; {} beside 20 chains behind a 9.5 s webhook", updates(&other, "beside"));
}

pub fn large_replies() {
    let sample = json!({"metric": {"instance": "x".repeat(60)}, "value": [1, "1"]});
    let reply =
        json!({"status": "success", "data": {"resultType": "vector", "result": vec![sample; 9000]}}).to_string();
    let size = reply.len() / 1000;
    let reply = axum::body::Bytes::from(reply);
    let mut scene = Scene::unattended();
    scene.flags.push(format!("--prometheus-url={}", testbed::serve(Router::new().fallback(async move || reply))));
    let checks: Vec<_> =
        (0..16).map(|number| json!({"name": number.to_string(), "query": format!("up{number}")})).collect();
    let checked = chain([step("a", "v1").with_spec("replicas", 0).with("checks", checks).with("soak", "10s")]);
    let names: Vec<_> = (0..24).map(|number| format!("checked{number}")).collect();
    for name in &names {
        scene.apply(&renamed(checked.clone(), name));
    }
    scene.restart_operator();
    eventually("all are Ready", || names.iter().all(|name| is_ready(&scene, name)));
    println!(
        "24 chains of 16 checks with replies of {size} kB: a peak of {:.1} MiB",
        memory(scene.operator(), "VmHWM:")
    );
}

pub fn large_chains() {
    let cluster = Cluster::start().unwrap();
    let padded =
        |number| step(&format!("s{number}"), "v1").with_spec(&format!("{CONTAINER}/args"), json!(["x".repeat(75_000)]));
    let large = chain((0..16).map(padded)).with("spec/suspend", true);
    for number in 0..90 {
        cluster.api.apply(&renamed(large.clone(), &format!("large{number}")));
    }
    let account = Operator::account(&cluster, "default", true);
    for start in ["first", "next"] {
        let operator = Operator::start(&account, &[""; 0]);
        await_rest(&operator);
        let size = (large.to_string().len() * 90) >> 20;
        println!(
            "90 chains of 1.2 MB, {size} MiB in all, {start} start: a peak of {:.1} MiB",
            memory(&operator, "VmHWM:")
        );
    }
}
