//! A `kubectl drain` of a node with many guarded pods.

use std::time::Instant;

use http::Method;
use serde_json::json;
use testbed::{
    Scene,
    chains::{With, chain, on_delete},
};

use crate::{Shape, scale::memory};

/// One chain has them all, so that they share one budget and one status. Each of its two steps may have a tenth down.
pub fn measure(shape: &Shape, pods: u32) {
    let scene = Scene::admitting();
    let step = |name| {
        on_delete(shape.step(name, "v1", pods / 2))
            .with_spec("podManagementPolicy", "Parallel")
            .with_spec("template/metadata/labels/scene", &*scene.namespace)
            .with("pods/maxUnavailable", pods.div_ceil(10))
    };
    scene.roll_out(&chain(["a", "b"].map(step)).with("spec/guardEvictions", true));
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}});
    scene.request(Method::POST, "/api/v1/nodes", &node).ok();

    let (before, since, begun) = (scene.settle(), scene.history().len(), Instant::now());
    scene.kubectl(&format!("drain node --pod-selector=scene={} --timeout=30m", scene.namespace), "").succeeds();
    println!(
        "a drain of {pods} pods: {:.0?}, at most {} down, {:.1} requests a pod, a peak of {:.1} MiB",
        begun.elapsed(),
        scene.most_down(&["db-a", "db-b"], since),
        f64::from(u32::try_from(scene.requests().len() - before).unwrap()) / f64::from(pods),
        memory(scene.operator(), "VmHWM:"),
    );
}
