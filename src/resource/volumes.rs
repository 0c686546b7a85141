//! What is stored for `growVolumes`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::digest::Digest;

/// The storage that each claim template requests, by its name.
pub type Sizes = BTreeMap<String, String>;

/// The claim templates of one StatefulSet, which cannot change while it exists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Volumes {
    pub uid: String,
    pub sizes: Sizes,
    /// The template for which the API server has said that the claims can grow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked: Option<Digest>,
}

/// A StatefulSet that is being created anew with larger claim templates. It is stored before that is deleted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Regrowth {
    /// Its name.
    pub stateful_set: String,
    /// The UID that it had.
    pub uid: String,
    /// The claim templates that grow, and to what.
    pub sizes: Sizes,
}
