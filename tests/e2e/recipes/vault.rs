//! examples/vault.yaml: the standbys go first, and every pod that starts is unsealed.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use testbed::{Api, programs::Program};

use crate::{
    site::{Site, Way, address, curl, ready_pods, ways},
    tool,
    writer::Writer,
};

const ACTIVE: &str = "vault-active=true";

/// Asks the pod that a Service for the active Vault would select.
fn ask(api: &Api, token: &str, path: &str, arguments: &[&str]) -> Option<Value> {
    let url = format!("{}:8200/v1/{path}", address(&ready_pods(api, ACTIVE).pop()?));
    curl(&url, &[&["--header", &format!("X-Vault-Token: {token}")], arguments].concat())
}

/// What a person has to do without a chain, here with no delay.
fn unseal_all(site: &Site, key: &str) {
    for pod in site.api.list("pod").iter().filter(|pod| pod["status"]["podIP"].is_string()) {
        curl(&format!("{}:8200/v1/sys/unseal", address(pod)), &["--data", &json!({"key": key}).to_string()]);
    }
}

/// Gives the unseal key and a token.
fn initialise(site: &Site) -> [String; 2] {
    let kubectl = |arguments: &str| tool(Program::Kubectl, &format!("-n {} {arguments}", site.api.namespace));
    site.await_that("the first pod answers", || {
        let pod = site.api.get("pod/vault-0");
        pod["status"]["podIP"].is_string() && curl(&format!("{}:8200/v1/sys/init", address(&pod)), &[]).is_some()
    });
    let keys = kubectl("exec vault-0 -- vault operator init -key-shares=1 -key-threshold=1 -format=json");
    let keys: Value = keys.parse().unwrap();
    let [key, token] = [&keys["unseal_keys_b64"][0], &keys["root_token"]].map(|text| text.as_str().unwrap().to_owned());
    kubectl(&format!("create secret generic vault-keys --from-literal=unseal={key} --from-literal=token={token}"));
    // The kubelet then mounts it now, and not within a minute.
    kubectl("annotate pods --all keys=created");
    [key, token]
}

#[test]
fn vault_is_upgraded_standbys_first_and_unsealed_also_when_a_pod_is_evicted_meanwhile() {
    for way in ways() {
        let claims = ["data-vault-0", "data-vault-1", "data-vault-2"];
        let site = Site::new("vault", way, &["vault-1.21.3", "vault-1.21.4"], &claims, 1000);
        site.apply("vault", &[]);
        let [key, token] = initialise(&site);
        let await_version = |tag: &str| {
            site.await_that("all are unsealed on that version", || {
                if way == Way::Plain {
                    unseal_all(&site, &key);
                }
                site.count_ready(tag) == 3
            });
            site.await_reason("RolledOut", "");
        };
        await_version(":1.21.3");
        let ask_active = |path: &str, arguments: &[&str]| ask(&site.api, &token, path, arguments).unwrap_or_default();
        let active = || site.ready_pods(ACTIVE).pop().map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned());
        site.await_that("all three vote", || {
            ask_active("sys/storage/raft/autopilot/state", &[])["data"]["failure_tolerance"] == 1
        });
        site.await_that("there is a store", || {
            ask_active("sys/mounts/kv", &["--data", r#"{"type": "kv-v2"}"#]);
            ask_active("kv/config", &[])["data"].is_object()
        });
        // The first pod is active at first, and would go last by chance.
        ask_active("sys/step-down", &["--request", "POST"]);
        site.await_that("another pod is active", || active().is_some_and(|name| name != "vault-0"));

        let upgrades = [(":1.21.4", false), (":1.21.3", true)];
        for (tag, evicts) in upgrades.into_iter().filter(|(_, evicts)| way == Way::Chain || !evicts) {
            let (api, own_token, folder) = (site.api.clone(), token.clone(), &tag[1..]);
            let writer = Writer::start(move |number| {
                let reply =
                    ask(&api, &own_token, &format!("kv/data/{folder}/{number}"), &["--data", r#"{"data": {}}"#]);
                reply.is_some_and(|reply| reply["data"]["version"].is_number())
            });
            let (leader, since) = (active().unwrap(), site.history.of(&site.api).len());
            site.apply("vault", &[(":1.21.3", tag)]);
            if evicts {
                // The one that has had its turn, while the other standby has its own: the quorum depends on unsealing both.
                site.await_that("a second pod goes", || site.replaced("vault", since).len() == 2);
                let first = site.replaced("vault", since).remove(0);
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": first}});
                site.api.request(http::Method::POST, &format!("pod/{first}/eviction"), &eviction).unwrap();
            }
            await_version(tag);
            let outcome = writer.finish(|| {
                let mut stored = BTreeSet::new();
                site.await_that("the keys are listed", || {
                    let listing = ask_active(&format!("kv/metadata/{folder}?list=true"), &[]);
                    let keys = listing["data"]["keys"].as_array().into_iter().flatten();
                    stored = keys.map(|key| key.as_str().unwrap().parse().unwrap()).collect();
                    !stored.is_empty()
                });
                stored
            });
            let order = site.replaced("vault", since);
            println!("Vault, {way:?}, with an eviction: {evicts}: {outcome}; {leader} was active, order {order:?}");
            assert_eq!(outcome.lost, 0);
            assert!(way == Way::Plain || evicts || order.last() == Some(&leader));
        }
    }
}
