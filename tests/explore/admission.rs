//! The webhook in the model: others' writes and the controller's status go through the real decisions.

use rolloutchain::internals::{Counters, Held, StatusWrite, Write};

use crate::{cluster::Cluster, stateful_set::Set, template::Template};

impl Cluster {
    /// Someone else gives a StatefulSet this spec, or `adds` to its pod template.
    pub fn write_as_another(&mut self, name: &str, spec: Template, adds: bool) {
        let (has_chain, revision) =
            (self.chain.is_some(), self.chain.as_ref().and_then(|chain| Some(chain.status.as_ref()?.revision)));
        self.change_set(name, |set| {
            let (old, mut new) = (set.workload.clone(), set.clone());
            let changes_template = adds || spec.image != set.spec.image;
            let is_guarded = set.controller.has_webhook && old.chain.is_some() && (has_chain || old.hold.is_some());
            new.set_spec(spec);
            let write = Write { old: &old, new: &new.workload, changes_template, changes_max_unavailable: false };
            set.additions += usize::from(adds);
            set.store(spec, write.held().filter(|_| is_guarded));
            set.workload.generation = set.workload.generation.max(old.generation + i64::from(adds));
            if changes_template {
                set.await_turn(is_guarded);
            }
            set.added_in = set.added_in.or(revision.filter(|_| adds));
        });
    }

    pub fn create_as_another(&mut self, name: &str, spec: Template) {
        self.create_set(name, spec);
        let Some(chain) = self.chain.clone().filter(|_| self.controller.has_webhook) else { return };
        let Some((step, held)) = Held::on_creation(&chain, &self.sets[name].workload) else { return };
        self.change_set(name, |set| {
            set.store(spec, Some(held));
            set.await_turn(true);
            let workload = &mut set.workload;
            (workload.chain, workload.step) = (Some(chain.name().into()), Some(step.name.clone()));
            (workload.has_reference_label, workload.generation) = (true, 1);
        });
    }
}

impl Set {
    fn store(&mut self, spec: Template, held: Option<Held>) {
        self.set_spec(Template { partition: held.as_ref().map_or(spec.partition, |held| held.partition), ..spec });
        if let Some(held) = held {
            self.workload.hold = Some(held.hold.into());
        }
    }

    /// Notes a pod template that no pod may run yet. One that it has had before may be what its pods come back on.
    fn await_turn(&mut self, is_guarded: bool) {
        let template = self.pod_template();
        let is_new = self.revisions.iter().all(|earlier| earlier.trim_end_matches('+') != template);
        self.awaits_turn = (is_guarded && is_new).then_some(template);
    }

    /// The counters that are stored in place of the controller's.
    pub fn admitted(&self, counters: Counters) -> Counters {
        let write = StatusWrite { old: &self.workload, new: &counters };
        let pods = if write.needs_pods() { self.pods.values().cloned().collect() } else { Vec::new() };
        write.counters(&pods).filter(|_| self.controller.has_webhook).unwrap_or(counters)
    }

    pub fn store_status(&mut self, counters: Counters) {
        let is_reconciling =
            StatusWrite { old: &self.workload, new: &counters }.is_reconciling() && !self.workload.is_deployment();
        let message = self.workload.reconciling.take().unwrap_or_default();
        (self.workload.status, self.workload.reconciling) = (counters, is_reconciling.then_some(message));
    }
}
