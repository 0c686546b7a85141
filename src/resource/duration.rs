//! Durations as Kubernetes users write them: `90s`, `10m`, `1h30m`.

use std::{borrow::Cow, fmt, str::FromStr};

use jiff::{
    SignedDuration, Timestamp,
    fmt::friendly::{Spacing, SpanPrinter},
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// Only what both Go and [`Duration::from_str`] read, and too few digits to overflow either.
const PATTERN: &str = "^(([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?([0-9]{1,7}ms)?|[0-9]{1,5}[.][0-9]{1,3}[hms])$";

/// A length of time, never negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct Duration(pub std::time::Duration);

/// The time from one moment to another, or zero if the clocks that gave them disagree on the order.
pub(crate) fn elapsed(since: Timestamp, now: Timestamp) -> std::time::Duration {
    now.duration_since(since).try_into().unwrap_or_default()
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.parse::<SignedDuration>().ok().and_then(|signed| signed.try_into().ok());
        parsed.map(Self).ok_or_else(|| format!("{text:?} is not a duration such as 90s, 10m or 1h30m"))
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&SpanPrinter::new().spacing(Spacing::None).unsigned_duration_to_string(&self.0))
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 32,
            "x-kubernetes-validations": [{
                "rule": format!("self != '' && self.matches('{PATTERN}')"),
                "message": "must be a duration such as 90s, 10m or 1h30m",
            }],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_that_the_schema_lets_in_is_read_and_written_back() {
        for (text, millis, written) in [
            ("90s", 90_000, "1m30s"),
            ("1h30m", 5_400_000, "1h30m"),
            ("1.5h", 5_400_000, "1h30m"),
            ("1s500ms", 1_500, "1s500ms"),
            ("0s", 0, "0s"),
            ("007m", 420_000, "7m"),
            ("99999h999999m9999999s9999999ms", 430_006_338_999, "119446h12m18s999ms"),
        ] {
            let duration: Duration = text.parse().unwrap();
            assert_eq!((duration.0.as_millis(), duration.to_string().as_str()), (millis, written));
        }
    }
}
