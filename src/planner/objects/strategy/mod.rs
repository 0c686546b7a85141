//! How a workload's pods are replaced. This is the one place that chooses a [`Strategy`].

mod interface;
mod on_delete;
mod rolling_update;

pub(crate) use self::interface::{Overshoot, Strategy};
use self::{on_delete::OnDelete, rolling_update::RollingUpdate};
use super::workload::{UpdateStrategy, Workload};

pub(crate) fn of(workload: &Workload) -> &'static dyn Strategy {
    match workload.strategy {
        UpdateStrategy::OnDelete => &OnDelete,
        // One that we do not know stalls its chain before any pod goes.
        UpdateStrategy::Rolling | UpdateStrategy::Partitioned(_) | UpdateStrategy::Unknown(_) => &RollingUpdate,
    }
}
