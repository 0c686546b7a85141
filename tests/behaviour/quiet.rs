//! Guarantee 12: one watch for all chains, and no writes at rest.

use crate::prelude::*;

#[test]
fn many_chains_share_one_watch_and_rest_without_a_write_even_across_a_restart() {
    let mut scene = Scene::new();
    // Empty lists raise the resource version on every apply in some versions.
    let quiet = chain([step("a", "v1").with_spec(&format!("{CONTAINER}/args"), json!([])), step("b", "v1")]);
    let names: Vec<_> = (0..8).map(|number| format!("chain{number}")).collect();
    for name in &names {
        scene.apply(&renamed(quiet.clone(), name));
    }
    for name in &names {
        scene.await_reason_of(name, "RolledOut", &[]);
    }
    let rested = scene.settle();
    let mut watches: Vec<_> = scene.requests().into_iter().filter(|request| request.verb == "watch").collect();
    watches.sort_by(|a, b| a.resource.cmp(&b.resource));
    assert_eq!(
        watches.iter().map(|watch| &watch.resource).collect::<Vec<_>>(),
        ["deployments", "jobs", "rolloutchains", "statefulsets"]
    );
    assert!([0, 3].iter().all(|workloads| watches[*workloads].uri.contains("labelSelector=rolloutchain.dev%2Fchain")));
    stays("nothing is asked", || scene.requests().len() == rested);

    scene.restart_operator();
    eventually("every chain is reconciled", || scene.operator().metric("rolloutchain_reconciles_total") >= 8.0);
    stays("nothing is written", || !scene.requests()[rested..].iter().any(testbed::Request::is_write));
}

#[test]
fn a_hand_off_without_gates_is_one_request_on_the_watch_event() {
    let (scene, proxy) = Scene::proxied();
    scene.roll_out(&abc(&["v1", "v1"]));
    // OnDelete sets no timer, so only the watch can wake the chain.
    let on_delete = step("a", "v2").with_spec("updateStrategy/type", "OnDelete");
    scene.apply(&chain([on_delete, step("b", "v2")]));
    scene.await_reason("WaitingForPods", &["OnDelete"]);
    let before = scene.settle();
    proxy.pause_watches("statefulsets");
    for pod in ["db-a-0", "db-a-1"] {
        scene.delete(&format!("pod/{pod}"));
        scene.await_pod(pod, "v2", true);
    }
    scene.keeps_image("db-b", "v1");
    proxy.heal();
    scene.await_ready();
    let requests = scene.requests().split_off(before);
    let mut others =
        requests.iter().filter(|request| !request.uri.contains("/status?") && request.resource != "events");
    let first = others.next().unwrap();
    assert!(first.verb == "patch" && first.name == "db-b" && !first.uri.contains("dryRun"), "{requests:#?}");
}
