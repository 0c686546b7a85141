//! Following a set's field names into an object: `f:<field>` into a map, and `k:<keys>` into a list.

use serde_json::{Map, Value};

/// What one name leads to.
pub(super) fn follow<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    let found = match keys(name) {
        Some(keys) => value.as_array()?.iter().find(|item| has_keys(item, &keys)),
        None => value.get(name.strip_prefix("f:")?),
    };
    found.filter(|found| !found.is_null())
}

/// The keys, if this names a list's item.
pub(super) fn keys(name: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(name.strip_prefix("k:")?).ok()
}

pub(super) fn has_keys(item: &Value, keys: &Map<String, Value>) -> bool {
    // A template may leave a port's protocol to its default.
    keys.iter().all(|(key, value)| {
        item.get(key).filter(|own| !own.is_null()).map_or(key == "protocol" && value == "TCP", |own| own == value)
    })
}

/// A path as people write it, such as `spec.template.spec.containers[name=main].image`.
pub(super) fn display(path: &[&str]) -> String {
    let segments = path.iter().map(|name| match keys(name) {
        Some(keys) => {
            let pairs = keys.iter().map(|(key, value)| format!("{key}={}", value.to_string().trim_matches('"')));
            format!("[{}]", pairs.collect::<Vec<_>>().join(","))
        }
        None => format!(".{}", name.strip_prefix("f:").unwrap_or(name)),
    });
    segments.collect::<String>().trim_start_matches('.').into()
}

/// Whether `live` says everything that `wanted` does. It may say more, through defaults.
pub(crate) fn is_part_of(wanted: &Value, live: &Value) -> bool {
    match (wanted, live) {
        (Value::Null, _) => true,
        (Value::Object(wanted), _) => {
            wanted.iter().all(|(name, field)| is_part_of(field, live.get(name).unwrap_or(&Value::Null)))
        }
        (Value::Array(wanted), Value::Array(live)) => {
            wanted.len() == live.len() && wanted.iter().zip(live).all(|(wanted, live)| is_part_of(wanted, live))
        }
        _ => wanted == live,
    }
}
