//! Why a chain is not Ready. Status, Events and the plugin all print these.

use jiff::Timestamp;
use thiserror::Error;

use super::{action::CannotGrow, attempts::CallFailure, evicting::Evicting, failing_request::FailingRequest};
use crate::{
    planner::{
        admission::NoWebhook,
        objects::{
            BadWindow, Edits, Pod, Trouble,
            readiness::{Problem, Unready},
        },
        render::{
            CallFlaw, Mistake, Refusal,
            lint::{NotPodByPod, TooLarge},
        },
    },
    resource::{Duration, Failure, Gate, RolloutChain, StallReason, WorkloadKind, WorkloadName, keys},
};

#[derive(Debug, Error)]
pub(crate) enum Why {
    #[error(transparent)]
    Wait(#[from] Wait),
    #[error(transparent)]
    Stall(#[from] Stall),
}

impl Why {
    /// A request that keeps failing is waited for until the deadline, like anything else. The deadline runs
    /// from no earlier than when the revision `began`.
    pub fn of_failing_request(
        failing: &FailingRequest,
        deadline: std::time::Duration,
        began: Option<Timestamp>,
        now: Timestamp,
    ) -> Self {
        let wait = Wait::Request(failing.message.clone());
        if failing.age(began, now) >= deadline { Stall::Deadline(wait).into() } else { wait.into() }
    }

    /// Whether its message has words from an admission webhook or Prometheus, which every reconcile asks anew.
    pub fn quotes_a_reply(&self) -> bool {
        matches!(
            self,
            Self::Wait(Wait::Prometheus { .. } | Wait::Request(_))
                | Self::Stall(
                    Stall::Refused(_)
                        | Stall::CannotGrow(_)
                        | Stall::HookRefused(..)
                        | Stall::Deadline(Wait::Prometheus { .. } | Wait::Request(_))
                )
        )
    }
}

/// What passes with time, or was asked for.
#[derive(Clone, Debug, Error)]
pub(crate) enum Wait {
    #[error("writing its template")]
    Writing,
    #[error(transparent)]
    Pods(Unready),
    #[error("{unready}; {waiting} waits for it{}. To go on now: {skip}", until.map(|until| format!(" until {until:.0}")).unwrap_or_default())]
    Queued { unready: Box<Unready>, waiting: String, until: Option<Timestamp>, skip: String },
    #[error("{unready}; {}", match skip {
        None => format!("holdWhileDegraded keeps {held} waiting until it is ready, fixed or skipped"),
        Some(skip) => format!(
            "{held} waits, so that two steps are not down at once. Mend this one, or go past it with `{skip}`, \
             or set spec.holdWhileDegraded: true to update it first, or false not to wait"
        ),
    })]
    Degraded {
        unready: Box<Unready>,
        held: String,
        /// The way on, for someone who has not asked for the hold.
        skip: Option<String>,
    },
    #[error(
        "{unready}. The later step {down} is down too, and its new template waits; if this step needs it, let it go first: {skip}"
    )]
    BeforeBrokenStep { unready: Box<Unready>, down: String, skip: String },
    #[error("{0}")]
    Request(String),
    #[error("waiting for approval: {0}")]
    Approval(String),
    #[error("the {gate} hook's Job {job} has not finished{}", cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default())]
    Hook { gate: Gate, job: String, cause: Option<Box<Unready>>, has_failed: bool },
    #[error("the {gate} hook has not {}", failure.as_ref().map_or("finished".into(), |failure| format!("succeeded: {failure}")))]
    Call { gate: Gate, id: String, failure: Option<CallFailure> },
    #[error("waiting for Job {0}, an earlier hook, to finish")]
    EarlierHook(String),
    #[error("soaking for {length}, until {until:.0}")]
    Soak { length: Duration, until: Timestamp },
    #[error("check {check} has no answer from Prometheus ({why})")]
    Prometheus { check: String, why: String },
    #[error("{edits} was put back {rounds} times in a row, so the next time is at {until:.0}; {}", edits.advice())]
    Contested { edits: Edits, rounds: u32, until: Timestamp },
    #[error("StatefulSet {0} was edited by hand, and is left so until its annotation {bypass} is removed", bypass = keys::BYPASS)]
    Bypassed(String),
    #[error("{0}")]
    RollbackBegins(String),
    #[error("waiting until {0:.0}, in case more of the workloads are about to change")]
    Settling(Timestamp),
    #[error("the {} controller has not seen the last change of {}", WorkloadName::of(.0).kind, WorkloadName::of(.0))]
    Unobserved(String),
    #[error("claim {claim} has {}, and is growing to {size}{}", if capacity.is_empty() { "no volume yet" } else { capacity }, trouble.as_ref().map(|trouble| format!(": {trouble}")).unwrap_or_default())]
    Claim { claim: String, capacity: String, size: String, trouble: Option<String> },
    #[error(
        "the volume of claim {claim} has {size}, and its file system has not grown yet; if the storage driver needs a restart for that: {restart}"
    )]
    FileSystem { claim: String, size: String, restart: String },
    #[error("creating StatefulSet {0} anew around its pods, with larger claim templates")]
    Regrowing(String),
    #[error("holding {}", WorkloadName::of(.0))]
    Holding(String),
    #[error(
        "{} leaves the chain with a template waiting, and is let go once {} is ready; to let it go now, annotate it with {}=true and {}",
        WorkloadName::of(next),
        WorkloadName::of(rolling),
        keys::BYPASS,
        if WorkloadName::of(next).kind == WorkloadKind::Deployment { "resume it".into() } else { format!("set its partition to {partition}") }
    )]
    Leaving { rolling: String, next: String, partition: i32 },
    #[error(
        "{} has a template waiting, and the chain is suspended; put the old template back, or let it roll out: {resume}",
        WorkloadName::of(next)
    )]
    LeavingSuspended { next: String, resume: String },
    #[error("removing {}, whose step was dropped", WorkloadName::of(.0))]
    Dropped(String),
    #[error("updating the labels, annotations or owner of {}", WorkloadName::of(.0))]
    UpdatingMetadata(String),
    #[error("evicting pod {pod}: {why}")]
    Eviction { pod: String, why: Evicting },
    #[error("waiting for the eviction of pod {0}")]
    Drain(String),
    #[error("registering its StatefulSets with the admission webhook")]
    Registering,
    #[error("the next window opens at {opens:.0}; to go on now: {command}")]
    OutsideWindow { opens: Timestamp, command: String },
    #[error("the chain is suspended; to go on, resume it, or set spec.suspend to false")]
    Suspended,
}

