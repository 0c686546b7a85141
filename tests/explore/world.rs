//! One history: its moves, and then the calm in which everything must finish.

use std::{collections::BTreeSet, sync::Arc};

use jiff::SignedDuration;
use rolloutchain::internals::{Action, Digest, Phase, RolloutChain, settled_status};

use crate::{
    cluster::Cluster,
    judge::{Drains, Judge},
    moves::{Answer, Edit, Fault, Hooks, Lag, Move, STEPS, Setup},
    operator::Operator,
    owner::Owner,
    rule::{Rule, Verdict, require},
    stateful_set::Set,
    template::Change,
    user::{DEADLINE, first_chain},
};

/// Turns enough for many deadlines in a row. One in which no StatefulSet changes takes [`CALM_TURN`] seconds.
const LONGEST_CALM: usize = 300;
const CALM_TURN: i64 = 310;
/// Longer than the operator waits between two looks at pods.
pub const REST: i64 = 32;

#[derive(Clone)]
pub struct World {
    pub setup: Setup,
    pub cluster: Cluster,
    pub operator: Operator,
    pub owner: Owner,
    pub judge: Judge,
    pub late_status: Option<(Action, Arc<RolloutChain>)>,
    pub writes: usize,
    /// The UIDs of the pods that someone wants to evict.
    pub drained: BTreeSet<String>,
    pub is_disruption_budget_used_up: bool,
    story: Option<Vec<String>>,
}

impl World {
    fn new(setup: Setup, narrate: bool) -> Self {
        let mut cluster = Cluster::default();
        cluster.controller.counts_unavailable = setup.counts_unavailable;
        cluster.controller.has_webhook = !setup.lacks_webhook;
        let mut owner = Owner::new(setup.referenced);
        cluster.store_chain(owner.take_templates(first_chain(setup)));
        let operator = Operator::start(&mut cluster);
        Self {
            setup,
            cluster,
            operator,
            owner,
            judge: Judge::new(setup),
            late_status: None,
            writes: 0,
            drained: BTreeSet::new(),
            is_disruption_budget_used_up: false,
            story: narrate.then(Vec::new),
        }
    }

    pub fn tell(&mut self, line: impl FnOnce() -> String) {
        if let Some(story) = &mut self.story {
            story.push(line());
        }
    }

    pub fn story(&self) -> String {
        self.story.as_deref().unwrap_or_default().join("\n")
    }

    /// The world as the first move finds it.
    pub fn at_start(setup: Setup, narrate: bool) -> Verdict<Self> {
        let mut world = Self::new(setup, narrate);
        if setup.starts_rolled_out {
            world.converge()?;
            world.story = narrate.then(|| vec!["a, b and c are rolled out on v1".into()]);
        }
        Ok(world)
    }

    pub fn play(&mut self, moves: &[Move]) -> Verdict {
        moves.iter().try_for_each(|one| self.make(*one))?;
        let calm = [
            Move::PodsRecover,
            Move::Hooks(Hooks::Succeed),
            Move::Prometheus(Answer::Holds),
            Move::Refuse(None),
            Move::DisruptionBudget(false),
            Move::Edit(Edit::Suspend(false)),
        ];
        calm.into_iter().try_for_each(|one| self.make(one))?;
        if self.cluster.chain.as_ref().is_some_and(|chain| !chain.spec.windows.is_empty()) {
            self.make(Move::Edit(Edit::Window(true)))?;
        }
        self.converge()?;
        self.stay_quiet()
    }

