//! Windows, `suspend`, and who let a chain go on.

mod signatures;
mod suspend;
mod windows;

use jiff::{SignedDuration, Timestamp};
use testbed::endpoint::{Answer, Endpoint};

use crate::{prelude::*, references::write};

/// A daily window that opens in the minute of `opens`, and lasts until `closes`.
fn window(opens: Timestamp, closes: Timestamp) -> Value {
    let seconds = closes.as_second() - opens.as_second() / 60 * 60;
    json!([{"schedule": opens.strftime("%M %H * * *").to_string(), "duration": format!("{seconds}s")}])
}

fn in_seconds(seconds: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(seconds)
}

pub fn closed() -> Value {
    window(in_seconds(7200), in_seconds(9000))
}

/// The steps `a`, with three pods, and `b`.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Templates,
    References,
}

impl Source {
    /// Rolled out on `v1`, with this on top of its spec.
    fn scene(self, spec: &Value) -> Scene {
        let scene = Scene::admitting();
        self.release(&scene, "v1");
        if self == Self::References {
            scene.apply(&referring(&["a", "b"]));
        }
        scene.patch("chain/db", &json!({"spec": spec}));
        scene.await_ready();
        scene
    }

    fn release(self, scene: &Scene, image: &str) {
        let a = step("a", image).with_spec("replicas", 3);
        if self == Self::Templates {
            scene.apply(&chain([a, step("b", image)]));
        } else {
            scene.apply(&stateful_set(&a));
            write(scene, &["b"], image);
        }
    }

    /// Releases `v2`, and waits until the first pod has that and cannot turn ready.
    fn begin(self, scene: &Scene) {
        scene.hold("db-a-2");
        self.release(scene, "v2");
        scene.await_pod("db-a-2", "v2", false);
    }
}

/// An update whose first `before` hook keeps failing, and its chain for any image.
fn at_a_before_hook() -> (Scene, Endpoint, impl Fn(&str) -> Value) {
    let scene = Scene::new();
    let endpoint = Endpoint::start(&scene);
    let pods = json!({"before": endpoint.hook("before"), "after": endpoint.hook("after")});
    let shape = move |image: &str| chain([step("a", image).with("pods", pods.clone())]);
    scene.roll_out(&shape("v1"));
    endpoint.answer("/before", Answer::Status(503));
    scene.apply(&shape("v2"));
    eventually("the hook has begun", || endpoint.count("/before/db-a-1") > 0);
    (scene, endpoint, shape)
}

#[track_caller]
fn stays_between_two_pods(scene: &Scene) {
    scene.heal();
    scene.await_pod("db-a-2", "v2", true);
    scene.keeps_pod_images("db-a", &["v1", "v1", "v2"]);
}

#[track_caller]
fn finishes(scene: &Scene) {
    scene.await_pod("db-b-0", "v2", true);
    scene.await_ready();
    assert_eq!(scene.pod_images("db-a"), ["v2"; 3]);
    let released = scene.history().iter().position(|change| change.image == "v2").unwrap();
    scene.assert_pods_in_order(&AB, "v2", released);
    eventually("the partition is given back", || {
        scene.get("statefulset/db-a")["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_i64() < Some(1)
    });
}
