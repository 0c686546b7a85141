//! The series of each chain, read from its status at each scrape so that none outlives it.

use std::{
    fmt::{self, Write},
    sync::Arc,
};

use async_stream::try_stream;
use futures::Stream;
use strum::VariantArray;

use crate::resource::{ConditionType, Eviction, Phase, RolloutChain, RolloutChainStatus, StepStatus};

type Series = (Vec<(&'static str, String)>, i64);
type Gauge = (&'static str, &'static str, fn(&RolloutChainStatus) -> Vec<Series>);

const CHAINS_A_PIECE: usize = 100;

const GAUGES: [Gauge; 12] = [
    ("phase", "1 for the chain's phase, 0 for the others.", |status| {
        let series = |phase: &Phase| (vec![("phase", phase.to_string())], (status.phase == Some(*phase)).into());
        Phase::VARIANTS.iter().map(series).collect()
    }),
    ("steps", "How many steps the chain has.", |status| count(status.steps.len())),
    ("steps_done", "How many of them are done or skipped.", |status| count(status.steps_done())),
    ("step_started_timestamp_seconds", "Since when the chain has waited for its current step.", |status| {
        // A stall or a suspension that has ended does not count, nor the wait for a window.
        let condition = status.true_condition(ConditionType::Reconciling).or(status.condition(ConditionType::Ready));
        let busy_since = condition.map(|condition| condition.last_transition_time).max(status.window_opened_at);
        let series = status
            .current()
            .filter(|_| status.next_window.is_none())
            .and_then(|step| Some((vec![("step", step.name.clone())], step.started_at.max(busy_since)?.as_second())));
        Vec::from_iter(series)
    }),
    ("step_active", "1 for each step that is at work.", |status| {
        status.active().map(|step| (vec![("step", step.name.clone())], 1)).collect()
    }),
    ("step_gate", "1 for the gate that such a step waits at.", |status| {
        let series = |step: &StepStatus| Some((vec![("step", step.name.clone()), ("gate", step.gate?.to_string())], 1));
        status.active().filter_map(series).collect()
    }),
    ("step_stop", "The stop of its canary that a step is at, from 1.", |status| {
        let series = |step: &StepStatus| Some((vec![("step", step.name.clone())], step.stop?.try_into().ok()?));
        status.steps.iter().filter_map(series).collect()
    }),
    ("step_pod", "1 for the pod that a step is replacing, or whose gates it is passing.", |status| {
        let series = |step: &StepStatus| Some((vec![("step", step.name.clone()), ("pod_name", step.pod.clone()?)], 1));
        status.steps.iter().filter_map(series).collect()
    }),
    ("step_pods_left", "How many pods a step that goes pod by pod has not updated yet.", |status| {
        let series = |step: &StepStatus| {
            let left = step
                .state
                .decisions
                .pod_rollout
                .as_ref()
                .and(step.replicas)?
                .saturating_sub(step.updated_replicas)
                .max(0);
            Some((vec![("step", step.name.clone())], left.into()))
        };
        status.steps.iter().filter_map(series).collect()
    }),
    (
        "step_held_timestamp_seconds",
        "Since when a referenced step's pods have been kept from its owner's template, less the time outside windows.",
        |status| {
            let series = |step: &StepStatus| {
                let (since, outside) = (step.held_since?, step.state.cache.held_outside_windows);
                let since = since.checked_add(outside.elapsed(since)).ok().filter(|_| !outside.is_running())?;
                Some((vec![("step", step.name.clone())], since.as_second()))
            };
            status.steps.iter().filter_map(series).collect()
        },
    ),
    ("eviction_waiting_timestamp_seconds", "Since when a pod has been waiting to be evicted.", |status| {
        let series = |eviction: &Eviction| {
            let labels = [
                ("step", eviction.step.clone()?),
                ("pod_name", eviction.pod.clone()),
                ("phase", eviction.phase.to_string()),
                ("waits_for", eviction.waits_for.clone().unwrap_or_default()),
            ];
            Some((labels.into(), eviction.since?.as_second()))
        };
        status.evictions.values().filter(|eviction| eviction.is_held_up()).filter_map(series).collect()
    }),
    ("stalled", "1 for the step and reason of a stalled chain.", |status| {
        let stalled = status.condition(ConditionType::Stalled).filter(|_| status.phase == Some(Phase::Stalled));
        let step = status.current_step.clone().unwrap_or_default();
        Vec::from_iter(stalled.map(|stalled| (vec![("step", step), ("reason", stalled.reason.clone())], 1)))
    }),
];

fn count(number: usize) -> Vec<Series> {
    vec![(Vec::new(), number.try_into().unwrap_or(i64::MAX))]
}

/// The text, a piece at a time: whole, the series of a few thousand chains would take megabytes.
pub(super) fn render(chains: Vec<Arc<RolloutChain>>) -> impl Stream<Item = Result<String, fmt::Error>> {
    try_stream! {
        for gauge @ (name, help, _) in GAUGES {
            yield format!("# HELP rolloutchain_{name} {help}\n# TYPE rolloutchain_{name} gauge\n");
            for some in chains.chunks(CHAINS_A_PIECE) {
                yield lines(gauge, some)?;
            }
        }
    }
}

fn lines((name, _, series): Gauge, chains: &[Arc<RolloutChain>]) -> Result<String, fmt::Error> {
    let mut text = String::new();
    for chain in chains {
        for (labels, value) in chain.status.iter().filter(|status| status.phase.is_some()).flat_map(series) {
            write!(text, r#"rolloutchain_{name}{{namespace="{}",chain="{}""#, chain.namespace(), chain.name())?;
            for (label, value) in labels {
                write!(text, r#",{label}="{}""#, escaped(&value))?;
            }
            writeln!(text, "}} {value}")?;
        }
    }
    Ok(text)
}

fn escaped(label: &str) -> String {
    label.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
