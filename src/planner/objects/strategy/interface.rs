//! What a step asks of its workload's way of replacing pods.

use crate::planner::objects::{pod::Pod, pods::Pods, workload::Workload};

pub(crate) trait Strategy {
    /// Whether pods go only when someone deletes them, and so can go in any order and several at once.
    fn is_by_deletion(&self) -> bool;

    /// The outdated pods, in the order they go.
    fn order<'p>(&self, pods: &'p Pods) -> Vec<&'p Pod>;

    /// Whether another pod has to go before this one.
    fn is_early(&self, pods: &Pods, pod: &Pod) -> bool;

    /// Whether this unready pod may get the new template, with at most `most` on their way to that at once. A template that
    /// does not come up must not spread to the pods that it brings down.
    fn can_try_on(&self, pods: &Pods, unready: &Pod, most: usize) -> bool;

    /// Whether a listing could show a pod that may go. It grows with the step, so it is not made for nothing.
    fn is_worth_listing(&self, workload: &Workload, most: usize) -> bool;

    /// Whether the counters will tell which pods are updated from here on.
    fn is_contiguous(&self, pods: &Pods) -> bool;

    /// The pods as the counters then give them, if they add up.
    fn counted(&self, workload: &Workload) -> Option<Vec<Pod>>;

    /// Whether the controller is free to replace more ready pods than we have let go, and if so what to do.
    fn overshoot(&self, pods: &Pods) -> Option<Overshoot>;

    /// A broken pod that would come back as it is, and that can be let go out of order.
    fn trapped<'p>(&self, pods: &'p Pods) -> Option<&'p Pod>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overshoot {
    HoldNow,
    /// A pod is yet to be created from the new template, and a hold would give it the old one.
    AwaitPod,
}
