//! The budget across steps: one step or group may have pods down at a time, and of a group `maxParallel` members.

use crate::resource::RolloutChainSpec;

/// Of the steps that have a pod down, by index, one that keeps the step `own` from losing a pod.
pub(crate) fn step_in_the_way(spec: &RolloutChainSpec, own: usize, disturbed: &[usize]) -> Option<usize> {
    let group = spec.group_of(own);
    let has_place = disturbed.contains(&own) || disturbed.len() < spec.places();
    let outsider = disturbed.iter().find(|other| !group.contains(other));
    outsider.or(disturbed.first().filter(|_| !has_place)).copied()
}
