//! Pods that block a fix (guarantee 5).
//!
//! A StatefulSet does not replace a broken pod even once its template is fixed (kubernetes/kubernetes#67250).

use super::{
    child::{Child, Strategy},
    pod::Pod,
};

/// The unready pods on superseded templates whose deletion would help, lowest first.
pub(crate) fn blocking<'a>(child: &Child, pods: &'a [Pod]) -> Vec<&'a Pod> {
    if child.deleting || !child.is_observed() || pods.iter().any(|pod| pod.terminating) {
        return Vec::new();
    }
    let superseded = pods.iter().filter(|pod| !pod.ready && pod.revision != child.status.update_revision);
    superseded.filter(|pod| would_come_back_different(child, pod)).collect()
}

/// A pod that would come back as it was would be deleted for ever.
fn would_come_back_different(child: &Child, pod: &Pod) -> bool {
    let status = &child.status;
    match child.strategy {
        Strategy::OnDelete => false,
        Strategy::Partitioned(_) => child.updates(pod.ordinal) || pod.revision != status.current_revision,
        Strategy::Rolling => {
            let others_on_current = status.current_replicas.saturating_sub(1);
            pod.revision != status.current_revision
                || pod.ordinal >= child.first_ordinal.saturating_add(others_on_current)
        }
    }
}