impl Wait {
    pub fn approval(chain: &RolloutChain, step: &str, revision: i64) -> Self {
        let (namespace, name, key) = (chain.namespace(), chain.name(), keys::APPROVE);
        Self::Approval(format!(
            "kubectl -n {namespace} annotate --overwrite rolloutchain {name} {key}={step}@{revision}"
        ))
    }

    pub fn leaving_suspended(chain: &RolloutChain, next: &str) -> Self {
        Self::LeavingSuspended { next: next.into(), resume: plugin_command(chain, "resume") }
    }

    pub fn outside_window(chain: &RolloutChain, opens: Timestamp) -> Self {
        Self::OutsideWindow { opens, command: plugin_command(chain, "open-window") }
    }

    /// Whether a gate may keep a step waiting like this only until its deadline.
    pub fn has_deadline(&self) -> bool {
        !matches!(self, Self::Approval(_) | Self::Soak { .. })
    }

    /// What keeps its step from being ready, if that is what is waited for.
    pub fn unready(&self) -> Option<&Unready> {
        match self {
            Self::Pods(unready) => Some(unready),
            Self::Degraded { unready, .. } | Self::BeforeBrokenStep { unready, .. } => Some(unready),
            _ => None,
        }
    }

    /// The run of a hook, or the claim, if that is what is waited for.
    pub fn object(&self) -> Option<&String> {
        match self {
            Self::Hook { job: name, .. } | Self::Call { id: name, .. } => Some(name),
            Self::Claim { claim, .. } | Self::FileSystem { claim, .. } => Some(claim),
            _ => None,
        }
    }

