//! Hooks and soaks.

use super::{change, rolled_out};
use crate::{
    moves::{Edit, Hooks, Lag, Move, Setup},
    replay,
    template::Change,
};

#[test]
fn the_hanging_hook_of_a_skipped_step_is_stopped() {
    let moves = [
        Move::Hooks(Hooks::Hang),
        change(0, Change::Image("v2")),
        Move::Rest,
        Move::Edit(Edit::Skip(0)),
        Move::LongRest,
    ];
    replay(Setup { gates_at: [None, Some(0), None, None, None], ..rolled_out() }, &moves);
}

#[test]
fn a_rollback_undoes_a_before_hook() {
    let moves = [change(0, Change::Image("crash")), Move::LongRest];
    replay(Setup { rollback: true, gates_at: [None, Some(0), None, None, None], ..rolled_out() }, &moves);
}

#[test]
fn an_after_hook_of_a_later_revision_leaves_nothing_to_abort() {
    let moves = [
        Move::Edit(Edit::All(Change::Image("v2"))),
        Move::Run(2, Lag::None),
        change(1, Change::Image("v3")),
        Move::Run(5, Lag::WorkloadCache),
        Move::Edit(Edit::All(Change::Image("v1"))),
        Move::Run(1, Lag::None),
    ];
    replay(Setup { gates_at: [None, Some(0), Some(0), None, None], ..rolled_out() }, &moves);
}

#[test]
fn a_retry_waits_for_the_pod_of_the_job_that_failed() {
    let moves = [
        Move::Hooks(Hooks::Fail),
        change(0, Change::Image("v2")),
        Move::Run(2, Lag::None),
        change(0, Change::Image("v3")),
        Move::Run(1, Lag::Kubelet),
    ];
    replay(Setup { gates_at: [None, Some(0), None, None, None], ..rolled_out() }, &moves);
}

#[test]
fn a_step_without_pods_that_holds_another_starts_no_rollback() {
    let mut setup = Setup { hold_while_degraded: Some(true), rollback: true, lacks_webhook: true, ..Setup::default() };
    setup.gates_at[3] = Some(3);
    let moves = [
        Move::Run(3, Lag::None),
        Move::Run(7, Lag::None),
        Move::Edit(Edit::AddOrDrop(3)),
        change(3, Change::Replicas(0)),
        Move::Run(1, Lag::None),
        Move::EditByHand(0, Change::Replicas(3)),
    ];
    replay(setup, &moves);
}
