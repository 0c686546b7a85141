//! Putting one JSON object on top of another.

use serde_json::Value;

/// Unlike a merge patch it keeps a null, so that two merge patches make one.
pub(crate) fn overlay(below: &mut Value, above: Value) {
    match (below, above) {
        (Value::Object(below), Value::Object(above)) => {
            above.into_iter().for_each(|(name, value)| overlay(below.entry(name).or_insert(Value::Null), value));
        }
        (below, above) => *below = above,
    }
}
