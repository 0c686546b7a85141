//! `status`, once or live.

use std::{pin::pin, time::Duration};

use console::Term;
use futures::{StreamExt, future::join_all};
use jiff::Timestamp;
use kube::runtime::watcher::{Config, Event};
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::{
    Error,
    picture::{self, Detail},
    say,
    session::Session,
};
use crate::{
    client::{self, Kind, LeanChain, Watched},
    planner::{Ownership, Workload, settled_status},
    resource::{self, ConditionType, RolloutChain, StallReason, StepStatus},
};

const REDRAW_EVERY: Duration = Duration::from_secs(1);
/// An API server that has just started denies everything for a moment.
const DENIALS_FORGIVEN: u32 = 6;

pub(super) async fn show(session: &Session, name: &str) -> Result<(), Error> {
    let chain = session.chain(name).await?;
    say(picture::draw(&chain, &details(session, &chain).await, Timestamp::now()).join("\n"))?;
    verdict(&chain).unwrap_or(Ok(()))
}

pub(super) async fn follow(session: &Session, name: &str, limit: Option<resource::Duration>) -> Result<(), Error> {
    let following = Box::pin(follow_to_the_end(session, name));
    // As in kubectl, a timeout of 0 is none.
    let Some(limit) = limit.filter(|limit| !limit.0.is_zero()) else { return following.await };
    timeout(limit.0, following)
        .await
        .unwrap_or_else(|_| Err(Error::Refused(format!("chain {name} is not Ready after {limit}"))))
}

async fn follow_to_the_end(session: &Session, name: &str) -> Result<(), Error> {
    let mut chain = session.chain(name).await?;
    let only_this = Config::default().fields(&format!("metadata.name={}", chain.name()));
    let mut events = pin!(session.cluster.clone().watch::<LeanChain>(Kind::Chain, only_this));
    let mut ticks = interval(REDRAW_EVERY);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut screen, mut listed, mut denials) = (Screen::new(), false, 0);
    let deleted = || Err(Error::Refused(format!("chain {name} was deleted")));
    loop {
        let verdict = verdict(&chain);
        if verdict.is_none() || describes_workloads(session, &chain).await? {
            screen.show(session, &chain).await?;
            if let Some(verdict) = verdict {
                return verdict;
            }
        }
        tokio::select! {
            _ = ticks.tick() => {}
            Some(event) = events.next() => match event {
                Watched::Event(Event::Init) => listed = false,
                Watched::Event(Event::InitApply(object) | Event::Apply(object)) => {
                    listed = true;
                    chain = object.item.map_or(chain, |newer| newer.0);
                }
                Watched::Event(Event::InitDone) if listed => {}
                Watched::Event(Event::InitDone | Event::Delete(_)) => return deleted(),
                Watched::Open => denials = 0,
                Watched::Failed(client::Error::Answered { code: 401 | 403, message, .. }) if denials == DENIALS_FORGIVEN => {
                    return Err(Error::Refused(format!("cannot watch chain {name}: {message}; check your login and rights")));
                }
                Watched::Failed(error) => denials += u32::from(error.is_denial()),
            },
        }
    }
}

/// How the present spec's rollout ended, if it has.
pub(super) fn verdict(chain: &RolloutChain) -> Option<Result<(), Error>> {
    let status = settled_status(chain)?;
    match status.true_condition(ConditionType::Stalled) {
        // The picture has the message.
        Some(stalled) => Some(Err(Error::Refused(format!("{}: chain {} is stalled", stalled.reason, chain.name())))),
        None => status.true_condition(ConditionType::Ready).map(|_| Ok(())),
    }
}