    /// The reason in the Ready and Reconciling conditions.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Pods(unready) if unready.is_starting() => "WaitingForHook",
            Self::Writing
            | Self::Holding(_)
            | Self::Pods(_)
            | Self::Queued { .. }
            | Self::BeforeBrokenStep { .. }
            | Self::RollbackBegins(_) => "WaitingForPods",
            Self::Degraded { .. } => "HeldWhileDegraded",
            Self::Approval(_) => "WaitingForApproval",
            Self::Hook { .. } | Self::Call { .. } | Self::EarlierHook(_) => "WaitingForHook",
            Self::Soak { .. } => "Soaking",
            Self::Prometheus { .. } => "WaitingForPrometheus",
            Self::Request(_) => "RequestFailing",
            Self::Contested { .. } => "FieldContested",
            Self::Bypassed(_) => "Bypassed",
            Self::Claim { .. } | Self::FileSystem { .. } | Self::Regrowing(_) => "GrowingVolumes",
            Self::Settling(_) | Self::Unobserved(_) => "Settling",
            Self::Dropped(_) | Self::Leaving { .. } => "RemovingDroppedStep",
            Self::Eviction { .. } | Self::Drain(_) => "Evicting",
            Self::UpdatingMetadata(_) | Self::Registering => "UpdatingMetadata",
            Self::OutsideWindow { .. } => "OutsideWindow",
            Self::Suspended | Self::LeavingSuspended { .. } => "Suspended",
        }
    }
}

/// A command of the plugin for this chain, as a message advises it.
pub(crate) fn plugin_command(chain: &RolloutChain, verb: &str) -> String {
    format!("kubectl rolloutchain -n {} {verb} {}", chain.namespace(), chain.name())
}

/// kubectl can miss the deletion of a pod that comes back at once, and would then wait for ever.
pub(crate) fn delete_command(chain: &RolloutChain, pod: &Pod) -> String {
    format!("kubectl -n {} delete pod {} --wait=false", chain.namespace(), pod.id.name)
}

/// Pods on an abandoned template, to which Kubernetes cannot give their old one: each one's name and images.
#[derive(Clone, Debug, Error)]
#[error("Kubernetes can no longer give the pods below the partition their old template: {}", Self::list(.0))]
pub(crate) struct Stranded(pub Vec<(String, String)>);

impl Stranded {
    fn list(pods: &[(String, String)]) -> String {
        let runs = pods.chunk_by(|(_, one), (_, next)| one == next).filter_map(|run| {
            let names: Vec<_> = run.iter().take(8).map(|(name, _)| name.as_str()).collect();
            let more =
                if run.len() > names.len() { format!(" and {} more", run.len() - names.len()) } else { String::new() };
            Some(format!("{}{more} still on {}", names.join(", "), run.first()?.1))
        });
        runs.collect::<Vec<_>>().join("; ")
    }
}

