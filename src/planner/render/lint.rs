//! Mistakes that the API server would accept, or refuse without naming the field.

use kube::core::Selector;
use serde_json::Value;
use thiserror::Error;

use crate::resource::{Gates, Json, StepSpec};

/// A pod's `controller-revision-hash` label adds 11 characters to the name, and holds 63.
const LONGEST_NAME: usize = 52;

/// etcd holds 1.5 MiB an object, and the status and the metadata need the rest.
const LARGEST_STEPS: usize = 1280 << 10;

const INT64_FIELDS: [&str; 9] = [
    "activeDeadlineSeconds",
    "expirationSeconds",
    "fsGroup",
    "generation",
    "runAsGroup",
    "runAsUser",
    "supplementalGroups",
    "terminationGracePeriodSeconds",
    "tolerationSeconds",
];
const QUANTITY_MAPS: [&str; 4] = ["capacity", "limits", "overhead", "requests"];
const QUANTITY_FIELDS: [&str; 2] = ["divisor", "sizeLimit"];

#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum Mistake {
    #[error(
        "the StatefulSet name {0} is over 52 characters, so it would get no pods; set a shorter template.metadata.name"
    )]
    NameTooLong(String),
    #[error(
        "the StatefulSet name {0:?} must be lower-case letters, digits and inner dashes; set template.metadata.name"
    )]
    NameInvalid(String),
    #[error("step {step} has the StatefulSet name {name} too; set another template.metadata.name")]
    NameTaken { name: String, step: String },
    #[error("{field}: {value} does not fit in 32 bits, and would be stored as another number")]
    Overflow { field: String, value: String },
    #[error("{field}: {value} must be a whole number, or in quotes if it is text")]
    Fraction { field: String, value: String },
    #[error("{field}: {value:?} is not a quantity such as 500m, 2 or 1Gi")]
    Quantity { field: String, value: String },
    #[error("{field} cannot be read: {cause}")]
    Unreadable { field: String, cause: String },
    #[error(
        "its updateStrategy is {0}, and the operator knows only RollingUpdate and OnDelete; set one of those in the template"
    )]
    UnknownStrategy(Box<str>),
    #[error("it has checks, but the operator has no Prometheus; start it with --prometheus-url, or remove the checks")]
    NoPrometheus,
}

/// Why a step cannot go pod by pod as it asks to.
#[derive(Clone, Debug, Error)]
pub(crate) enum NotPodByPod {
    #[error("pods.decommission runs when the template's replicas falls, so set template.spec.replicas")]
    NeedsReplicas,
    #[error("another ordinals.start would remove pods without pods.decommission; set it to {0}, or remove that hook")]
    MovesOrdinals(i32),
    #[error("pods.last is not a label selector: {0}")]
    Selector(String),
    #[error(
        "pods.last and a pods.maxUnavailable above 1 need OnDelete, and StatefulSet {0} has RollingUpdate; change either"
    )]
    NeedsOnDelete(String),
}

/// A step's `pods.last`.
pub(crate) fn last(step: &StepSpec) -> Result<Option<Selector>, NotPodByPod> {
    let last = step.pods.as_ref().and_then(|pods| pods.last.clone());
    last.map(Selector::try_from).transpose().map_err(|error| NotPodByPod::Selector(error.to_string()))
}

/// The size of a chain's steps, in bytes of JSON.
#[derive(Clone, Debug, Error)]
#[error("its steps take {} KiB, over the limit of {} KiB that leaves etcd room for its status; split the chain, or move large values into ConfigMaps", .0.div_ceil(1024), LARGEST_STEPS >> 10)]
pub struct TooLarge(usize);

/// Whether steps of this many bytes leave room for their status.
pub fn check_size(bytes: usize) -> Result<(), TooLarge> {
    if bytes > LARGEST_STEPS { Err(TooLarge(bytes)) } else { Ok(()) }
}

/// A step's size as JSON, less its few short fields.
pub(crate) fn size(step: &StepSpec) -> usize {
    let hooks = step.all_gates().flat_map(Gates::hooks).map(|(_, spec)| spec);
    let specs = hooks.chain(step.template.iter().map(|template| &template.spec));
    let metadata =
        step.template.iter().flat_map(|template| template.metadata.labels.iter().chain(&template.metadata.annotations));
    let queries = step.all_gates().flat_map(|gates| gates.checks).map(|check| &check.query);
    let texts = metadata.flat_map(|(key, value)| [key, value]).chain(queries);
    specs.map(Json::size).chain(texts.map(String::len)).sum()
}

