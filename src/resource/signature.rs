//! Who has let a chain past one of its rules.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::keys;

/// What a person can do to let a chain go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, VariantArray)]
pub enum Override {
    /// A step or a stop was approved.
    Approved,
    /// A step was skipped.
    Skipped,
    /// The windows were set aside for the revision.
    OpenedWindow,
    /// An approval that the revision still needed was taken out of the spec.
    RemovedApproval,
}

impl Override {
    /// The annotation that asks for it.
    pub(crate) fn annotation(self) -> Option<&'static str> {
        match self {
            Self::Approved => Some(keys::APPROVE),
            Self::Skipped => Some(keys::SKIP),
            Self::OpenedWindow => Some(keys::OPEN_WINDOW),
            Self::RemovedApproval => None,
        }
    }
}

/// One thing that a person did in a revision.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SignedOverride {
    /// Approved, Skipped, `OpenedWindow` or `RemovedApproval`.
    pub action: Override,
    /// The steps or stops that it was for.
    pub subject: Option<String>,
    /// The user of the request, as the API server knew them.
    pub by: Option<String>,
    /// When the operator saw it.
    pub at: Timestamp,
}

/// The annotation in which the webhook tells the operator who sent a request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Signatures {
    /// Nobody knows that before the chain exists, so a name that it is created with never counts.
    pub chain_uid: String,
    /// The last of each kind.
    pub last: BTreeMap<Override, Signature>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    /// What was signed, as `<subject>@<revision>`.
    pub value: String,
    pub user: String,
}

impl Signatures {
    pub(crate) fn read(annotation: Option<&str>, chain_uid: &str) -> Self {
        let read = annotation.and_then(|text| serde_json::from_str::<Self>(text).ok());
        read.filter(|read| read.chain_uid == chain_uid)
            .unwrap_or_else(|| Self { chain_uid: chain_uid.into(), last: BTreeMap::new() })
    }
}
