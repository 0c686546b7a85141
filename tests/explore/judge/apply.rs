//! Whether a template may be written now.

use rolloutchain::internals::{JobState, Manifest, RolloutChain, RolloutChainStatus, StepSpec, keys};

use super::{Flight, Judge, Write, are_peers, is_kept, name, release, spec_of, template};
use crate::{
    cluster::Cluster,
    rule::{Rule, Verdict, require},
    stateful_set::Set,
    template::Template,
    user::DEADLINE,
    volumes::size_in,
};

/// A write that is about to succeed.
#[derive(Clone, Copy)]
struct Case<'a> {
    cluster: &'a Cluster,
    chain: &'a RolloutChain,
    status: &'a RolloutChainStatus,
    step: &'a StepSpec,
    position: usize,
    new: Template,
}

impl Judge {
    pub(super) fn apply(&mut self, manifest: &Manifest, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        let (set, new, annotations) =
            (&manifest.target.name, Template::of(&manifest.target.template.spec), &manifest.metadata.annotations);
        let (status, last, live) = (chain.status.as_ref().unwrap(), self.writes.get(set), cluster.sets.get(set));
        let position = chain.spec.steps.iter().position(|step| name(step) == *set).unwrap();
        let case = Case { cluster, chain, status, step: &chain.spec.steps[position], position, new };
        let is_recorded =
            status.observed_generation == annotations.generation && status.revision == annotations.revision;
        require!(Rule::RecordedFirst, is_recorded, "revision {} is not in the status", annotations.revision);
        if let Some(last) = last {
            require!(
                Rule::RecordedFirst,
                last.generation <= annotations.generation,
                "a later generation is overwritten"
            );
            let moves_partition = live.is_some_and(|live| {
                live.spec.partition != manifest.partition().or(new.partition)
                    || live.workload.hold.is_some()
                    || live.workload.is_before_stop
            });
            // A rollback keeps a larger size, which a revert then gives up.
            let resizes = live.is_some_and(|live| Some(live.spec.replicas) != manifest.replicas);
            require!(
                Rule::Untouched,
                last.template != new || last.tampered || moves_partition || resizes,
                "the unchanged {set} is written"
            );
        }
        if let Some(live) = live.filter(|live| live.size.is_some()) {
            require!(Rule::Volumes, live.size == size_in(manifest), "{set} is written with another size of claim");
        }
        if let Some(live) = live.filter(|_| status.rollback.is_some()) {
            require!(Rule::NothingLost, manifest.replicas >= Some(live.spec.replicas), "a rollback shrinks {set}");
        }

        let is_return = live.is_none() && last.is_some_and(|last| last.template == new || last.reported == Some(new));
        if let Some(last) = last.filter(|last| {
            live.is_none() && last.is_reported && !self.forgotten.contains(set) && is_kept(set, last, cluster)
        }) {
            require!(Rule::ComesBack, last.template == new, "{set} comes back on another template");
        }
        let only_moves_partition = live.is_some() && last.is_some_and(|last| last.template == new && !last.tampered);
        if !is_return && !only_moves_partition {
            self.turn(case)?;
        }
        // Taking back a field that has the right value leaves the pods as they are.
        let is_idle = live.is_some_and(|live| live.wanted() == new && live.workload.is_observed());
        let was_rolled_out = last.is_some_and(|last| last.template == new && last.flight >= Flight::Landed);
        let has_landed =
            is_idle && (was_rolled_out || live.is_some_and(|live| self.rolled_out.contains(&spec_of(live))));
        if has_landed {
            self.first_ready.entry((set.clone(), new)).or_insert(cluster.now);
        }
        let write = Write {
            template: new,
            is_reported: false,
            reported: last.and_then(|last| last.reported),
            at: cluster.now,
            generation: annotations.generation,
            flight: if has_landed { Flight::Landed } else { Flight::Rolling },
            best: None,
            progress: None,
            // It comes back at the size that it had, which may have been a hand edit.
            tampered: live.is_none() && manifest.replicas != Some(new.replicas),
        };
        self.writes.insert(set.clone(), write);
        Ok(())
    }

    fn turn(&self, case: Case) -> Verdict {
        let Case { chain, status, step, .. } = case;
        if status.rollback.is_none() {
            let is_valid = chain.spec.steps.iter().all(|step| template(step).image != "invalid");
            require!(Rule::CheckedFirst, is_valid, "{} is written though a step is invalid", step.name);
        }
        self.places(case)?;
        if status.reverting || status.rollback.is_some() {
            self.hold(Rule::HoldGoingBack, case)?;
            self.unwinding(case)
        } else {
            self.hold(Rule::Hold, case)?;
            self.order(case)?;
            self.entry_gates(case)
        }
    }