/// Whether a StatefulSet of this name can have pods.
pub fn check_name(name: &str) -> Result<(), Mistake> {
    let allowed = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    if !allowed || name.starts_with('-') || name.ends_with('-') {
        Err(Mistake::NameInvalid(name.into()))
    } else if name.len() > LONGEST_NAME {
        Err(Mistake::NameTooLong(name.into()))
    } else {
        Ok(())
    }
}

/// Looks through a StatefulSet or Job spec, found at `field` of its step.
pub(crate) fn spec(field: &str, spec: &Json) -> Result<(), Mistake> {
    let value = spec.parse().map_err(|error| Mistake::Unreadable { field: field.into(), cause: error.to_string() })?;
    walk(&value, field, Expect::Int32)
}

#[derive(Clone, Copy, PartialEq)]
enum Expect {
    Int32,
    Int64,
    Quantity,
    Quantities,
    /// Keys chosen by the user, which mean nothing to us.
    FreeText,
}

fn walk(value: &Value, path: &str, expect: Expect) -> Result<(), Mistake> {
    match value {
        Value::Object(_) if expect == Expect::FreeText => Ok(()),
        Value::Object(fields) => fields.iter().try_for_each(|(name, field)| {
            let expect = match name.as_str() {
                name if expect == Expect::Quantities || QUANTITY_FIELDS.contains(&name) => Expect::Quantity,
                name if QUANTITY_MAPS.contains(&name) => Expect::Quantities,
                name if INT64_FIELDS.contains(&name) => Expect::Int64,
                "labels" | "annotations" | "matchLabels" | "nodeSelector" | "volumeAttributes" | "options" => {
                    Expect::FreeText
                }
                _ => Expect::Int32,
            };
            walk(field, &format!("{path}.{name}"), expect)
        }),
        Value::Array(items) => {
            items.iter().enumerate().try_for_each(|(index, item)| walk(item, &format!("{path}[{index}]"), expect))
        }
        Value::Number(number) if expect != Expect::Quantity && number.as_f64().is_some_and(|n| n.fract() != 0.0) => {
            Err(Mistake::Fraction { field: path.into(), value: number.to_string() })
        }
        Value::Number(number) if expect == Expect::Int32 => {
            let fits = number.as_f64().is_some_and(|n| (f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&n));
            if fits { Ok(()) } else { Err(Mistake::Overflow { field: path.into(), value: number.to_string() }) }
        }
        Value::String(text) if expect == Expect::Quantity && !is_quantity(text.trim()) => {
            Err(Mistake::Quantity { field: path.into(), value: text.clone() })
        }
        _ => Ok(()),
    }
}

fn is_quantity(text: &str) -> bool {
    const SUFFIXES: [&str; 16] = ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let suffix = text.trim_start_matches(['+', '-']).trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let exponent = suffix.strip_prefix(['e', 'E']).is_some_and(|power| power.parse::<i64>().is_ok());
    !text.is_empty() && (exponent || SUFFIXES.contains(&suffix))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mistake_names_its_field() {
        for (value, words) in [
            (json!({"replicas": 3, "runAsUser": 4_294_967_297_u64, "labels": {"limits": "none"}}), None),
            (json!({"limits": {"cpu": 0.5, "memory": "1e3"}, "sizeLimit": "1Gi"}), None),
            (json!({"replicas": 4_294_967_297_u64}), Some("spec.replicas: 4294967297 does not fit")),
            (json!({"ports": [{"containerPort": 1.5}]}), Some("spec.ports[0].containerPort: 1.5 must be a whole")),
            (json!({"requests": {"memory": "1GB"}}), Some("spec.requests.memory: \"1GB\" is not a quantity")),
        ] {
            let found = walk(&value, "spec", Expect::Int32).err().map(|mistake| mistake.to_string());
            assert_eq!(
                found.as_ref().map(|found| words.is_some_and(|words| found.starts_with(words))),
                words.map(|_| true),
                "{found:?}"
            );
        }
    }
}
