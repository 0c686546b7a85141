//! The name of whoever lets a chain go on comes from the API server.

use crate::prelude::*;

const SIGNATURES: &str = "rolloutchain.dev/signatures";

fn gated(image: &str) -> Value {
    let steps = ["a", "b", "c"].map(|name| step(name, image).with("approval", "Manual").with("gatesOn", "PodChange"));
    chain(steps)
}

fn waiting() -> Scene {
    let scene = Scene::admitting();
    scene.roll_out(&gated("v1"));
    scene.apply(&gated("v2"));
    scene.await_reason("WaitingForApproval", &["a@2"]);
    scene
}

fn patch_as(scene: &Scene, user: &str, kind: &str, patch: &Value) {
    let command = format!("patch rolloutchain db --as={user} --as-group=system:masters --type={kind} --patch={patch}");
    scene.kubectl(&command, "").succeeds();
}

fn annotations(all: &Value) -> Value {
    json!({"metadata": {"annotations": all}})
}

#[test]
fn an_approval_a_skip_and_a_removed_approval_each_have_a_name() {
    let scene = waiting();
    patch_as(&scene, "alice", "merge", &annotations(&json!({"rolloutchain.dev/approve": "a@2"})));
    scene.await_event("StepApproved", "a: approved for revision 2 by alice");
    scene.await_reason("WaitingForApproval", &["b@2"]);
    patch_as(&scene, "bob", "json", &json!([{"op": "remove", "path": "/spec/steps/1/approval"}]));
    scene.await_event("ApprovalRemoved", "the approval of b was removed from the spec by bob");
    scene.await_reason("WaitingForApproval", &["c@2"]);
    scene.plugin("skip db", "").succeeds();
    scene.await_event("StepSkipped", "c: skipped for revision 2 by admin");

    let history = scene.plugin("history db", "").ok();
    for line in ["alice approved a", "bob removed the approval of b", "admin skipped c"] {
        assert!(history.contains(line), "{history}");
    }
    assert!(scene.operator().process.log().contains("by alice"));
}

#[test]
fn a_name_that_is_written_into_the_chain_never_counts_and_a_restore_works() {
    let mut scene = waiting();
    let uid = scene.get("chain/db")["metadata"]["uid"].clone();
    let forged = |value| json!({"chainUid": uid, "last": {"Approved": {"value": value, "user": "alice"}}}).to_string();
    let approval = json!({"rolloutchain.dev/approve": "a@2", SIGNATURES: forged("a@2")});
    patch_as(&scene, "mallory", "merge", &annotations(&approval));
    scene.await_event("StepApproved", "by mallory");
    patch_as(&scene, "mallory", "merge", &annotations(&json!({SIGNATURES: forged("a@2")})));
    assert!(!scene.get("chain/db").to_string().contains("alice"));

    // No operator is there to take the names out of the backup.
    scene.await_reason("WaitingForApproval", &["b@2"]);
    scene.delete_with("chain/db", "Orphan");
    scene.await_gone("chain/db");
    scene.operator = None;
    scene.apply(&gated("v2").with("spec/adopt", true).with("metadata/annotations", approval));
    scene.restart_operator();
    scene.await_reason("WaitingForApproval", &["b@"]);
    assert!(!scene.status().to_string().contains("alice"));
    scene.plugin("approve db", "").succeeds();
    scene.await_image("db-b", "v2");
}
