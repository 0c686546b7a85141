//! Switches, renamed revisions, restores and lost statuses.

use super::{change, rolled_out};
use crate::{
    moves::{Edit, Fault, Lag, Move, Paced, Setup, StopGate, Upheaval},
    replay,
    template::Change,
};

fn upheaval(what: Upheaval) -> Move {
    Move::Upheaval { what, and_rest: true }
}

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
fn a_revert_to_a_renamed_template_goes_back_and_spares_the_later_references() {
    let moves = [
        upheaval(Upheaval::UpgradeControlPlane),
        Move::Edit(Edit::All(Change::Image("crash"))),
        Move::Rest,
        Move::Edit(Edit::All(Change::Image("v1"))),
        Move::Rest,
    ];
    replay(Setup { referenced: true, ..rolled_out() }, &moves);
}

#[test]
fn a_switch_at_rest_restarts_nothing_and_a_rollback_undoes_the_first_template() {
    let moves = [
        Move::Edit(Edit::All(Change::Image("crash"))),
        Move::Upheaval { what: Upheaval::Switch, and_rest: false },
        Move::LongRest,
        Move::Rest,
    ];
    let setup = Setup { referenced: true, rollback: true, ..rolled_out() };
    replay(setup, &moves);
    replay(setup, &[Upheaval::Switch, Upheaval::RestoreFromBackup, Upheaval::Switch].map(upheaval));
}

#[test]
fn a_switch_at_a_stop_does_not_stall_on_our_own_partition() {
    let paced = Paced { stop: Some((1, StopGate::Approval)), most_down: 1, ..Paced::default() };
    replay(
        Setup { paced: Some(paced), ..rolled_out() },
        &[change(0, Change::Image("v2")), upheaval(Upheaval::Switch), Move::Rest],
    );
}

#[test]
fn a_restore_does_not_open_the_last_stop() {
    let paced = Paced { stop: Some((3, StopGate::Approval)), most_down: 1, ..Paced::default() };
    replay(
        Setup { paced: Some(paced), ..rolled_out() },
        &[change(0, Change::Image("v2")), upheaval(Upheaval::RestoreFromBackup), Move::Rest],
    );
}

