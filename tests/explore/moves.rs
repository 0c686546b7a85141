//! What can happen, and how often.

use proptest::{prelude::*, sample::select};
use rolloutchain::internals::Gate;
use strum::VariantArray;

use crate::template::{Change, Image};

/// The steps that a chain may have. Moves name one by its index here.
pub const STEPS: [&str; 4] = ["a", "b", "c", "d"];

/// What stays the same throughout a history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[expect(clippy::struct_excessive_bools, reason = "independent switches")]
pub struct Setup {
    pub starts_rolled_out: bool,
    pub hold_while_degraded: Option<bool>,
    /// `deletionPolicy: Orphan`.
    pub orphans: bool,
    pub rollback: bool,
    pub prune: bool,
    pub parallel: bool,
    pub creates_together: bool,
    pub scales_at_once: bool,
    /// Every step has a claim template, whose size follows its image.
    pub grows_volumes: bool,
    /// From which step on they are one group, and its `maxParallel`.
    pub group: Option<(usize, u32)>,
    /// Every step starts with a `workloadRef`.
    pub referenced: bool,
    /// The operator runs without its webhook, which only templates can.
    pub lacks_webhook: bool,
    /// The feature gate `MaxUnavailableStatefulSet` is on.
    pub counts_unavailable: bool,
    /// It has `guardEvictions`, and a template that goes pod by pod has `decommission`.
    pub drains: bool,
    /// For each kind of gate, in the order they run, the step that has it.
    pub gates_at: [Option<usize>; 5],
    pub paced: Option<Paced>,
    /// Which of the references are Deployments.
    pub deployments: [bool; STEPS.len()],
}

/// A step that goes pod by pod. It starts with three.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Paced {
    pub step: usize,
    pub on_delete: bool,
    /// Its canary's one stop: after how many pods, and the gate there.
    pub stop: Option<(u32, StopGate)>,
    pub hooks: bool,
    /// Its pods' hooks are requests and no Jobs, and `onStart` is among them.
    pub calls: bool,
    /// Whenever it is OnDelete, its leader goes last and this many pods may be down.
    pub most_down: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, VariantArray)]
pub enum StopGate {
    After,
    Soak,
    Approval,
}

impl Setup {
    /// What the workload of the step with this index goes by.
    pub fn workload(&self, step: usize) -> String {
        format!("{}db-{}", if self.deployments[step] { "deployment/" } else { "" }, STEPS[step])
    }

    pub fn place_of(&self, gate: Gate) -> Option<usize> {
        // `onAbort` needs a `before` hook, and is there whenever one is.
        let gate = if gate == Gate::Abort { Gate::Before } else { gate };
        let in_order = [Gate::Approval, Gate::Before, Gate::After, Gate::Soak, Gate::Checks];
        self.gates_at[in_order.iter().position(|other| *other == gate)?]
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Move {
    /// Everything that does not lag takes this many turns.
    Run(u8, Lag),
    /// The operator alone makes this many requests, and then something happens to the next read or write.
    Operate(u8, Fault),
    /// A status write of an operator that has since died arrives.
    LateStatusArrives,
    SecondsPass(i64),
    /// Nothing lags, until no StatefulSet has changed for longer than the operator waits between two looks at pods.
    Rest,
    /// Nothing lags, and each of this many turns takes a third of a deadline.
    Crawl(u8),
    /// As `Rest`, for as many deadlines as it takes.
    LongRest,
    Edit(Edit),
    /// The step, and the ordinal.
    PodFails(usize, i32),
    DeletePod(usize, i32),
    /// In this step, the first image goes into a crash loop although it has worked.
    FirstImageBreaks(usize),
    PodsRecover,
    /// In the step that goes pod by pod, the pod with this ordinal becomes the leader.
    Elect(i32),
    Hooks(Hooks),
    Refuse(Option<Refused>),
    Prometheus(Answer),
    StatusLost,
    /// With `and_rest`, nothing else happens until the operator has dealt with it.
    Upheaval {
        what: Upheaval,
        and_rest: bool,
    },
    DeleteWorkload {
        step: usize,
        orphan: bool,
    },
    EditByHand(usize, Change),
    /// A reloader adds to the pod template of every StatefulSet.
    Reload,
    /// From now on, someone asks to evict every step's pod with this ordinal.
    Drain(i32),
    GiveUpDrains,
    /// A disruption budget refuses every eviction, or no longer does.
    DisruptionBudget(bool),
    /// The owner applies this step's manifest now.
    OwnerWrites {
        step: usize,
        names_partition: bool,
    },
}

/// What changes no template, and must restart no pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Upheaval {
    /// Every step changes between `template` and `workloadRef`.
    Switch,
    /// From here on, a template that comes back gets a second revision name.
    UpgradeControlPlane,
    RestoreFromBackup,
}

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    All(Change),
    One(usize, Change),
    Revert,
    AddOrDrop(usize),
    MoveToFront(usize),
    Suspend(bool),
    /// Gives the chain a window, which is open or not.
    Window(bool),
    Approve,
    /// For the next revision, as an annotation from a backup is.
    ApproveAhead,
    Skip(usize),
    Retry,
    Delete,
    /// With `--cascade=orphan`.
    DeleteOrphaning,
    DeleteCrd,
}

