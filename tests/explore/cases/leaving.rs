//! Deleting a chain.

use super::{change, rolled_out};
use crate::{
    moves::{Edit, Fault, Lag, Move, Setup},
    replay,
    template::Change,
};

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
fn a_deleted_chain_takes_its_statefulsets_last_to_first() {
    replay(rolled_out(), &[Move::Edit(Edit::Delete), Move::LongRest]);
}

#[test]
fn a_chain_that_is_deleted_with_its_statefulsets_orphaned_deletes_none() {
    replay(rolled_out(), &[Move::Edit(Edit::DeleteOrphaning), Move::Rest]);
}

#[test]
fn a_reference_that_was_created_anew_is_let_go_though_the_cache_lacks_it() {
    let moves = [
        Move::DeleteWorkload { step: 0, orphan: false },
        Move::Edit(Edit::All(Change::Image("v2"))),
        Move::Operate(1, Fault::None),
        Move::Run(3, Lag::WorkloadCache),
        Move::Edit(Edit::Delete),
        Move::Run(1, Lag::WorkloadCache),
    ];
    replay(Setup { referenced: true, ..rolled_out() }, &moves);
}
