//! Starts a local cluster and the operator, rolls out `examples/redis.yaml`, and upgrades it.

use std::{env, fs, process::Command, time::Duration};

use anyhow::{Result, ensure};
use testbed::{Cluster, Operator, Subject, binary, programs::Program, repository, run};

const SETS: [&str; 2] = ["redis-replicas", "redis-primary"];

/// A cluster whose pods take long enough to watch, and its operator.
pub fn start() -> Result<(Cluster, Operator)> {
    if env::var_os("TESTBED_BINARIES").is_none() {
        let mut build = testbed::outside_cargo(env!("CARGO"));
        let status = build.args(["build", "--quiet", "--bins"]).current_dir(repository("")).status()?;
        ensure!(status.success(), "the build failed");
    }
    println!("Starting etcd, the API server, the controller manager, a simulated kubelet and the operator.");
    let cluster = Cluster::start()?;
    cluster.kubelet.steer("default", |rules| rules.pace = Duration::from_millis(700));
    let account = Operator::account(&cluster, "default", true);
    let operator = Operator::start(&account, &[Operator::allow_webhook(&cluster, "default", true)]);
    Ok((cluster, operator))
}

pub fn run_demo(stay: bool) -> Result<()> {
    let (cluster, _operator) = start()?;
    let manifests = fs::read_to_string(repository("examples/redis.yaml"))?;
    println!("\n$ kubectl apply -f examples/redis.yaml");
    roll_out(&cluster, &manifests)?;
    let created = cluster.history.of(&cluster.api).len();
    println!("\n$ sed s/redis:8.0/redis:8.2/ examples/redis.yaml | kubectl apply -f -");
    roll_out(&cluster, &manifests.replace("redis:8.0", "redis:8.2"))?;

    println!("\nThe upgrade, from the pods' own history:");
    tell_history(&cluster, created);
    cluster.history.assert_order(&cluster.api, &SETS, "redis:8.2");

    if !stay {
        println!("\n`cargo demo --stay` leaves the cluster up for you to try.");
        return Ok(());
    }
    let [plugin, kubectl] =
        [binary("kubectl-rolloutchain"), Program::Kubectl.path()?].map(|program| program.with_file_name(""));
    println!(
        "\nThe cluster is up until Ctrl-C. An image with `missing` or `crash` in its name fails. In another terminal:\n"
    );
    println!(
        "  export KUBECONFIG='{}' PATH='{}:{}':\"$PATH\"",
        cluster.kubeconfig().display(),
        plugin.display(),
        kubectl.display()
    );
    println!("\ndocs/tutorial.md goes on from here.");
    loop {
        std::thread::park();
    }
}

fn roll_out(cluster: &Cluster, manifests: &str) -> Result<()> {
    let mut kubectl = Program::Kubectl.command();
    kubectl.env("KUBECONFIG", cluster.kubeconfig()).env("HOME", cluster.file("home"));
    print!("{}", run(kubectl.args(["apply", "-f", "-"]), manifests).ok());
    println!("$ kubectl rolloutchain status redis --watch");
    let mut status = Command::new(binary("kubectl-rolloutchain"));
    status.args(["status", "redis", "--watch", "--timeout=2m", "--kubeconfig"]).arg(cluster.kubeconfig());
    ensure!(status.status()?.success(), "the chain did not turn Ready");
    Ok(())
}

fn tell_history(cluster: &Cluster, from: usize) {
    let changes = cluster.history.of(&cluster.api).split_off(from);
    let mut told = Vec::new();
    for change in &changes {
        let what = match change.subject {
            Subject::StatefulSet if change.generation > 1 => format!("{} is given {}", change.name, change.image),
            Subject::Pod if change.terminating => format!("  {} stops", change.name),
            Subject::Pod if change.ready => format!("  {} is ready on {}", change.name, change.image),
            _ => continue,
        };
        if !told.contains(&what) {
            println!("  {:4.1}s  {what}", change.seen.duration_since(changes[0].seen).as_secs_f64());
            told.push(what);
        }
    }
}
