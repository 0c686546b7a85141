//! The model of claims, their storage driver, and a StatefulSet that is created anew from a copy.

use rolloutchain::internals::{Manifest, Regrowth, Version, VolumeClaim};
use serde_json::Value;

use crate::{cluster::Cluster, moves::Hooks, stateful_set::identity, template::Template};

/// The size in the claim template that this write would store.
pub fn size_in(manifest: &Manifest) -> Option<String> {
    let spec =
        Some(&manifest.target.template.spec).filter(|spec| Template::of(spec).has_claims)?.parse::<Value>().unwrap();
    Some(spec["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"].as_str()?.into())
}

impl Cluster {
    /// Creates the claims that pods need, and grows those that ask to unless things hang.
    pub fn run_storage(&mut self) {
        let version = self.next_version();
        for (set, size) in self.sets.values().filter_map(|set| Some((set, set.size.as_ref()?))) {
            for name in set.pods.values().map(|pod| format!("data-{}", pod.id.name)) {
                let claim = || VolumeClaim {
                    id: identity(&name, version),
                    request: size.clone(),
                    capacity: size.clone(),
                    ..VolumeClaim::default()
                };
                self.claims.entry(name.clone()).or_insert_with(claim);
            }
        }
        for claim in
            self.claims.values_mut().filter(|claim| claim.capacity != claim.request && self.hooks != Hooks::Hang)
        {
            // The volume grows first, and then its file system.
            if claim.awaits_file_system {
                claim.capacity.clone_from(&claim.request);
            }
            (claim.awaits_file_system, claim.id.version) = (!claim.awaits_file_system, Version(version.to_string()));
        }
    }

    pub fn orphan(&mut self, name: &str) {
        self.copies.insert(name.into(), self.sets[name].clone());
        self.change_set(name, |set| (set.workload.deleting, set.is_orphaning) = (true, true));
    }

    pub fn restore(&mut self, Regrowth { stateful_set: name, sizes, .. }: &Regrowth) {
        let Some(old) = self.copies.remove(name).filter(|_| !self.sets.contains_key(name)) else { return };
        self.create_set(name, old.spec);
        self.change_set(name, |set| {
            (set.floor, set.size) = (old.floor, sizes.get("data").cloned());
            (set.workload.chain, set.workload.step) = (old.workload.chain, old.workload.step);
            (set.workload.annotations, set.workload.fields) = (old.workload.annotations, old.workload.fields);
            (set.workload.hold, set.awaits_turn) = (old.workload.hold, old.awaits_turn);
        });
    }
}
