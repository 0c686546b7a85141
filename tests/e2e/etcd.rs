//! A client of etcd.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    site::{Site, address, curl, ready_pods},
    writer::Writer,
};

pub const OLD: &str = ":3.4.15";
pub const NEW: &str = ":3.4.16";

pub fn call(member: &Value, method: &str, request: &Value) -> Value {
    curl(&format!("{}:2379/v3/{method}", address(member)), &["--data", &request.to_string()]).unwrap_or_default()
}

/// Each write is offered to the ready members in turn, and fails if none takes it.
pub fn start_writing(site: &Site) -> Writer {
    let api = site.api.clone();
    Writer::start(move |number| {
        let put = json!({"key": BASE64_STANDARD.encode(number.to_string())});
        ready_pods(&api, "app=etcd").iter().any(|member| !call(member, "kv/put", &put)["header"].is_null())
    })
}

pub fn stored(site: &Site) -> BTreeSet<u64> {
    let all = json!({"key": "AA==", "range_end": "AA==", "keys_only": true});
    let mut reply = Value::Null;
    site.await_that("a member answers", || {
        reply = site.ready_pods("app=etcd").pop().map_or(Value::Null, |member| call(&member, "kv/range", &all));
        reply["kvs"].is_array()
    });
    let number =
        |pair: &Value| String::from_utf8(BASE64_STANDARD.decode(pair["key"].as_str()?).ok()?).ok()?.parse().ok();
    reply["kvs"].as_array().unwrap().iter().filter_map(number).collect()
}
