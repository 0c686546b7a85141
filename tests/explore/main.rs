//! Runs the real planner against a model of the cluster, through seeded histories of edits, lag, failures and crashes.
//!
//! Every write is checked against the rules, and once the faults stop the chain must finish and stay quiet. A
//! failure shrinks to a short list of moves. `HISTORIES` and `SEED` make a longer or a different run, and `RULE` judges
//! by one rule alone.

mod admission;
mod cases;
mod cluster;
mod conformance;
mod deployment;
mod drain;
mod judge;
mod moves;
mod operator;
mod owner;
mod rule;
mod server;
mod stateful_set;
mod template;
mod trace;
mod upheaval;
mod user;
mod volumes;
mod world;

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
};

use proptest::{
    strategy::Strategy,
    test_runner::{Config, RngAlgorithm, RngSeed, TestCaseError, TestError, TestRunner},
};

use strum::VariantArray;

use crate::{
    moves::{Move, Setup},
    rule::Rule,
    world::World,
};

const THREADS: u64 = 2;

static ANY_HAS_FAILED: AtomicBool = AtomicBool::new(false);

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

fn explore(seed: u64, cases: u32, histories: &impl Strategy<Value = (Setup, Vec<Move>)>) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        rng_algorithm: RngAlgorithm::XorShift,
        failure_persistence: None,
        max_shrink_iters: 2000,
        ..Config::default()
    };
    let starts = RefCell::new(HashMap::new());
    let has_failed = Cell::new(false);
    let result = TestRunner::new(config).run(histories, |(setup, moves)| {
        // One story is enough.
        if ANY_HAS_FAILED.load(Ordering::Relaxed) && !has_failed.get() {
            return Ok(());
        }
        let start = starts.borrow_mut().entry(setup).or_insert_with(|| World::at_start(setup, false)).clone();
        start.and_then(|mut world| world.play(&moves)).map_err(|why| {
            has_failed.set(true);
            ANY_HAS_FAILED.store(true, Ordering::Relaxed);
            TestCaseError::fail(why)
        })
    });
    match result {
        Ok(()) => trace::print(seed),
        Err(TestError::Fail(why, (setup, moves))) => {
            replay(setup, &moves);
            panic!("{why}, but not when it is played again");
        }
        Err(error) => panic!("{error}"),
    }
}

/// Plays one history, and tells its story if it breaks a guarantee.
#[track_caller]
fn replay(setup: Setup, moves: &[Move]) {
    let mut world = World::at_start(setup, true).unwrap_or_else(|why| panic!("broken: {why}\n{setup:?}"));
    if let Err(why) = world.play(moves) {
        panic!("broken: {why}\n{setup:?}\n{}", world.story());
    }
}

#[test]
fn the_guarantees_hold_in_every_history() {
    let (seed, cases) = (setting("SEED", 1), setting("HISTORIES", 5_000).div_ceil(THREADS));
    std::thread::scope(|scope| {
        for thread in 0..THREADS {
            let (seed, cases) = (seed * THREADS + thread, u32::try_from(cases).unwrap());
            scope.spawn(move || {
                let mut kinds = [
                    (&[][..], 1, moves::history().boxed()),
                    (&[], 8, moves::history_with_calls().boxed()),
                    (
                        &[Rule::OneBudget, Rule::EvictionHooks, Rule::Decommission],
                        4,
                        moves::history_with_drains().boxed(),
                    ),
                    (&[Rule::OldPodsGone], 6, moves::history_with_deployments().boxed()),
                    (&[Rule::Window], 8, moves::history_with_windows().boxed()),
                ];
                // A rule that judges alone gets its own histories first.
                kinds.sort_by_key(|(rules, ..)| !rules.iter().any(|rule| rule.judges_alone()));
                for (_, share, histories) in kinds {
                    explore(seed, cases.div_ceil(share), &histories);
                }
            });
        }
    });
    for rule in Rule::VARIANTS {
        println!("{rule:?} applied {} times", rule.applications());
        assert!(rule.applications() > 0, "no history gave {rule:?} anything to judge");
    }
}
