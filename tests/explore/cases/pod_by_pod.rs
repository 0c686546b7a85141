//! Steps that go pod by pod.

use super::{change, rolled_out};
use crate::{
    moves::{Edit, Hooks, Lag, Move, Paced, Setup, StopGate},
    replay,
    template::Change,
};

#[test]
fn a_stuck_pod_that_a_scale_down_takes_away_is_deleted() {
    let moves = [change(0, Change::Image("crash")), Move::LongRest, change(0, Change::Replicas(1))];
    replay(
        Setup {
            paced: Some(Paced { step: 0, on_delete: true, hooks: true, most_down: 2, ..Paced::default() }),
            ..rolled_out()
        },
        &moves,
    );
}

#[test]
fn a_detour_by_another_template_does_not_open_the_last_stop() {
    let moves = [
        Move::Edit(Edit::All(Change::Image("v3"))),
        Move::Run(7, Lag::None),
        Move::Edit(Edit::All(Change::Image("crash"))),
        Move::Run(3, Lag::None),
        Move::Edit(Edit::All(Change::Partition(Some(2)))),
        Move::Edit(Edit::All(Change::Image("v3"))),
    ];
    replay(
        Setup {
            paced: Some(Paced {
                calls: false,
                step: 0,
                stop: Some((3, StopGate::Approval)),
                hooks: true,
                most_down: 1,
                ..Paced::default()
            }),
            ..rolled_out()
        },
        &moves,
    );
}

