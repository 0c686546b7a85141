//! Histories that are too rare to leave to the seed.

use crate::{
    moves::{Edit, Fault, Lag, Move, Setup},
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
        Move::EditChildByHand(1, Change::Image("v3")),
        Move::Run(1, Lag::Controller),
        Move::SecondsPass(700),
        Move::Edit(Edit::All(Change::Image("v2"))),
        Move::Operate(7, Fault::None),
    ];
    replay(Setup { starts_rolled_out: true, hold_while_degraded: true, ..Setup::default() }, &moves);
}
