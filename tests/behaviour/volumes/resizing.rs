//! A resize that is slow, that fails, or that should not have been asked for.

use super::{
    prepare,
    storage::{provide_until, report, requests},
    stored, survivors, template_size,
};
use crate::prelude::*;

fn report_all(scene: &Scene, condition: &str, message: &str) {
    for claim in ["data-db-a-0", "data-db-a-1"] {
        report(scene, claim, &json!({"conditions": [{"type": condition, "status": "True", "message": message}]}));
    }
}

#[test]
fn a_resize_that_hangs_or_fails_stalls_and_one_that_needs_a_restart_gets_it() {
    let scene = Scene::new();
    let before = prepare(&scene, &["a"]);
    scene.apply(&stored(&scene, &["a"], "v1", "2Gi").with("spec/progressDeadline", "1s"));
    scene.await_reason("ProgressDeadlineExceeded", &["claim data-db-a-0 has 1Gi"]);
    report_all(&scene, "ControllerResizeError", "the pool is full");
    scene.await_reason("ProgressDeadlineExceeded", &["the pool is full"]);
    report_all(&scene, "FileSystemResizePending", "");
    scene.await_reason("ProgressDeadlineExceeded", &["its file system", "restart db"]);
    assert_eq!((template_size(&scene, "db-a"), survivors(&scene)), (json!("1Gi"), before.clone()));

    scene.plugin("restart db", "").succeeds();
    scene.await_ready();
    scene.await_event("VolumesGrown", "when their pods next start: data-db-a-0, data-db-a-1");
    let [pods, claims] = survivors(&scene);
    assert_eq!((template_size(&scene, "db-a"), &claims), (json!("2Gi"), &before[1]));
    assert!(pods.iter().all(|(name, uid)| before[0][name] != *uid));
}

#[test]
fn a_file_system_that_grows_under_a_running_pod_is_waited_for() {
    let scene = Scene::new();
    let before = prepare(&scene, &["a"]);
    scene.apply(&stored(&scene, &["a"], "v1", "2Gi"));
    eventually("the claims are asked to grow", || requests(&scene) == ["2Gi"; 2]);
    report_all(&scene, "FileSystemResizePending", "");
    scene.await_reason("GrowingVolumes", &["its file system"]);
    provide_until(&scene, "RolledOut");
    scene.await_event("VolumesGrown", "");
    assert!(!scene.events("VolumesGrown").concat().contains("next start"));
    assert_eq!(survivors(&scene), before);
}

#[test]
fn a_size_that_was_a_typo_is_taken_back_as_far_as_kubernetes_allows() {
    // A request has to stay above the capacity.
    for (corrected, request) in [("2Gi", "2Gi"), ("1Gi", "1025Mi")] {
        let scene = Scene::new();
        prepare(&scene, &["a"]);
        scene.apply(&stored(&scene, &["a"], "v1", "200Ti"));
        eventually("the claims are asked to grow", || requests(&scene) == ["200Ti"; 2]);
        report_all(&scene, "ControllerResizeError", "too large");
        let theirs = json!({"spec": {"resources": {"requests": {"storage": "300Ti"}}}});
        scene.patch("persistentvolumeclaim/data-db-a-1", &theirs);
        scene.apply(&stored(&scene, &["a"], "v1", corrected));
        if scene.get("/version")["minor"].as_str().unwrap() < "32" {
            eventually("the status has the refusal", || scene.status().to_string().contains("can not be less than"));
            continue;
        }
        eventually("only our request is lowered", || requests(&scene) == [request, "300Ti"]);
        provide_until(&scene, "RolledOut");
        assert_eq!(template_size(&scene, "db-a"), corrected);
    }
}
