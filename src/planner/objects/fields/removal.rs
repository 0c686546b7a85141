//! Removing others' fields that are in a template's way.
//!
//! An apply only adds and overwrites. If a hand edit has replaced our `valueFrom` with a `value`, or our port 80 with
//! 8080, the apply leaves both. So we first take over the other one, and the apply then drops it as ours.

use serde_json::{Map, Value, json};

use super::{
    managed::{ManagedFields, managed_fields},
    path::{follow, has_keys, is_part_of, keys},
    set::{subtract, unite},
};

/// How much to remove. Each takes in those before it, and the next is tried only while the result is invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FieldRemoval {
    /// A list item that is ours under another key, and whatever `kubectl rollout undo` has brought back.
    Replacements,
    /// Whatever stands where a field of ours is missing, or has the name of a list item of ours.
    Rivals,
    /// All that others have set in the pod spec and the update strategy.
    Everything,
}

impl FieldRemoval {
    /// The merge patch that makes those fields ours, if there are any. It changes no pod.
    pub fn patch(self, live: &Value, wanted: &Value) -> Option<Value> {
        let mut entries = managed_fields(live);
        let mut taken = json!({});
        for entry in entries.iter().filter(|entry| !entry.is_our_apply()) {
            let removal = if entry.is_rollout_undo() { Self::Everything } else { self };
            let pod_metadata = entry.is_rollout_undo().then_some(&["f:spec", "f:template", "f:metadata"][..]);
            for root in [&["f:spec", "f:template", "f:spec"][..], &["f:spec", "f:updateStrategy"]]
                .into_iter()
                .chain(pod_metadata)
            {
                unite(&mut taken, removal.below(root, &entry.fields_v1, live, wanted).unwrap_or_default());
            }
        }
        if taken == json!({}) {
            return None;
        }
        entries.retain_mut(|entry| {
            entry.is_our_apply() || !subtract(&mut entry.fields_v1, &taken) || entry.fields_v1 != json!({})
        });
        match entries.iter_mut().find(|entry| entry.is_our_apply()) {
            Some(ours) => unite(&mut ours.fields_v1, taken),
            None => entries.push(ManagedFields::our_apply(taken)),
        }
        Some(
            json!({"metadata": {"resourceVersion": live.pointer("/metadata/resourceVersion"), "managedFields": entries}}),
        )
    }

    fn below(self, root: &[&str], theirs: &Value, live: &Value, wanted: &Value) -> Option<Value> {
        let theirs = root.iter().try_fold(theirs, |fields, name| fields.get(name))?;
        let [live, wanted] =
            [live, wanted].map(|object| root.iter().try_fold(object, |value, name| follow(value, name)));
        let taken = self.within(root.last()?, theirs, live?, wanted?)?;
        Some(root.iter().rfold(taken, |inner, name| json!({*name: inner})))
    }

    /// The part of `theirs` to take, in the map or list called `parent`.
    fn within(self, parent: &str, theirs: &Value, live: &Value, wanted: &Value) -> Option<Value> {
        let mut taken = Map::new();
        for (name, fields) in theirs.as_object()?.iter().filter(|(name, _)| !name.ends_with("/restartedAt")) {
            let Some(value) = follow(live, name) else { continue };
            let part = match follow(wanted, name) {
                Some(wanted) => self.within(name, fields, value, wanted),
                // One field at a time, since dropping a restart's annotation would restart the pods.
                None if name == "f:annotations" => self.within(name, fields, value, &json!({})),
                None => self.removes(parent, name, live, wanted).then(|| fields.clone()),
            };
            taken.extend(part.map(|part| (name.clone(), part)));
        }
        (!taken.is_empty()).then(|| taken.into())
    }

    /// Whether to remove `name` from the map or list `live`, given that the template does not have it.
    fn removes(self, parent: &str, name: &str, live: &Value, wanted: &Value) -> bool {
        if self == Self::Everything {
            return true;
        }
        let (Some(keys), Some(item)) = (keys(name), follow(live, name)) else {
            // A pod spec and a container hold many unrelated fields, and no two that exclude each other.
            let is_unrelated = wanted.get("containers").is_some() || wanted.get("image").is_some_and(Value::is_string);
            let mut set = wanted.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
            return self >= Self::Rivals && !is_unrelated && set.any(|(field, _)| live.get(field).is_none());
        };
        wanted.as_array().into_iter().flatten().filter_map(Value::as_object).any(|ours| {
            let (own_keys, mut rest): (Map<_, _>, Map<_, _>) =
                ours.clone().into_iter().partition(|(field, _)| keys.contains_key(field));
            // Others may have added to its lists.
            rest.retain(|_, value| !value.is_array());
            let is_missing = !live.as_array().into_iter().flatten().any(|item| has_keys(item, &own_keys));
            let same_name = ours.get("name") == item.get("name");
            // Two variables with one value are no sign of a renaming.
            let is_rekeyed =
                parent != "f:env" && (same_name || keys.contains_key("name")) && is_part_of(&rest.into(), item);
            is_missing && is_rekeyed || self >= Self::Rivals && same_name && ours.contains_key("name")
        })
    }
}
