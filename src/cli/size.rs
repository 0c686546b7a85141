//! What `plan` and `wrap` say of a chain that is too large to apply, or to apply in the usual way.

use serde_json::Value;

use super::{Error, warn};
use crate::{planner::check_size, resource::MOST_STEPS, yaml};

/// A plain `kubectl apply` keeps a copy of the object in an annotation, and those hold this much together.
const LARGEST_ANNOTATIONS: usize = 256 << 10;

pub(super) fn check(chain: &Value) -> Result<(), Error> {
    let name = yaml::text(chain, "/metadata/name").unwrap_or_default();
    let steps = chain.pointer("/spec/steps").unwrap_or(&Value::Null);
    if let Some(count) = steps.as_array().map(Vec::len).filter(|count| *count > MOST_STEPS) {
        return Err(Error::Refused(format!(
            "chain {name} has {count} steps, and the limit is {MOST_STEPS}; split it into several chains"
        )));
    }
    check_size(stored_size(steps)).map_err(|why| Error::Refused(format!("chain {name}: {why}")))?;
    // kubectl adds the namespace, and the annotation's own key counts.
    let annotations = chain.pointer("/metadata/annotations").map_or(0, stored_size);
    if stored_size(chain) + annotations + 160 > LARGEST_ANNOTATIONS {
        warn(&format!("chain {name} is too large for a plain `kubectl apply`, which holds 256 KiB; use --server-side"));
    }
    Ok(())
}

/// Go writes each of these characters as six.
fn stored_size(value: &Value) -> usize {
    let text = value.to_string();
    text.len() + 5 * text.matches(['&', '<', '>']).count()
}