#[test]
fn a_failed_before_hook_does_not_cancel_the_after_hook_of_an_earlier_turn() {
    let moves = [
        change(0, Change::Image("v2")),
        Move::Crawl(4),
        Move::Run(2, Lag::None),
        Move::Hooks(Hooks::Fail),
        change(0, Change::Image("crash")),
        Move::Run(3, Lag::None),
    ];
    let paced = Paced { on_delete: true, hooks: true, most_down: 1, ..Paced::default() };
    replay(Setup { paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn an_evicted_pod_has_its_after_hook_before_another_goes() {
    let moves = [change(0, Change::Image("v2")), Move::Run(1, Lag::None), Move::DeletePod(0, 0), Move::Rest];
    let paced = Paced { on_delete: true, hooks: true, most_down: 1, ..Paced::default() };
    replay(Setup { paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn a_step_that_is_let_go_at_a_stop_keeps_no_hold_and_waits_while_suspended() {
    let moves = [
        change(0, Change::Image("v2")),
        Move::Rest,
        Move::Edit(Edit::Suspend(true)),
        Move::Edit(Edit::DeleteCrd),
        Move::Rest,
    ];
    let paced = Paced { stop: Some((1, StopGate::Approval)), most_down: 1, ..Paced::default() };
    replay(Setup { paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn a_pod_that_a_recreated_reference_has_replaced_by_itself_owes_its_gates() {
    let moves =
        [Move::Rest, Move::DeleteWorkload { step: 0, orphan: true }, Move::Edit(Edit::All(Change::Image("v2")))];
    let paced = Paced { hooks: true, most_down: 1, ..Paced::default() };
    replay(Setup { referenced: true, paced: Some(paced), ..Setup::default() }, &moves);
}

#[test]
fn a_pod_that_is_orphaned_and_taken_back_does_not_pass_its_gates_again() {
    let moves = [
        Move::Run(6, Lag::None),
        Move::Edit(Edit::All(Change::Image("v2"))),
        Move::Run(6, Lag::Owner),
        Move::Run(2, Lag::ChainCache),
        Move::DeleteWorkload { step: 0, orphan: true },
        Move::Run(1, Lag::WorkloadCache),
    ];
    let paced = Paced { hooks: true, most_down: 1, ..Paced::default() };
    replay(Setup { paced: Some(paced), ..Setup::default() }, &moves);
}

#[test]
fn a_pod_that_fails_after_a_revert_holds_the_next_release() {
    let moves = [
        Move::Edit(Edit::All(Change::Image("v2"))),
        Move::Hooks(Hooks::Hang),
        Move::Rest,
        Move::Edit(Edit::Revert),
        Move::Run(2, Lag::None),
        Move::PodFails(1, 0),
        Move::Edit(Edit::All(Change::Image("v3"))),
        Move::LongRest,
    ];
    let paced = Paced { step: 1, hooks: true, most_down: 1, ..Paced::default() };
    replay(Setup { paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn no_pod_is_deleted_beside_a_step_whose_counters_are_stale() {
    let moves = [
        change(0, Change::Image("v2")),
        Move::Rest,
        Move::DeletePod(2, 0),
        Move::Edit(Edit::Approve),
        Move::Run(3, Lag::Controller),
    ];
    let paced = Paced { on_delete: true, stop: Some((1, StopGate::Approval)), most_down: 1, ..Paced::default() };
    replay(Setup { paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn an_after_hook_that_has_begun_is_not_begun_again_for_another_template() {
    let release = |image| Move::Edit(Edit::All(Change::Image(image)));
    let paced = Paced { step: 0, on_delete: false, stop: None, hooks: true, calls: false, most_down: 1 };
    let stuck = [release("v3"), Move::Rest, Move::Hooks(Hooks::Hang), release("v1"), Move::Rest];
    let given_up = [Move::Edit(Edit::Revert), Move::Edit(Edit::Suspend(true)), Move::LongRest];
    replay(Setup { referenced: true, paced: Some(paced), ..rolled_out() }, &[&stuck[..], &given_up].concat());
}

#[test]
fn the_replacement_of_an_evicted_pod_that_never_passes_on_start_stalls_the_chain() {
    let paced = Paced { step: 0, on_delete: false, stop: None, hooks: false, calls: true, most_down: 1 };
    let moves = [Move::Drain(2), Move::Edit(Edit::All(Change::Image("v2"))), Move::Hooks(Hooks::Fail), Move::LongRest];
    replay(Setup { drains: true, paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn a_skip_that_a_new_revision_overtakes_leaves_no_hook_out() {
    let paced = Paced { step: 0, on_delete: false, stop: None, hooks: true, calls: true, most_down: 1 };
    let moves = [
        Move::Edit(Edit::All(Change::Image("v2"))),
        Move::Run(2, Lag::None),
        Move::EditByHand(1, Change::Image("v3")),
        Move::Edit(Edit::Skip(0)),
    ];
    replay(Setup { paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn the_partition_stays_up_at_a_last_stop_that_waits_for_a_pod() {
    let stop = Some((1, StopGate::After));
    let paced = Paced { step: 0, on_delete: false, stop, hooks: false, calls: true, most_down: 1 };
    let moves = [
        change(0, Change::Replicas(1)),
        Move::Rest,
        Move::Edit(Edit::All(Change::Image("crash"))),
        Move::Run(2, Lag::None),
        Move::Edit(Edit::All(Change::Partition(Some(1)))),
        Move::Run(1, Lag::ChainCache),
    ];
    replay(Setup { paced: Some(paced), ..Setup::default() }, &moves);
}

#[test]
fn a_pod_that_is_evicted_below_the_partition_gets_its_on_start() {
    let paced = Paced { step: 0, on_delete: false, stop: None, hooks: false, calls: true, most_down: 1 };
    let moves = [
        change(1, Change::Replicas(1)),
        Move::Run(1, Lag::None),
        Move::Edit(Edit::All(Change::Image("v2"))),
        Move::Run(4, Lag::None),
        change(0, Change::Partition(Some(2))),
        Move::Drain(0),
        Move::Run(1, Lag::WorkloadCache),
    ];
    replay(Setup { drains: true, paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn an_evicted_pod_of_a_skipped_step_that_does_not_come_back_stalls_the_chain() {
    let paced = Paced { step: 0, on_delete: false, stop: None, hooks: false, calls: false, most_down: 1 };
    let moves = [
        Move::Drain(0),
        Move::Edit(Edit::Skip(0)),
        Move::FirstImageBreaks(0),
        Move::Run(1, Lag::WorkloadCache),
        Move::LongRest,
    ];
    replay(Setup { drains: true, paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn a_pod_whose_on_start_fails_gets_no_after_hook() {
    let paced = Paced { step: 0, on_delete: false, stop: None, hooks: true, calls: true, most_down: 1 };
    let moves = [change(0, Change::Image("v2")), Move::Run(2, Lag::None), Move::Hooks(Hooks::Fail), Move::Rest];
    replay(Setup { paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn a_pod_that_was_let_go_keeps_its_before_hook_in_force_though_a_new_template_comes() {
    let paced = Paced { step: 1, on_delete: false, stop: None, hooks: true, calls: true, most_down: 1 };
    let moves = [
        Move::Edit(Edit::All(Change::Image("v2"))),
        Move::Crawl(6),
        Move::PodFails(1, 0),
        Move::Run(1, Lag::None),
        Move::Edit(Edit::All(Change::Image("v3"))),
        Move::Run(1, Lag::None),
    ];
    replay(Setup { paced: Some(paced), ..rolled_out() }, &moves);
}
