//! What a step asks of the source of its template.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    planner::{
        objects::{Pod, Workload, readiness::Unready},
        protocol::{Action, Asking, Decision, Observed, Stall},
        render::{Manifest, Snapshot, Target},
        step::{context::Context, facts::Step, position::Order},
    },
    resource::RolloutChain,
};

pub(crate) trait Source {
    /// Whether the chain creates the workload and writes its spec, and so may delete it.
    fn owns_workload(&self) -> bool;

    /// The step's target, given what the chain alone says of it.
    fn target(&self, chain: &RolloutChain, observed: &Observed, specified: Target) -> Asking<Target>;

    /// The target that takes the step back to a completed revision, if the chain can.
    fn restore(&self, cx: Context, specified: &Target, completed: &Snapshot) -> Asking<Option<Target>>;

    /// Notes what only this source keeps track of, once the step's workload is known.
    fn observe(&self, step: &mut Step) -> Asking<()>;

    fn carries_target(&self, step: &Step, workload: &Arc<Workload>) -> Asking<bool>;

    /// Whether the workload is ready, by the partition that it has in the end.
    fn readiness(&self, step: &Step, workload: &Arc<Workload>) -> Asking<Result<(), Unready>>;

    /// Whether the workload's counters can add up with the wrong pods.
    fn needs_pods(&self, step: &Step, workload: &Workload) -> bool;

    /// Notes how far the partition is ours, once the step's readiness is known.
    fn note_partition(&self, _: &mut Step, _: &Workload) {}

    /// The partition that it has in the end.
    fn floor(&self, step: &Step, workload: &Workload) -> i32;

    /// Why the step cannot have its workload.
    fn check(&self, step: &Step) -> Result<(), Stall>;

    /// The write of its target, for a dry run, if the chain writes that.
    fn manifest(&self, step: &Step) -> Option<Box<Manifest>>;

    /// Whether its target replaces running pods.
    fn replaces_pods(&self, step: &Step, workload: &Workload) -> Asking<bool>;

    /// Whether its target takes a running pod down, to replace or to remove it.
    fn takes_pods_down(&self, step: &Step, workload: &Workload) -> Asking<bool>;

    /// Begins the step's turn. Unless it goes pod by pod, that lets all its pods go.
    fn stage(&self, step: &Step, order: Order) -> Decision;

    /// Whether the counters leave room for pods that we have yet to let go.
    fn may_have_pods_left(&self, step: &Step, workload: &Workload) -> bool;

    /// Whether the partition has to come down to the template's, even once no pod is left.
    fn owes_partition(&self, step: &Step, workload: &Workload) -> bool;

    /// Lets the pods from this index up go. `pod` is the one that this is for.
    fn set_partition(&self, step: &Step, partition: i32, pod: Option<&Pod>) -> Option<Action>;

    /// Keeps this pod, and those that its controller would replace after it, until the step is staged again.
    fn hold_back(&self, step: &mut Step, next: &Pod) -> Option<Action>;

    /// Until when a write that the step needs waits, because someone keeps undoing it.
    fn paused_until(&self, _: &Step) -> Option<Timestamp> {
        None
    }

    /// The write that cannot wait for anything, since pods may change out of turn until then.
    fn urgent_write(&self, _: &Step) -> Option<Decision> {
        None
    }

    /// The write that ends a hold with no pod left to keep, which comes behind the hand-off.
    fn give_back(&self, _: &Step) -> Option<Decision> {
        None
    }

    /// Whether pods are kept from a template that someone else has written, for its turn or for a gate.
    fn is_held_back(&self, step: &Step) -> bool;

    /// What "done" does not mean for this workload.
    fn caveat(&self, _: &Workload) -> Option<String> {
        None
    }
}