    fn places(&self, case @ Case { chain, step, .. }: Case) -> Verdict {
        let is_back = case.status.reverting || case.status.rollback.is_some();
        let flies = |member: &&StepSpec| self.is_in_flight(member, case) && !(is_back && self.cannot_finish(member));
        let flying =
            chain.spec.steps.iter().filter(|other| are_peers(chain, &other.name, &step.name)).filter(flies).count();
        // A fix for one in flight takes no other place.
        let has_begun = self
            .writes
            .get(&name(step))
            .is_some_and(|last| last.flight < Flight::SeenLanded || last.tampered || step.goes_pod_by_pod());
        let is_exempt = has_begun
            || chain.spec.hold_while_degraded == Some(true)
            || chain.spec.creation.is_some() && self.is_new(step);
        if step.group.is_some() && !is_exempt {
            require!(Rule::Places, flying < chain.spec.places(), "{} is written with {flying} in flight", step.name);
        }
        Ok(())
    }

    fn hold(&self, rule: Rule, Case { cluster, chain, step, status, new, .. }: Case) -> Verdict {
        let is_disturbed = |set: &Set| chain.spec.hold_while_degraded.is_some() || set.loses_pods_to(new);
        let is_up = self
            .in_plain_sight(&name(step), cluster)
            .filter(|set| !self.pace.as_ref().is_some_and(|pace| pace.is_starting(set)))
            .is_some_and(|set| set.is_up() && !set.pods.is_empty() && is_disturbed(set));
        if is_up { self.others_are_up(rule, step, chain, status, cluster) } else { Ok(()) }
    }

    /// What `holdWhileDegraded` asks of the steps outside this one's group, before a ready pod of it may go.
    pub(super) fn others_are_up(
        &self,
        rule: Rule,
        step: &StepSpec,
        chain: &RolloutChain,
        status: &RolloutChainStatus,
        cluster: &Cluster,
    ) -> Verdict {
        let counts =
            |other: &&StepSpec| !are_peers(chain, &other.name, &step.name) && !self.is_skipped_in(other, status);
        for other in chain.spec.steps.iter().filter(counts) {
            let is_up = self
                .in_plain_sight(&name(other), cluster)
                .is_none_or(|set| set.workload.status.ready_replicas >= set.spec.replicas);
            let had_rolled_out = self.writes.get(&name(other)).is_some_and(|write| {
                write.flight == Flight::SeenLanded
                    && !write.tampered
                    && self.completed.template_of(other) == Some(write.template)
            });
            let rule = match chain.spec.hold_while_degraded {
                Some(true) => rule,
                None if had_rolled_out && !self.forgotten.contains(&name(other)) => Rule::DefaultHold,
                _ => continue,
            };
            require!(rule, is_up, "{} is disturbed while {} is down", step.name, other.name);
        }
        Ok(())
    }

    fn unwinding(&self, case @ Case { chain, step, position, new, .. }: Case) -> Verdict {
        require!(
            Rule::Unwinding,
            self.completed.is_restored_by(step, new),
            "{new:?} is not from the last completed revision"
        );
        // Under a hold, a step that is down goes before those that it keeps back.
        let is_up = |set: &Set| set.is_up() && !self.pace.as_ref().is_some_and(|pace| pace.is_starting(set));
        if chain.spec.hold_while_degraded == Some(true)
            && !self.in_plain_sight(&name(step), case.cluster).is_some_and(is_up)
        {
            return Ok(());
        }
        for later in chain.spec.steps[position + 1..]
            .iter()
            .filter(|later| self.completed.template_of(later).is_some() && !are_peers(chain, &later.name, &step.name))
        {
            let is_restored =
                self.writes.get(&name(later)).is_some_and(|write| self.completed.is_restored_by(later, write.template));
            require!(
                Rule::Unwinding,
                is_restored && (!self.is_in_flight(later, case) || self.cannot_finish(later)),
                "{} is not restored first",
                later.name
            );
        }
        Ok(())
    }

