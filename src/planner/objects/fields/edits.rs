//! Which hand edits a write has put back, and whose they were.

use std::{collections::BTreeSet, fmt};

use serde_json::Value;

use super::{
    managed::managed_fields,
    path::{display, follow},
};
use crate::resource::keys;

const MOST_FIELDS_NAMED: usize = 3;

/// Fields that others had changed, with the field managers that can be told. A removal leaves no trace of its author.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Edits {
    fields: BTreeSet<String>,
    managers: BTreeSet<String>,
}

impl Edits {
    /// Compares a StatefulSet before and after our write. None if that only took back ownership.
    pub fn between(before: &Value, after: &Value) -> Option<Self> {
        let mut edits = Self::of_others(before, after).unwrap_or_default();
        for ours in managed_fields(after).iter().filter(|entry| entry.is_our_apply()) {
            edits.compare(&ours.fields_v1, before, after, &mut Vec::new());
        }
        (!edits.fields.is_empty()).then_some(edits)
    }

    /// The same for the write of a new template, where only what others owned was an edit.
    pub fn of_others(before: &Value, after: &Value) -> Option<Self> {
        let mut edits = Self::default();
        for theirs in managed_fields(before).iter().filter(|entry| entry.manager != keys::FIELD_MANAGER) {
            let is_about_template = theirs.subresource.as_deref() != Some("status");
            if is_about_template && edits.compare(&theirs.fields_v1, before, after, &mut Vec::new()) {
                edits.managers.insert(theirs.manager.clone());
            }
        }
        (!edits.fields.is_empty()).then_some(edits)
    }

    /// Notes each of `fields` that differs, and says whether any does.
    fn compare<'a>(&mut self, fields: &'a Value, before: &Value, after: &Value, path: &mut Vec<&'a str>) -> bool {
        let is_ours =
            |name: &str| name.contains(keys::PREFIX) || ["f:ownerReferences", "f:serviceAccount"].contains(&name);
        let mut differs = false;
        for (name, inner) in fields.as_object().into_iter().flatten().filter(|(name, _)| !is_ours(name)) {
            path.push(name);
            let is_leaf = inner.as_object().is_none_or(serde_json::Map::is_empty);
            differs |= match (follow(before, name), follow(after, name)) {
                (before, after) if before == after => false,
                (Some(before), Some(after)) if !is_leaf => self.compare(inner, before, after, path),
                _ => {
                    self.fields.insert(display(path));
                    true
                }
            };
            path.pop();
        }
        differs
    }

    pub fn advice(&self) -> &'static str {
        if self.fields.contains("spec.replicas") {
            "to make it last, set replicas in the chain, or leave it out of the template for an autoscaler"
        } else {
            "to make it last, change the chain's template or run `kubectl rolloutchain undo`; to intervene by hand, annotate the StatefulSet with rolloutchain.dev/bypass=true"
        }
    }
}

impl fmt::Display for Edits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named: Vec<_> = self.fields.iter().take(MOST_FIELDS_NAMED).map(String::as_str).collect();
        write!(f, "{}", named.join(", "))?;
        if self.fields.len() > named.len() {
            write!(f, " and {} more", self.fields.len() - named.len())?;
        }
        match self.managers.iter().map(String::as_str).collect::<Vec<_>>().join(" and ") {
            managers if managers.is_empty() => write!(f, " (removed by hand)"),
            managers => write!(f, " (changed by {managers})"),
        }
    }
}
