//! Memory, time and requests with many chains.

use std::{
    fs,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use testbed::{
    Cluster, Operator,
    chains::{chain, renamed},
};

use crate::Shape;

const NO_FLAGS: [&str; 0] = [];
const SCRAPE_EVERY: Duration = Duration::from_secs(15);

/// A line of `/proc/PID/status`, in MiB.
pub fn memory(operator: &Operator, line: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", operator.process.id())).unwrap();
    let kibibytes = status.lines().find_map(|text| text.strip_prefix(line)).unwrap().split_whitespace().next();
    kibibytes.unwrap().parse::<f64>().unwrap() / 1024.0
}

/// The time that its threads have run. `process_cpu_seconds_total` has whole seconds only.
fn cpu(operator: &Operator) -> Duration {
    let threads = fs::read_dir(format!("/proc/{}/task", operator.process.id())).unwrap();
    let counters = threads.filter_map(|thread| fs::read_to_string(thread.unwrap().path().join("schedstat")).ok());
    counters.map(|line| Duration::from_nanos(line.split(' ').next().unwrap().parse().unwrap())).sum()
}

/// Returns once it has done nothing for a second, which asks nothing of it.
pub fn await_rest(operator: &Operator) {
    testbed::eventually("the operator rests", || {
        let before = cpu(operator);
        sleep(Duration::from_secs(1));
        cpu(operator) == before
    });
}

pub fn idle() {
    let cluster = Cluster::start().unwrap();
    let operator = Operator::start(&Operator::account(&cluster, "default", true), &NO_FLAGS);
    sleep(Duration::from_secs(5));
    operator.metrics();
    println!("memory, idle: {:.1} MiB", memory(&operator, "VmRSS:"));
}

/// Creates the chains on a cluster of their own, rests, and restarts the operator.
pub fn measure(shape: &Shape, chains: u32, replicas: u32) {
    println!("{chains} chains of 3 {} with {replicas} pods each:", shape.label);
    let cluster = Cluster::start().unwrap();
    let account = Operator::account(&cluster, "default", true);
    let writes = || cluster.requests("default").iter().filter(|request| request.is_write()).count();

    let operator = Operator::start(&account, &NO_FLAGS);
    let took = roll_out(&cluster, &operator, shape, chains, replicas);
    await_rest(&operator);
    println!(
        "  rolled out in {took:.1?}, with {:.2?} of CPU, {:.1} requests a step and a peak of {:.1} MiB",
        cpu(&operator),
        operator.metric("rolloutchain_api_requests_total") / f64::from(chains * 3),
        memory(&operator, "VmHWM:"),
    );

    let before = writes();
    sleep(Duration::from_secs(10));
    let rested = writes();
    println!("  {} writes at rest", rested - before);
    drop(operator);
    restart(&account, chains);
    println!("  {} writes after the restart", writes() - rested);
}

/// Goes by the log, so that the operator is scraped no more often than Prometheus would.
fn roll_out(cluster: &Cluster, operator: &Operator, shape: &Shape, chains: u32, replicas: u32) -> Duration {
    // The StatefulSet controller scans a whole namespace in each sync.
    let namespaces: Vec<_> =
        (0..chains.div_ceil(20)).map(|number| cluster.namespace(&format!("team{number}"))).collect();
    let template = chain(["a", "b", "c"].map(|name| shape.step(name, "v1", replicas)));
    let begun = Instant::now();
    for (number, api) in (0..chains).zip(namespaces.iter().cycle()) {
        api.apply(&renamed(template.clone(), &format!("chain{number}")));
    }
    let mut scraped = begun;
    while operator.process.log().matches("RolloutCompleted").count() < chains as usize {
        assert!(begun.elapsed() < Duration::from_mins(30), "the chains do not finish");
        if scraped.elapsed() > SCRAPE_EVERY {
            operator.metrics();
            scraped = Instant::now();
        }
        sleep(Duration::from_millis(500));
    }
    begun.elapsed()
}

fn restart(account: &Path, chains: u32) {
    let begun = Instant::now();
    let operator = Operator::spawn(account, &NO_FLAGS);
    while operator.http("/readyz").is_none_or(|(code, _)| code != 200) {
        assert!(begun.elapsed() < Duration::from_mins(5), "it never turns ready");
        sleep(Duration::from_millis(5));
    }
    let ready = begun.elapsed();
    await_rest(&operator);
    let cpu = cpu(&operator);
    assert!(operator.metric("rolloutchain_reconciles_total") >= f64::from(chains));
    println!(
        "  after a restart: ready in {ready:.2?}, {cpu:.2?} of CPU until it rests, a peak of {:.1} MiB",
        memory(&operator, "VmHWM:")
    );
}
