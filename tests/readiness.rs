//! Readiness, on states recorded from the real StatefulSet controller. Each has a model-labelled `ready`.

use rolloutchain::internals::{
    Pod, Trust, Workload,
    readiness::{self, Unready, by_pods},
};
use serde::Deserialize;

#[derive(Deserialize)]
struct State {
    ready: bool,
    statefulset: Workload,
    pods: Vec<Pod>,
}

fn load(name: &str) -> State {
    let text = std::fs::read_to_string(testbed::repository(&format!("tests/fixtures/readiness/{name}"))).unwrap();
    serde_json::from_str(&text).unwrap()
}

/// Every recording starts at ordinal 0.
fn judge(State { statefulset, pods, .. }: &State) -> Result<(), Unready> {
    let Ok(verdict) = readiness::judge(statefulset, Trust::default(), || Ok::<_, std::convert::Infallible>(pods));
    verdict
}

#[test]
fn all_recorded_states_get_the_right_answer() {
    let files = std::fs::read_dir(testbed::repository("tests/fixtures/readiness")).unwrap();
    let names: Vec<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(names.len(), 34);
    for name in names {
        let state = load(&name);
        assert_eq!(judge(&state).is_ok(), state.ready, "{name}: {:?}", judge(&state));
        assert!(!state.ready || by_pods(&state.statefulset, &state.pods).is_ok(), "{name}: the pods disagree");
    }
}

#[test]
fn the_reason_says_what_is_missing() {
    for (name, reason) in [
        ("deletiontimestamp", "the StatefulSet is being deleted"),
        ("minreadyseconds-pending", "have been ready for minReadySeconds"),
        ("ondelete-pending", "the strategy is OnDelete"),
        ("partition-count-met-by-low-ordinal", "pod m-2 is terminating"),
        ("scale-down-3-2-pod-ready", "scaling down from 3 to 2 pods"),
    ] {
        let said = judge(&load(&format!("{name}.json"))).unwrap_err().to_string();
        assert!(said.contains(reason), "{name}: {said}");
    }
}

#[test]
fn a_status_from_before_the_last_write_never_counts() {
    let mut state = load("steady.json");
    state.statefulset.generation += 1;
    assert_eq!(judge(&state), Err(Unready::NotObserved(state.statefulset.kind, state.statefulset.generation)));
}
