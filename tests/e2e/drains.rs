//! A drain of Patroni's leader, and a scale-down of etcd.

use serde_json::json;
use testbed::programs::Program;

use crate::{
    etcd::{self, OLD},
    patroni,
    site::{Site, Way, ways},
    tool,
};

#[test]
fn patronis_leader_hands_over_before_it_is_evicted() {
    for way in ways() {
        let site = patroni::start("drain", way);
        let (before, old_leader) = (patroni::timeline(&site), patroni::leader(&site).unwrap());
        let (writer, since) = (patroni::start_writing(&site), site.history.of(&site.api).len());
        tool(Program::Kubectl, &format!("drain node --pod-selector=statefulset.kubernetes.io/pod-name={old_leader}"));
        tool(Program::Kubectl, "uncordon node");
        site.await_version(":17.9", "RolledOut");
        let changes = patroni::timeline(&site) - before;
        let outcome = writer.finish(|| patroni::stored(&site));
        println!("PostgreSQL, its leader is evicted, {way:?}: {outcome}; changes of leader: {changes}");
        if way == Way::Chain {
            assert_eq!((site.replaced("pg-db", since), changes, outcome.lost), (vec![old_leader], 1, 0));
        }
    }
}

#[test]
fn etcd_shrinks_from_five_members_to_three() {
    for way in ways() {
        let claims = [0, 1, 2, 3, 4].map(|ordinal| format!("data-etcd-members-{ordinal}"));
        let site = Site::new("shrink", way, &["etcd-3.4.15"], &claims.each_ref().map(String::as_str), 1000);
        site.apply("etcd-scale-down", &[]);
        site.await_that("five members are ready", || site.count_ready(OLD) == 5);
        site.await_reason("RolledOut", "");
        let pod = |ordinal: i32| site.api.get(&format!("pod/etcd-members-{ordinal}"));
        let status = |ordinal| etcd::call(&pod(ordinal), "maintenance/status", &json!({}));
        site.await_that("the highest member leads", || {
            let highest = status(4)["header"]["member_id"].take();
            for ordinal in 0..4 {
                etcd::call(&pod(ordinal), "maintenance/transfer-leadership", &json!({"targetID": highest}));
            }
            !highest.is_null() && status(0)["leader"] == highest
        });

        let writer = etcd::start_writing(&site);
        site.apply("etcd-scale-down", &[("replicas: 5", "replicas: 3")]);
        site.await_that("two pods have gone", || site.api.list("pod?labelSelector=app").len() == 3);
        site.await_version(OLD, "RolledOut");
        let outcome = writer.finish(|| etcd::stored(&site));
        let members = etcd::call(&pod(0), "cluster/member/list", &json!({}))["members"].as_array().unwrap().len();
        println!("etcd, from five pods to three, {way:?}: {outcome}; members: {members}");
        assert_eq!((members, outcome.lost), (if way == Way::Chain { 3 } else { 5 }, 0));
    }
}
