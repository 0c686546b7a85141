//! Sets of fields, in the tree form that `managedFields` has.

use serde_json::{Map, Value, json};

pub(super) fn node<'a>(fields: &'a mut Value, path: &[&str]) -> Option<&'a mut Map<String, Value>> {
    path.iter().try_fold(fields, |fields, name| fields.get_mut(name))?.as_object_mut()
}

/// Takes one field out of a set, and says whether it was there. Its parents go too, as owned wholes: an apply that
/// drops an owned map removes everything in it.
pub(super) fn disown(fields: &mut Value, path: &[&str], field: &str) -> bool {
    let Some(owned) = fields.as_object_mut() else { return false };
    let removed = match path.split_first() {
        None => owned.remove(field).is_some(),
        Some((name, rest)) => {
            let removed = owned.get_mut(*name).is_some_and(|inner| disown(inner, rest, field));
            if removed && owned.get(*name).and_then(Value::as_object).is_some_and(Map::is_empty) {
                owned.remove(*name);
            }
            removed
        }
    };
    if removed {
        owned.remove(".");
    }
    removed
}

pub(super) fn remove_everywhere(fields: &mut Value, is_unwanted: &dyn Fn(&str) -> bool) {
    if let Some(owned) = fields.as_object_mut() {
        owned.retain(|name, _| !is_unwanted(name));
        owned.values_mut().for_each(|inner| remove_everywhere(inner, is_unwanted));
    }
}

pub(super) fn unite(into: &mut Value, from: Value) {
    if let (Value::Object(into), Value::Object(from)) = (into, from) {
        for (name, fields) in from {
            unite(into.entry(name).or_insert_with(|| json!({})), fields);
        }
    }
}

/// Takes the members of one set out of another, and says whether there were any. A leaf is a member, and so is `.`.
pub(super) fn subtract(from: &mut Value, these: &Value) -> bool {
    let is_leaf = |fields: &Value| fields.as_object().is_none_or(Map::is_empty);
    let Some(owned) = from.as_object_mut() else { return false };
    let mut removed = false;
    owned.retain(|name, inner| {
        let Some(theirs) = these.get(name) else { return true };
        let is_shared = if is_leaf(inner) { is_leaf(theirs) } else { subtract(inner, theirs) };
        removed |= is_shared;
        !(is_shared && is_leaf(inner))
    });
    removed
}
