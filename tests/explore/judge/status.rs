//! Whether a status tells the truth.

use rolloutchain::internals::{ConditionType, Outcome, RolloutChain, RolloutChainStatus, StepPhase, keys};

use super::{Flight, Judge, Release, name, release, template};
use crate::{
    cluster::Cluster,
    operator::REFUSAL,
    rule::{Rule, Verdict, require},
    stateful_set::Set,
    user::DEADLINE,
};

impl Judge {
    pub(super) fn status(&mut self, new: &RolloutChainStatus, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
        let old = cluster.chain.as_ref().and_then(|live| live.status.as_ref());
        require!(Rule::StatusFence, old == chain.status.as_ref(), "a status overwrites one that it has not seen");
        if old.is_none() {
            // It may have gone on writing from a cached status.
            self.note_status_lost();
        }
        let ready_at = |status: &RolloutChainStatus| {
            status.true_condition(ConditionType::Ready).map(|_| status.observed_generation)
        };
        if ready_at(new).is_some_and(|generation| generation != chain.generation()) {
            require!(Rule::HonestReady, old.and_then(ready_at) == ready_at(new), "newly Ready for an earlier spec");
        } else if ready_at(new).is_some() {
            for step in &chain.spec.steps {
                if self.is_overridden(keys::SKIP, step, new.revision) {
                    self.forget_pace(&name(step));
                    continue;
                }
                require!(Rule::HonestReady, self.has_landed(step), "Ready before {} has rolled out", step.name);
                self.require_exit_gates(Rule::HonestReady, step, cluster.now)?;
                self.require_pace_finished(step, new, cluster)?;
            }
        }
        // A status may only repeat the last one: with a refusal as its reason, or to note that a regrowth is over.
        let is_repeat = old.is_some_and(|old| old.steps == new.steps)
            && (new.observed_generation != chain.generation()
                || new.condition(ConditionType::Ready).is_some_and(|ready| ready.message == REFUSAL));
        if !chain.is_deleting() && !is_repeat {
            self.fair_deadline(old, new, cluster)?;
            self.judged_by_pods(new, chain)?;
            self.note_status(old, new, chain, cluster);
        }
        Ok(())
    }

    pub(super) fn seen_revision(
        &mut self,
        new: &RolloutChainStatus,
        chain: &RolloutChain,
        cluster: &Cluster,
    ) -> Verdict {
        let old = cluster.chain.as_ref().and_then(|live| live.status.as_ref());
        if old.is_some_and(|old| old.revision != new.revision) && !self.named_ahead.is_empty() {
            require!(
                Rule::SeenRevision,
                !self.named_ahead.contains(&new.revision),
                "revision {} was approved unseen",
                new.revision
            );
        }
        // A status that only tells of a failing request has not looked at the annotations.
        let has_looked = new.condition(ConditionType::Ready).is_some_and(|ready| ready.message != REFUSAL)
            && new.regrowing == old.and_then(|old| old.regrowing.clone());
        let named = chain.annotation(keys::APPROVE).and_then(|value| value.split_once('@')?.1.parse().ok());
        self.named_ahead = named
            .filter(|named| *named > new.revision && has_looked && new.settling_until().is_none())
            .into_iter()
            .collect();
        Ok(())
    }

    /// Judges a status that is the first to say that a step's pods have missed their deadline.
    fn fair_deadline(
        &mut self,
        old: Option<&RolloutChainStatus>,
        new: &RolloutChainStatus,
        cluster: &Cluster,
    ) -> Verdict {
        for name in self.writes.keys().cloned().collect::<Vec<_>>() {
            let score = self.in_plain_sight(&name, cluster).map(Set::score);
            let write = self.writes.get_mut(&name).unwrap();
            let is_new_high =
                |(best, _): &(i32, _)| score == Some(*best) && write.progress.is_none_or(|(seen, _)| *best > seen);
            if let Some((best, since)) = write.best.filter(is_new_high) {
                // The first score is only something to beat.
                write.progress = Some((best, if write.progress.is_some() { since } else { write.at }));
            }
        }
        let is_late = |status: &RolloutChainStatus| {
            let stalled = status
                .true_condition(ConditionType::Stalled)
                .is_some_and(|stalled| stalled.reason == "ProgressDeadlineExceeded");
            let is_about_pods = |text: &str| text.contains("pod") && !text.contains("hook");
            let cause = status.rollback.as_ref().map(|rollback| rollback.cause.as_str());
            (cause.or(status.current().filter(|_| stalled).map(|step| step.message.as_str())))
                .is_some_and(is_about_pods)
                .then_some(status.revision)
        };
        let Some(step) = new.current().filter(|_| is_late(new).is_some() && old.and_then(is_late) != is_late(new))
        else {
            return Ok(());
        };
        let has_had_time = |since: jiff::Timestamp| cluster.now.duration_since(since).as_secs() >= DEADLINE;
        require!(
            Rule::FairDeadline,
            has_had_time(new.history.last().unwrap().started_at),
            "revision {} has had no time",
            new.revision
        );
        let write =
            self.writes.get(&*step.workload()).filter(|write| write.flight == Flight::Rolling && !write.tampered);
        if let Some((_, since)) = write
            .and_then(|write| write.progress)
            .filter(|_| new.rollback.is_none() || old.is_some_and(|old| old.rollback.is_none()))
        {
            require!(Rule::FairDeadline, has_had_time(since), "{} has just made progress", step.name);
        }
        Ok(())
    }

