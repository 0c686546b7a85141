//! Guarantee 10 for groups, canaries, pods, references and volumes: three chains that use all of them go through
//! rollouts and rollbacks while one of two replicas is killed over and over. `KILLS` makes a longer run.

use std::time::{Duration, Instant};

use testbed::{
    Proxy,
    storage::{allow_growth, class, provide, requests},
};

use crate::{
    checks::Prometheus,
    faults::{dice, kill_after_a_write, setting},
    prelude::*,
    references::write,
    webhook::replicas::Replicas,
};

const CHAINS: [&str; 3] = ["shards", "quorum", "db"];
const SHARDS: [&str; 3] = ["shards-a", "shards-b", "shards-c"];

#[derive(Clone, Copy)]
struct Round(u32);

impl Round {
    fn image(self) -> String {
        format!("v{}", self.0)
    }

    /// Every other update of the shards fails at the router's canary, and is rolled back.
    fn fails(self) -> bool {
        self.0 % 2 == 1
    }

    fn storage(self) -> String {
        format!("{}Gi", self.0 + 1)
    }
}

fn checks() -> Value {
    json!([{"name": "healthy", "query": "errors == 0"}])
}

/// A group whose volumes grow, and then a router that gains a pod and has a canary.
fn shards(round: Round, class: &str) -> Value {
    let shard = |name| step(name, &round.image()).with_spec("replicas", 1).with("group", "shards");
    let stored = shard("a")
        .with_spec("volumeClaimTemplates", claims(&round.storage()))
        .with_spec("volumeClaimTemplates/0/spec/storageClassName", class);
    let test = hook(if round.fails() { "crash" } else { "v1" });
    let router = step("router", &round.image())
        .with_spec("replicas", if round.0 == 0 { 2 } else { 3 })
        .with("canary", json!([{"pods": 1, "after": test, "soak": "1ms", "checks": checks(), "approval": "Manual"}]))
        .with("before", hook("v1"))
        .with("onAbort", hook("v1"))
        .with("gatesOn", "PodChange");
    renamed(chain([stored, shard("b"), shard("c"), router]), "shards")
        .with("spec/creation", "Together")
        .with("spec/maxParallel", 2)
        .with("spec/scaleUp", "Immediate")
        .with("spec/growVolumes", true)
        .with("spec/onFailure", "Rollback")
}

fn quorum(round: Round) -> Value {
    let pods = json!({
        "last": {"matchLabels": {"role": "primary"}}, "maxUnavailable": 2,
        "before": hook("v1"), "after": hook("v1"), "soak": "1ms", "checks": checks(),
    });
    renamed(chain([on_delete(step("q", &round.image())).with_spec("replicas", 4).with("pods", pods)]), "quorum")
}

fn references(round: Round) -> Value {
    referring(&["x", "y"])
        .with("spec/release", round.image())
        .with("spec/guardEvictions", true)
        .with("spec/windows", json!([{"schedule": "* * * * *", "duration": "1h"}]))
}

/// Applies a round's chains, plays the storage driver and the approver, and kills the operator until all have ended.
fn play(scene: &mut Scene, proxy: &Proxy, round: Round, roll: &mut impl FnMut(u64) -> u64) -> u64 {
    write(scene, &["x", "y"], &round.image());
    for chain in [shards(round, &class(scene, true)), quorum(round), references(round)] {
        scene.apply(&chain);
    }
    let has_ended = |scene: &Scene, name: &str| {
        let end = if name == "shards" && round.fails() { "RolledBack" } else { "RolledOut" };
        scene.status_of(name)["conditions"][0]["reason"] == end
    };
    let (give_up, mut kills) = (Instant::now() + Duration::from_mins(10), 0);
    while !CHAINS.iter().all(|name| has_ended(scene, name)) {
        assert!(Instant::now() < give_up, "the chains do not finish");
        kills += u64::from(kill_after_a_write(scene, proxy, roll(6)));
        provide(scene);
        if scene.status_of("shards")["steps"][3]["gate"] == "Approval" {
            let updated = scene.pod_images("shards-router").into_iter().filter(|image| *image == round.image());
            assert_eq!(updated.count(), 1, "a pod got past the closed stop");
            scene.plugin("approve shards", "").succeeds();
            proxy.heal();
            scene.restart_operator();
            eventually("the approval is stored", || scene.status_of("shards")["steps"][3]["gate"] != "Approval");
            scene.operator = None;
        }
    }
    kills
}

