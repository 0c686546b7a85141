//! `status` without a name, and as JSON.

use crate::prelude::*;

fn cells(table: &str) -> Vec<Vec<&str>> {
    table.lines().map(|line| line.split_whitespace().collect()).collect()
}

#[test]
fn the_list_has_a_row_for_each_chain_and_never_an_earlier_specs_phase() {
    let mut scene = Scene::new();
    let empty = scene.plugin("status", "");
    assert!(empty.stderr.contains("No chains in namespace test-") && empty.ok().is_empty());
    scene.roll_out(&abc(&["v1"]));
    scene.apply(&renamed(abc(&["v1", "missing"]), "broken").with("spec/steps/1/progressDeadline", "1s"));
    scene.await_reason_of("broken", "ProgressDeadlineExceeded", &[]);

    let table = scene.plugin("status", "").ok();
    let rows = cells(&table);
    assert_eq!(rows[0], ["NAME", "PHASE", "REVISION", "DONE", "STEP", "REASON", "AGE"]);
    assert_eq!(rows[1][..6], ["broken", "Stalled", "1", "1/2", "b", "ProgressDeadlineExceeded"]);
    assert_eq!(rows[2][..6], ["db", "Ready", "1", "1/1", "-", "RolledOut"]);
    let everywhere = scene.plugin("status -A -n default", "").ok();
    assert!(cells(&everywhere).iter().any(|row| row[..3] == [&*scene.namespace, "db", "Ready"]), "{everywhere}");

    scene.operator = None;
    scene.apply(&abc(&["v2"]));
    assert_eq!(cells(&scene.plugin("status", "").ok())[2][..6], ["db", "-", "-", "-", "-", "WaitingForOperator"]);
}

#[test]
fn json_has_the_objects_as_kubectl_prints_them_and_the_same_exit_status_as_the_picture() {
    let scene = Scene::new();
    let json = |text: String| text.parse::<Value>().unwrap();
    assert_eq!(json(scene.plugin("status -o json", "").ok())["items"], json!([]));
    scene.apply(&chain([step("a", "v1").with_spec("typo", 1)]));
    scene.await_reason("InvalidTemplate", &[]);
    let stored = json(scene.kubectl("get chain db -o json", "").ok());
    assert_eq!(json(scene.plugin("status -o json", "").ok())["items"], json!([stored]));
    let one = scene.plugin("status db -o json", "");
    assert_eq!((one.code, json(one.stdout)), (Some(1), stored));
}

#[test]
fn flags_that_do_not_go_together_are_refused() {
    let scene = Scene::unattended();
    for wrong in ["--watch", "-A --watch", "db -A", "db --watch -o json", "-o yaml"] {
        scene.plugin(&format!("status {wrong}"), "").fails_with(2, &["--help"]);
    }
}

#[test]
fn a_chain_that_nests_too_deeply_to_read_does_not_hide_the_others() {
    let scene = Scene::unattended();
    let nested = (0..200).fold("1".to_owned(), |inner, _| format!(r#"{{"a":{inner}}}"#));
    let deep = renamed(chain([step("a", "v1").with_spec("typo", "NESTED")]), "deep");
    scene.kubectl("create -f -", &deep.to_string().replace(r#""NESTED""#, &nested)).succeeds();
    scene.apply(&abc(&["v1"]));
    let table = scene.plugin("status", "").ok();
    assert_eq!(cells(&table).iter().map(|row| row[0]).collect::<Vec<_>>(), ["NAME", "db", "deep"]);
    assert!(scene.plugin("status -o json", "").ok().contains(&nested));
    scene.plugin("undo deep", "").fails_with(1, &["cannot read the API server's reply: recursion limit"]);
}
