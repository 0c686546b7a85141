//! `scaleUp: Immediate`.

use crate::prelude::*;

fn sized(images: &[&str], replicas: u32) -> Value {
    abc(images).with("spec/scaleUp", "Immediate").with("spec/steps/1/template/spec/replicas", replicas)
}

fn size(scene: &Scene) -> Value {
    scene.get("statefulset/db-b")["spec"]["replicas"].take()
}

#[test]
fn a_larger_size_goes_past_a_stall_with_the_template_that_the_step_has() {
    let scene = Scene::with(&sized(&["v1", "v1"], 2));
    scene.apply(&sized(&["crash", "v2"], 2).with("spec/progressDeadline", "1s"));
    scene.await_reason("ProgressDeadlineExceeded", &[]);
    scene.apply(&sized(&["crash", "v2"], 3).with("spec/steps/1/template/spec/typo", 1));
    scene.await_pod("db-b-2", "v1", true);
    scene.await_event("ScaledUp", "db-b to 3 pods");

    scene.apply(&sized(&["crash", "v2"], 4).with("spec/suspend", true));
    scene.await_reason("Suspended", &[]);
    assert_eq!(size(&scene), 3);
    scene.apply(&sized(&["crash", "v2"], 1));
    scene.await_reason("WaitingForPods", &["a:"]);
    stays("a smaller size waits for its turn", || size(&scene) == 3);

    scene.roll_out(&sized(&["v2", "v2"], 4));
    assert_eq!(scene.pod_images("db-b"), ["v2"; 4]);
    scene.roll_out(&sized(&["v2", "v2"], 4).with("spec/steps/1/template/spec/replicas", Value::Null));
    assert!(size(&scene) == 4 && scene.events("EditReverted").is_empty());
}
