//! examples/etcd.yaml: no member goes while it leads.

use std::collections::BTreeSet;

use testbed::programs::Program;

use crate::{
    etcd::{NEW, OLD, start_writing, stored},
    site::{Site, Way, ways},
    tool,
};

#[test]
fn leadership_moves_before_the_leader_goes() {
    for way in ways() {
        let claims = ["data-etcd-0", "data-etcd-1", "data-etcd-2"];
        let site = Site::new("members", way, &["etcd-3.4.15", "etcd-3.4.16"], &claims, 1000);
        site.apply("etcd", &[]);
        site.await_version(OLD, "RolledOut");
        let writer = start_writing(&site);
        site.apply("etcd", &[(OLD, NEW)]);
        // A member that is told to stop says whether it has leadership to hand over.
        let mut stopped_leading = BTreeSet::new();
        std::thread::scope(|scope| {
            let logs = ["etcd-0", "etcd-1", "etcd-2"].map(|pod| {
                let follow = format!("-n {} logs --follow {pod}", site.api.namespace);
                (pod, scope.spawn(move || tool(Program::Kubectl, &follow)))
            });
            site.await_version(NEW, "RolledOut");
            for (pod, log) in logs {
                if !log.join().unwrap().contains("skipped leadership transfer") {
                    stopped_leading.insert(pod);
                }
            }
        });
        let outcome = writer.finish(|| stored(&site));
        println!("etcd, {way:?}: {outcome}; stopped while leading: {stopped_leading:?}");
        assert_eq!((stopped_leading.is_empty(), outcome.lost), (way == Way::Chain, 0));
    }
}
