//! What a reply means. Only a whole answer, or a query that can never be answered, decides a check.

use http::StatusCode;
use serde::{Deserialize, de::IgnoredAny};

use crate::planner::CheckResult;

const INFO: &str = "PromQL info: ";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Reply {
    status: String,
    error_type: String,
    error: String,
    data: Option<Data>,
    /// Thanos, Mimir and remote reads say here that a store did not answer.
    warnings: Option<Vec<String>>,
    /// Prometheus says here, or there, that it has left samples out.
    infos: Option<Vec<String>>,
    /// VictoriaMetrics says here that a store did not answer.
    is_partial: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Data {
    result_type: String,
    result: Option<Vec<IgnoredAny>>,
}

pub(super) fn read(code: StatusCode, body: &[u8]) -> CheckResult {
    let reply: Reply = serde_json::from_slice(body).unwrap_or_default();
    let infos = reply.infos.iter().flatten().filter(|info| info.starts_with(INFO));
    let gap = reply.warnings.iter().flatten().chain(infos).find(|note| may_mean_a_gap(note));
    let Data { result_type, result } = reply.data.unwrap_or_default();
    match (code.as_u16(), reply.status.as_str(), result_type.as_str()) {
        (200, "success", "scalar" | "string" | "matrix") => {
            CheckResult::Invalid(format!("it gives a {result_type}, and a check needs an instant vector"))
        }
        (200, "success", "vector") if reply.is_partial => CheckResult::Unavailable("the answer is partial".into()),
        (200, "success", "vector") if let Some(gap) = gap => {
            CheckResult::Unavailable(format!("the answer may be partial: {gap}"))
        }
        (200, "success", "vector") if result.is_none_or(|samples| samples.is_empty()) => CheckResult::Empty,
        (200, "success", "vector") => CheckResult::Holds,
        (400, "error", _) if reply.error_type == "bad_data" => CheckResult::Invalid(reply.error),
        (_, "error", _) => CheckResult::Unavailable(format!("HTTP {code}: {}", reply.error)),
        (200, ..) => CheckResult::Unavailable("the reply is not Prometheus's".into()),
        _ => CheckResult::Unavailable(format!("HTTP {code}")),
    }
}

/// Only an info, such as that a metric might not be a counter, can leave the data whole.
fn may_mean_a_gap(note: &str) -> bool {
    match note.strip_prefix(INFO) {
        Some(info) => ["ignored", "incompatible"].iter().any(|word| info.starts_with(word)),
        None => !note.ends_with("info annotations omitted"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_a_whole_answer_decides() {
        let answer = |samples: Value, field: &str, value: Value| json!({"status": "success", "data": {"resultType": "vector", "result": samples}, field: value});
        let error = |kind: &str| json!({"status": "error", "errorType": kind, "error": "why", "data": null});
        let note = json!(["PromQL info: metric might not be a counter"]);
        for (code, reply, expected) in [
            (200, answer(json!([{}]), "warnings", Value::Null), "Holds"),
            (200, answer(json!([]), "isPartial", json!(false)), "Empty"),
            (200, answer(json!([{}]), "warnings", note.clone()), "Holds"),
            (200, answer(json!([]), "infos", note), "Empty"),
            (200, answer(json!([]), "warnings", json!(["receive series from store: refused"])), "Unavailable"),
            (200, answer(json!([{}]), "warnings", json!(["No StoreAPIs matched for this query"])), "Unavailable"),
            (
                200,
                answer(json!([{}]), "warnings", json!(["PromQL warning: encountered a mix of histograms and floats"])),
                "Unavailable",
            ),
            (
                200,
                answer(json!([{}]), "infos", json!(["PromQL info: ignored histogram in max aggregation"])),
                "Unavailable",
            ),
            (200, answer(json!([{}]), "isPartial", json!(true)), "Unavailable"),
            (200, json!({"status": "success"}), "Unavailable"),
            (400, error("bad_data"), "Invalid"),
            (400, error("400"), "Unavailable"),
            (422, error("execution"), "Unavailable"),
            (422, error("422"), "Unavailable"),
            (503, error("timeout"), "Unavailable"),
        ] {
            let result = read(StatusCode::from_u16(code).unwrap(), reply.to_string().as_bytes());
            assert!(format!("{result:?}").starts_with(expected), "{code} {reply}: {result:?}");
        }
    }
}
