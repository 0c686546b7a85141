//! examples/patroni.yaml on the node, and a client of it.

use std::{collections::BTreeSet, process::Command};

use testbed::{Api, run};

use crate::{
    fetched,
    site::{Site, Way, address, ready_pods},
    writer::Writer,
};

/// Asks the pod that the Service `pg` selects.
pub fn sql(api: &Api, statement: &str) -> Option<String> {
    let leader = ready_pods(api, "role=master").pop()?;
    let connection = format!("host={} user=postgres password=change-me connect_timeout=2", address(&leader));
    let mut psql = Command::new("timeout");
    psql.arg("5").arg(fetched("client/bin/psql")).args([&connection, "--no-psqlrc", "-qtAc", statement]);
    let output = run(&mut psql, "");
    output.stderr.is_empty().then_some(output.stdout).filter(|rows| !rows.is_empty())
}

/// Each promotion begins a new timeline.
pub fn timeline(site: &Site) -> u32 {
    let mut file = None;
    site.await_that("there is a leader", || {
        file = sql(&site.api, "select pg_walfile_name(pg_current_wal_lsn())");
        file.is_some()
    });
    u32::from_str_radix(&file.unwrap()[..8], 16).unwrap()
}

pub fn leader(site: &Site) -> Option<String> {
    Some(site.ready_pods("role=master").pop()?["metadata"]["name"].as_str()?.into())
}

pub fn start(name: &str, way: Way) -> Site {
    let claims = ["data-pg-db-0", "data-pg-db-1", "data-pg-db-2"];
    let site = Site::new(name, way, &["patroni-17.9", "patroni-17.10"], &claims, 999);
    site.apply("patroni", &[]);
    site.await_version(":17.9", "RolledOut");

    // The first pod leads at first, and would go last by chance.
    site.await_that("another pod leads", || {
        let Some(first) = site.ready_pods("role=master").pop() else { return false };
        if first["metadata"]["name"] == "pg-db-0" {
            let url = format!("{}:8008/switchover", address(&first));
            drop(run(Command::new("curl").args(["-s", "--noproxy", "*", &url, "-d", r#"{"leader": "pg-db-0"}"#]), ""));
        }
        let followers = "select 1 from pg_stat_replication having count(*) = 2 and bool_or(sync_state = 'sync')";
        first["metadata"]["name"] != "pg-db-0" && sql(&site.api, followers).is_some()
    });
    sql(&site.api, "create table writes (number int); select 1").unwrap();
    site
}

pub fn start_writing(site: &Site) -> Writer {
    let api = site.api.clone();
    Writer::start(move |number| sql(&api, &format!("insert into writes values ({number}) returning 1")).is_some())
}

pub fn stored(site: &Site) -> BTreeSet<u64> {
    sql(&site.api, "select number from writes").unwrap().lines().map(|line| line.parse().unwrap()).collect()
}
