//! Short content hashes.

use std::{borrow::Cow, fmt, num::ParseIntError, str::FromStr};

use ring::digest::{Context, SHA256};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// The first 64 bits of a SHA-256. Digests are stored in the cluster, so what goes into one is a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct Digest(u64);

impl Digest {
    /// Hashes a sequence, keeping its boundaries: `["ab", "c"]` differs from `["a", "bc"]`.
    pub fn of(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut hasher = Context::new(&SHA256);
        for part in parts {
            hasher.update(&(part.as_ref().len() as u64).to_be_bytes());
            hasher.update(part.as_ref());
        }
        Self(hasher.finish().as_ref().first_chunk().copied().map_or(0, u64::from_be_bytes))
    }

    /// The digest as a part of another.
    pub fn bytes(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }

    /// Eight hex digits, to keep an object's name unique.
    pub fn suffix(self) -> String {
        format!("{:08x}", self.0 >> 32)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for Digest {
    type Err = ParseIntError;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(hex, 16).map(Self)
    }
}

impl JsonSchema for Digest {
    fn schema_name() -> Cow<'static, str> {
        "Digest".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string"})
    }
}
