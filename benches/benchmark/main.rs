//! Speed and size on the local cluster: `cargo bench [hand-off] [admission] [pod-to-pod] [hooks] [memory] [growth] [drain] [failover] [containment]`.
//!
//! A number is the size to measure, and for `hand-off` the rounds.
//!
//! docs/figures.md has the method and the results. With `CHART_MANIFESTS` set, some figures are also taken with the
//! largest StatefulSet in that directory as the template.

mod admission;
mod containment;
mod drain;
mod failover;
mod hand_off;
mod pod_to_pod;
mod scale;
mod spread;

use serde_json::{Value, json};
use testbed::{
    Scene,
    chains::{CONTAINER, With, step},
};

/// A step to measure with, and what to call its size.
#[derive(Clone)]
pub struct Shape {
    pub label: String,
    pub pod: Option<Value>,
}

impl Shape {
    pub fn step(&self, name: &str, image: &str, replicas: u32) -> Value {
        let step = step(name, image).with_spec("replicas", replicas);
        match &self.pod {
            Some(pod) => step.with_spec("template/spec", pod.clone()).with_spec(&format!("{CONTAINER}/image"), image),
            None => step,
        }
    }
}

fn shapes() -> Vec<Shape> {
    let large = std::env::var("CHART_MANIFESTS").ok().map(|directory| {
        let scene = Scene::unattended();
        let files =
            std::fs::read_dir(directory).unwrap().map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
        let sets = files.flat_map(|manifests| scene.read(&manifests)).filter(|object| object["kind"] == "StatefulSet");
        let mut pod =
            sets.map(|set| set["spec"]["template"]["spec"].clone()).max_by_key(|pod| pod.to_string().len()).unwrap();
        // What stood for the chart's other objects.
        let mounts = pod["containers"][0]["volumeMounts"].as_array().cloned().unwrap_or_default();
        let names: std::collections::BTreeSet<_> = mounts
            .iter()
            .chain(pod["volumes"].as_array().into_iter().flatten())
            .filter_map(|volume| volume["name"].as_str())
            .collect();
        pod["volumes"] = names.iter().map(|name| json!({"name": name, "emptyDir": {}})).collect();
        pod.with("serviceAccountName", Value::Null)
    });
    let shape = |pod| {
        let shape = Shape { label: String::new(), pod };
        Shape { label: format!("{} B steps", shape.step("a", "v1", 1).to_string().len()), ..shape }
    };
    [None].into_iter().chain(large.map(Some)).map(shape).collect()
}

fn main() {
    let asked: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted = |part: &str| asked.is_empty() || asked.iter().any(|name| name == part);
    let numbers: Vec<u32> = asked.iter().filter_map(|argument| argument.parse().ok()).collect();
    let sizes = |usual: &[u32]| if numbers.is_empty() { usual } else { &numbers }.to_vec().into_iter();
    let shapes = shapes();
    if wanted("hand-off") {
        for shape in &shapes {
            sizes(&[150]).for_each(|rounds| hand_off::measure(shape, rounds));
        }
    }
    if wanted("drain") {
        sizes(&[10, 100]).for_each(|pods| drain::measure(&shapes[0], pods));
    }
    if wanted("admission") {
        sizes(&[1000]).for_each(|chains| admission::measure(&shapes[0], chains));
    }
    if wanted("hooks") {
        pod_to_pod::with_hooks(&shapes[0], 10);
    }
    if wanted("pod-to-pod") {
        sizes(&[10, 100]).for_each(|pods| pod_to_pod::measure(&shapes[0], pods));
    }
    if wanted("failover") {
        failover::measure();
    }
    if wanted("memory") {
        scale::idle();
        for shape in &shapes {
            sizes(&[1000]).for_each(|chains| scale::measure(shape, chains, 1));
        }
    }
    if wanted("containment") {
        hand_off::among_bad_chains(&shapes[0]);
        containment::large_replies();
        containment::large_chains();
        containment::slow_webhook();
    }
    if wanted("growth") {
        for chains in sizes(&[1000, 10_000]) {
            scale::measure(&shapes[0], chains, 0);
        }
    }
}
