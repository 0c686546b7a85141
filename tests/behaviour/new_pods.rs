//! Every new pod owes its gates, and no gate passes on zero pods.

use crate::{
    pod_by_pod::paced,
    pod_gates::{hooked, story},
    prelude::*,
    references::follow,
};

fn evict(scene: &Scene, pod: &str, comes_back_on: &str) {
    let old = scene.uids("pod")[pod].clone();
    scene.delete(&format!("pod/{pod}"));
    eventually("it is back", || scene.uids("pod").get(pod).is_some_and(|uid| *uid != old));
    scene.await_pod(pod, comes_back_on, true);
}

#[test]
fn a_pod_that_comes_back_new_out_of_turn_has_its_after_hook_before_another_goes() {
    let shape = |image| chain([hooked(on_delete(paced(image, 3)), "v1", "v1")]);
    let mut scene = Scene::with(&shape("v1"));
    let since = scene.history().len();
    scene.hold("db-a-2-before");
    scene.apply(&shape("v2"));
    eventually("the first hook runs", || story(&scene, since) == "2-before");
    scene.operator = None;
    evict(&scene, "db-a-0", "v2");
    scene.heal();
    scene.restart_operator();
    scene.await_ready();
    assert_eq!(story(&scene, since), "2-before, 0 goes, 0-after, 2 goes, 2-after, 1-before, 1 goes, 1-after");
}

#[test]
fn pods_that_all_came_back_new_before_their_turn_still_have_their_gates() {
    let scene = Scene::admitting();
    let write = |image| scene.apply(&stateful_set(&on_delete(step("a", image))));
    write("v1");
    scene.await_pod("db-a-1", "v1", true);
    scene.roll_out(&referring(&["a"]).with("spec/steps/0/pods/after", hook("v1")));
    scene.plugin("suspend db", "").succeeds();
    let since = scene.history().len();
    write("v2");
    evict(&scene, "db-a-0", "v2");
    evict(&scene, "db-a-1", "v2");
    scene.plugin("resume db", "").succeeds();
    follow(&scene);
    assert_eq!(story(&scene, since), "0 goes, 1 goes, 0-after, 1-after");
}

#[test]
fn no_soak_passes_while_a_new_template_has_no_pods() {
    for (field, gate) in
        [("canary", json!([{"pods": 1, "soak": "4s"}])), ("pods/soak", json!("4s")), ("soak", json!("4s"))]
    {
        let shape = |image| chain([step("a", image).with_spec("replicas", Value::Null), step("b", image)]);
        let scene = Scene::with(&shape("v1"));
        scene.apply(
            &shape("v2").with(&format!("spec/steps/0/{field}"), gate).with("spec/steps/0/progressDeadline", "3s"),
        );
        scene.await_reason("Soaking", &[]);
        scene.patch("statefulset/db-a", &json!({"spec": {"replicas": 0}}));
        scene.await_reason("ProgressDeadlineExceeded", &["a: it has no pods", "skip db a"]);
        assert_eq!(scene.image("db-b"), "v1", "{field}");
        scene.patch("statefulset/db-a", &json!({"spec": {"replicas": 1}}));
        scene.await_reason("Soaking", &[]);
    }
}

#[test]
fn a_step_with_gates_can_still_be_scaled_to_zero_on_a_template_that_has_passed_them() {
    let sized = |replicas: i32| chain([step("a", "v1").with_spec("replicas", replicas).with("soak", "1ms")]);
    let scene = Scene::with(&sized(1));
    scene.roll_out(&sized(0));
    assert!(scene.uids("pod").is_empty());
}
