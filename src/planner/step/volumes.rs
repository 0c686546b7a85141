//! `growVolumes`: a gate before the write. The claims grow, and then the StatefulSet is created anew with larger claim templates.
//!
//! Our writes always name the sizes that the StatefulSet has, so only that gate changes one, and nothing shrinks.

use super::{
    context::{Context, Direction},
    driver::Order,
    state::Step,
};
use crate::{
    planner::{
        objects::{VolumeClaim, Workload, bytes},
        protocol::{Action, Asking, Wait, plugin_command},
    },
    resource::{Regrowth, Volumes},
};

impl Step<'_> {
    pub(super) fn note_volumes(&mut self, workload: Option<&Workload>) -> Asking<()> {
        let is_known =
            |workload: &&Workload| self.state.cache.volumes.as_ref().is_some_and(|known| known.uid == workload.id.uid);
        // Sizes outlast the field, since a revert of the edit that set it must still get through.
        let is_tracked = self.cx.chain.spec.grow_volumes || self.state.cache.volumes.is_some();
        if !is_tracked || self.spec.is_referenced() {
            self.state.cache.volumes = None;
        } else if let Some(workload) = workload.filter(|workload| !is_known(workload)) {
            let sizes = self.cx.observed.inspection(workload)?.sizes.clone();
            self.state.cache.volumes = Some(Box::new(Volumes { uid: workload.id.uid.clone(), sizes, checked: None }));
        }
        Ok(())
    }

    fn regrowing(&self) -> Option<&Regrowth> {
        self.cx.chain.status.as_ref()?.regrowing.as_ref()
    }

    pub fn owes_growth(&self) -> bool {
        let is_under_way = self.regrowing().is_some_and(|regrowth| {
            self.workload
                .is_some_and(|workload| workload.id.name == regrowth.stateful_set && workload.id.uid != regrowth.uid)
        });
        let is_due = self.cx.direction == Direction::Forward && self.workload.is_some() && !self.is_skipped();
        is_due
            && self.state.cache.volumes.is_some()
            && !self.carries_target()
            && (is_under_way || !self.claim_sizes().larger().is_empty())
    }

    /// Then each file system grows when its new pod mounts it.
    fn restarts_all_pods(&self) -> Asking<bool> {
        Ok(self.target.partition() == 0 && self.cx.observed.replaces_pods(self.manifest(Order::OutOfTurn))?)
    }

    /// Finds a claim that we asked to grow for a template that has been taken back.
    pub(super) fn find_excess_request(&mut self) -> Asking<()> {
        let Context { observed, now, .. } = self.cx;
        let Some(known) = self.state.cache.volumes.as_ref().filter(|known| known.checked.is_some()) else {
            return Ok(());
        };
        if self.claim_sizes().larger().is_empty()
            && let Some(claims) = observed.if_available(observed.claims(), now)?
        {
            self.excess_request = claims.iter().find_map(|claim| {
                let lower = claim.lower_request(claim.size_in(&self.target.name, &known.sizes)?)?;
                Some(Action::GrowClaim(Box::new(claim.clone()), lower))
            });
            if self.excess_request.is_none() {
                if let Some(known) = &mut self.state.cache.volumes {
                    known.checked = None;
                }
            }
        }
        Ok(())
    }

    /// What the gate waits for, and what helps. It is open once it is no longer owed.
    pub(super) fn grow(&self) -> Asking<(Wait, Option<Action>)> {
        let (name, sizes) = (&self.target.name, self.claim_sizes().larger());
        let is_ours = |regrowth: &Regrowth| self.workload.is_some_and(|workload| workload.id.uid == regrowth.uid);
        let Some(workload) = self.workload.filter(|workload| !workload.deleting && !sizes.is_empty()) else {
            return Ok((Wait::Regrowing(name.clone()), None));
        };
        let claims = self.cx.observed.claims()?.iter().filter_map(|claim| Some((claim, claim.size_in(name, &sizes)?)));
        let waiting = |(claim, size): (&VolumeClaim, &String)| Wait::Claim {
            claim: claim.id.name.clone(),
            capacity: claim.capacity.clone(),
            size: size.clone(),
            trouble: claim.trouble.clone(),
        };
        // The claim of a pod that has just been added cannot grow until it is bound.
        let request = |claim: &VolumeClaim, size: &String| {
            let is_short = bytes(&claim.request) < bytes(size) && !claim.capacity.is_empty();
            if is_short { Some(size.clone()) } else { claim.lower_request(size) }
        };
        if let Some((claim, size, request)) =
            claims.clone().find_map(|(claim, size)| Some((claim, size, request(claim, size)?)))
        {
            return Ok((waiting((claim, size)), Some(Action::GrowClaim(Box::new(claim.clone()), request))));
        }
        let short = claims.filter(|(claim, size)| bytes(&claim.capacity) < bytes(size));
        if let Some(growing) = short.clone().find(|(claim, _)| !claim.awaits_file_system || claim.trouble.is_some()) {
            return Ok((waiting(growing), None));
        }
        let is_mounted =
            |claim: &VolumeClaim| claim.ordinal().is_some_and(|ordinal| workload.ordinals().contains(&ordinal));
        if let Some((claim, size)) = short.clone().find(|(claim, _)| is_mounted(claim))
            && !self.restarts_all_pods()?
        {
            let restart = plugin_command(self.cx.chain, "restart");
            return Ok((Wait::FileSystem { claim: claim.id.name.clone(), size: size.clone(), restart }, None));
        }
        // The status remembers one StatefulSet at a time.
        if let Some(other) = self.regrowing().filter(|regrowth| !is_ours(regrowth)) {
            return Ok((Wait::Regrowing(other.stateful_set.clone()), None));
        }
        let pending = short.map(|(claim, _)| claim.id.name.clone()).collect();
        let regrowth = Regrowth { stateful_set: name.clone(), uid: workload.id.uid.clone(), sizes: sizes.clone() };
        Ok((Wait::Regrowing(name.clone()), Some(Action::Orphan(workload.id.clone(), regrowth, pending))))
    }
}
