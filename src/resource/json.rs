//! JSON that we pass through to the API server, which is its validator.

use std::{borrow::Cow, sync::Arc};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, value::RawValue};

use super::Digest;

/// A JSON object, kept as text: a tree would take ten times the memory in the cache.
#[derive(Clone, Debug)]
pub struct Json {
    text: Arc<RawValue>,
    digest: Digest,
}

impl Json {
    /// Reads the object, or the part of it that `T` names.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.text.get())
    }

    /// A changed copy. One that cannot be read stays as it is.
    pub(crate) fn edited(&self, edit: impl FnOnce(&mut Map<String, Value>)) -> Self {
        let edited = self.parse().and_then(|mut fields| {
            edit(&mut fields);
            serde_json::from_value(Value::Object(fields))
        });
        edited.unwrap_or_else(|_| self.clone())
    }

    /// Its length in bytes, as the API server sent it.
    pub(crate) fn size(&self) -> usize {
        self.text.get().len()
    }

    /// Ignores key order and null fields, which some clients keep and others drop.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}

fn canonical(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.sort_keys();
            fields.values_mut().for_each(canonical);
        }
        Value::Array(items) => items.iter_mut().for_each(canonical),
        _ => {}
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        // Text nested too deeply to parse must still load, so that its chain can be told.
        let digest = match serde_json::from_str(text.get()) {
            Ok(mut value) => {
                canonical(&mut value);
                Digest::of([value.to_string()])
            }
            Err(_) => Digest::of([text.get()]),
        };
        Ok(Self { text: text.into(), digest })
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parse::<Value>().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl Default for Json {
    fn default() -> Self {
        Self { text: RawValue::from_string("{}".into()).unwrap_or_default().into(), digest: Digest::of(["{}"]) }
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl JsonSchema for Json {
    fn schema_name() -> Cow<'static, str> {
        "Json".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}
