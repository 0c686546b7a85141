//! An approval or a skip is for the revision that its giver saw.

use crate::prelude::*;

fn gated(image: &str) -> Value {
    abc(&[image]).with("spec/steps/0/approval", "Manual").with("spec/steps/0/gatesOn", "PodChange")
}

#[track_caller]
fn assert_next_release_waits(scene: &Scene, image: &str) {
    let before = scene.image("db-a");
    scene.patch("chain/db", &json!({"spec": gated(image)["spec"]}));
    scene.await_reason("WaitingForApproval", &[]);
    assert_eq!(scene.image("db-a"), before);
    scene.plugin("approve db", "").succeeds();
    scene.await_ready();
}

#[test]
fn one_that_comes_back_from_a_backup_does_not_pass_a_later_release() {
    for key in ["approve", "skip"] {
        let annotations = json!({format!("rolloutchain.dev/{key}"): "a@2"});
        let scene = Scene::with(&gated("v1").with("metadata/annotations", annotations));
        assert_next_release_waits(&scene, "v2");
    }
}

#[test]
fn one_for_a_revision_that_has_not_begun_never_counts() {
    let scene = Scene::with(&gated("v1"));
    scene.annotate("skip", "a@3");
    scene.settle();
    assert_next_release_waits(&scene, "v2");
    assert_next_release_waits(&scene, "v3");
}

#[test]
fn one_that_comes_with_its_templates_counts() {
    let approving =
        |chain: Value, value: &str| chain.with("metadata/annotations", json!({"rolloutchain.dev/approve": value}));
    let manual = |image| abc(&[image]).with("spec/steps/0/approval", "Manual");
    let scene = Scene::with(&approving(manual("v1"), "a@1"));
    scene.roll_out(&approving(manual("v2"), "a@2"));
    assert_eq!(scene.pod_images("db-a"), ["v2"; 2]);
}
