//! examples/patroni.yaml: the leader goes last, after a switchover.

use crate::{
    patroni::{leader, sql, start, start_writing, stored, timeline},
    site::{Way, ways},
};

#[test]
fn postgresql_is_upgraded_with_one_change_of_leader_and_loses_no_write() {
    for way in ways() {
        let site = start("pg", way);
        let (before, old_leader, since) = (timeline(&site), leader(&site).unwrap(), site.history.of(&site.api).len());
        let writer = start_writing(&site);

        site.apply("patroni", &[("patroni:17.9", "patroni:17.10")]);
        site.await_version(":17.10", "RolledOut");
        let changes = timeline(&site) - before;
        let outcome = writer.finish(|| stored(&site));
        println!("PostgreSQL, {way:?}: {outcome}; changes of leader: {changes}");
        assert!(sql(&site.api, "show server_version").unwrap().starts_with("17.10"));
        if way == Way::Chain {
            assert_eq!((site.replaced("pg-db", since).pop(), changes, outcome.lost), (Some(old_leader), 1, 0));
            assert!(outcome.acknowledged > outcome.failed);
        }
    }
}