/// What every check gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, VariantArray)]
pub enum Answer {
    #[default]
    Holds,
    Empty,
    None,
}

/// What becomes of every hook.
#[derive(Clone, Copy, Debug, Default, PartialEq, VariantArray)]
pub enum Hooks {
    #[default]
    Succeed,
    Fail,
    Hang,
}

/// A kind of request that fails each time, as under a policy or with a webhook down.
#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum Refused {
    Apply,
    DryRun,
    ListPods,
    DeletePod,
    DeleteJob,
    CreateControllerRevision,
    DeleteControllerRevision,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lag {
    None,
    Controller,
    Kubelet,
    WorkloadCache,
    ChainCache,
    Operator,
    Owner,
}

#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum Fault {
    None,
    ReadFails,
    WriteFails,
    ReplyLost,
    CrashAfter,
    /// The operator dies with a status write on its way.
    CrashDuring,
}

pub fn history() -> impl Strategy<Value = (Setup, Vec<Move>)> {
    let sometimes = || prop::bool::weighted(0.25);
    let gates = prop::array::uniform(prop::option::weighted(0.15, 0..STEPS.len()));
    let hold = select(&[None, None, Some(true), Some(false)][..]);
    let switches = (prop::bool::weighted(0.8), hold, prop::bool::weighted(0.35), sometimes(), sometimes());
    let features = prop::array::uniform(prop::bool::weighted(0.15));
    let group = prop::option::weighted(0.2, (0..2_usize, 1..4_u32));
    let stop = prop::option::weighted(0.6, (select(&[1, 1, 2, 3][..]), select(StopGate::VARIANTS)));
    let paced = (0..2_usize, any::<bool>(), stop, any::<bool>(), select(&[1, 1, 2][..])).prop_map(
        |(step, on_delete, stop, hooks, most_down)| Paced { step, on_delete, stop, hooks, calls: false, most_down },
    );
    let setup = (switches, features, group, gates, prop::option::weighted(0.3, paced)).prop_map(
        |(
            switches,
            [creates_together, scales_at_once, grows_volumes, referenced, orphans, counts_unavailable, lacks_webhook],
            group,
            gates_at,
            paced,
        )| {
            let (starts_rolled_out, hold_while_degraded, rollback, prune, parallel) = switches;
            Setup {
                // Creation has to be part of the history for `creation` to matter.
                starts_rolled_out: starts_rolled_out && (prune || !creates_together),
                hold_while_degraded,
                orphans,
                rollback,
                prune,
                parallel,
                creates_together,
                scales_at_once,
                grows_volumes,
                group,
                referenced,
                lacks_webhook: lacks_webhook && !referenced,
                counts_unavailable,
                drains: false,
                deployments: [false; STEPS.len()],
                gates_at,
                paced,
            }
        },
    );
    (setup, prop::collection::vec(any_move(), 1..32))
}