/// What needs someone's attention.
#[derive(Clone, Debug, Error)]
pub(crate) enum Stall {
    #[error(transparent)]
    Mistake(#[from] Mistake),
    #[error(transparent)]
    TooLarge(TooLarge),
    #[error(transparent)]
    BadWindow(BadWindow),
    #[error(transparent)]
    NotPodByPod(#[from] NotPodByPod),
    #[error(transparent)]
    Refused(Refusal),
    #[error("the {0} hook is refused: {1}")]
    HookRefused(String, Refusal),
    #[error("the {0} hook cannot run: {1}")]
    CannotCall(String, CallFlaw),
    #[error("{}", CallFailure::Unguarded(.0.clone()))]
    UnguardedExec(NoWebhook),
    #[error(
        "StatefulSet {0} exists and is not this chain's; set spec.adopt to take it over, or another template.metadata.name"
    )]
    NotAdopted(String),
    #[error("StatefulSet {name} belongs to {owner}; have that release it, or set another template.metadata.name")]
    Taken { name: String, owner: String },
    #[error(
        "{} belongs to {owner}, which may decide on its pods; remove this step, or have that release it",
        WorkloadName::of(name)
    )]
    ReferenceTaken { name: String, owner: String },
    #[error("{} is the operator itself, which could not answer for its own update; remove this step", WorkloadName::of(.0))]
    IsOperator(String),
    #[error("{} cannot be held: {why}", WorkloadName::of(.0), why = .1)]
    NoWebhook(String, NoWebhook),
    #[error(
        "StatefulSet {0} cannot be held: its updateStrategy is {1}, and the operator knows only RollingUpdate and OnDelete; use one of those"
    )]
    UnknownStrategy(String, Box<str>),
    #[error("evictions and scale-downs cannot be guarded: {0}")]
    CannotGuard(NoWebhook),
    #[error("cannot finish evicting pod {pod}: {why}. Mend that{}, or let the drain go on without it: {skip} --drain", if matches!(why, Evicting::Hook(_)) { " and retry" } else { "" })]
    Eviction { pod: String, why: Evicting, skip: String },
    #[error(transparent)]
    CannotGrow(CannotGrow),
    #[error(transparent)]
    Deadline(Wait),
    #[error("{}. To go on, apply a new revision or set the annotation {} to a new value", .0.message, keys::RETRY)]
    Failed(Failure),
    #[error("{0}. Lower the partition to move them, or accept this with `kubectl rolloutchain skip`")]
    NotRestored(Stranded),
    #[error("went back to revision {to}, but on {step}, {pods}. The rollback began because {cause}")]
    NotAllBack { cause: String, to: i64, step: String, pods: Stranded },
    #[error(
        "{step} has no template in revision {to}, so it keeps the template that failed{}; give it one that works. The other steps went back, because {cause}",
        unready.as_ref().map(|unready| format!(" ({unready})")).unwrap_or_default()
    )]
    LeftOnFailedTemplate { cause: String, to: i64, step: String, unready: Option<Box<Unready>> },
    #[error("rolled back to revision {to} because {cause}")]
    RolledBack { cause: String, to: i64 },
    #[error("went back to revision {to}, on which {step} is not ready: {unready}. The rollback began because {cause}")]
    NotRecovered { cause: String, to: i64, step: String, unready: Box<Unready> },
    #[error(
        "cannot roll back to revision {to}, whose ControllerRevision was deleted; apply a new revision. It failed because {cause}"
    )]
    HistoryLost { cause: String, to: i64 },
}

impl Stall {
    /// The cause alone, for when a rollback has made the advice, and the pod's log, a thing of the past.
    pub fn cause(&self) -> String {
        match self {
            Self::Failed(failure) => failure.message.clone(),
            Self::Deadline(Wait::Pods(Unready::Pod { pod, problem: Problem::Troubled(trouble) })) => {
                let message = trouble
                    .message
                    .split_once("see kubectl")
                    .map_or(&*trouble.message, |(how, _)| how.trim_end_matches("; "));
                format!("pod {pod} {}", Problem::Troubled(Trouble { message: message.into(), ..trouble.clone() }))
            }
            other => other.to_string(),
        }
    }

    pub fn reason(&self) -> StallReason {
        match self {
            Self::Refused(Refusal::Immutable { .. }) => StallReason::ImmutableField,
            Self::Mistake(_)
            | Self::TooLarge(_)
            | Self::NotPodByPod(_)
            | Self::Refused(_)
            | Self::HookRefused(..)
            | Self::CannotCall(..) => StallReason::InvalidTemplate,
            Self::NotAdopted(_) | Self::Taken { .. } | Self::ReferenceTaken { .. } => StallReason::NotOwned,
            Self::CannotGrow(_) => StallReason::CannotGrow,
            Self::BadWindow(_) => StallReason::InvalidWindow,
            Self::NoWebhook(..)
            | Self::IsOperator(_)
            | Self::UnguardedExec(_)
            | Self::CannotGuard(_)
            | Self::UnknownStrategy(..) => StallReason::CannotHold,
            Self::Deadline(Wait::Hook { has_failed: true, .. }) | Self::Eviction { why: Evicting::Hook(_), .. } => {
                StallReason::HookFailed
            }
            Self::Deadline(why) if why.unready().is_some_and(Unready::is_starting) => StallReason::HookFailed,
            Self::Deadline(_) | Self::Eviction { .. } => StallReason::ProgressDeadlineExceeded,
            Self::Failed(failure) => failure.reason,
            Self::NotRestored(_) => StallReason::NotRestored,
            Self::RolledBack { .. }
            | Self::NotAllBack { .. }
            | Self::LeftOnFailedTemplate { .. }
            | Self::NotRecovered { .. }
            | Self::HistoryLost { .. } => StallReason::RolledBack,
        }
    }
}
