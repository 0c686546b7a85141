//! The rules for a chain that is suspended, or outside its windows.

use rolloutchain::internals::{Action, Gate, Hook, Purpose, RolloutChain};

use crate::{
    cluster::Cluster,
    rule::{Rule, Verdict, require},
    user::RARELY,
};

pub fn is_stopped(chain: &RolloutChain) -> bool {
    chain.spec.suspend || is_outside_windows(chain)
}

fn is_outside_windows(chain: &RolloutChain) -> bool {
    let is_going_back = chain
        .status
        .as_ref()
        .is_some_and(|status| (status.reverting || status.rollback.is_some()) && status.outcome().is_none());
    chain.spec.windows.iter().any(|window| window.schedule == RARELY) && !is_going_back
}

pub fn before(action: &Action, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
    let going = match action {
        Action::SetPartition(_, pod) => pod.as_ref(),
        Action::Patch(patch) if let Purpose::LetGo(pod) = &patch.purpose => pod.as_ref(),
        Action::DeletePod { pod, .. } => Some(&pod.name),
        _ => None,
    };
    if let Some(name) = going.filter(|_| is_outside_windows(chain)) {
        let is_ready =
            cluster.sets.values().flat_map(|set| set.pods.values()).any(|pod| pod.id.name == *name && pod.ready);
        require!(Rule::Window, !is_ready, "{name} is ready, and goes outside a window");
    }
    while_suspended(action, chain, cluster)
}

fn while_suspended(action: &Action, chain: &RolloutChain, cluster: &Cluster) -> Verdict {
    if !chain.spec.suspend {
        return Ok(());
    }
    let finishes_a_pod =
        |hook: &Hook| hook.scope.ordinal().is_some() && matches!(hook.gate, Gate::OnStart | Gate::After);
    let goes_on = match action {
        Action::SetPartition(manifest, pod) => {
            pod.is_some() || manifest.partition() <= Some(cluster.sets[&manifest.target.name].workload.partition())
        }
        Action::Patch(patch) => matches!(patch.purpose, Purpose::Start(_) | Purpose::LetGo(_) | Purpose::Restart(_)),
        Action::CreateJob(hook) => !finishes_a_pod(hook),
        Action::Call(attempt) => !finishes_a_pod(&attempt.hook),
        Action::Apply(_)
        | Action::DeletePod { .. }
        | Action::Scale { .. }
        | Action::GrowClaim(..)
        | Action::Orphan(..) => true,
        _ => false,
    };
    require!(Rule::Suspension, !goes_on, "a suspended chain goes on");
    Ok(())
}
