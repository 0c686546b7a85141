//! One Helm release with Redis replicas, their primary, and an application that has to go last.

use std::collections::BTreeSet;

use serde_json::Value;
use testbed::{Subject, programs::Program, repository, run};

use crate::{
    command,
    site::{Site, Way},
};

const OLD: &str = "localhost/redis:8.6.1";
const NEW: &str = "localhost/redis:8.6.2";

/// The workloads in the order in which their pods came on this image, since the history had this length.
fn arrivals(site: &Site, image: &str, since: usize) -> Vec<String> {
    let history = site.history.of(&site.api);
    let mut seen: BTreeSet<_> = history[..since].iter().map(|earlier| &earlier.uid).collect();
    let pods = history[since..]
        .iter()
        .filter(|pod| pod.subject == Subject::Pod && pod.image == image && seen.insert(&pod.uid));
    let mut workloads: Vec<_> = pods.filter_map(|pod| Some(pod.name.split('-').next()?.to_owned())).collect();
    workloads.dedup();
    workloads
}

#[test]
fn helm_waits_for_the_application_which_goes_last_and_takes_a_bad_image_back() {
    let site = Site::new("shop", Way::Chain, &["redis-8.6.1", "redis-8.6.2"], &[], 0);
    let upgrade = |redis: &str, app: &str, options: &str| {
        let (namespace, chart) = (&site.api.namespace, repository("tests/fixtures/shop"));
        let arguments = format!(
            "upgrade --install shop {} -n {namespace} --set=redis={redis},app={app} {options}",
            chart.display()
        );
        let since = site.history.of(&site.api).len();
        (run(&mut command(Program::Helm, &arguments), ""), since)
    };
    // The kubelet says that a pod has ended before it removes the object.
    let images = || -> BTreeSet<_> {
        let has_ended = |pod: &Value| pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed";
        let pods = site.api.list("pod").into_iter().filter(|pod| !has_ended(pod));
        pods.map(|pod| pod["spec"]["containers"][0]["image"].as_str().unwrap().to_owned()).collect()
    };
    upgrade(OLD, OLD, "--wait").0.succeeds();

    let (output, since) = upgrade(NEW, NEW, "--wait");
    output.succeeds();
    assert_eq!(images(), [NEW.to_owned()].into());
    assert_eq!(arrivals(&site, NEW, since), ["replicas", "primary", "app"]);

    let (output, since) = upgrade(OLD, "localhost/missing:1", "--rollback-on-failure --timeout=60s");
    output.fails_with(1, &["rolled back"]);
    assert_eq!(images(), [NEW.to_owned()].into());
    assert_eq!(arrivals(&site, OLD, since), ["replicas", "primary"]);
    assert_eq!(arrivals(&site, "localhost/missing:1", since), ["app"]);
    assert_eq!(arrivals(&site, NEW, since), ["primary", "replicas"]);
    site.await_reason("RolledOut", "");
}