fn judge_shards(scene: &Scene, round: Round, since: usize) {
    let (image, replaced) = if round.fails() { (Round(round.0 - 1).image(), 2) } else { (round.image(), 1) };
    for shard in SHARDS {
        scene.assert_pods_in_order(&[shard, "shards-router"], &round.image(), since);
        assert_eq!(
            (scene.pod_images(shard), scene.replacements(shard, since).0.len()),
            (vec![image.clone()], replaced)
        );
    }
    assert!(scene.most_down(&SHARDS, since) <= 2);
    let order = if round.fails() { &[2, 2][..] } else { &[2, 1, 0] };
    let order: Vec<_> = order.iter().map(|ordinal| format!("shards-router-{ordinal}")).collect();
    assert_eq!(scene.replacements("shards-router", since), (order, 1));
    assert_eq!((scene.pod_images("shards-router"), requests(scene)), (vec![image; 3], vec![round.storage()]));
}

fn judge_others(scene: &Scene, round: Round, since: usize) {
    let (mut order, most_down) = scene.replacements("quorum-q", since);
    assert!(order.pop().is_some_and(|last| last == "quorum-q-2") && most_down <= 2, "{order:?}, {most_down} down");
    order.sort();
    assert_eq!(order, ["quorum-q-0", "quorum-q-1", "quorum-q-3"]);
    scene.assert_pods_in_order(&["db-x", "db-y"], &round.image(), since);
    for (set, size) in [("quorum-q", 4), ("db-x", 2), ("db-y", 2)] {
        assert_eq!((scene.pod_images(set), scene.replacements(set, since).0.len()), (vec![round.image(); size], size));
    }
}

fn judge_hooks(scene: &Scene, round: Round, runs_before: usize) {
    let jobs = scene.hook_runs().split_off(runs_before);
    let runs = |hook: &str| jobs.iter().filter(|job| job.starts_with(hook)).count();
    let router = ["before", "stop1-after", "abort"].map(|hook| runs(&format!("shards-router-{hook}")));
    assert_eq!(router, [1, 1, round.fails().into()]);
    for ordinal in 0..4 {
        assert_eq!(["before", "after"].map(|hook| runs(&format!("quorum-q-{ordinal}-{hook}"))), [1, 1], "{ordinal}");
    }
}

#[test]
fn kills_change_nothing_for_chains_that_use_every_field() {
    let replicas = Replicas::new();
    let (_standby, mut scene, proxy) = replicas.with_one_to_kill(false);
    let prometheus = Prometheus::start(&scene, testbed::free_port(), false);
    scene.flags.push(format!("--prometheus-url={}", prometheus.url));
    allow_growth(&scene);
    // It registers the webhook.
    scene.restart_operator();
    let mut roll = dice(3);
    let mut kills = play(&mut scene, &proxy, Round(0), &mut roll);
    let claims = scene.uids("persistentvolumeclaim");
    for round in (1..).map(Round) {
        scene.patch("pod/quorum-q-2", &json!({"metadata": {"labels": {"role": "primary"}}}));
        let (since, runs_before) = (scene.history().len(), scene.hook_runs().len());
        kills += play(&mut scene, &proxy, round, &mut roll);
        judge_shards(&scene, round, since);
        judge_others(&scene, round, since);
        judge_hooks(&scene, round, runs_before);
        assert_eq!(scene.uids("persistentvolumeclaim"), claims);
        if !round.fails() && kills >= setting("KILLS", 20) {
            return println!("{kills} kills in {} rounds of three chains", round.0 + 1);
        }
    }
}
