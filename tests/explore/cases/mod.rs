//! Histories that are too rare to leave to the seed.

mod gates;
mod leaving;
mod order;
mod pod_by_pod;
mod sizes;
mod upheavals;

use crate::{
    moves::{Edit, Move, Setup},
    template::Change,
};

fn rolled_out() -> Setup {
    Setup { starts_rolled_out: true, ..Setup::default() }
}

fn change(step: usize, change: Change) -> Move {
    Move::Edit(Edit::One(step, change))
}