    fn judged_by_pods(&self, new: &RolloutChainStatus, chain: &RolloutChain) -> Verdict {
        for (step, reported) in
            chain.spec.steps.iter().zip(&new.steps).filter(|_| !new.reverting && new.rollback.is_none())
        {
            let has_gates = step.after.is_some() || step.soak.is_some() || !step.checks.is_empty();
            let is_excused = self.forgotten.contains(&name(step)) || self.excused.contains(&release(step));
            if reported.phase == StepPhase::Done && template(step).replicas == 0 && has_gates && !is_excused {
                let is_same =
                    |(set, ran): &Release| *set == name(step) && ran.image == template(step).image && ran.replicas > 0;
                let has_run = self.first_ready.keys().any(is_same) || self.ever_edited.contains(&name(step));
                require!(Rule::NoPods, has_run, "{} passes its gates with no pods", step.name);
            }
        }
        Ok(())
    }

    fn note_status(
        &mut self,
        old: Option<&RolloutChainStatus>,
        new: &RolloutChainStatus,
        chain: &RolloutChain,
        cluster: &Cluster,
    ) {
        if old.is_some_and(|old| old.outcome() == Some(Outcome::Completed) && old.revision != new.revision) {
            self.completed.sets = cluster.sets.clone();
        }
        if old.is_some_and(|old| old.rollback.is_some()) {
            let skip = chain.annotation(keys::SKIP).map(|skip| (keys::SKIP.to_owned(), skip.to_owned()));
            self.late_overrides
                .extend(skip.filter(|_| self.skip_at_rollback.as_deref() != chain.annotation(keys::SKIP)));
        } else {
            self.skip_at_rollback = chain.annotation(keys::SKIP).map(Into::into);
            self.late_overrides.clear();
        }
        // A revert has no gates, even where it keeps a larger size.
        let restored =
            chain.spec.steps.iter().filter(|step| new.reverting && self.completed.is_restored_by(step, template(step)));
        self.excused.extend(restored.map(release));
        // While it settles, the spec may be the next revision's.
        if new.outcome() == Some(Outcome::Completed) && new.settling_until().is_none() {
            self.unfinished.clear();
            self.completed.steps = Some(chain.spec.steps.clone());
            self.excused.extend(chain.spec.steps.iter().map(release));
        }
        for (step, status) in chain.spec.steps.iter().zip(&new.steps) {
            let has_rolled_out = self.in_plain_sight(&name(step), cluster).is_some_and(Set::has_rolled_out);
            let seen = self
                .in_plain_sight(&name(step), cluster)
                .map(|set| &set.workload)
                .filter(|seen| seen.status.updated_replicas > 0 && status.phase == StepPhase::Done);
            self.reported_revisions.extend(seen.map(|seen| (seen.id.uid.clone(), seen.status.update_revision.clone())));
            let Some(write) = self.writes.get_mut(&name(step)).filter(|_| cluster.sets.contains_key(&name(step)))
            else {
                continue;
            };
            (write.is_reported, write.reported) = (true, Some(write.template));
            if write.flight == Flight::Landed && has_rolled_out && !write.tampered {
                write.flight = Flight::SeenLanded;
            }
            if status.phase == StepPhase::Done && status.updated_replicas > 0 {
                self.done_with.entry(name(step)).or_default().insert(template(step).image.into());
            }
        }
        let dropped = self.writes.keys().filter(|set| new.steps.iter().all(|step| step.workload() != **set));
        for set in dropped.cloned().collect::<Vec<_>>() {
            self.forget(&set);
        }
    }
}
