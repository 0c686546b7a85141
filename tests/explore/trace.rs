//! With `TRACE` set, a digest of every plan in every history. A change that keeps the behaviour keeps the digest.

use std::{cell::Cell, fmt::Debug, sync::LazyLock};

use rolloutchain::internals::{Action, Digest, Plan, Question};
use serde_json::{Value, json};

static IS_WANTED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("TRACE").is_some());

thread_local! {
    static TRACE: Cell<(u64, Option<Digest>)> = Cell::default();
}

pub fn note(plan: &Plan) {
    if *IS_WANTED {
        let (plans, digest) = TRACE.get();
        let plan = if let Plan::Act(action) = plan { request(action).to_string() } else { format!("{plan:?}") };
        TRACE.set((plans + 1, Some(Digest::of([format!("{digest:?}{plan}")]))));
    }
}

/// What the API server gets to see, so that few names in our code count.
fn request(action: &Action) -> Value {
    match action {
        Action::Ask(Question::Workload(name) | Question::ClaimSizes(name) | Question::Snapshot(name)) => {
            json!(["get", name])
        }
        Action::Ask(Question::Pods(workload)) => json!(["list", workload.id.name]),
        Action::Ask(Question::DryRun(manifest) | Question::ReplacesPods(manifest)) => manifest.object(),
        Action::Ask(question) => json!(kind(question)),
        Action::WriteStatus(status, version) => json!([status, version.0]),
        Action::Apply(manifest) | Action::SetPartition(manifest, _) => manifest.fenced(manifest.base.as_ref()),
        Action::Patch(patch) => patch.on_top_of(serde_json::Value::Null),
        Action::SetMetadata(workload, metadata) => metadata.patch(workload),
        Action::DeletePod { pod, .. } => json!(["delete", pod.uid]),
        Action::CreateJob(hook) => hook.object(),
        Action::CreateControllerRevision(archive) => archive.object(),
        other => json!([kind(other), other.written_workload()]),
    }
}

fn kind(variant: &impl Debug) -> String {
    format!("{variant:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

pub fn print(seed: u64) {
    if let (plans, Some(digest)) = TRACE.take() {
        println!("trace of seed {seed}: {plans} plans, {digest}");
    }
}
