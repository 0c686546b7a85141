//! A chain's status, drawn as text.

use console::{Style, style};
use jiff::Timestamp;

use crate::{
    planner::{Pod, Windows, Workload, settled_status},
    resource::{
        ConditionType, Duration, Eviction, MOST_UPCOMING, Phase, RolloutChain, RolloutChainStatus, StepPhase,
        StepStatus, plain,
    },
};

const MOST_DOTS: usize = 10;
const MOST_PODS: usize = 6;

/// A step's StatefulSet and pods.
pub(super) type Detail = (Workload, Vec<Pod>);

/// The whole chain: a heading, then each step with the reason that it waits.
pub(super) fn draw(chain: &RolloutChain, details: &[Detail], now: Timestamp) -> Vec<String> {
    let Some(status) = settled_status(chain) else { return vec![heading(chain)] };
    let width =
        |text: fn(&StepStatus) -> String| status.steps.iter().map(|step| text(step).chars().count()).max().unwrap_or(0);
    let (names, dots_width, counts_width) =
        (width(|step| step.name.clone()), width(|step| dots(step, None)), width(counts));
    let mut lines = vec![heading(chain)];
    for (index, step) in status.steps.iter().enumerate() {
        let (branch, trunk) = if index + 1 == status.steps.len() { ("└─", "  ") } else { ("├─", "│ ") };
        let (sign, colour) = look(step.phase);
        let detail = details.iter().find(|(workload, _)| workload.id.name == step.workload());
        let elapsed = step.started_at.map(|start| between(start, step.finished_at.unwrap_or(now))).unwrap_or_default();
        let (sign, dots, phase) = (
            colour.apply_to(sign),
            colour.apply_to(format!("{:dots_width$}", dots(step, detail))),
            colour.apply_to(step.phase),
        );
        let line = format!(
            "{branch} {sign} {:names$}  {dots}  {:counts_width$}  {phase:<11}  {elapsed}",
            plain(&step.name),
            counts(step)
        );
        lines.push(line.trim_end().into());
        let is_current = Some(&step.name) == status.current_step.as_ref();
        if !step.message.is_empty() && (is_current || !step.message.starts_with("waits for")) {
            lines.push(format!("{trunk}   {}", plain(&step.message)));
        }
        lines.extend(way(step).map(|way| format!("{trunk}   {way}")));
        if let Some((workload, pods)) = detail.filter(|_| is_current) {
            lines.extend(pod_rows(workload, pods).into_iter().map(|row| format!("{trunk}   {}", style(row).dim())));
        }
    }
    lines.extend(evictions(status));
    lines.extend(remark(status));
    lines.extend(
        windows(chain, now).filter(|_| chain.opened_revision() != Some(status.revision) || status.outcome().is_some()),
    );
    lines
}

pub(super) fn windows(chain: &RolloutChain, now: Timestamp) -> Option<String> {
    match Windows::at(&chain.spec.windows, now).ok()? {
        Windows::Open(closes) => Some(format!("window: open until {:.0}", closes?)),
        Windows::Closed(opens) => Some(format!("window: the next opens at {opens:.0}, in {}", between(now, opens))),
    }
}

/// The same without pictures or times, so that a line differs only when something has happened.
pub(super) fn lines(chain: &RolloutChain) -> Vec<String> {
    let steps = settled_status(chain).into_iter().flat_map(|status| &status.steps).map(|step| {
        let message = if step.message.is_empty() || step.message.starts_with("waits for") {
            String::new()
        } else {
            format!(": {}", step.message)
        };
        let way = way(step).map(|way| format!(" ({way})")).unwrap_or_default();
        plain(&format!("  {}: {}, {}{way}{message}", step.name, step.phase, counts(step)))
    });
    let evictions = settled_status(chain).into_iter().flat_map(evictions);
    steps.chain(evictions).chain(settled_status(chain).and_then(remark)).chain([heading(chain)]).collect()
}

/// Those that have their turn come first.
fn evictions(status: &RolloutChainStatus) -> Vec<String> {
    let mut all: Vec<_> = status.evictions.values().collect();
    all.sort_by_key(|eviction| (!eviction.has_turn(), eviction.since));
    let more =
        all.len().checked_sub(MOST_PODS).filter(|more| *more > 0).map(|more| format!("and {more} more evictions"));
    let line = |Eviction { pod, phase, message, .. }: &Eviction| {
        plain(&format!(
            "eviction of {pod}: {phase}{}",
            message.as_ref().map(|why| format!(", {why}")).unwrap_or_default()
        ))
    };
    all.into_iter().take(MOST_PODS).map(line).chain(more).collect()
}

/// The stop or pod that a step is at, and those to come.
fn way(step: &StepStatus) -> Option<String> {
    let at = step.stop.map(|stop| format!("stop {stop}")).or(step.pod.clone()).map(|at| format!("at {at}"));
    let more = if step.upcoming.len() >= MOST_UPCOMING { ", …" } else { "" };
    let next = (!step.upcoming.is_empty()).then(|| format!("next: {}{more}", step.upcoming.join(", ")));
    let parts: Vec<_> = at.into_iter().chain(next).collect();
    (!parts.is_empty()).then(|| plain(&parts.join("; ")))
}