fn any_image() -> impl Strategy<Value = Image> {
    select(&["v1", "v2", "v2", "v3", "v3", "crash", "crash", "unready", "invalid"][..])
}

pub fn any_change() -> impl Strategy<Value = Change> {
    prop_oneof![
        4 => any_image().prop_map(Change::Image),
        2 => (0..4).prop_map(Change::Replicas),
        1 => select(&[0, 0, 1, 2][..]).prop_map(Change::FirstOrdinal),
        2 => prop::option::weighted(0.75, 0..3).prop_map(Change::Partition),
    ]
}

fn any_move() -> impl Strategy<Value = Move> {
    let step = || 0..STEPS.len();
    let lag = select(
        &[
            Lag::None,
            Lag::None,
            Lag::Controller,
            Lag::Kubelet,
            Lag::WorkloadCache,
            Lag::ChainCache,
            Lag::Operator,
            Lag::Owner,
        ][..],
    );
    let by_hand = select(
        &[Change::Image("v3"), Change::Image("crash"), Change::Replicas(3), Change::Replicas(1), Change::Replicas(0)][..],
    );
    let upheaval = select(
        &[Upheaval::Switch, Upheaval::UpgradeControlPlane, Upheaval::UpgradeControlPlane, Upheaval::RestoreFromBackup]
            [..],
    );
    let edit = prop_oneof![
        10 => any_image().prop_map(|image| Edit::All(Change::Image(image))),
        3 => any_change().prop_map(Edit::All),
        16 => (step(), any_change()).prop_map(|(step, change)| Edit::One(step, change)),
        6 => Just(Edit::Revert),
        3 => step().prop_map(Edit::AddOrDrop),
        3 => step().prop_map(Edit::MoveToFront),
        3 => prop::bool::weighted(0.3).prop_map(Edit::Suspend),
        4 => Just(Edit::Approve),
        3 => step().prop_map(Edit::Skip),
        2 => Just(Edit::Retry),
        1 => Just(Edit::ApproveAhead),
        1 => select(&[Edit::Delete, Edit::Delete, Edit::DeleteOrphaning, Edit::DeleteCrd][..]),
    ];
    prop_oneof![
        32 => (1..9_u8, lag).prop_map(|(turns, lag)| Move::Run(turns, lag)),
        30 => edit.prop_map(Move::Edit),
        14 => (0..8_u8, select(Fault::VARIANTS)).prop_map(|(requests, fault)| Move::Operate(requests, fault)),
        8 => select(&[3, 3, 40, 700][..]).prop_map(Move::SecondsPass),
        4 => Just(Move::Rest),
        2 => Just(Move::LongRest),
        2 => (4..12_u8).prop_map(Move::Crawl),
        4 => (step(), 0..3).prop_map(|(step, ordinal)| Move::PodFails(step, ordinal)),
        1 => step().prop_map(Move::FirstImageBreaks),
        2 => Just(Move::PodsRecover),
        2 => (0..3).prop_map(Move::Elect),
        2 => (step(), 0..3).prop_map(|(step, ordinal)| Move::DeletePod(step, ordinal)),
        2 => Just(Move::LateStatusArrives),
        2 => select(Hooks::VARIANTS).prop_map(Move::Hooks),
        2 => select(Answer::VARIANTS).prop_map(Move::Prometheus),
        2 => prop::option::weighted(0.6, select(Refused::VARIANTS)).prop_map(Move::Refuse),
        5 => (step(), prop::bool::weighted(0.3)).prop_map(|(step, names_partition)| Move::OwnerWrites { step, names_partition }),
        2 => Just(Move::StatusLost),
        1 => Just(Move::Reload),
        3 => (upheaval, any::<bool>()).prop_map(|(what, and_rest)| Move::Upheaval { what, and_rest }),
        2 => (step(), any::<bool>()).prop_map(|(step, orphan)| Move::DeleteWorkload { step, orphan }),
        2 => (step(), by_hand).prop_map(|(step, change)| Move::EditByHand(step, change)),
    ]
}