    fn make(&mut self, one: Move) -> Verdict {
        self.tell(|| format!("{one:?}"));
        self.judge.drains.iter_mut().for_each(|drains| drains.note_move(one));
        let setup = self.setup;
        let name = |index: usize| setup.workload(index);
        match one {
            Move::Run(turns, lag) => (0..turns).try_for_each(|_| self.turn(lag))?,
            Move::Operate(requests, fault) => {
                self.operator.hear_of_chain(&mut self.cluster);
                self.operator.hear_of_workloads(&mut self.cluster, usize::from(requests % 4));
                (0..requests).try_for_each(|_| self.operate(&mut Fault::None).map(drop))?;
                if fault != Fault::None {
                    self.operate_until(fault)?;
                }
            }
            Move::LateStatusArrives => self
                .late_status
                .take()
                .into_iter()
                .try_for_each(|(action, chain)| self.send(&action, &chain).map(drop))?,
            Move::SecondsPass(seconds) => self.cluster.now += SignedDuration::from_secs(seconds),
            Move::Edit(edit) => self.edit(edit),
            Move::Rest => {
                self.rest(REST, 2)?;
                self.judge.after_rest(&self.cluster)?;
            }
            Move::Crawl(turns) => {
                for _ in 0..turns {
                    self.turn(Lag::None)?;
                    self.cluster.now += SignedDuration::from_secs(DEADLINE / 3);
                }
                self.turn(Lag::None)?;
            }
            Move::LongRest => {
                // An eviction that a disruption budget refuses would have turn after turn.
                self.is_disruption_budget_used_up = false;
                // Each step may use a deadline for its pods and one for a gate, on the way there and on the way back.
                for _ in 0..4 * STEPS.len() + 8 {
                    self.rest(DEADLINE + 1, 2)?;
                    if Judge::is_at_an_end(&self.cluster) {
                        break;
                    }
                }
                self.judge.after_long_rest(&self.cluster)?;
            }
            Move::PodFails(index, ordinal) => {
                _ = self.cluster.sets.entry(name(index)).and_modify(|set| set.failing = Some(ordinal));
            }
            Move::DeletePod(index, ordinal) => {
                _ = self.cluster.sets.entry(name(index)).and_modify(|set| set.delete_pod(ordinal));
            }
            Move::PodsRecover => self
                .cluster
                .sets
                .values_mut()
                .chain(self.cluster.orphans.values_mut())
                .for_each(|set| (set.failing, set.broken_image) = (None, None)),
            Move::FirstImageBreaks(index) => {
                _ = self.cluster.sets.entry(name(index)).and_modify(|set| set.broken_image = Some("v1"));
            }
            Move::Elect(ordinal) => {
                let version = self.cluster.next_version();
                let paced = self.setup.paced.and_then(|paced| self.cluster.sets.get_mut(&name(paced.step)));
                if let Some(set) = paced {
                    set.elect(ordinal, version);
                }
            }
            Move::Hooks(hooks) => self.cluster.hooks = hooks,
            Move::Refuse(refused) => self.cluster.refused = refused,
            Move::Prometheus(answer) => self.cluster.prometheus = answer,
            Move::StatusLost => {
                if let Some(chain) = self.cluster.chain.clone() {
                    self.cluster.store_chain(RolloutChain { status: None, ..RolloutChain::clone(&chain) });
                    self.judge.note_status_lost();
                    // The numbers of revisions that wrote nothing may come again.
                    self.cluster.sets.values_mut().for_each(|set| set.added_in = set.added_in.map(|_| 0));
                }
            }
            Move::Upheaval { what, and_rest } => self.upheaval(what, and_rest)?,
            Move::DeleteWorkload { step, orphan } => self.cluster.remove_set(&name(step), orphan),
            Move::OwnerWrites { step, names_partition } => {
                self.owner.write(&name(step), names_partition, &mut self.cluster);
            }
            Move::EditByHand(index, change) => {
                self.judge.note_hand_edit(&name(index));
                if let Some(set) = self.cluster.sets.get_mut(&name(index)) {
                    // The size is compared by value, and no part of the digest.
                    if !matches!(change, Change::Replicas(_)) && set.workload.fields.digest.is_some() {
                        set.workload.fields.digest = Some(Digest::of(["theirs"]));
                    }
                    let spec = change.applied_to(set.spec);
                    self.cluster.write_as_another(&name(index), spec, false);
                }
            }
            Move::Reload => self.reload(),
            Move::Drain(ordinal) => self.begin_drain(ordinal),
            Move::GiveUpDrains => self.drained.clear(),
            Move::DisruptionBudget(is_used_up) => self.is_disruption_budget_used_up = is_used_up,
        }
        self.watch()
    }

    pub fn watch(&mut self) -> Verdict {
        self.judge.watch(&self.cluster);
        self.judge.drains.as_mut().map_or(Ok(()), |drains| drains.watch(&self.cluster))
    }