    fn order(&self, case @ Case { cluster, chain, step, position, new, .. }: Case) -> Verdict {
        require!(Rule::Order, new == template(step), "{} gets a template that is not its own", step.name);
        let goes_with = |other: &StepSpec| {
            let is_up =
                self.in_plain_sight(&name(step), cluster).is_some_and(|set| set.workload.status.ready_replicas > 0);
            are_peers(chain, &other.name, &step.name)
                || chain.spec.creation.is_some() && !is_up && self.is_new(step) && self.is_new(other)
        };
        for other in chain.spec.steps.iter().filter(|other| !goes_with(other)) {
            let is_superseded =
                self.writes.get(&name(other)).is_some_and(|write| write.template != template(other) || write.tampered);
            require!(
                Rule::OneAtATime,
                !self.is_in_flight(other, case) || is_superseded && self.cannot_finish(other),
                "{} is written while {} is in flight",
                step.name,
                other.name
            );
        }

        // Under a hold, a step that is down may go before those that it holds.
        let is_up = |set: &Set| set.has_rolled_out() && !self.pace.as_ref().is_some_and(|pace| pace.is_starting(set));
        let may_be_down =
            self.writes.contains_key(&name(step)) && !self.in_plain_sight(&name(step), cluster).is_some_and(is_up);
        if chain.spec.hold_while_degraded == Some(true) && may_be_down {
            return Ok(());
        }
        let is_fix = self.writes.get(&name(step)).is_some_and(|last| last.flight < Flight::SeenLanded);
        for earlier in
            chain.spec.steps[..position].iter().filter(|earlier| !self.is_skipped(earlier, case) && !goes_with(earlier))
        {
            let is_unchanged = self.first_ready.contains_key(&release(earlier))
                && self.writes[&name(earlier)].template == template(earlier);
            require!(
                Rule::Order,
                self.has_landed(earlier) || is_fix && is_unchanged,
                "{} is written before {} is ready",
                step.name,
                earlier.name
            );
            self.require_exit_gates(Rule::Gates, earlier, cluster.now)?;
        }
        Ok(())
    }

    /// Whether it has never been reported done with a pod.
    pub(super) fn is_new(&self, step: &StepSpec) -> bool {
        !self.done_with.contains_key(&name(step))
    }

    fn entry_gates(&self, case @ Case { cluster, status, step, new, .. }: Case) -> Verdict {
        let is_new = self.writes.get(&name(step)).is_none_or(|last| last.template != new)
            && !self.first_ready.contains_key(&release(step));
        if !is_new || self.is_skipped(step, case) || self.forgotten.contains(&name(step)) {
            return Ok(());
        }
        if step.approval.is_some() {
            require!(
                Rule::Gates,
                self.is_overridden(keys::APPROVE, step, status.revision),
                "{} was not approved",
                step.name
            );
        }
        if step.before.is_some() {
            let mut hooks = cluster.jobs.values().filter(|job| job.id.name.contains("-before-") && job.pod.is_none());
            let has_run = hooks.any(|job| job.revision == status.revision && job.state == JobState::Succeeded);
            require!(Rule::Gates, has_run, "the before hook of {} has not succeeded", step.name);
        }
        Ok(())
    }

    fn is_skipped(&self, step: &StepSpec, Case { status, .. }: Case) -> bool {
        self.is_skipped_in(step, status)
    }

    pub(super) fn is_skipped_in(&self, step: &StepSpec, status: &RolloutChainStatus) -> bool {
        let skips = if status.rollback.is_none() { &self.overrides } else { &self.late_overrides };
        skips.contains(&(keys::SKIP.into(), format!("{}@{}", step.name, status.revision)))
    }

    /// Whether its template crashes, or leaves it to a person to delete the pods.
    fn cannot_finish(&self, step: &StepSpec) -> bool {
        self.writes.get(&name(step)).is_some_and(|write| {
            write.template.image == "crash"
                || self.has_crashed.iter().any(|pod| pod.starts_with(&name(step)))
                || write.template.partition.is_none()
        })
    }

    /// Whether a step's last write is still working through its pods, and has time left.
    fn is_in_flight(&self, step: &StepSpec, case: Case) -> bool {
        let flying = |write: &Write| {
            write.flight == Flight::Rolling
                && !write.tampered
                && case.cluster.now.duration_since(write.at).as_secs() < DEADLINE
        };
        let is_paused = self.pace.as_ref().is_some_and(|pace| pace.name == name(step) && !pace.is_moving());
        let set = case.cluster.sets.get(&name(step));
        let is_held = set.is_some_and(|set| set.workload.hold.is_some() || set.is_between_pods());
        self.writes.get(&name(step)).is_some_and(flying) && !is_paused && !is_held && !self.is_skipped(step, case)
    }
}
