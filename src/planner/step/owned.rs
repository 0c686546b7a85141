//! The driver for a StatefulSet that the chain owns: we write its whole template, and its controller moves the pods.

use jiff::Timestamp;

use super::{
    driver::Order,
    state::{Role, Side, Step},
};
use crate::planner::{
    objects::{Annotations, ChainMetadata, HOLD, Identity, Pod, Workload, goes_with},
    protocol::{Action, Decision, Wait},
    render::{LiveState, Manifest, Target},
};
use crate::resource::Partition;

impl Step<'_> {
    /// A step that goes pod by pod gets its template under a partition that lets no pod go.
    pub(super) fn apply(&self, mut manifest: Box<Manifest>) -> Decision {
        let has_pods = self.workload.is_some() || manifest.live_state == LiveState::Deleted;
        if self.goes_pod_by_pod() && has_pods && !matches!(self.state.decisions.partition, Some(Partition::Lowered(_)))
        {
            manifest.partition = manifest.partition.map(|_| HOLD);
            // Ready under our partition is not done, and the stamp has to say so even if the status is lost.
            manifest.metadata.annotations.gated |= self.state.cache.done_with != Some(manifest.target.digest);
        }
        self.decision(Wait::Writing).doing(Action::Apply(manifest))
    }

    /// Its target, with the partition that it has in the end.
    pub fn manifest(&self, order: Order) -> Box<Manifest> {
        let mut manifest = self.manifest_of(
            self.target.clone(),
            self.gates_owed(Side::Exit).next().is_some(),
            order,
            self.live_state(),
        );
        if let Some(Partition::Lowered(partition)) = self.state.decisions.partition {
            manifest.partition = Some(partition);
        }
        manifest
    }

    /// It is no new write of the template, so the stamp stays.
    pub(super) fn apply_partition(&self, partition: i32, pod: Option<&Pod>) -> Option<Action> {
        let mut manifest = self.manifest_of(self.target.clone(), true, Order::OutOfTurn, LiveState::Clear);
        let Annotations { generation, chain_uid, own_partition, .. } = manifest.metadata.annotations;
        manifest.metadata.annotations =
            Annotations { generation, chain_uid, own_partition, ..self.workload?.annotations.clone()? };
        manifest.metadata.annotations.gated |= !self.was_done_with_target();
        manifest.partition = Some(partition);
        Some(Action::SetPartition(manifest, pod.map(|pod| pod.id.name.clone())))
    }

    /// Creates its deleted StatefulSet again, with the template that it had.
    pub fn recreate(&self, former: Target) -> Decision {
        let gated = self.state.cache.done_with != Some(former.digest) && self.gates(Side::Exit).next().is_some();
        self.apply(self.manifest_of(former, gated, Order::OutOfTurn, LiveState::Deleted))
    }

    fn manifest_of(&self, target: Target, gated: bool, order: Order, live_state: LiveState) -> Box<Manifest> {
        let (chain, adopted, annotations) =
            (self.cx.chain, self.state.cache.adopted, self.annotations(target.digest, gated, order));
        // Only housekeeping gives an existing StatefulSet an owner, since that needs a fresh look at the chain.
        let owned = goes_with(chain, adopted) && self.workload.is_none_or(|workload| workload.controller.is_some());
        let metadata = ChainMetadata { chain: chain.name().into(), step: self.spec.name.clone(), annotations, owned };
        // It may have kept a larger size than that template's, and would delete the pods that it has just taken back.
        let size = self.size(&target).max(self.reported.replicas.filter(|_| live_state == LiveState::Deleted));
        // We own the partition throughout, or a change in the fields that we own would look like a hand edit.
        let is_ours = self.spec.goes_pod_by_pod() || self.state.decisions.partition.is_some();
        let partition = (is_ours && !target.is_on_delete()).then(|| target.partition());
        let kept = self.claim_sizes().kept();
        let target = if kept.is_empty() { target } else { target.with_sizes(&kept) };
        let mut manifest = Manifest::new(target, metadata, size, self.workload.map(AsRef::as_ref), live_state);
        manifest.partition = partition;
        manifest.metadata.annotations.own_partition = partition;
        Box::new(manifest)
    }

    /// Under `scaleUp: Immediate`, gives it the pods that its target asks for, and nothing else of that.
    pub fn scale_up(&self) -> Option<Action> {
        let (workload, replicas) = self.larger_size().filter(|_| self.scaling_paused_until().is_none())?;
        Some(Action::Scale { step: self.spec.name.clone(), workload: workload.id.clone(), replicas })
    }

    /// Until when it is left smaller than its target, because someone keeps scaling it down.
    pub(super) fn scaling_paused_until(&self) -> Option<Timestamp> {
        let (workload, _) = self.larger_size()?;
        self.cx
            .observed
            .edit_conflicts
            .get(&self.target.name)?
            .paused_until(workload.annotations.as_ref()?.template, self.cx.now)
    }

    fn larger_size(&self) -> Option<(&Workload, i32)> {
        let workload = self.workload.filter(|workload| {
            workload.annotations.is_some() && !workload.deleting && self.role == Role::AsSpecified
        })?;
        Some((workload, self.target.replicas.filter(|asked| *asked > workload.replicas)?))
    }

    /// Deletes a pod that the way back has to replace.
    pub fn replace(&self, pod: &Identity) -> Decision {
        self.await_pods().doing(Action::DeletePod { workload: self.target.name.clone(), pod: pod.clone() })
    }

    pub(super) fn live_state(&self) -> LiveState {
        match self.workload {
            Some(workload) if !self.has_partition(workload) => LiveState::Clear,
            Some(workload)
                if self.was_given_target() || workload.annotations.is_none() && self.was_done_with_target() =>
            {
                LiveState::Edited
            }
            Some(_) if self.checked().is_some_and(|checked| checked.fields.is_none()) => LiveState::Obstructed,
            _ => LiveState::Clear,
        }
    }
}
