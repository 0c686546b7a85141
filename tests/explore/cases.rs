//! Histories that are too rare to leave to the seed.

use crate::{
    moves::{Edit, Fault, Hooks, Lag, Move, Paced, Setup, StopGate},
    replay,
    template::Change,
};

#[test]
fn a_lost_status_does_not_make_a_step_done_that_was_never_ready() {
    let moves = [
        Move::PodFails(0, 0),
        Move::Edit(Edit::All(Change::Image("v2"))),
        Move::Run(2, Lag::None),
        Move::PodFails(1, 0),
        Move::Run(2, Lag::None),
        Move::StatusLost,
        Move::Run(2, Lag::None),
        Move::SecondsPass(700),
        Move::Run(1, Lag::None),
    ];
    replay(Setup { starts_rolled_out: true, ..Setup::default() }, &moves);
}

#[test]
fn under_a_hold_a_step_does_not_go_first_for_a_controller_that_is_down() {
    let moves = [
        Move::EditByHand(1, Change::Image("v3")),
        Move::Run(1, Lag::Controller),
        Move::SecondsPass(700),
        Move::Edit(Edit::All(Change::Image("v2"))),
        Move::Operate(7, Fault::None),
    ];
    replay(Setup { starts_rolled_out: true, hold_while_degraded: Some(true), ..Setup::default() }, &moves);
}

fn rolled_out() -> Setup {
    Setup { starts_rolled_out: true, ..Setup::default() }
}

fn change(step: usize, change: Change) -> Move {
    Move::Edit(Edit::One(step, change))
}

#[test]
fn a_rollback_reaches_the_pods_below_a_partition() {
    let moves = [
        change(0, Change::Partition(Some(2))),
        Move::Rest,
        change(0, Change::Partition(Some(1))),
        change(0, Change::Image("v2")),
        change(1, Change::Image("crash")),
        Move::LongRest,
        Move::Rest,
    ];
    replay(Setup { rollback: true, ..rolled_out() }, &moves);
}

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
fn a_fix_does_not_wait_for_a_step_that_crashes() {
    let moves = [change(1, Change::Image("crash")), Move::Rest, Move::Edit(Edit::All(Change::Image("v3"))), Move::Rest];
    replay(rolled_out(), &moves);
}

#[test]
fn a_broken_step_is_blamed_before_an_unchanged_one_that_it_takes_down() {
    replay(rolled_out(), &[change(1, Change::Image("crash")), Move::Rest, Move::PodFails(0, 0), Move::Rest]);
}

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
fn steps_are_created_together_though_the_first_is_not_ready() {
    let moves = [Move::Edit(Edit::All(Change::Image("unready"))), Move::Rest];
    replay(Setup { creates_together: true, ..Setup::default() }, &moves);
}

#[test]
fn a_chain_that_is_deleted_in_mid_growth_brings_its_stateful_set_back() {
    let moves = [
        change(0, Change::Image("v3")),
        Move::Run(1, Lag::None),
        Move::SecondsPass(3),
        Move::Run(1, Lag::None),
        Move::Edit(Edit::Delete),
    ];
    replay(Setup { grows_volumes: true, ..rolled_out() }, &moves);
}

#[test]
fn a_group_takes_all_its_places() {
    let moves = [Move::Edit(Edit::All(Change::Image("unready"))), Move::Rest];
    replay(Setup { group: Some((0, 2)), ..rolled_out() }, &moves);
}

#[test]
fn a_reference_that_gets_a_new_template_in_its_turn_is_held_again() {
    let moves = [
        change(1, Change::Image("unready")),
        Move::Rest,
        change(0, Change::Image("v3")),
        change(1, Change::Image("v3")),
        Move::Rest,
    ];
    replay(Setup { referenced: true, ..rolled_out() }, &moves);
}

#[test]
fn a_reference_does_not_leave_while_the_one_before_it_rolls() {
    let moves = [
        Move::Edit(Edit::All(Change::Image("unready"))),
        Move::Rest,
        Move::Edit(Edit::Delete),
        Move::Run(2, Lag::None),
    ];
    replay(Setup { referenced: true, ..rolled_out() }, &moves);
}

#[test]
fn a_larger_size_does_not_wait_for_an_earlier_step() {
    let moves = [change(0, Change::Image("unready")), change(1, Change::Replicas(3)), Move::Rest];
    replay(Setup { scales_at_once: true, ..rolled_out() }, &moves);
}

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
fn a_lost_status_does_not_hide_a_scale_down() {
    let moves = [
        change(1, Change::Replicas(1)),
        Move::Run(7, Lag::Controller),
        Move::SecondsPass(700),
        change(2, Change::Image("unready")),
        Move::StatusLost,
        Move::DeletePod(1, 0),
        Move::Run(6, Lag::None),
    ];
    replay(rolled_out(), &moves);
}