    /// For references that is a new template like any other.
    fn reload(&mut self) {
        if self.setup.lacks_webhook || self.setup.referenced || self.judge.has_switched && !self.judge.has_additions {
            return;
        }
        (self.judge.has_switched, self.judge.has_additions) = (true, true);
        for (name, set) in self.cluster.sets.clone() {
            self.cluster.write_as_another(&name, set.spec, true);
        }
    }

    fn turn(&mut self, lag: Lag) -> Verdict {
        self.cluster.now += SignedDuration::from_millis(70);
        self.evict()?;
        if lag != Lag::Owner {
            self.owner.write_next(&mut self.cluster);
        }
        if lag != Lag::Kubelet {
            self.cluster.run_kubelet();
            self.watch()?;
        }
        if lag != Lag::Controller {
            self.cluster.run_controller();
            self.judge.require_turns(&self.cluster)?;
            self.watch()?;
        }
        if lag != Lag::ChainCache {
            self.operator.hear_of_chain(&mut self.cluster);
        }
        if lag != Lag::WorkloadCache {
            self.operator.hear_of_workloads(&mut self.cluster, usize::MAX);
        }
        if lag != Lag::Operator {
            self.operate_until(Fault::None)?;
        }
        self.judge.drains.iter_mut().for_each(|drains| drains.note_turn(lag, &self.cluster));
        self.watch()
    }

    /// Two turns, since the operator's are what a history costs. Says whether anything has happened.
    fn calm_turn(&mut self) -> Verdict<bool> {
        let before = (self.cluster.set_changes, self.writes);
        self.turn(Lag::Operator)?;
        self.turn(Lag::None)?;
        Ok((self.cluster.set_changes, self.writes) != before)
    }

    /// Until nothing has happened in this many pauses in a row.
    pub fn rest(&mut self, pause: i64, pauses: usize) -> Verdict {
        let mut quiet = 0;
        for _ in 0..LONGEST_CALM {
            if self.calm_turn()? {
                quiet = 0;
            } else if quiet == pauses {
                break;
            } else {
                quiet += 1;
                self.cluster.now += SignedDuration::from_secs(pause);
            }
        }
        Ok(())
    }

    fn converge(&mut self) -> Verdict {
        let has_finished = |cluster: &Cluster| {
            cluster.chain.as_deref().and_then(settled_status).is_some_and(|status| status.phase == Some(Phase::Ready))
        };
        for _ in 0..LONGEST_CALM {
            self.mend_templates();
            let has_changed = self.calm_turn()?;
            let Some(chain) = self.cluster.chain.clone() else { return self.judge.after_deletion(&self.cluster) };
            if !has_changed && has_finished(&self.cluster) && self.drained.is_empty() && !self.operator.queued {
                break;
            }
            if !has_changed && chain.is_deleting() {
                // A StatefulSet that has left its chain is stuck on a broken pod like any other.
                self.cluster.sets.values_mut().for_each(Set::delete_broken_pods);
            }
            if !has_changed {
                // A chain that is being deleted takes no notice of a retry.
                if let Some(status) = if chain.is_deleting() { chain.current_status() } else { settled_status(&chain) }
                {
                    self.follow_advice(status);
                }
                if !self.calm_turn()? {
                    self.cluster.now += SignedDuration::from_secs(CALM_TURN);
                }
            }
        }
        require!(Rule::Finishes, has_finished(&self.cluster), "it never turns Ready");
        require!(Rule::Finishes, self.drained.is_empty(), "the drain of {:?} never ends", self.drained);
        self.judge.drains.iter().try_for_each(Drains::require_none_left)?;
        self.judge.require_nothing_left(&self.cluster)
    }

    fn stay_quiet(&mut self) -> Verdict {
        // A hook that nothing waits for, or a skipped step's deadline, may still have its time to run.
        self.rest(DEADLINE + 1, 2)?;
        let writes = self.writes;
        self.cluster.now += SignedDuration::from_hours(1);
        self.turn(Lag::None)?;
        self.operator = Operator::start(&mut self.cluster);
        self.turn(Lag::None)?;
        require!(Rule::Quiet, self.writes == writes, "it writes at rest");
        Ok(())
    }
}