/// The same, where a step's pods have requests for hooks.
pub fn history_with_calls() -> impl Strategy<Value = (Setup, Vec<Move>)> {
    history().prop_filter_map("no step goes pod by pod", |(setup, moves)| {
        Some((Setup { paced: Some(Paced { calls: true, ..setup.paced? }), ..setup }, moves))
    })
}

/// Windows that open and close, among the other moves.
pub fn history_with_windows() -> impl Strategy<Value = (Setup, Vec<Move>)> {
    let changes = prop::collection::vec((any::<prop::sample::Index>(), prop::bool::weighted(0.4)), 1..4);
    (history(), changes).prop_map(|((setup, mut moves), changes)| {
        for (place, is_open) in changes {
            moves.insert(place.index(moves.len() + 1), Move::Edit(Edit::Window(is_open)));
        }
        (setup, moves)
    })
}

/// Drains and scale-downs among the moves that leave the steps as they are, and that resize none behind the chain's back.
pub fn history_with_drains() -> impl Strategy<Value = (Setup, Vec<Move>)> {
    let more = prop_oneof![
        8 => (0..3).prop_map(Move::Drain),
        1 => Just(Move::GiveUpDrains),
        2 => prop::bool::weighted(0.5).prop_map(Move::DisruptionBudget),
        4 => (0..2_usize, 0..5).prop_map(|(step, size)| Move::Edit(Edit::One(step, Change::Replicas(size)))),
        6 => (1..9_u8).prop_map(|turns| Move::Run(turns, Lag::None)),
    ];
    let moves = prop::collection::vec(prop_oneof![3 => any_move(), 2 => more], 1..32);
    (history(), (0..2_usize, any::<[bool; 3]>()), moves).prop_map(
        |((setup, _), (step, [on_delete, hooks, calls]), mut moves)| {
            moves.retain(|one| match one {
                Move::Edit(Edit::All(change) | Edit::One(_, change)) => match change {
                    Change::Replicas(_) => !setup.referenced,
                    Change::FirstOrdinal(_) => false,
                    Change::Image(_) | Change::Partition(_) => true,
                },
                Move::Edit(edit) => {
                    matches!(edit, Edit::Revert | Edit::Suspend(_) | Edit::Approve | Edit::Skip(_) | Edit::Retry)
                }
                Move::Upheaval { .. } | Move::DeleteWorkload { .. } | Move::EditByHand(..) | Move::Reload => false,
                _ => true,
            });
            let paced = Paced {
                calls,
                ..setup.paced.unwrap_or(Paced { step, on_delete, hooks, most_down: 1, ..Paced::default() })
            };
            let setup =
                Setup { drains: true, paced: Some(paced), starts_rolled_out: true, lacks_webhook: false, ..setup };
            (Setup { scales_at_once: false, grows_volumes: false, ..setup }, moves)
        },
    )
}

/// References, of which some are Deployments. Those cannot have a template, or go pod by pod.
pub fn history_with_deployments() -> impl Strategy<Value = (Setup, Vec<Move>)> {
    (history(), any::<[bool; STEPS.len()]>()).prop_map(|((setup, mut moves), deployments)| {
        moves.retain(|one| !matches!(one, Move::Upheaval { what: Upheaval::Switch, .. }));
        let paced = setup.paced.filter(|paced| !deployments[paced.step]);
        (Setup { referenced: true, lacks_webhook: false, deployments, paced, ..setup }, moves)
    })
}
