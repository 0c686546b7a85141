//! examples/zones.yaml: three zones of etcd keep their quorum.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use serde_json::json;

use crate::{
    ctr,
    etcd::{NEW, OLD, call, start_writing, stored},
    site::{Site, Way, ways},
    writer::Writer,
};

fn apply(site: &Site, tag: &str) {
    site.apply("zones", &[(OLD, tag), ("soak: 2m", "soak: 6s"), ("progressDeadline: 5m", "progressDeadline: 30s")]);
}

/// Kills the member of zone b once it runs this version, and takes its disk away so that it stays down.
fn kill_zone(site: &Site, tag: &str) {
    let mut container = None;
    site.await_that("zone b runs it", || {
        let pod = site
            .ready_pods("zone=b")
            .pop()
            .filter(|pod| pod["spec"]["containers"][0]["image"].to_string().contains(tag));
        container = pod.and_then(|pod| {
            Some(pod["status"]["containerStatuses"][0]["containerID"].as_str()?.replace("containerd://", ""))
        });
        container.is_some()
    });
    set_disk(site, 0o000);
    ctr(&format!("tasks kill --signal SIGKILL {}", container.unwrap()));
}

fn set_disk(site: &Site, mode: u32) {
    fs::set_permissions(site.volumes.path().join("data-etcd-b-0"), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn etcd_takes_every_write_through_an_upgrade_and_through_a_rollback_with_a_dead_zone() {
    for way in ways() {
        let claims = ["data-etcd-a-0", "data-etcd-b-0", "data-etcd-c-0"];
        let site = Site::new("etcd", way, &["etcd-3.4.15", "etcd-3.4.16"], &claims, 1000);
        apply(&site, OLD);
        site.await_version(OLD, "RolledOut");
        let report = |what: &str, writer: Writer| {
            let outcome = writer.finish(|| stored(&site));
            println!("etcd, {what}, {way:?}: {outcome}");
            assert!(way == Way::Plain || (outcome.failed, outcome.lost) == (0, 0));
            // The next writer starts from 0 again.
            let all = json!({"key": "AA==", "range_end": "AA=="});
            site.await_that("the keys are gone", || {
                site.ready_pods("app=etcd")
                    .iter()
                    .any(|member| !call(member, "kv/deleterange", &all)["header"].is_null())
            });
        };

        let writer = start_writing(&site);
        apply(&site, NEW);
        kill_zone(&site, NEW);
        if way == Way::Chain {
            site.await_reason("ProgressDeadlineExceeded", "holdWhileDegraded keeps a waiting");
            assert_eq!(site.ready_pods("app=etcd").len(), 2);
        } else {
            apply(&site, OLD);
        }
        set_disk(&site, 0o700);
        // That ends the kubelet's back-off. A plain StatefulSet would not replace the pod at all.
        site.api.delete("pod/etcd-b-0");
        site.await_version(OLD, "RolledBack");
        report("a zone dies and the release is rolled back", writer);

        let writer = start_writing(&site);
        apply(&site, NEW);
        if way == Way::Chain {
            site.api.patch("chain/etcd", &json!({"metadata": {"annotations": {"rolloutchain.dev/retry": "now"}}}));
        }
        site.await_version(NEW, "RolledOut");
        report("an upgrade", writer);
        if way == Way::Chain {
            site.history.assert_order(&site.api, &["etcd-a", "etcd-b", "etcd-c"], "localhost/etcd:3.4.16");
        }
    }
}
