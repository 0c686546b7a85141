//! Whose turn it is, and who is blamed.

use super::{change, rolled_out};
use crate::{
    moves::{Edit, Fault, Lag, Move, Setup},
    replay,
    template::Change,
};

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
fn a_fix_does_not_wait_for_a_step_that_crashes() {
    let moves = [change(1, Change::Image("crash")), Move::Rest, Move::Edit(Edit::All(Change::Image("v3"))), Move::Rest];
    replay(rolled_out(), &moves);
}

#[test]
fn a_broken_step_is_blamed_before_an_unchanged_one_that_it_takes_down() {
    replay(rolled_out(), &[change(1, Change::Image("crash")), Move::Rest, Move::PodFails(0, 0), Move::Rest]);
}

#[test]
fn steps_are_created_together_though_the_first_is_not_ready() {
    let moves = [Move::Edit(Edit::All(Change::Image("unready"))), Move::Rest];
    replay(Setup { creates_together: true, ..Setup::default() }, &moves);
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
fn the_step_after_a_deployment_waits_for_its_old_pods_whenever_they_are_slow_to_stop() {
    let mut setup = Setup { referenced: true, ..rolled_out() };
    setup.deployments[0] = true;
    for turns in 1..24 {
        let release =
            [Move::Edit(Edit::All(Change::Image("v2"))), Move::Run(6, Lag::Operator), Move::Run(1, Lag::None)];
        let rollout = [Move::SecondsPass(40), Move::Run(turns, Lag::None), Move::Run(4, Lag::Kubelet)];
        replay(setup, &[release, rollout].concat());
    }
}

#[test]
fn a_step_that_a_suspension_has_stopped_between_two_pods_lets_a_new_revision_begin() {
    let release = |image| Move::Edit(Edit::All(Change::Image(image)));
    let suspend = Move::Edit(Edit::Suspend(true));
    replay(
        rolled_out(),
        &[change(1, Change::Image("v2")), Move::Run(1, Lag::None), suspend, Move::Rest, release("v3")],
    );
}

#[test]
fn a_step_that_breaks_after_its_rollback_holds_the_next_release() {
    let moves = [
        change(2, Change::Image("crash")),
        Move::LongRest,
        Move::FirstImageBreaks(2),
        Move::Edit(Edit::All(Change::Image("v2"))),
        Move::Rest,
    ];
    replay(Setup { rollback: true, ..rolled_out() }, &moves);
}