#[test]
fn a_reference_that_is_recreated_while_the_status_is_lost_gives_its_new_pod_its_hook() {
    let moves =
        [Move::Edit(Edit::All(Change::Image("v2"))), Move::DeleteWorkload { step: 0, orphan: true }, Move::StatusLost];
    let paced = Paced { hooks: true, most_down: 1, ..Paced::default() };
    replay(Setup { referenced: true, paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn no_rollback_begins_for_a_step_that_went_down_as_a_reference() {
    let broken = [Move::DeleteWorkload { step: 1, orphan: false }, Move::Edit(Edit::All(Change::Image("crash")))];
    for and_rest in [false, true] {
        let moves = [&broken[..], &[Move::Upheaval { what: Upheaval::Switch, and_rest }]].concat();
        replay(Setup { referenced: true, rollback: true, ..rolled_out() }, &moves);
    }
}

#[test]
fn the_partition_of_a_suspension_is_not_taken_for_the_templates_when_the_status_is_lost() {
    let release = Move::Edit(Edit::All(Change::Image("v2")));
    let suspend = Move::Edit(Edit::Suspend(true));
    replay(rolled_out(), &[release, Move::Run(1, Lag::None), suspend, Move::Rest, Move::StatusLost]);
}

#[test]
fn an_eviction_does_not_pass_on_a_job_from_before_the_status_was_lost() {
    let paced = Paced { step: 0, on_delete: false, stop: None, hooks: true, calls: false, most_down: 1 };
    let moves = [Move::Drain(2), Move::Run(3, Lag::None), Move::Run(1, Lag::None), Move::StatusLost, Move::Drain(2)];
    replay(Setup { referenced: true, drains: true, paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn a_hold_is_given_back_where_the_owners_partition_keeps_the_pods_on_another_name() {
    let paced = Paced { step: 0, on_delete: false, stop: None, hooks: false, calls: true, most_down: 1 };
    let moves = [
        Move::Upheaval { what: Upheaval::UpgradeControlPlane, and_rest: false },
        upheaval(Upheaval::RestoreFromBackup),
        Move::Edit(Edit::All(Change::Image("crash"))),
        Move::Rest,
        Move::Edit(Edit::Revert),
        change(0, Change::Partition(Some(2))),
        Move::Run(1, Lag::None),
    ];
    replay(Setup { referenced: true, paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn a_partition_that_the_new_owner_has_written_before_a_switch_is_kept() {
    let paced = Paced { step: 0, on_delete: false, stop: None, hooks: false, calls: false, most_down: 1 };
    let mut setup = Setup { paced: Some(paced), ..rolled_out() };
    setup.gates_at[0] = Some(1);
    let moves = [
        Move::Edit(Edit::Window(false)),
        change(0, Change::Partition(Some(1))),
        Move::Edit(Edit::Suspend(true)),
        Move::Upheaval { what: Upheaval::Switch, and_rest: false },
    ];
    replay(setup, &moves);
}

#[test]
fn a_template_that_is_put_back_under_a_new_name_is_not_aborted() {
    let moves = [
        Move::Upheaval { what: Upheaval::UpgradeControlPlane, and_rest: false },
        Move::EditByHand(1, Change::Image("v3")),
    ];
    replay(Setup { gates_at: [None, Some(1), None, None, Some(1)], ..rolled_out() }, &moves);
}

#[test]
fn a_partition_that_the_new_owner_has_written_under_a_hold_is_kept() {
    let paced = Paced { step: 1, on_delete: false, stop: None, hooks: false, calls: false, most_down: 1 };
    let moves = [
        change(1, Change::Image("crash")),
        change(1, Change::Partition(Some(1))),
        Move::Rest,
        Move::Upheaval { what: Upheaval::Switch, and_rest: false },
    ];
    replay(Setup { parallel: true, paced: Some(paced), ..Setup::default() }, &moves);
}

#[test]
fn a_lower_partition_of_the_new_owner_is_kept_in_the_middle_of_a_pod_rollout() {
    let paced = Paced { step: 0, on_delete: false, stop: None, hooks: false, calls: false, most_down: 1 };
    let moves = [
        Move::PodFails(0, 0),
        Move::Run(2, Lag::None),
        change(0, Change::Partition(Some(1))),
        Move::Upheaval { what: Upheaval::Switch, and_rest: true },
        Move::Edit(Edit::Revert),
    ];
    replay(Setup { paced: Some(paced), ..rolled_out() }, &moves);
}

#[test]
fn a_lost_status_between_two_pods_of_a_reference_does_not_vouch_for_its_template() {
    let paced = Paced { step: 0, on_delete: false, stop: None, hooks: true, calls: false, most_down: 1 };
    let moves = [
        Move::Rest,
        Move::Edit(Edit::All(Change::Image("v2"))),
        Move::Run(3, Lag::None),
        Move::SecondsPass(3),
        Move::Run(3, Lag::None),
        Move::StatusLost,
        Move::Run(1, Lag::Operator),
        Move::Run(1, Lag::ChainCache),
    ];
    replay(Setup { referenced: true, paced: Some(paced), ..Setup::default() }, &moves);
}

#[test]
fn orphaned_pods_go_one_by_one_though_their_revision_has_left_the_history() {
    let paced = Paced { step: 0, on_delete: false, stop: None, hooks: true, calls: true, most_down: 1 };
    let moves = [
        Move::Run(2, Lag::Kubelet),
        Move::Edit(Edit::Suspend(true)),
        Move::Run(3, Lag::Owner),
        Move::Edit(Edit::All(Change::Image("crash"))),
        Move::Run(1, Lag::None),
        Move::DeleteWorkload { step: 0, orphan: true },
        change(0, Change::Image("v2")),
        Move::Run(1, Lag::None),
    ];
    replay(Setup { paced: Some(paced), ..Setup::default() }, &moves);
}
