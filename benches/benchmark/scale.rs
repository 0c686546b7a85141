//! Memory, time and requests with many chains.

use std::{
    fs,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use testbed::{
    Cluster, Operator, Request,
    chains::{chain, renamed},
};

use crate::{Shape, hand_off::tell_requests, spread::Spread};

const SCRAPE_EVERY: Duration = Duration::from_secs(15);

/// A line of `/proc/PID/status`, in MiB.
pub fn memory(operator: &Operator, line: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", operator.process.id())).unwrap();
    let kibibytes = status.lines().find_map(|text| text.strip_prefix(line)).unwrap().split_whitespace().next();
    kibibytes.unwrap().parse::<f64>().unwrap() / 1024.0
}

/// The time that its threads have run. `process_cpu_seconds_total` has whole seconds only.
fn cpu(process: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let counters = threads.filter_map(|thread| fs::read_to_string(thread.unwrap().path().join("schedstat")).ok());
    counters.map(|line| Duration::from_nanos(line.split(' ').next().unwrap().parse().unwrap())).sum()
}

/// Starts a profile of all that shares the machine with the operator. The result tells how long each has run since.
fn profile(cluster: &Cluster) -> impl Fn() -> String {
    let processes = cluster.processes().into_iter().chain([("benchmark", std::process::id())]);
    let begun: Vec<_> = processes.map(|(name, process)| (name, process, cpu(process))).collect();
    move || {
        let ran =
            begun.iter().map(|(name, process, before)| format!("{name} {:.2?}", cpu(*process).saturating_sub(*before)));
        ran.collect::<Vec<_>>().join(", ")
    }
}

/// Returns once it has done nothing for a second, which asks nothing of it.
pub fn await_rest(operator: &Operator) {
    testbed::eventually("the operator rests", || {
        let before = cpu(operator.process.id());
        sleep(Duration::from_secs(1));
        cpu(operator.process.id()) == before
    });
}

pub fn idle() {
    let cluster = Cluster::start().unwrap();
    let account = Operator::account(&cluster, "default", true);
    let operator = Operator::start(&account, &[Operator::allow_webhook(&cluster, "default", true)]);
    sleep(Duration::from_secs(5));
    operator.metrics();
    println!("memory, idle: {:.1} MiB", memory(&operator, "VmRSS:"));
}

/// Creates the chains on a cluster of their own, rests, and restarts the operator.
pub fn measure(shape: &Shape, chains: u32, replicas: u32) {
    println!("{chains} chains of 3 {} with {replicas} pods each:", shape.label);
    let cluster = Cluster::start().unwrap();
    let account = Operator::account(&cluster, "default", true);
    let writes = || cluster.requests("default").into_iter().filter(Request::is_write).collect::<Vec<_>>();

    let flags = [Operator::allow_webhook(&cluster, "default", true)];
    let operator = Operator::start(&account, &flags);
    let (took, others) = roll_out(&cluster, &operator, shape, chains, replicas);
    await_rest(&operator);
    println!(
        "  rolled out in {took:.1?}, with {:.2?} of CPU, {:.1} requests a step and a peak of {:.1} MiB",
        cpu(operator.process.id()),
        operator.metric("rolloutchain_api_requests_total") / f64::from(chains * 3),
        memory(&operator, "VmHWM:"),
    );
    println!("    CPU of the others: {others}");

    let before = writes().len();
    sleep(Duration::from_secs(10));
    let rested = writes().len();
    tell_requests("rest of 10 s that write", 1, &writes()[before..rested]);
    drop(operator);
    restart(&cluster, &account, &flags, chains);
    tell_requests("restart that write", 1, &writes()[rested..]);
}

/// Goes by the log, so that the operator is scraped no more often than Prometheus would.
fn roll_out(cluster: &Cluster, operator: &Operator, shape: &Shape, chains: u32, replicas: u32) -> (Duration, String) {
    // The StatefulSet controller scans a whole namespace in each sync.
    let namespaces: Vec<_> =
        (0..chains.div_ceil(20)).map(|number| cluster.namespace(&format!("team{number}"))).collect();
    let template = chain(["a", "b", "c"].map(|name| shape.step(name, "v1", replicas)));
    let (others, begun) = (profile(cluster), Instant::now());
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
        // The log grows with the chains, so a long run reads it less often.
        sleep(begun.elapsed() / 50);
    }
    (begun.elapsed(), others())
}

fn restart(cluster: &Cluster, account: &Path, flags: &[String], chains: u32) {
    let earlier = cluster.requests("default").len();
    let (others, begun) = (profile(cluster), Instant::now());
    let operator = Operator::spawn(account, flags);
    while operator.http("/readyz").is_none_or(|(code, _)| code != 200) {
        assert!(begun.elapsed() < Duration::from_mins(5), "it never turns ready");
        sleep(begun.elapsed() / 50);
    }
    let (ready, others) = (begun.elapsed(), others());
    await_rest(&operator);
    let cpu = cpu(operator.process.id());
    assert!(operator.metric("rolloutchain_reconciles_total") >= f64::from(chains));
    println!(
        "  after a restart: ready in {ready:.2?}, {cpu:.2?} of CPU until it rests, a peak of {:.1} MiB",
        memory(&operator, "VmHWM:")
    );
    println!("    CPU of the others until it is ready: {others}");
    let requests = cluster.requests("default").split_off(earlier);
    for resource in ["rolloutchains", "statefulsets"] {
        let pages = requests.iter().filter(|request| request.verb == "list" && request.resource == resource);
        let times: Vec<_> = pages.map(|page| page.took).collect();
        println!(
            "    {} pages of {resource} in {:.2?}: {}",
            times.len(),
            times.iter().sum::<Duration>(),
            Spread::of(times)
        );
    }
}
