//! The rules, and how often each has applied. `tests/mutants` breaks each in turn.

use std::sync::{
    LazyLock,
    atomic::{AtomicU64, Ordering},
};

use strum::{EnumString, VariantArray};

pub type Verdict<T = ()> = Result<T, String>;

#[derive(Clone, Copy, Debug, PartialEq, EnumString, VariantArray)]
pub enum Rule {
    /// A step is written only after every earlier one has rolled out.
    Order,
    /// An unchanged step is not written.
    Untouched,
    /// No step is written while another is in flight.
    OneAtATime,
    /// A pod is deleted only if it cannot start, is stuck on a template that never worked, or is left on an abandoned one.
    PodDeletion,
    /// Going back restores the last completed revision, last to first.
    Unwinding,
    /// Nothing is written while any step is invalid.
    CheckedFirst,
    /// No StatefulSet is deleted or shrunk unasked.
    NothingLost,
    /// A deleted chain's StatefulSets go last to first, or are released.
    Teardown,
    /// A revision is in the status before anything is written for it.
    RecordedFirst,
    /// No status overwrites one that it has not seen.
    StatusFence,
    /// Ready comes only after every step has rolled out and passed its gates.
    HonestReady,
    /// There is no loop, and no write at rest.
    Quiet,
    /// A write needs its step's entry gates, and the exit gates of the steps before it.
    Gates,
    /// No two hooks run at once.
    HooksApart,
    /// A suspended chain only holds pods back, and finishes the hooks of those on their way.
    Suspension,
    /// Outside a window, no ready pod is let go.
    Window,
    /// Under a hold, no step that is up is written while another is down.
    Hold,
    /// Once the faults stop, a person who does what the status says gets the chain to Ready.
    Finishes,
    /// The hold holds in a revert and a rollback too.
    HoldGoingBack,
    /// A chain that has gone back names any pod that still runs an abandoned template.
    BackMeansPods,
    /// A deleted StatefulSet returns at once, on the template that it had.
    ComesBack,
    /// A new revision does not wait for a step that plainly cannot finish.
    FixGoesOn,
    /// Every wait that needs no person ends in a stall.
    WaitsEnd,
    /// A hook that nothing waits for is stopped.
    HooksStop,
    /// `onAbort` runs once, on a step that is back, if `before` had started and `after` has not run.
    Abort,
    /// A step misses its deadline only after that long without progress, and a revision only once it is that old.
    FairDeadline,
    /// An unchanged step is not blamed while a changed one is broken.
    Blame,
    /// A step that goes pod by pod never has more of them down than it allows.
    FewDown,
    /// No pod goes past a closed stop, and Ready comes only after the last.
    Stops,
    /// The leader goes only once no other pod is outdated.
    LeaderLast,
    /// Each pod's hooks run once, in order: `before`, the replacement, `after`, and only then the next pod.
    PodHooks,
    /// Under `creation: Together`, a new step does not wait for another to turn ready.
    Together,
    /// A referenced StatefulSet gets no template and no owner reference, and is never deleted.
    HandsOff,
    /// No pod goes for an owner's template until that has stood for `settle`.
    Settled,
    /// Once a chain is Ready, each StatefulSet has its own partition, and no hold or condition of ours.
    OwnersAtRest,
    /// No pod runs a template that someone else has written, until that has had its turn.
    HeldInTheWrite,
    /// A reference whose pods wait for their turn never shows a current status without the condition `Reconciling`.
    Waiters,
    /// What others add to a template step rolls out in a revision of its own, never on the way back, and reaches every pod.
    Additions,
    /// No hold is lifted while another step is down or the chain is suspended, and none stays.
    Leaving,
    /// A group never has more than `maxParallel` members in flight, and leaves no place free while one waits.
    Places,
    /// Under `scaleUp: Immediate` a larger size is written whatever the chain waits for, and nothing else with it.
    ScalesAtOnce,
    /// A StatefulSet is deleted for `growVolumes` only once its claims have grown, and comes back. Nothing shrinks.
    Volumes,
    /// A chain that goes with its CRD deletes no StatefulSet.
    Uninstall,
    /// With `holdWhileDegraded` unset, no pod of a step that is up goes while a step that had rolled out is down.
    DefaultHold,
    /// No revision gets a number that an approval or a skip named before its templates existed.
    SeenRevision,
    /// Every pod on a new template has had its `after` hook before another goes, however it got there.
    NewPods,
    /// A step with gates is not done with a new template that no pod has run.
    NoPods,
    /// A pod in a crash loop does not keep its step's template waiting.
    Unstuck,
    /// A step that is stuck names a later one that is down and waits for its fix.
    NamesLaterStep,
    /// The status says "rolled back" only if no step is left on a template of the failed revision.
    HonestRollback,
    /// No claim goes on asking for a size that was taken back.
    ClaimRequests,
    /// A template under a second revision name is the same: going back to it is a revert, and replaces no pod that runs it.
    SameTemplate,
    /// After a switch between `template` and `workloadRef`, nothing stalls on our own doing, and a rollback goes back.
    Switch,
    /// A switch, an upgrade of the control plane or a restore from backup restarts no pod of a chain at rest.
    RestartsNothing,
    /// The operator deletes no ready pod while another step's pods are down, whatever their counters say.
    BudgetByPods,
    /// No step starts while an earlier Deployment has a pod on its old template, even one that is terminating.
    OldPodsGone,
    /// No ready pod is evicted while another step has one down, or is updated while another step has one evicted or leaving.
    OneBudget,
    /// A ready pod is evicted only after its `before` hook.
    EvictionHooks,
    /// A scale-down removes one pod at a time, each after its hook, and leaves none that has had its hook.
    Decommission,
}

static APPLIED: [AtomicU64; Rule::VARIANTS.len()] = [const { AtomicU64::new(0) }; Rule::VARIANTS.len()];
static ONLY: LazyLock<Option<Rule>> =
    LazyLock::new(|| std::env::var("RULE").ok().map(|name| name.parse().expect("a rule")));

impl Rule {
    pub fn judges_alone(self) -> bool {
        *ONLY == Some(self)
    }

    /// Counts one application, and says whether it is judged.
    pub fn applies(self) -> bool {
        APPLIED[self as usize].fetch_add(1, Ordering::Relaxed);
        ONLY.is_none_or(|only| only == self)
    }

    pub fn applications(self) -> u64 {
        APPLIED[self as usize].load(Ordering::Relaxed)
    }
}

/// Call it only where the rule has something to say, so that the count means something.
macro_rules! require {
    ($rule:expr, $holds:expr, $($why:tt)+) => {
        if $rule.applies() && !$holds {
            return Err(format!("{:?}: {}", $rule, format_args!($($why)+)));
        }
    };
}
pub(crate) use require;