#[test]
fn a_lost_status_does_not_hide_moved_ordinals() {
    let moves = [
        Move::Edit(Edit::All(Change::FirstOrdinal(2))),
        change(1, Change::FirstOrdinal(0)),
        Move::LongRest,
        Move::Edit(Edit::Revert),
        Move::Operate(4, Fault::ReplyLost),
        Move::StatusLost,
        Move::Run(1, Lag::None),
    ];
    replay(Setup { gates_at: [Some(2), None, None, None, None], ..rolled_out() }, &moves);
}

#[test]
fn a_stateful_set_that_finds_old_pods_is_not_ready_by_them() {
    let moves = [
        Move::Edit(Edit::All(Change::FirstOrdinal(1))),
        Move::Run(8, Lag::None),
        Move::StatusLost,
        Move::Edit(Edit::Revert),
        Move::DeleteWorkload { step: 0, orphan: true },
        Move::Run(4, Lag::None),
    ];
    replay(rolled_out(), &moves);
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
fn a_skipped_step_whose_pod_recovers_unseen_gets_its_status() {
    let moves = [
        change(0, Change::Partition(Some(1))),
        Move::LongRest,
        Move::Edit(Edit::Skip(0)),
        Move::PodFails(0, 0),
        Move::Run(2, Lag::Controller),
    ];
    replay(rolled_out(), &moves);
}

#[test]
fn an_evicted_pod_has_its_after_hook_before_another_goes() {
    let moves = [change(0, Change::Image("v2")), Move::Run(1, Lag::None), Move::DeletePod(0, 0), Move::Rest];
    let paced = Paced { on_delete: true, hooks: true, most_down: 1, ..Paced::default() };
    replay(Setup { paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn no_soak_passes_a_new_image_on_zero_pods() {
    let moves = [change(0, Change::Image("v2")), change(0, Change::Replicas(0)), Move::LongRest];
    replay(Setup { gates_at: [None, None, None, Some(0), None], ..rolled_out() }, &moves);
}

#[test]
fn a_pod_that_crashes_on_an_image_that_once_worked_is_replaced() {
    replay(rolled_out(), &[Move::FirstImageBreaks(0), change(0, Change::Image("v2")), Move::Rest]);
}

#[test]
fn a_step_that_is_stuck_names_the_later_one_that_a_release_broke() {
    let moves = [
        change(1, Change::Image("crash")),
        Move::Rest,
        Move::PodFails(0, 0),
        Move::Edit(Edit::All(Change::Image("v3"))),
        Move::Rest,
    ];
    replay(rolled_out(), &moves);
}

#[test]
fn a_rollback_does_not_hide_a_step_that_the_failed_revision_added() {
    let moves = [Move::Edit(Edit::AddOrDrop(3)), change(3, Change::Image("crash")), Move::LongRest, Move::Rest];
    replay(Setup { rollback: true, ..rolled_out() }, &moves);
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
fn a_deleted_statefulset_whose_template_went_with_the_status_stalls_the_chain() {
    let moves = [
        Move::StatusLost,
        Move::Operate(0, Fault::ReplyLost),
        Move::DeleteWorkload { step: 1, orphan: false },
        Move::Edit(Edit::All(Change::Image("v2"))),
        Move::LongRest,
    ];
    replay(rolled_out(), &moves);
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
fn a_deleted_chain_takes_its_statefulsets_last_to_first() {
    replay(rolled_out(), &[Move::Edit(Edit::Delete), Move::LongRest]);
}

#[test]
fn a_lost_status_at_a_stop_does_not_excuse_a_new_pod_from_its_hook() {
    let moves = [Move::Rest, change(1, Change::Image("v2")), Move::Crawl(4), Move::StatusLost];
    let paced = Paced { step: 1, stop: Some((1, StopGate::After)), hooks: true, most_down: 1, ..Paced::default() };
    replay(Setup { referenced: true, paced: Some(paced), ..Setup::default() }, &moves);
}

#[test]
fn a_new_pod_owes_its_hook_though_no_template_is_known_to_have_worked() {
    let moves = [
        Move::Edit(Edit::All(Change::Image("crash"))),
        Move::FirstImageBreaks(1),
        Move::Run(1, Lag::None),
        Move::StatusLost,
        change(0, Change::Image("v2")),
        Move::Crawl(7),
        Move::Run(2, Lag::None),
    ];
    let paced = Paced { step: 1, hooks: true, most_down: 1, ..Paced::default() };
    replay(Setup { referenced: true, hold_while_degraded: Some(false), paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn a_statefulset_that_is_created_around_unknown_pods_keeps_to_its_stop() {
    let moves = [
        Move::Run(8, Lag::ChainCache),
        Move::DeleteWorkload { step: 0, orphan: true },
        Move::Edit(Edit::All(Change::Image("v3"))),
        Move::StatusLost,
        Move::Run(5, Lag::ChainCache),
        Move::Edit(Edit::All(Change::Image("v1"))),
        Move::Run(1, Lag::WorkloadCache),
        Move::Edit(Edit::All(Change::Image("v3"))),
    ];
    let paced = Paced { stop: Some((1, StopGate::Approval)), most_down: 1, ..Paced::default() };
    replay(Setup { paced: Some(paced), ..Setup::default() }, &moves);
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