/// A chain's generation does not move when others write its StatefulSets, so its verdict may be about their old templates.
async fn describes_workloads(session: &Session, chain: &RolloutChain) -> Result<bool, Error> {
    let Some(status) = &chain.status else { return Ok(false) };
    let stall = status.true_condition(ConditionType::Stalled).map(|stalled| stalled.reason.as_str());
    for (step, reference) in chain.spec.steps.iter().filter_map(|step| Some((step, step.workload_ref.as_ref()?))) {
        let Some(workload) = session.cluster.workload::<Workload>(&reference.key()).await? else {
            continue;
        };
        let seen = chain.reference(&reference.key()).map_or("", |known| &known.revision);
        // The operator does not watch one without its label, and may take a minute to see that it can now be held.
        let is_mended = status.current_step.as_ref() == Some(&step.name)
            && stall == Some(StallReason::NotOwned.into())
            && workload.ownership_by(chain) == Ownership::Nobody;
        // One that belongs to another is never looked at.
        let is_seen = workload.status.update_revision == seen || seen.is_empty() && stall.is_some();
        if is_mended || !workload.is_observed() || !is_seen {
            return Ok(false);
        }
    }
    // A hold that keeps pods from a template is news to a chain that says Ready.
    let is_waiting = |workload: &Workload| {
        let is_behind = !workload.is_observed() || workload.may_have_outdated_pods() && !workload.has_reference_label;
        workload.hold.is_some() && is_behind
    };
    let is_complete = status.true_condition(ConditionType::Ready).is_some();
    Ok(!is_complete || !session.cluster.workloads_of(chain).await?.iter().any(is_waiting))
}

/// The pods of the current step, and of any other whose counters do not tell which of them are updated.
///
/// They are a nicety: without the right to list them, or an answer in time, the picture goes without.
async fn details(session: &Session, chain: &RolloutChain) -> Vec<Detail> {
    let Some(status) = settled_status(chain) else { return Vec::new() };
    let is_unclear = |step: &StepStatus| {
        step.updated_replicas > 0 && Some(step.ready_replicas.max(step.updated_replicas)) < step.replicas
    };
    let wanted =
        status.steps.iter().filter(|step| status.current_step.as_ref() == Some(&step.name) || is_unclear(step));
    let read = wanted.map(async |step| {
        let workload = session.cluster.workload(&step.workload()).await.ok()??;
        let pods = session.cluster.pods_of(&workload).await.ok()?;
        Some((workload, pods))
    });
    timeout(REDRAW_EVERY * 2, join_all(read)).await.unwrap_or_default().into_iter().flatten().collect()
}

/// Redraws in place on a terminal, and prints the lines that changed anywhere else.
struct Screen {
    terminal: Option<Term>,
    shown: Vec<String>,
}

impl Screen {
    fn new() -> Self {
        let is_capable = |terminal: &Term| terminal.is_term() && std::env::var("TERM").is_ok_and(|kind| kind != "dumb");
        Self { terminal: Some(Term::buffered_stdout()).filter(is_capable), shown: Vec::new() }
    }

    async fn show(&mut self, session: &Session, chain: &RolloutChain) -> Result<(), Error> {
        let Some(terminal) = &self.terminal else {
            let lines = picture::lines(chain);
            lines.iter().filter(|line| !self.shown.contains(line)).try_for_each(say)?;
            self.shown = lines;
            return Ok(());
        };
        let mut lines = picture::draw(chain, &details(session, chain).await, Timestamp::now());
        let (height, width) = terminal.size();
        let rows = |lines: &[String]| {
            lines.iter().map(|line| console::measure_text_width(line).div_ceil(width.into()).max(1)).sum()
        };
        // What has scrolled off cannot be redrawn, so a long chain loses finished steps first, and then its end.
        while lines.len() > 1 && rows(&lines) >= usize::from(height) {
            let finished = lines.get(1).is_some_and(|line| line.contains('✔'));
            lines.remove(if finished { 1 } else { lines.len() - 1 });
        }
        if lines != self.shown {
            terminal.clear_last_lines(rows(&self.shown))?;
            lines.iter().try_for_each(|line| terminal.write_line(line))?;
            terminal.flush()?;
            self.shown = lines;
        }
        Ok(())
    }
}