fn heading(chain: &RolloutChain) -> String {
    let name = style(chain.name()).bold();
    let Some((status, phase)) = settled_status(chain).and_then(|status| Some((status, status.phase?))) else {
        return format!("{name}: waiting for the operator to see generation {}", chain.generation());
    };
    let colour = match phase {
        Phase::Ready => Style::new().green(),
        Phase::Progressing => Style::new().cyan(),
        Phase::Stalled => Style::new().red(),
        Phase::Suspended | Phase::Terminating => Style::new().yellow(),
    };
    let is_rolling_back = phase == Phase::Progressing && status.rollback.is_some();
    let ready = status.condition(ConditionType::Ready).filter(|_| phase == Phase::Stalled || is_rolling_back);
    let reason = ready.map(|ready| format!(" ({})", plain(&ready.reason))).unwrap_or_default();
    let active =
        if status.active_steps.len() > 1 { format!(", {} at work", status.active_steps.len()) } else { String::new() };
    format!(
        "{name}: {}, revision {}, {} steps done{active}",
        colour.apply_to(format!("{phase}{reason}")),
        status.revision,
        plain(&status.progress)
    )
}

/// What the chain waits for, where that is no step, and any request that keeps failing beside it.
fn remark(status: &RolloutChainStatus) -> Option<String> {
    let ready = status.condition(ConditionType::Ready)?;
    let is_shown = status.phase == Some(Phase::Ready)
        || status.current().is_some_and(|step| {
            !step.message.is_empty() && ready.message.contains(step.message.split(". ").next().unwrap_or_default())
        });
    let failing = || ready.message.rsplit_once(". cannot ").map(|(_, request)| format!("cannot {request}"));
    if is_shown { failing() } else { Some(ready.message.clone()) }.map(|text| plain(&text))
}

fn look(phase: StepPhase) -> (&'static str, Style) {
    match phase {
        StepPhase::Done => ("✔", Style::new().green()),
        StepPhase::Progressing => ("▶", Style::new().cyan()),
        StepPhase::Waiting => ("·", Style::new().dim()),
        StepPhase::Stalled => ("✖", Style::new().red()),
        StepPhase::Skipped => ("»", Style::new().yellow()),
        StepPhase::RolledBack => ("◀", Style::new().yellow()),
        StepPhase::Terminating => ("▼", Style::new().yellow()),
    }
}

fn counts(step: &StepStatus) -> String {
    step.replicas.map_or_else(
        || "not created".into(),
        |all| format!("{}/{all} ready, {}/{all} updated", step.ready_replicas, step.updated_replicas),
    )
}

/// One dot a pod, scaled down for a large step: ● ready and updated, ○ ready on the old template, ◌ not ready.
fn dots(step: &StepStatus, detail: Option<&Detail>) -> String {
    let [all, ready, updated] = [step.replicas.unwrap_or(0), step.ready_replicas, step.updated_replicas]
        .map(|count| usize::try_from(count).unwrap_or(0));
    let shown = all.min(MOST_DOTS);
    let scale = |count: usize| (count.min(all) * shown).checked_div(all).unwrap_or(0);
    // The counters give only the least number of pods that are both.
    let least = (ready.min(all) + updated.min(all)).saturating_sub(all);
    let (ready, both) = detail.map_or((ready, least), |(workload, pods)| {
        let ready = pods.iter().filter(|pod| pod.owner.as_ref() == Some(&workload.id.uid) && pod.is_healthy());
        (
            ready.clone().count(),
            ready.filter(|pod| updated > 0 && pod.revision == workload.status.update_revision).count(),
        )
    });
    let (ready, both) = (scale(ready), scale(both));
    ["●".repeat(both), "○".repeat(ready.saturating_sub(both)), "◌".repeat(shown.saturating_sub(ready))].concat()
}

fn pod_rows(workload: &Workload, pods: &[Pod]) -> Vec<String> {
    let mut pods: Vec<_> = pods.iter().filter(|pod| pod.owner.as_ref() == Some(&workload.id.uid)).collect();
    pods.sort_by_key(|pod| (pod.ready && !pod.terminating, pod.ordinal));
    let more = pods.len().saturating_sub(MOST_PODS);
    pods.truncate(MOST_PODS);
    pods.sort_by_key(|pod| pod.ordinal);
    let rows = pods.iter().map(|pod| {
        let state = match &pod.trouble {
            _ if pod.terminating => "Terminating",
            _ if pod.ready => "Ready",
            Some(trouble) => &trouble.reason,
            None => "NotReady",
        };
        let age = if pod.revision == workload.status.update_revision { "" } else { " (old)" };
        plain(&format!("{}  {state}{age}", pod.id.name))
    });
    rows.chain((more > 0).then(|| format!("and {more} more"))).collect()
}

/// The time between two moments, as coarsely as kubectl gives ages.
pub(super) fn between(start: Timestamp, end: Timestamp) -> String {
    match u64::try_from(end.duration_since(start).as_secs()).unwrap_or(0) {
        seconds @ 172_800.. => format!("{}d", seconds / 86_400),
        seconds @ 3600.. => Duration(std::time::Duration::from_mins(seconds / 60)).to_string(),
        seconds => Duration(std::time::Duration::from_secs(seconds)).to_string(),
    }
}
