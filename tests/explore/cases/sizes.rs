//! Sizes, ordinals and volumes.

use super::{change, rolled_out};
use crate::{
    moves::{Edit, Fault, Hooks, Lag, Move, Paced, Setup},
    replay,
    template::Change,
};

#[test]
fn ordinals_that_move_and_move_back_need_their_pods() {
    let moves = [
        change(0, Change::Replicas(1)),
        Move::Rest,
        change(0, Change::FirstOrdinal(2)),
        change(1, Change::Image("v2")),
        Move::Run(1, Lag::None),
        change(0, Change::FirstOrdinal(0)),
        Move::Run(3, Lag::None),
    ];
    replay(Setup { parallel: true, ..rolled_out() }, &moves);
}

#[test]
fn a_pod_that_has_yet_to_go_does_not_stand_in_for_a_missing_one() {
    let moves = [
        Move::Edit(Edit::All(Change::Replicas(1))),
        Move::DeletePod(0, 0),
        Move::Operate(5, Fault::ReplyLost),
        Move::Run(1, Lag::None),
    ];
    replay(rolled_out(), &moves);
}

#[test]
fn a_larger_size_does_not_wait_for_an_earlier_step() {
    let moves = [change(0, Change::Image("unready")), change(1, Change::Replicas(3)), Move::Rest];
    replay(Setup { scales_at_once: true, ..rolled_out() }, &moves);
}

#[test]
fn a_pod_that_was_added_by_hand_does_not_stand_in_for_a_missing_one() {
    let moves = [
        change(2, Change::Image("v2")),
        Move::Run(2, Lag::None),
        Move::Run(3, Lag::Controller),
        Move::EditByHand(2, Change::Replicas(3)),
        Move::Run(2, Lag::Operator),
        Move::Run(2, Lag::ChainCache),
    ];
    replay(rolled_out(), &moves);
}

#[test]
fn a_stateful_set_that_comes_back_is_not_ready_by_its_old_pods() {
    let moves = [
        change(2, Change::FirstOrdinal(1)),
        Move::Run(3, Lag::None),
        Move::DeleteWorkload { step: 2, orphan: true },
        Move::Edit(Edit::Revert),
        Move::Run(7, Lag::None),
    ];
    replay(rolled_out(), &moves);
}

#[test]
fn no_soak_passes_a_new_image_on_zero_pods() {
    let moves = [change(0, Change::Image("v2")), change(0, Change::Replicas(0)), Move::LongRest];
    replay(Setup { gates_at: [None, None, None, Some(0), None], ..rolled_out() }, &moves);
}

#[test]
fn a_revert_takes_back_the_request_of_a_claim_that_has_not_grown() {
    let moves =
        [Move::Hooks(Hooks::Hang), change(0, Change::Image("v3")), Move::Rest, Move::Edit(Edit::Revert), Move::Rest];
    replay(Setup { grows_volumes: true, ..rolled_out() }, &moves);
}

#[test]
fn a_file_system_grows_before_a_write_that_restarts_only_some_pods() {
    let moves = [change(0, Change::Partition(Some(1))), change(0, Change::Image("v3")), Move::Crawl(6)];
    replay(Setup { grows_volumes: true, ..rolled_out() }, &moves);
}

#[test]
fn a_broken_step_is_blamed_though_pods_outside_its_ordinals_make_up_its_count() {
    let moves = [
        change(1, Change::Image("crash")),
        Move::PodFails(0, 0),
        change(1, Change::FirstOrdinal(1)),
        Move::Run(1, Lag::Controller),
        Move::Rest,
    ];
    replay(rolled_out(), &moves);
}

#[test]
fn steps_whose_ordinals_have_moved_onto_broken_pods_do_not_wait_for_each_other() {
    let moves =
        [Move::Edit(Edit::All(Change::FirstOrdinal(1))), Move::Edit(Edit::All(Change::Image("crash"))), Move::Rest];
    replay(Setup { referenced: true, hold_while_degraded: Some(true), ..rolled_out() }, &moves);
}

#[test]
fn a_hand_edit_that_waits_while_volumes_grow_is_rolled_out_before_the_next_step() {
    let paced = Paced { step: 0, on_delete: false, stop: None, hooks: false, calls: false, most_down: 1 };
    let moves = [Move::Rest, Move::Edit(Edit::All(Change::Image("v3"))), Move::EditByHand(0, Change::Image("v3"))];
    let setup = Setup { creates_together: true, grows_volumes: true, paced: Some(paced), ..Setup::default() };
    replay(Setup { gates_at: [Some(1), None, None, None, None], ..setup }, &moves);
}

#[test]
fn a_decommission_that_has_succeeded_does_not_run_again_for_a_new_revision() {
    let paced = Paced { step: 1, on_delete: false, stop: None, hooks: false, calls: false, most_down: 1 };
    let moves = [
        Move::Edit(Edit::All(Change::Replicas(0))),
        change(0, Change::Replicas(1)),
        Move::Run(4, Lag::None),
        Move::Run(1, Lag::WorkloadCache),
        Move::Hooks(Hooks::Fail),
        change(1, Change::Replicas(3)),
        Move::Run(2, Lag::None),
    ];
    replay(Setup { drains: true, paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn a_revert_takes_back_a_claims_request_though_its_stateful_set_was_deleted() {
    let moves = [
        Move::Run(2, Lag::None),
        change(0, Change::Image("v3")),
        Move::Hooks(Hooks::Hang),
        Move::Run(1, Lag::Owner),
        Move::DeleteWorkload { step: 0, orphan: false },
        change(0, Change::Image("v1")),
        Move::Rest,
    ];
    replay(Setup { grows_volumes: true, ..Setup::default() }, &moves);
}

#[test]
fn a_decommission_ends_before_an_earlier_step_gets_the_template_that_has_come_meanwhile() {
    let paced = Paced { step: 1, on_delete: false, stop: None, hooks: false, calls: false, most_down: 1 };
    let moves = [
        Move::Hooks(Hooks::Hang),
        change(1, Change::Replicas(1)),
        Move::Run(6, Lag::None),
        Move::Edit(Edit::All(Change::Image("v2"))),
        Move::Run(6, Lag::None),
    ];
    replay(Setup { drains: true, paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn a_step_that_went_back_first_finishes_its_decommission_before_the_next_goes_back() {
    let paced = Paced { step: 0, on_delete: true, stop: None, hooks: false, calls: false, most_down: 1 };
    let moves = [
        change(0, Change::Replicas(1)),
        Move::Run(7, Lag::None),
        Move::Drain(0),
        change(0, Change::Replicas(2)),
        Move::Edit(Edit::All(Change::Image("v2"))),
        Move::Run(1, Lag::None),
        Move::Run(3, Lag::WorkloadCache),
        Move::Run(7, Lag::None),
        Move::Edit(Edit::All(Change::Image("crash"))),
        Move::Run(6, Lag::None),
        Move::Edit(Edit::Revert),
    ];
    replay(Setup { drains: true, hold_while_degraded: Some(true), paced: Some(paced), ..rolled_out() }, &moves);
}
