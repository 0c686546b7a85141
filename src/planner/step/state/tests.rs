use serde_json::json;

use super::*;
use crate::{
    planner::protocol::Observed,
    resource::{Digest, Ledger, RolloutChain, RolloutChainStatus, StepStatus},
};

/// The position of a step of two pods, of which the words are true.
fn position(facts: &str) -> Position {
    let is = |fact| facts.split(' ').any(|word| word == fact);
    let steps = json!([{"name": "a", "template": {"spec": {"replicas": 2}}}]);
    let chain: RolloutChain =
        serde_json::from_value(json!({"metadata": {"name": "db"}, "spec": {"steps": steps}})).unwrap();
    let (observed, target) = (Observed::default(), Target::of_chain(&chain).remove(0));
    let mut cx = Context::new(&chain, &observed, &RolloutChainStatus::default(), jiff::Timestamp::default());
    cx.direction = if is("rollback") { Direction::Rollback } else { Direction::Forward };
    let digest = |fact| Some(if is(fact) { target.digest } else { Digest::of(["older"]) });
    let mut ledger = Ledger {
        written: digest("written"),
        done_with: digest("done"),
        in_flight: is("in-flight"),
        ..Ledger::default()
    };
    ledger.gates.skipped = is("skipped");
    let workload = Arc::new(Workload { replicas: if is("scaled") { 5 } else { 2 }, ..Workload::default() });
    let role = if is("new") { Role::LeftAlone } else { Role::AsSpecified };
    let memory = StepStatus { ledger, ..StepStatus::default() }.into();
    let step = Step {
        workload: (!is("deleted")).then_some(&workload),
        readiness: if is("ready") { Ok(()) } else { Err(Unready::NotReady { have: 1, want: 2 }) },
        ..Step::unobserved(cx, 0, chain.spec.steps.first().unwrap(), (target, role), memory)
    };
    step.position()
}

#[test]
fn a_step_has_one_position() {
    for (facts, expected) in [
        ("ready", Position::Waiting),
        ("in-flight", Position::Superseded),
        ("skipped ready", Position::Waiting),
        ("written in-flight", Position::Rolling),
        ("written ready", Position::AtGate),
        ("written ready done", Position::Done),
        ("written done", Position::Degraded),
        ("written done deleted", Position::Waiting),
        ("written done ready scaled", Position::Waiting),
        ("written in-flight skipped", Position::Skipped),
        ("written in-flight skipped rollback", Position::Rolling),
        ("in-flight new rollback", Position::LeftAlone),
    ] {
        assert_eq!(position(facts), expected, "{facts}");
    }
}
